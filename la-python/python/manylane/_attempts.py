"""Tracing a user's function, and trying again in another way when it fails."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ._call import Call
from ._libraries import NUMPY, Array, as_array, library_of
from ._trace import Tape, TracedArray, Untraceable, Value, with_traced_arrays

Traced = TypeVar("Traced")
# Gives the function to call in place of the user's.
Adapt = Callable[[Any], Any]

# A larger array that all lanes share is compiled in, so that its zeros cost nothing.
LARGEST_SHARED_PARAMETER = 64


def refusal_in(error: BaseException | None) -> Untraceable | None:
    """NumPy wraps some of our errors in its own, such as "setting an array element with a sequence"."""
    while error is not None and not isinstance(error, Untraceable):
        error = error.__cause__
    return error


def _reported(error: Exception) -> Exception:
    """What the user sees: a TypeError or a ValueError for what tracing may have caused, and their own errors as they are."""
    refusal = refusal_in(error)
    if refusal is not None and refusal is not error:
        return Untraceable(str(refusal), refusal.step, axes=refusal.axes).with_traceback(error.__traceback__)
    if isinstance(error, IndexError | AttributeError):
        return ValueError(f"the function cannot be traced: {error}").with_traceback(error.__traceback__)
    return error


def trace(attempt: Callable[[Adapt], tuple[Tape, Traced]]) -> tuple[Tape, Traced]:
    """Makes the attempt with the user's functions as they are, and if need be with the stand-in for NumPy."""
    try:
        tape, traced = attempt(lambda function: function)
        # NumPy takes the `.imag` of its own array of objects to be zero.
        if not tape.has_complex:
            return tape, traced
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        if isinstance(error, Untraceable) and error.axes:
            raise
    try:
        return attempt(with_traced_arrays)
    except Exception as error:
        raise _reported(error) from None


def symbols(tape: Tape, first: int, shape: tuple[int, ...]) -> Any:
    """Consecutive inputs, as one value or an array."""
    if not shape:
        return Value(tape, first)
    array = np.empty(shape, object)
    flat = array.reshape(-1)
    for k in range(array.size):
        flat[k] = Value(tape, first + k)
    return array.view(TracedArray)


class Argument:
    """One of `args`. Its axes are lanes, but for the last few if the function uses it as an array."""

    def __init__(self, given: Any) -> None:
        self.given = given
        # None if the function is handed `given` itself, which is then compiled in.
        self.array: Array = None
        self.axes = 0
        self.inputs = range(0)
        # A Python int may be a size or an index.
        if isinstance(given, float):
            self.array = np.array(given)
        elif (
            isinstance(given, list | tuple) or hasattr(given, "shape") and not isinstance(given, np.integer | np.bool_)
        ):
            try:
                self.array = as_array(given, "an argument")
            except (TypeError, ValueError):
                pass  # It is the function's own business.

    @property
    def lane_shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[: self.array.ndim - self.axes])

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[self.array.ndim - self.axes :])

    def can_be_constant(self) -> bool:
        return not self.lane_shape and not getattr(self.given, "requires_grad", False)

    def widen(self, axes: int) -> None:
        self.axes = min(self.axes + axes, self.array.ndim)
        is_large = library_of(self.array) is NUMPY and self.array.size > LARGEST_SHARED_PARAMETER
        if self.can_be_constant() and is_large:
            self.array = None


class Arguments:
    """The `args` of a system of equations, which become the parameters of its lanes."""

    def __init__(self, given: Sequence[Any]) -> None:
        self.all = [Argument(value) for value in given]
        self.parameters = 0
        self._tape = Tape(0)

    @property
    def varied(self) -> list[Argument]:
        return [argument for argument in self.all if argument.array is not None]

    def begin(self, variables: int, spare: int = 0) -> tuple[Tape, list[Any]]:
        """A tape whose inputs are that many variables, the parameters, and `spare` more; and what to pass as `args`."""
        self._tape = tape = Tape(variables)
        tape.variables, values = range(variables), []
        for argument in self.all:
            if argument.array is None:
                values.append(argument.given)
                continue
            values.append(symbols(tape, tape.inputs, argument.shape if argument.axes else ()))
            argument.inputs = tape.add_inputs(values[-1].size if argument.axes else 1)
            if argument.array.ndim > argument.axes:
                tape.narrowed.update(argument.inputs)
        self.parameters = tape.add_inputs(spare).stop - variables
        return tape, values

    def trace(self, attempt: Callable[[Adapt], tuple[Tape, Traced]]) -> tuple[Tape, Traced]:
        """Repeats an attempt, which calls `begin`, until the arguments have the forms that the function needs."""
        while True:
            try:
                return trace(attempt)
            except (TypeError, ValueError) as error:
                if isinstance(error, Untraceable) and self._adapt(error):
                    continue
                if not any(argument.array.ndim for argument in self.varied):
                    raise
                failure = error
            # What is left is SciPy's own meaning: every argument whole, and no lanes.
            for argument in self.varied:
                argument.axes = argument.array.ndim
                argument.array = None if argument.can_be_constant() else argument.array
            try:
                return trace(attempt)
            except Exception:
                raise failure from None

    def _adapt(self, refusal: Untraceable) -> bool:
        inputs = set() if refusal.step is None else self._tape.inputs_of(refusal.step)
        if not inputs.isdisjoint(self._tape.variables):
            return False
        involved = [argument for argument in self.varied if not inputs.isdisjoint(argument.inputs)]
        narrowed = [argument for argument in involved if argument.lane_shape]
        if refusal.axes and narrowed:
            max(narrowed, key=lambda argument: len(argument.lane_shape)).widen(refusal.axes)
            return True
        if refusal.axes or not involved or not all(argument.can_be_constant() for argument in involved):
            return False
        for argument in involved:
            argument.array = None
        return True

    def values(self, call: Call, spare: int = 0) -> Array:
        """Each lane's parameters. This adds their lanes to the call's."""
        columns = []
        for argument in self.varied:
            call.add_lanes("args", argument.lane_shape)
            columns.append(argument.array.reshape(*argument.lane_shape, len(argument.inputs)))
        return call.joined([*columns, np.zeros(spare)] if spare else columns)
