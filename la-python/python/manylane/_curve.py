"""Tracing the model of a curve fit.

An `x` that all lanes share is handed to the model as the NumPy array that it is, so anything may be computed from it.
Whatever array then meets a parameter becomes a column. An `x` that differs between lanes is a symbol itself.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._attempts import Adapt, trace
from ._call import Call, has_arrays
from ._libraries import NUMPY, Array, as_array, library_of, to_host
from ._trace import Points, Tape, Untraceable, Value, elements_of, roll, step_of
from ._trace.rolling import COUPLED, MOST_COLUMNS


class Curve(NamedTuple):
    tape: Tape
    # The step of the model's value.
    value: int
    # The arrays among the user's `x`.
    positions: list[Any]

    @property
    def columns(self) -> list[Array]:
        return self.tape.columns


def parameter_names(f: Callable[..., Any], count: int | None) -> list[str]:
    """From the function's signature. With a `count`, those that it lacks are numbered."""
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)][1:]
    if count is None and not names:
        raise ValueError("the signature of f does not say how many parameters it has: give p0")
    return names if count is None else names[:count] + [f"p{k}" for k in range(len(names), count)]


def trace_curve(
    call: Call, f: Callable[..., Any], x: Any, points: int, parameters: int, whitening: np.ndarray | None
) -> Curve:
    """This adds the lanes of `x` to the call's."""
    if whitening is not None and points > MOST_COLUMNS:
        raise ValueError(f"a full covariance matrix as sigma may be of at most {MOST_COLUMNS} points, not {points}")

    def traced(argument: Callable[[Tape], Any]) -> Curve:
        def attempt(adapt: Adapt) -> tuple[Tape, int]:
            with Tape(parameters, points) as tape:
                value = adapt(f)(argument(tape), *[Value(tape, k) for k in range(parameters)])
                return tape, _step_of_model(tape, value, whitening)

        return Curve(*trace(attempt), given)

    is_tuple = type(x) is tuple and has_arrays(x)
    is_array = isinstance(x, list | tuple) or hasattr(x, "__array__") and not hasattr(x, "columns")
    given = list(x) if is_tuple else [x] if is_array or library_of(x) is not NUMPY else []
    arrays = [as_array(item, "xdata") for item in given]
    if not arrays:
        return traced(lambda _: x)
    refusal = None
    if any(_may_differ_between_lanes(array, points) for array in arrays):

        def as_symbols(tape: Tape) -> Any:
            columns = [Points(tape, tape.column(a), (points,)) if a.shape[-1:] == (points,) else a for a in arrays]
            return tuple(columns) if is_tuple else columns[0]

        try:
            curve = traced(as_symbols)
        except (TypeError, ValueError) as error:
            refusal = error
        else:
            for array in arrays:
                call.add_lanes("xdata", array.shape[:-1])
            return curve

    # This is SciPy's meaning, in which leading axes may be several predictors.
    shared = [to_host(array) for array in arrays]
    if is_tuple and len({array.shape for array in shared}) == 1:
        shared, is_tuple = [np.stack(shared)], False

    def as_numbers(tape: Tape) -> Any:
        # SciPy's models are given float64. One that changes its `x` must not change the user's.
        own = [np.array(array, np.float64) for array in shared]
        return tuple(own) if is_tuple else own[0]

    try:
        return traced(as_numbers)
    except (TypeError, ValueError):
        if refusal is None or (isinstance(refusal, Untraceable) and refusal.axes and not call.lane_shape):
            raise
    raise refusal


def _may_differ_between_lanes(x: Array, points: int) -> bool:
    """An array on a GPU is treated as such too, so that it stays there."""
    return x.shape[-1:] == (points,) and (x.ndim > 1 or library_of(x).gpu_of(x) is not None)


def _step_of_model(tape: Tape, value: Any, whitening: np.ndarray | None) -> int:
    if value is None:
        raise TypeError("f returned None instead of the model's values")
    if not isinstance(value, Value) or whitening is not None:
        value = elements_of(value)
    if value.shape not in ((), (1,), (tape.points,)):
        raise ValueError(f"f returned an array of shape {value.shape}, but ydata has {tape.points} points")
    if whitening is not None:
        value = whitening @ np.broadcast_to(value, whitening.shape[1:], subok=True)
    if isinstance(value, Value) or value.size == 1:
        step = step_of(value if isinstance(value, Value) else value.item())
    else:
        step = roll(tape, [step_of(element) for element in value])
    if tape.has_unrolled or len(tape.columns) > MOST_COLUMNS:
        step = tape.keep_only(step)
    if len(tape.columns) > MOST_COLUMNS:
        raise Untraceable(COUPLED)
    return step
