"""SBML, lowered to our model files. docs/sbml.md says what is honoured, and what each name means."""

import os
from pathlib import Path

__all__ = ["lower"]


def lower(path: str | os.PathLike[str]) -> str:
    """Reads an SBML file, and gives the text of a model file with the same meaning.

    Raises `ValueError`, with the cause, if the file is faulty or uses something that we cannot honour.
    """
    try:
        import libsbml  # noqa: F401
    except ImportError as error:
        raise ImportError('reading SBML needs python-libsbml: pip install "manylane[sbml]"') from error
    from . import document, events
    from .quantities import Quantities

    try:
        # The document owns the model, so it must outlive the lowering.
        flat = document.read(Path(path))
        quantities = Quantities(flat.getModel())
        events.add_all(quantities)
        return quantities.file.text(quantities.default_outputs())
    except RecursionError:
        raise ValueError(f"{os.fspath(path)}: its formulas or its submodels are nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
