"""`root`."""

from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from . import _native, _state
from ._attempts import Adapt, Arguments, symbols
from ._call import Backend, Call, Progress, count, with_items
from ._results import Roots
from ._system import steps_of
from ._trace import Tape


def root(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    tol: float | None = None,
    max_iterations: int = 100,
    jac: Any = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Roots:
    """Solves `fun(x, *args) = 0` in each lane by Newton's method with a line search, from `x0`, which is (..., unknowns).

    Leading axes of `x0` and of each of `args` are lanes, and broadcast. `tol` is the relative size of the last step.
    Derivatives are exact, so `jac` matters only if it is True, which says that `fun` returns its Jacobian too.
    """
    args = args if isinstance(args, tuple) else (args,)
    arguments, data = Arguments(args), with_items(x0, *args)
    call = Call(data, backend, threads, progress)
    call.choose_dtype(dtype, data)
    start = call.vector(x0, "x0")
    unknowns = start.shape[-1]

    def attempt(adapt: Adapt) -> tuple[Tape, tuple[int, ...]]:
        tape, values = arguments.begin(unknowns)
        with tape:
            returned = adapt(fun)(symbols(tape, 0, (unknowns,)), *values)
            return tape, steps_of(returned[0] if jac is True else returned, unknowns, "fun")

    tape, residuals = arguments.trace(attempt)
    parts = (tuple(tape.steps), arguments.parameters, residuals)
    native = _state.compiled(("root", parts), lambda: _native.Equations(*parts))
    call.add_lanes("x0", start.shape[:-1])
    parameters = arguments.values(call)
    most = count(max_iterations, "max_iterations")
    return Roots(call.results(call.run(native.solve, call.operand(start), call.operand(parameters), tol, most)))
