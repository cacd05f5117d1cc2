"""`root`."""

from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import DTypeLike

from . import _native, _state
from ._arguments import Arguments
from ._attempts import Adapt, check_once, near, symbols
from ._call import Backend, Call, Progress, count, first_lane, real, with_items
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
    method: Literal["hybr"] = "hybr",
    jac: Any = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Roots:
    """Solves `fun(x, *args) = 0` in each lane by a damped Newton's method, from `x0`, which is (..., unknowns).

    Leading axes of `x0` and of each of `args` are lanes, and broadcast. A lane has converged when a step moves each
    unknown by at most `tol * |x| + atol`. `atol` is 16 rounding errors of 1, so lower it for unknowns that small.
    Derivatives are exact, so `jac` matters only if it is True, which says that `fun` returns its Jacobian too.
    """
    if method != "hybr":
        raise ValueError(f"method is {method!r}, but only SciPy's default, 'hybr', has a counterpart here")
    arguments = Arguments(args if isinstance(args, tuple) else (args,))
    data = with_items(x0) + arguments.leaves
    call = Call(data, backend, threads, progress)
    tol, atol = (None if value is None else real(value, name) for value, name in ((tol, "tol"), (atol, "atol")))
    call.choose_dtype(dtype, data, rtol=tol)
    start = call.vector(x0, "x0")
    call.add_lanes("x0", start.shape[:-1])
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

    def make() -> _native.Equations:
        tape, residuals = arguments.trace(call, attempt, unknowns)
        parts = (tuple(tape.steps), arguments.parameters, residuals)
        return _state.compiled(("root", parts), lambda: _native.Equations(*parts))

    native = arguments.remembered(call, ["root", unknowns, jac is True, fun], make)
    parameters, most = arguments.values(call), count(max_iterations, "max_iterations")
    return Roots(call.results(call.run(native.solve, call.operand(start), call.operand(parameters), tol, atol, most)))
