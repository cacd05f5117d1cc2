"""`root`."""

from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import DTypeLike

from . import _native
from ._arguments import Arguments, parameters_of
from ._attempts import Adapt, check_once, near, symbols
from ._call import Backend, Call, Lanes, Progress, Results, count, first_lane, new_call, real, with_items
from ._compiled import Compiled
from ._results import Roots
from ._system import steps_of
from ._trace import Tape, check


def root(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    tol: float | None = None,
    atol: float | None = None,
    max_iterations: int = 100,
    method: Literal["hybr"] | None = None,
    jac: Any = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Roots:
    """Solves `fun(x, *args) = 0` in each lane by a damped Newton's method, from `x0`, which is (..., unknowns).

    For one unknown in each lane, give `x0[..., None]`.
    Leading axes of `x0` and of each of `args` are lanes, and broadcast. A lane has converged when a step moves each
    unknown by at most `tol * |x| + atol`. `atol` is 16 rounding errors of 1, so lower it for unknowns that small.
    Derivatives are exact, so `jac` matters only if it is True, which says that `fun` returns its Jacobian too.
    `method` accepts SciPy's default, and changes nothing.
    """
    if method not in (None, "hybr"):
        raise ValueError(f"method is {method!r}, but only SciPy's default, 'hybr', has a counterpart here")
    arguments = Arguments(args if isinstance(args, tuple) else (args,))
    data = with_items(x0) + arguments.leaves
    call = new_call(data, backend, threads, progress)
    tol, atol = (None if value is None else real(value, name) for value, name in ((tol, "tol"), (atol, "atol")))
    call.choose_dtype(dtype, data, rtol=tol)
    start = call.vector(x0, "x0")
    call.add_lanes("x0", start.shape[:-1], x0)
    unknowns = start.shape[-1]

    def residuals_of(returned: Any) -> Any:
        return returned[0] if jac is True else returned

    def check_all(tape: Tape, steps: tuple[int, ...]) -> None:
        for x, is_moved in zip(near(first_lane(start, 1)), (True, False), strict=True):
            parameters, values = arguments.of_first_lane(is_moved=is_moved)
            check(tape, [*x, *parameters], steps, lambda: residuals_of(fun(x.copy(), *values)))

    def attempt(adapt: Adapt) -> tuple[Tape, tuple[int, ...]]:
        tape, values = arguments.begin(unknowns)
        with tape:
            steps = steps_of(residuals_of(adapt(fun)(symbols(tape, 0, (unknowns,)), *values)), unknowns, "fun")
        check_once(fun, tape, steps, lambda: check_all(tape, steps))
        return tape, steps

    def make() -> Compiled[_native.Equations]:
        tape, residuals = arguments.trace(call, attempt, unknowns)
        return Compiled(_native.Equations, tuple(tape.steps), arguments.parameters, residuals)

    equations = arguments.remembered(call, ["root", unknowns, jac is True, fun], make)
    varied, most = arguments.lanes(call), count(max_iterations, "max_iterations")
    return Roots(call.map(_solve_lanes, equations, Lanes(start), varied, tol, atol, most))


def _solve_lanes(
    call: Call,
    equations: Compiled[_native.Equations],
    start: Lanes,
    arguments: list[Lanes],
    tol: float | None,
    atol: float | None,
    max_iterations: int,
) -> Results:
    parameters = call.operand(parameters_of(call, arguments))
    return call.results(call.run(equations.native.solve, call.operand(*start), parameters, tol, atol, max_iterations))
