"""Tracing a user's function, and trying again in another way when it fails."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from . import _state
from ._trace import StandIn, Tape, TracedArray, Untraceable, Value

Traced = TypeVar("Traced")
# Gives the function to call in place of the user's.
Adapt = Callable[[Any], Any]
Attempt = Callable[[Adapt], tuple[Tape, Traced]]

_STAND_IN, _STAND_IN_WITH_BUFFERS = StandIn(has_buffers=False), StandIn(has_buffers=True)
# Any other error is the user's own.
_ERRORS_OF_TRACING = (TypeError, ValueError, IndexError, AttributeError)


def _reported(error: Exception) -> Exception:
    """A TypeError or a ValueError. NumPy wraps some of ours in its own, such as "setting an array element with..."."""
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, Untraceable):
        cause = cause.__cause__
    if cause is not None and cause is not error:
        return Untraceable(str(cause), cause.step, axes=cause.axes).with_traceback(error.__traceback__)
    if isinstance(error, IndexError | AttributeError):
        return ValueError(f"the function cannot be traced: {error}").with_traceback(error.__traceback__)
    return error


def trace(attempt: Attempt[Traced]) -> tuple[Tape, Traced]:
    """Makes the attempt with the user's functions as they are, and if need be with the stand-ins for NumPy."""
    try:
        tape, traced = attempt(lambda function: function)
        # NumPy takes the `.imag` of its own array of objects to be zero.
        if not tape.has_complex:
            return tape, traced
    except _ERRORS_OF_TRACING as error:
        if isinstance(error, Untraceable) and error.axes:
            raise
    try:
        return attempt(_STAND_IN)
    except _ERRORS_OF_TRACING as error:
        failure = _reported(error)
    try:
        return attempt(_STAND_IN_WITH_BUFFERS)
    except Exception:
        raise failure from None


def check_once(function: Any, tape: Tape, outputs: Hashable, check: Callable[[], None]) -> None:
    """Runs `check`, unless this function has passed it with this very trace."""

    def passed() -> bool:
        check()
        return True

    code: Any = getattr(function, "__code__", type(function))
    _state.traced((code, tuple(tape.steps), outputs), passed)


def near(values: np.ndarray) -> list[np.ndarray]:
    """Points to check a trace at, which lie on no round number's boundary."""
    spread = np.sin(np.arange(1.0, values.size + 1))
    scale = 0.1 * np.where(values == 0, abs(values).max(initial=0) or 1.0, abs(values))
    return [values + scale * abs(spread), values + 7 * scale * spread[::-1]]


def symbols(tape: Tape, first: int, shape: tuple[int, ...]) -> Any:
    """Consecutive inputs, as one value or an array."""
    if not shape:
        return Value(tape, first)
    array = np.empty(shape, object)
    flat = array.reshape(-1)
    for k in range(array.size):
        flat[k] = Value(tape, first + k)
    return array.view(TracedArray)
