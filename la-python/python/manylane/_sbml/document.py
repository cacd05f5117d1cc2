"""Reading an SBML document, and flattening its submodels."""

import re
from pathlib import Path

import libsbml

from . import markup

# The other packages that a document may require change its mathematics.
HONOURED_PACKAGES = {"comp", "l3v2extendedmath"}
PACKAGE_NAMESPACE = re.compile(r"http://www\.sbml\.org/sbml/level3/version\d+/(\w+)/version\d+")
# A single letter before a colon is a drive.
URI_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:")
# Faults in labels and units, which no solution depends on.
HARMLESS_ERRORS = {
    libsbml.DuplicateMetaId,
    libsbml.InvalidMetaidSyntax,
    libsbml.InvalidSBOTermSyntax,
    libsbml.InvalidUnitIdSyntax,
    libsbml.EmptyListElement,
    libsbml.EmptyListInReaction,
    libsbml.EmptyListInKineticLaw,
    libsbml.EmptyListOfUnits,
}
# COPASI declares these packages of Level 3 in documents of Level 2 as well.
STRAY_DIAGRAM = re.compile(r"The L3 package '(layout|render)\w*' cannot be used")


def read(path: Path) -> libsbml.SBMLDocument:
    """The document, with one model and no submodels."""
    document = _parse(path)
    if document.getPlugin("comp") is not None:
        _check_external_files(document, path, {path.resolve()})
        _flatten(document, path)
    if document.getModel() is None:
        raise ValueError("it holds no model")
    return document


def _parse(path: Path) -> libsbml.SBMLDocument:
    if path.is_dir():
        raise ValueError("it is a folder, not an SBML file")
    document = libsbml.readSBMLFromString(markup.essentials(path.read_bytes()))
    _check_packages(document)
    _raise_first_error(document, "it is not valid SBML")
    return document


def _raise_first_error(document: libsbml.SBMLDocument, summary: str) -> None:
    for error in map(document.getError, range(document.getNumErrors())):
        is_harmless = error.getErrorId() in HARMLESS_ERRORS or STRAY_DIAGRAM.search(error.getMessage())
        if (error.isError() or error.isFatal()) and not is_harmless:
            # A message quotes the rule, then gives a reference, and then says what broke the rule.
            particulars = re.split(r"Reference:.*\n", error.getMessage())[-1].strip() or error.getMessage()
            cause = " ".join(particulars.split())
            raise ValueError(f"{summary}: line {error.getLine()}: {error.getShortMessage()}: {cause}")


def _check_packages(document: libsbml.SBMLDocument) -> None:
    namespaces = document.getNamespaces()
    for uri in map(namespaces.getURI, range(namespaces.getLength() if namespaces else 0)):
        package = PACKAGE_NAMESPACE.fullmatch(uri)
        if package and package[1] not in HONOURED_PACKAGES and document.getPackageRequired(uri):
            raise ValueError(f"it requires the SBML package `{package[1]}`, which is not supported")
    # This package calls itself optional, though the model is then no system of differential equations.
    model = document.getModel()
    fluxes = None if model is None else model.getPlugin("fbc")
    if fluxes is not None and (fluxes.getNumObjectives() or fluxes.getNumFluxBounds()):
        raise ValueError("it is a flux balance model, of the SBML package `fbc`, which is not supported")


def _check_external_files(document: libsbml.SBMLDocument, path: Path, seen: set[Path]) -> None:
    """Every file that flattening will open must be a local one, and pass the checks that the first has."""
    composition = document.getPlugin("comp")
    for definition in [] if composition is None else composition.getListOfExternalModelDefinitions():
        source = definition.getSource()
        local = re.sub(r"\Afile:(//(?=/))?", "", source)
        if URI_SCHEME.match(local) or local.startswith(("//", "\\\\")):
            raise ValueError(f"the external model `{source}` is not a local file: save it beside this one")
        external = (path.parent / local).resolve()
        if not external.is_file():
            raise ValueError(f"the external model `{source}` was not found at {external}")
        if external not in seen:
            seen.add(external)
            try:
                _check_external_files(_parse(external), external, seen)
            except ValueError as error:
                raise ValueError(f"in the external model `{source}`: {error}") from None


def _flatten(document: libsbml.SBMLDocument, path: Path) -> None:
    document.setLocationURI("file:" + path.absolute().as_posix())
    document.getErrorLog().clearLog()
    # Units change no solution. The other checks stay, since they find submodels that contain themselves.
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_UNITS_CONSISTENCY, False)
    document.setConsistencyChecks(libsbml.LIBSBML_CAT_MODELING_PRACTICE, False)
    options = libsbml.ConversionProperties()
    options.addOption("flatten comp", True)
    if document.convert(options) != libsbml.LIBSBML_OPERATION_SUCCESS:
        _raise_first_error(document, "its submodels cannot be flattened")
        raise ValueError("its submodels cannot be flattened")
