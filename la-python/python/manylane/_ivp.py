"""`solve_ivp`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ._arguments import Arguments
from ._call import FLOAT32, Backend, Call, Progress, Results, count, real, with_items
from ._libraries import NUMPY, Array, as_array, library_of, to_host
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
    call = Call([*data, t_span, t_eval], backend, threads, progress)
    call.choose_dtype(dtype, data, [t_span] if t_eval is None else [t_span, t_eval], stepping.rtol)
    start, span = call.vector(y0, "y0", "biufc"), times_of(t_span, "t_span")
    times = span if t_eval is None else _around(call, span, as_array(t_eval, "t_eval"))
    states, is_complex = start.shape[-1], library_of(start).dtype_of(start).kind == "c"
    watched = [] if events is None else list(events) if isinstance(events, Sequence) else [events]
    if not all(map(callable, watched)):
        raise TypeError("events must be a function, or a list of functions")
    system = trace_system(call, fun, times, start, arguments, events=watched, is_vectorized=vectorized)
    if len(stepping.atol) not in (0, 1, states):
        raise ValueError(f"atol has {len(stepping.atol)} values, but there are {states} states")
    if is_complex:
        library = library_of(start)
        start = library.real_pairs(library.contiguous(start, np.dtype("F" if call.dtype == FLOAT32 else "D")))
    if len(stepping.atol) > 1:
        stepping = stepping._replace(atol=np.repeat(stepping.atol, 1 + is_complex).tolist() + [1.0] * system.counters)
    reals = start.shape[-1]
    start = call.joined([start, np.zeros(system.counters)]) if system.counters else start
    parameters = arguments.values(call)

    def states_of(array: Array) -> Array:
        array = array[..., :reals] if system.counters else array
        return library_of(array).complex_of_pairs(array) if is_complex else array

    def solve(times: Array, logged_events: int) -> Results:
        problem = Problem(call.operand(start), call.operand(parameters), call.operand(times), logged_events)
        return call.results(call.run(system.native.solve, problem, stepping))

    if times.ndim == 1 and type(times) is np.ndarray:
        _check_shared_times(times, "t_span" if t_eval is None else "t_eval, with the ends of t_span around it,")
    logged_events = max(FIRST_EVENT_LOG, 2 * len(watched)) if watched else 0
    found = solve(times, logged_events)
    while watched and _may_have_lost_firings(found):
        logged_events *= 8
        found = solve(times, logged_events)
    reported = times if t_eval is None else times[..., 1:-1]
    if isinstance(reported, np.ndarray):
        found.on_host["t"] = reported.astype(call.dtype if call.library is not NUMPY else float)
    else:
        found["t"] = call.in_library(reported)
    found["y"] = states_of(found["y"] if t_eval is None else found["y"][..., 1:-1, :])
    solution = Solution(found)
    if watched:
        t_events, y_events = _firings(system, found)
        solution.t_events = [call.from_host(array) for array in t_events]
        solution.y_events = [call.from_host(states_of(array)) for array in y_events]
    if dense_output:
        # The user may change their arrays before they ask.
        start, parameters, span = (array * 1.0 for array in (start, parameters, span))
        solution.sol = lambda t: _at_times(call, span, t, lambda times: states_of(solve(times, 0)["y"]))
    return solution


def _around(call: Call, span: Array, inner: Array) -> Array:
    if span.shape[-1] != 2 or inner.ndim == 0:
        raise ValueError("with t_eval, t_span must be the two ends, and t_eval a list of times")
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
