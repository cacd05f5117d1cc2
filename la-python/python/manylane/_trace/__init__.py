"""Tracing: running a function written for NumPy on symbols, to record what it computes."""

# These two fill the tables that symbols dispatch through.
from . import functions, ufuncs  # noqa: F401
from .complex import Complex
from .rolling import roll
from .stand_in import with_traced_arrays
from .symbols import Points, TracedArray, Value, elements_of, step_of
from .tape import Tape, Untraceable

__all__ = [
    "Complex",
    "Points",
    "Tape",
    "TracedArray",
    "Untraceable",
    "Value",
    "elements_of",
    "roll",
    "step_of",
    "with_traced_arrays",
]
