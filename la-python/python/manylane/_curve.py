"""Tracing the model of a curve fit.

An `x` that all lanes share is handed to the model as the NumPy array that it is, so anything may be computed from it.
Whatever array then meets a parameter becomes a column. An `x` that differs between lanes is a symbol itself.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native, _state
from ._attempts import Adapt, check_once, near, trace
from ._call import Call, first_lane, has_arrays
from ._compiled import Compiled
from ._fingerprint import fingerprint
from ._libraries import DASK, NUMPY, Array, NotComputed, as_array, has_dask_arrays, library_of, to_host
from ._trace import Points, Tape, Untraceable, Value, check, elements_of, roll, step_of
from ._trace.rolling import COUPLED, MOST_COLUMNS


class Curve(NamedTuple):
    model: Compiled[_native.Curve]
    # Its predictors.
    columns: list[Array]
    # Whether the leading axes of `x` are lanes, rather than predictors.
    x_has_lanes: bool = False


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


def arrays_in(x: Any) -> list[Any]:
    """There are none in an object that only the model understands, such as a DataFrame."""
    if type(x) is tuple and has_arrays(x):
        return list(x)
    is_array = isinstance(x, Sequence) or hasattr(x, "__array__") and not hasattr(x, "columns")
    return [x] if is_array or library_of(x) is not NUMPY else []


def trace_curve(
    call: Call, f: Callable[..., Any], x: Any, points: int, start: Array, whitening: np.ndarray | None
) -> Curve:
    """This adds the lanes of `x` to the call's."""
    if whitening is not None and points > MOST_COLUMNS:
        raise ValueError(f"a full covariance matrix as sigma may be of at most {MOST_COLUMNS} points, not {points}")
    parameters = start.shape[-1]

    def traced(x_on: Callable[[Tape], Any], x_of_first_lane: Callable[[], Any]) -> Curve:
        def on_numbers(values: np.ndarray) -> Any:
            model = f(x_of_first_lane(), *values)
            return model if whitening is None else whitening @ np.broadcast_to(model, points)

        def check_all(tape: Tape, step: int) -> None:
            columns = [first_lane(column, 1) for column in tape.columns]
            for values in near(first_lane(start, 1)):
                check(tape, [*values, *columns], [step], lambda: on_numbers(values))

        def attempt(adapt: Adapt) -> tuple[Tape, int]:
            with Tape(parameters, points) as tape:
                value = adapt(f)(x_on(tape), *[Value(tape, k) for k in range(parameters)])
                step = _step_of_model(tape, value, whitening)
            check_once(f, tape, step, lambda: check_all(tape, step))
            return tape, step

        tape, value = trace(attempt)
        return Curve(Compiled(_native.Curve, tuple(tape.steps), parameters, len(tape.columns), value), tape.columns)

    is_tuple = type(x) is tuple and has_arrays(x)
    arrays = [as_array(item, "xdata") for item in arrays_in(x)]
    if not arrays:
        return traced(lambda _: x, lambda: x)
    for array in arrays:
        if library_of(array) is DASK and (array.ndim < 2 or array.shape[-1] != points):
            raise NotComputed(
                f"xdata of shape {array.shape} can be a Dask array only as (lanes..., {points}): compute() it first"
            )
    refusal = None
    if any(_is_tried_as_symbol(array, points) for array in arrays):

        def with_each(convert: Callable[[Array], Any]) -> Any:
            columns = [convert(array) if array.shape[-1:] == (points,) else array for array in arrays]
            return tuple(columns) if is_tuple else columns[0]

        try:
            curve = traced(
                lambda tape: with_each(lambda array: Points(tape, tape.column(array), (points,))),
                lambda: with_each(lambda array: first_lane(array, 1)),
            )
        except (TypeError, ValueError) as error:
            if has_dask_arrays(arrays):
                error.add_note("The leading axes of a Dask xdata are lanes. If they are predictors, compute() it first")
                raise
            refusal = error
        else:
            for array, given in zip(arrays, arrays_in(x), strict=True):
                call.add_lanes("xdata", array.shape[:-1], given)
            return curve._replace(x_has_lanes=True)

    # This is SciPy's meaning, in which leading axes may be several predictors.
    shared = [to_host(array) for array in arrays]
    if is_tuple and len({array.shape for array in shared}) == 1:
        shared, is_tuple = [np.stack(shared)], False

    def as_numbers() -> Any:
        # SciPy's models are given float64. One that changes its `x` must not change the user's.
        own = [np.array(array, np.float64) for array in shared]
        return tuple(own) if is_tuple else own[0]

    try:
        key = fingerprint("curve", parameters, points, is_tuple, whitening, f, *shared)
        return _state.traced(key, lambda: traced(lambda _: as_numbers(), as_numbers))
    except (TypeError, ValueError):
        if refusal is None or (isinstance(refusal, Untraceable) and refusal.axes and not call.lane_shape):
            raise
    raise refusal


def _is_tried_as_symbol(x: Array, points: int) -> bool:
    """Whether it may differ between lanes, or is another library's, whose functions and device it should keep."""
    return x.shape[-1:] == (points,) and (x.ndim > 1 or library_of(x) is not NUMPY)


def _step_of_model(tape: Tape, value: Any, whitening: np.ndarray | None) -> int:
    if value is None:
        raise TypeError("f returned None instead of the model's values")
    if not isinstance(value, Value) or whitening is not None:
        value = elements_of(value)
    if value.shape not in ((), (1,), (tape.points,)):
        raise ValueError(
            f"f returned an array of shape {value.shape}, but ydata has {tape.points} points along its last axis"
        )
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
