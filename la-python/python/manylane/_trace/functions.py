"""NumPy's functions whose own code would ask a symbol for its value, or would trace badly."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .dispatch import FUNCTIONS, apply, as_traced, by_numpy, plain_elements
from .symbols import Points, Symbol, TracedArray, Value, elements_of
from .tape import Untraceable, current


def replaces(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(replacement: Callable[..., Any]) -> Callable[..., Any]:
        FUNCTIONS.update(dict.fromkeys(functions, replacement))
        return replacement

    return register


FUNCTIONS[np.shape] = lambda a: a.shape
FUNCTIONS[np.ndim] = lambda a: a.ndim
FUNCTIONS[np.copy] = lambda a, **_: a.copy()
FUNCTIONS[np.real] = partial(apply, "real")
FUNCTIONS[np.imag] = partial(apply, "imag")
FUNCTIONS[np.angle] = lambda z, deg=False: apply("arctan2", z.imag, z.real) * (180 / math.pi if deg else 1.0)
FUNCTIONS[np.sinc] = lambda x: apply("where", x == 0, 1.0, apply("sin", math.pi * x) / (math.pi * x))


@replaces(np.where)
def _where(test: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise Untraceable("np.where(test) gives indices, which cannot be traced. Write np.where(test, a, b)")
    return apply("where", test, *choices)


@replaces(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for test, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = apply("where", test, choice, default)
    return default


@replaces(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *arguments: Any, **options: Any) -> Any:
    tests = condlist if isinstance(condlist, list | tuple) else [condlist]
    pieces = [piece(x, *arguments, **options) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) == len(tests) + 1 else 0.0
    # The last test that holds decides.
    return _select(tests[::-1], pieces[::-1], default)


@replaces(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for name, bound in (("maximum", a_min), ("maximum", min), ("minimum", a_max), ("minimum", max)):
        a = a if bound is None else apply(name, a, bound)
    return a


@replaces(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    return apply("rint", a * 10.0**decimals) / 10.0**decimals


@replaces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    largest = np.finfo(float).max
    replacements = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return _select([x != x, x == math.inf, x == -math.inf], replacements, x)


@replaces(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    if isinstance(a, Points) and shape is None:
        return apply("where", True, fill_value, a)
    if type(a) is np.ndarray and shape is None and a.ndim:
        return apply("where", True, fill_value, np.zeros(a.shape))
    shape = a.shape if shape is None else shape
    return np.broadcast_to(plain_elements(fill_value), shape).copy().view(TracedArray) if shape != () else fill_value


FUNCTIONS[np.zeros_like] = FUNCTIONS[np.empty_like] = lambda a, *rest, **options: _full_like(a, 0.0, *rest, **options)
FUNCTIONS[np.ones_like] = lambda a, *rest, **options: _full_like(a, 1.0, *rest, **options)


@replaces(np.ravel)
def _ravel(a: Any, order: str = "C") -> Any:
    return a.ravel(order) if isinstance(a, Points) else by_numpy(np.ravel, (a, order), {})


@replaces(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = 0.0
    for coefficient in p:
        total = total * x + coefficient
    return total


@replaces(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    knots = list(zip(xp, fp, strict=True))
    value = knots[-1][1] if right is None else apply("where", x > knots[-1][0], right, knots[-1][1])
    for (x0, y0), (x1, y1) in zip(knots[-2::-1], knots[:0:-1], strict=True):
        value = apply("where", x < x1, y0 + apply("divide", y1 - y0, x1 - x0) * (x - x0), value)
    value = apply("where", x < knots[0][0], knots[0][1] if left is None else left, value)
    return apply("where", x != x, math.nan, value)


def _sparse_product(a: np.ndarray, b: np.ndarray) -> Any:
    """Leaves out a constant's zeros, so that the solvers see which states each rate depends on."""

    def is_zero(factor: Any) -> bool:
        return not isinstance(factor, Symbol) and factor == 0

    def inner(row: np.ndarray, column: np.ndarray) -> Any:
        terms = [x * y for x, y in zip(row, column, strict=True) if not is_zero(x) and not is_zero(y)]
        return sum(terms[1:], terms[0]) if terms else 0.0

    products = [inner(row, column) for row in np.atleast_2d(a) for column in np.atleast_2d(b.T)]
    return as_traced(np.fromiter(products, object).reshape(a.shape[:-1] + b.shape[1:])[()])


def _product(own: Any, a: Any, b: Any) -> Any:
    for operand in (a, b):
        if isinstance(operand, Value):
            operand.claim_axes(2)
    a, b, tape = plain_elements(a), plain_elements(b), current.get()
    # A curve's points must all have expressions of one form.
    is_for_states = tape is not None and tape.points is None
    if is_for_states and a.ndim in (1, 2) and b.ndim in (1, 2) and a.shape[-1] == b.shape[0]:
        return _sparse_product(a, b)
    return as_traced(own(a, b))


FUNCTIONS.update({own: partial(_product, own) for own in (np.matmul, np.dot)})


@replaces(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination, with rows exchanged by `where`."""
    for operand, axes in ((a, 2), (b, 1)):
        if isinstance(operand, Value):
            operand.claim_axes(axes)
    a, b = elements_of(a), elements_of(b)
    n = len(b)
    if a.shape != (n, n):
        raise ValueError(f"np.linalg.solve cannot be traced for the shapes {a.shape} and {b.shape}")
    rows = list(np.concatenate([a, b.reshape(n, -1)], axis=1))
    for k in range(n):
        for i in range(k + 1, n):
            is_larger = apply("greater", abs(rows[i][k]), abs(rows[k][k]))
            rows[k], rows[i] = _where(is_larger, rows[i], rows[k]), _where(is_larger, rows[k], rows[i])
        pivot_row = rows[k] / rows[k][k]
        rows = [pivot_row if i == k else row - row[k] * pivot_row for i, row in enumerate(rows)]
    return np.stack(rows)[:, n:].reshape(b.shape)


@replaces(np.linalg.inv)
def _inv(a: Any) -> Any:
    if isinstance(a, Value):
        a.claim_axes(2)
    return _solve(a, np.eye(len(a)))
