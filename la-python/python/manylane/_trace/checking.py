"""Comparing a new trace with what its function gives for numbers.

A function can tell a symbol from a number, by a test of its type, a caught exception or a write through a view. It
would then be solved as some other function, without a word.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._libraries import to_host
from .tape import Tape, Untraceable

# Wide enough for a function that computes in float32.
TOLERANCE = 1e-5

_ELEMENTWISE = {"erf": math.erf, "erfc": math.erfc, "gamma": math.gamma, "gammaln": math.lgamma}


class Mismatch(Untraceable):
    """The trace is not what the function computes."""


def _special(function: Callable[[float], float], x: float) -> float:
    try:
        return function(x)
    except (ValueError, OverflowError):
        return math.nan


def _evaluate(tape: Tape, inputs: Sequence[Any], outputs: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The outputs, and for each the largest value on the way to it, which bounds its rounding error."""
    values: dict[int, Any] = {}
    sizes: dict[int, Any] = {}
    for position in tape.needed_by(outputs):
        name, *rest = tape.steps[position]
        operands = [] if name in ("input", "constant") else rest
        if name in _ELEMENTWISE:
            value = np.vectorize(_special, [float])(_ELEMENTWISE[name], values[rest[0]])
        elif operands:
            value = getattr(np, name)(*[values[operand] for operand in operands])
        else:
            value = inputs[rest[0]] if name == "input" else rest[0]
        values[position] = value = np.asarray(value, np.float64)
        sizes[position] = abs(value)
        for operand in operands:
            sizes[position] = np.fmax(sizes[position], sizes[operand])
    return np.ravel([values[step] for step in outputs]), np.ravel([sizes[step] for step in outputs])


def check(tape: Tape, inputs: Sequence[Any], outputs: Sequence[int], call: Callable[[], Any]) -> None:
    """`call` runs the function on these inputs. Nothing is concluded where it fails, or where either is not finite."""
    with np.errstate(all="ignore"):
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = np.ravel(to_host(call())).astype(np.float64)
        except Exception:
            return
        found, sizes = _evaluate(tape, inputs, outputs)
        if 1 not in (found.size, expected.size) and found.size != expected.size:
            return
        found, expected, sizes = np.broadcast_arrays(found, expected, sizes)
        differs = np.isfinite(found - expected) & (abs(found - expected) > TOLERANCE * sizes + 1e-300)
    if differs.any():
        at = differs.argmax()
        raise Mismatch(
            f"the function gives {expected[at]:.8g} for numbers where its trace gives {found[at]:.8g}. It must not "
            "test the types of its arguments, catch their errors, draw random numbers, "
            "or write through a view or into an array from outside"
        )
