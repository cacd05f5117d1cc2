"""A bar chart of ratios on a logarithmic axis, as SVG."""

import math
from collections.abc import Sequence
from html import escape

from table import number

LEFT, WIDTH, ROW, TOP = 400, 400, 22, 44


def chart(title: str, bars: Sequence[tuple[str, float]]) -> str:
    """One bar for each label, from 1 to its ratio."""
    least = min(0, math.floor(min(math.log10(ratio) for _, ratio in bars)))
    most = math.ceil(max(math.log10(ratio) for _, ratio in bars))
    bottom = TOP + ROW * len(bars)

    def x(ratio: float) -> int:
        return round(LEFT + WIDTH * (math.log10(ratio) - least) / (most - least))

    def text(left: int, base: int, words: str, attributes: str = "") -> str:
        return f'<text x="{left}" y="{base}"{attributes}>{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 50}" height="{bottom + 30}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(12, 24, title, ' font-weight="bold"'),
    ]
    for tick in (10.0**power for power in range(least, most + 1)):
        parts.append(f'<path d="M{x(tick)} {TOP - 4}V{bottom + 2}" stroke="#ddd"/>')
        parts.append(text(x(tick), bottom + 18, f"{number(tick)}×", ' text-anchor="middle"'))
    for row, (label, ratio) in enumerate(bars):
        top, (start, end) = TOP + ROW * row, sorted([x(1), x(ratio)])
        colour = "#2a6fb0" if ratio >= 1 else "#c8553d"
        parts.append(f'<rect x="{start}" y="{top + 2}" width="{max(end - start, 1)}" height="16" fill="{colour}"/>')
        parts += [text(LEFT - 8, top + 15, label, ' text-anchor="end"'), text(end + 6, top + 15, f"{number(ratio)}×")]
    return "\n".join([*parts, "</svg>\n"])
