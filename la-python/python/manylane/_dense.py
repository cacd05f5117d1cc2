"""`solve`."""

from typing import Any, Literal

from numpy.typing import DTypeLike

from . import _native
from ._call import Backend, Call, Lanes, Progress, Results, new_call
from ._libraries import Array, as_array
from ._results import LinearSolution

Method = Literal["lu", "cholesky", "qr"]


def check_shapes(a: Array, b: Array) -> None:
    if a.ndim < 2 or b.ndim < 1 or a.shape[-2] not in b.shape[-2:]:
        shapes = f"a has the shape {tuple(a.shape)} and b {tuple(b.shape)}"
        raise ValueError(f"{shapes}, but they must be (..., rows, columns) and (..., rows) or (..., rows, sides)")


def holds_vectors(a: Array, b: Array) -> bool:
    """Whether each lane of `b` is one right-hand side, rather than a matrix of them."""
    rows = a.shape[-2]
    if b.ndim == 1 or b.shape[-2] != rows:
        return True
    lanes = zip(a.shape[:-2], b.shape[:-1], strict=False)
    return b.ndim == a.ndim - 1 and b.shape[-1] == rows and all(m == n or 1 in (m, n) for m, n in lanes)


def solve(
    a: Any,
    b: Any,
    *,
    method: Method = "lu",
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> LinearSolution:
    """Solves `a @ x = b` in each lane. `a` is (..., rows, columns), and `b` is (..., rows) or (..., rows, sides).

    Where both would fit, `b` holds vectors if it has one axis fewer than `a`. "cholesky" reads the lower triangle of a
    positive definite matrix, and "qr" gives least-squares solutions. A singular lane gets a status and NaN.
    """
    call = new_call((a, b), backend, threads, progress)
    call.choose_dtype(dtype, (a, b))
    matrices, sides = as_array(a, "a"), as_array(b, "b")
    check_shapes(matrices, sides)
    axes = 1 if holds_vectors(matrices, sides) else 2
    call.add_lanes("a", matrices.shape[:-2], a)
    call.add_lanes("b", sides.shape[:-axes], b)
    return LinearSolution(call.map(_solve_lanes, method, Lanes(matrices, 2), Lanes(sides, axes)))


def _solve_lanes(call: Call, method: Method, a: Lanes, b: Lanes) -> Results:
    return call.results(call.run(_native.solve, method, call.operand(*a), call.operand(*b), b.axes == 1))
