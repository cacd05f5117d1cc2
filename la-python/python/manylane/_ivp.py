"""`solve_ivp`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._arguments import Arguments, parameters_of
from ._call import FLOAT32, Backend, Call, Lanes, Progress, Results, count, new_call, real, with_items
from ._libraries import DASK, NUMPY, Array, NotComputed, as_array, library_of, to_host
from ._results import Solution
from ._system import System, trace_system

FIRST_EVENT_LOG = 8


class Stepping(NamedTuple):
    method: str
    rtol: float | None
    atol: list[float]
    first_step: float | None
    max_step: float | None
    max_steps: int | None


class Problem(NamedTuple):
    start: Any
    parameters: Any
    times: Any
    logged_events: int = 0
    chosen: Sequence[int] = ()
    start_sensitivities: Any = None


def stepping_of(
    method: Any, rtol: float | None, atol: Any, first_step: float | None, max_step: float | None, max_steps: int | None
) -> Stepping:
    tolerances = (
        [] if atol is None else [atol] if type(atol) is float else to_host(as_array(atol, "atol")).ravel().tolist()
    )
    # SciPy also takes the class of a method.
    return Stepping(
        str(getattr(method, "__name__", method)),
        None if rtol is None else real(rtol, "rtol"),
        tolerances,
        None if first_step is None else real(first_step, "first_step"),
        None if max_step is None or max_step == math.inf else real(max_step, "max_step"),
        None if max_steps is None else count(max_steps, "max_steps"),
    )


def times_of(value: Any, name: str) -> Array:
    times = as_array(value, name)
    if times.ndim == 0 or times.shape[-1] == 0:
        raise ValueError(f"{name} must hold the times to report at, of which the first is the start")
    if times.ndim == 1 and library_of(times) is DASK:
        raise NotComputed(f"all lanes share {name}, so it cannot be a Dask array: compute() it first")
    return times


def _check_shared_times(times: Array, name: str) -> None:
    """A lane with bad times of its own gets a status instead."""
    rising = times if times[0] <= times[-1] else times[::-1]
    if not (math.isfinite(times[0]) and math.isfinite(times[-1]) and (rising[:-1] <= rising[1:]).all()):
        raise ValueError(f"{name} must be finite, and must rise or fall")


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    *,
    args: Sequence[Any] | None = None,
    method: Any = "auto",
    t_eval: Any = None,
    events: Callable[..., Any] | Sequence[Callable[..., Any]] | None = None,
    rtol: float | None = None,
    atol: Any = None,
    first_step: float | None = None,
    max_step: float | None = None,
    max_steps: int | None = None,
    dense_output: bool = False,
    vectorized: bool = False,
    jac: Any = None,
    jac_sparsity: Any = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Solution:
    """Integrates `y' = fun(t, y, *args)` in each lane, from `y0` at the first time, giving (..., times, states).

    `t_span` holds the times to report at: two or more. With `t_eval` it holds the two ends, as in SciPy.
    Leading axes of the times, `y0` and each of `args` are lanes, and broadcast.

    The other arguments mean what they do in `scipy.integrate.solve_ivp`. The defaults are tighter, and choose between
    an explicit and a stiff method for each lane. `jac` and `jac_sparsity` are not needed: both follow from `fun`.
    """
    arguments, stepping = Arguments(args), stepping_of(method, rtol, atol, first_step, max_step, max_steps)
    data = with_items(y0) + arguments.leaves
    call = new_call([*data, t_span, t_eval], backend, threads, progress)
    call.choose_dtype(dtype, data, [t_span] if t_eval is None else [t_span, t_eval], stepping.rtol)
    start, span = call.vector(y0, "y0", "biufc"), times_of(t_span, "t_span")
    times = span if t_eval is None else _around(call, span, t_eval)
    call.add_lanes("y0", start.shape[:-1], y0)
    call.add_lanes("t_span", span.shape[:-1], t_span)
    states, is_complex = start.shape[-1], library_of(start).dtype_of(start).kind == "c"
    watched = [] if events is None else list(events) if isinstance(events, Sequence) else [events]
    if not all(map(callable, watched)):
        raise TypeError("events must be a function, or a list of functions")
    system = trace_system(call, fun, times, start, arguments, events=watched, is_vectorized=vectorized)
    if len(stepping.atol) not in (0, 1, states):
        raise ValueError(f"atol has {len(stepping.atol)} values, but there are {states} states")
    if len(stepping.atol) > 1:
        stepping = stepping._replace(atol=np.repeat(stepping.atol, 1 + is_complex).tolist() + [1.0] * system.counters)
    varied = arguments.lanes(call)
    if times.ndim == 1 and type(times) is np.ndarray:
        _check_shared_times(times, "t_span" if t_eval is None else "t_eval, with the ends of t_span around it,")
    if dense_output and library_of(span) is DASK:
        raise NotComputed("with dense_output, t_span cannot be a Dask array")

    kept = slice(None) if t_eval is None else slice(1, -1)
    found = call.map(_solve_lanes, system, stepping, Lanes(start), varied, Lanes(times), kept, len(watched))
    reported = times[..., kept]
    if isinstance(reported, np.ndarray):
        found.on_host["t"] = reported.astype(call.dtype if call.library is not NUMPY else float)
    elif library_of(reported) is DASK:
        found["t"] = reported if call.library is not NUMPY else reported.astype(float)
    else:
        found["t"] = call.in_library(reported)
    solution = Solution(found)
    if dense_output:
        # The user may change their arrays before they ask.
        start, span = start * 1.0, span * 1.0
        varied = [Lanes(array * 1.0, axes) for array, axes in varied]

        def solve_again(times: Array) -> Array:
            return call.map(_solve_lanes, system, stepping, Lanes(start), varied, Lanes(times), slice(None), 0)["y"]

        solution.sol = lambda t: _at_times(call, span, t, solve_again)
    return solution


def _solve_lanes(
    call: Call,
    system: System,
    stepping: Stepping,
    y0: Lanes,
    arguments: list[Lanes],
    times: Lanes,
    kept: slice,
    events: int,
) -> Results:
    """Reports the states at the `kept` times, and the firings of the user's `events` unless that is 0."""
    start, library = y0.array, library_of(y0.array)
    is_complex = library.dtype_of(start).kind == "c"
    if is_complex:
        start = library.real_pairs(library.contiguous(start, np.dtype("F" if call.dtype == FLOAT32 else "D")))
    reals = start.shape[-1]
    start = call.joined([start, np.zeros(system.counters)]) if system.counters else start
    parameters = parameters_of(call, arguments)

    def states_of(array: Array) -> Array:
        array = array[..., :reals] if system.counters else array
        return library_of(array).complex_of_pairs(array) if is_complex else array

    def solve(logged_events: int) -> Results:
        problem = Problem(call.operand(start), call.operand(parameters), call.operand(*times), logged_events)
        return call.results(call.run(system.native.solve, problem, stepping))

    logged_events = max(FIRST_EVENT_LOG, 2 * events) if events else 0
    found = solve(logged_events)
    while events and _may_have_lost_firings(found):
        logged_events *= 8
        found = solve(logged_events)
    found["y"] = states_of(found["y"] if kept == slice(None) else found["y"][..., kept, :])
    if events:
        for number, (t_event, y_event) in enumerate(zip(*_firings(system, found), strict=True)):
            found.add_ragged(f"t_events_{number}", call.from_host(t_event))
            found.add_ragged(f"y_events_{number}", call.from_host(states_of(y_event)))
        found.discard("event_times", "event_log")
    return found


