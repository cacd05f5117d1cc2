"""From the bytes of a file to the XML that libSBML is given."""

import codecs
import re
from xml.parsers import expat

# libSBML reads elements by recursion, and would overflow the stack on deeper ones.
MAX_DEPTH = 1000
DECLARATION = re.compile(r"\A\s*<\?xml\s[^>]*\?>")
DECLARED_ENCODING = re.compile(rb"""\A\s*<\?xml\s[^>]*encoding\s*=\s*["']([\w.-]+)""")


def decode(data: bytes) -> str:
    """Follows the byte-order mark, or else the XML declaration."""
    declared = DECLARED_ENCODING.match(data)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif declared and not declared[1].lower().startswith(b"utf"):
        encoding = declared[1].decode()
    else:
        encoding = "utf-8-sig"
    try:
        return data.decode(encoding)
    except (LookupError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not XML text in {encoding.removesuffix('-sig')}: {error}") from None


def essentials(data: bytes) -> str:
    """The document with its notes and annotations left out, and every other element on its own line still.

    They have no bearing on a solution, yet they hold most of a published model's text and most of its faults.
    """
    text = DECLARATION.sub(lambda found: "\n" * found[0].count("\n"), decode(data)).encode()
    parser = expat.ParserCreate("utf-8")
    kept: list[bytes] = []
    depth, kept_from = 0, 0
    # The depth and the offset of the element that is being left out.
    skipped: tuple[int, int] | None = None

    def start(name: str, _attributes: object) -> None:
        nonlocal depth, skipped
        depth += 1
        if depth > MAX_DEPTH:
            raise ValueError(f"line {parser.CurrentLineNumber}: elements are nested more than {MAX_DEPTH} deep")
        if skipped is None and name.rpartition(":")[2] in ("notes", "annotation"):
            skipped = depth, parser.CurrentByteIndex

    def end(name: str) -> None:
        nonlocal depth, skipped, kept_from
        if skipped is not None and skipped[0] == depth:
            first, last = skipped[1], parser.CurrentByteIndex
            # An element such as <notes/> has no end tag, and the parser is past it already.
            if text.startswith(f"</{name}".encode(), last):
                last = text.index(b">", last) + 1
            kept.extend([text[kept_from:first], b"\n" * text.count(b"\n", first, last)])
            skipped, kept_from = None, last
        depth -= 1

    def refuse_entity(name: str, *_details: object) -> None:
        raise ValueError(f"it declares the XML entity `{name}`, which SBML does not allow")

    parser.StartElementHandler, parser.EndElementHandler, parser.EntityDeclHandler = start, end, refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"it is not well-formed XML: {error}") from None
    return '<?xml version="1.0" encoding="UTF-8"?>' + b"".join([*kept, text[kept_from:]]).decode()
