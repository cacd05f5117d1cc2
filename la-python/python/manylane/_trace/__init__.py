"""Tracing: running a function written for NumPy on symbols, to record what it computes."""

# These fill the tables that symbols dispatch through.
from . import faddeeva, functions, ufuncs  # noqa: F401
from .checking import Mismatch, check
from .complex import Complex
from .rolling import roll
from .stand_in import StandIn
from .symbols import Points, TracedArray, Value, elements_of, step_of
from .tape import Tape, Untraceable

__all__ = [
    "Complex",
    "Mismatch",
    "Points",
    "StandIn",
    "Tape",
    "TracedArray",
    "Untraceable",
    "Value",
    "check",
    "elements_of",
    "roll",
    "step_of",
]