def _around(call: Call, span: Array, t_eval: Any) -> Array:
    inner = as_array(t_eval, "t_eval")
    if span.shape[-1] != 2 or inner.ndim == 0:
        raise ValueError("with t_eval, t_span must be the two ends, and t_eval a list of times")
    if inner.ndim == 1 and library_of(inner) is DASK:
        raise NotComputed("all lanes share t_eval, so it cannot be a Dask array: compute() it first")
    call.add_lanes("t_eval", inner.shape[:-1], t_eval)
    return call.joined([span[..., :1], inner, span[..., 1:]])


def _may_have_lost_firings(found: dict[str, Array]) -> bool:
    """Whether the log of a lane that has succeeded is full. One that chatters could fill any."""
    last = found["event_times"][..., -1]
    return bool(((last == last) & (found["status"] == 0)).any())


def _firings(system: System, found: dict[str, Array]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """For each event, its times and states in each lane. NaN follows in a lane with fewer firings than another."""
    times, log = to_host(found["event_times"]), to_host(found["event_log"])
    t_events, y_events = [], []
    for native_number, origin in enumerate(system.origins):
        if origin >= 0:
            is_own = log[..., 0] == native_number
            order = np.argsort(~is_own, axis=-1, kind="stable")[..., : is_own.sum(-1).max(initial=0)]
            t_events.append(np.take_along_axis(np.where(is_own, times, np.nan), order, -1))
            y_events.append(np.take_along_axis(np.where(is_own[..., None], log[..., 1:], np.nan), order[..., None], -2))
    return t_events, y_events


def _at_times(call: Call, span: Array, asked: Any, solve: Callable[[Array], Array]) -> Array:
    """The states at times in any order, by solving again: (..., times, states), or (..., states) for one time."""
    times = to_host(as_array(asked, "t")).astype(float)
    ends = to_host(span)[..., [0, -1]]
    if times.ndim > 1 or not (times.min(initial=np.inf) >= ends.min() and times.max(initial=-np.inf) <= ends.max()):
        raise ValueError("t must be a time within t_span, or a list of such times")
    order = np.argsort(times.ravel() * (1 if (ends[..., 0] <= ends[..., 1]).all() else -1))
    y = solve(call.joined([ends[..., :1], times.ravel()[order]]))[..., (1 + np.argsort(order)).tolist(), :]
    return y if times.ndim else y[..., 0, :]
