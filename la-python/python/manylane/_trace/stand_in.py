"""Running a function with a NumPy whose new arrays can hold symbols.

NumPy lets a symbol take over what is computed from it, but not `np.zeros(3)`, which many models fill in. So a function
that has failed is tried again as a copy, in which the names of NumPy and of its constructors are bound to these.
Nothing of the user's or of NumPy's is changed.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from .dispatch import FUNCTIONS
from .symbols import Points, Symbol, Traced, TracedArray, Value, elements_of

LARGEST_BUFFER = 4096


def _holds_symbols(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_symbols, value))
    return isinstance(value, Traced | FunctionType) or isinstance(value, np.ndarray) and value.dtype == object


def _as_buffer(array: Any) -> Any:
    return elements_of(array) if type(array) is np.ndarray and array.dtype.kind in "fcO" else array


def _allocating(own: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: _as_buffer(own(*arguments, **options))


def _converting(own: Callable[..., np.ndarray]) -> Callable[..., Any]:
    def convert(value: Any, dtype: Any = None, **options: Any) -> Any:
        if not _holds_symbols(value):
            return own(value, dtype, **options)
        if not isinstance(value, Symbol):
            value = own(np.asarray(elements_of(value)), **options).view(TracedArray)
        elif own is np.array and isinstance(value, Points):
            value = value.copy()
        return value if dtype is None or np.dtype(dtype).kind == "O" else value.astype(dtype)

    return convert


def _reducing(own: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(array: Any, *arguments: Any, **options: Any) -> Any:
        is_hidden = _holds_symbols(array) and not isinstance(array, Traced)
        return own(elements_of(array) if is_hidden else array, *arguments, **options)

    return reduce


def _diverting(own: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy looks for symbols in only some of a function's arguments, and not inside lists."""

    def call(*arguments: Any, **options: Any) -> Any:
        return (FUNCTIONS[own] if _holds_symbols([*arguments, *options.values()]) else own)(*arguments, **options)

    return call


class _FloatType(type):
    dtype = np.dtype(float)

    def __call__(cls, value: Any = 0.0) -> Any:
        return value if type(value) is Value else float(value)

    def __instancecheck__(cls, value: Any) -> bool:
        return type(value) is Value or isinstance(value, float)


class _Float(metaclass=_FloatType):
    """`float`, for which a single symbol is one."""


class _Sparse:
    """A matrix of scipy.sparse, whose own products take only numbers."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix

    def __matmul__(self, other: Any) -> Any:
        if not _holds_symbols(other):
            return self.matrix @ other
        rows, factors = self.matrix.tolil(), elements_of(other)
        if len(factors) != rows.shape[1]:
            raise ValueError(f"a matrix of shape {rows.shape} cannot multiply an array of shape {factors.shape}")
        zero = np.zeros(factors.shape[1:])[()]
        terms = zip(rows.rows, rows.data, strict=True)
        return elements_of([sum((factors[k] * entry for k, entry in zip(*row, strict=True)), zero) for row in terms])

    dot = __matmul__

    def __mul__(self, other: Any) -> Any:
        is_product = np.ndim(other) > 0 and sys.modules["scipy.sparse"].isspmatrix(self.matrix)
        return self @ other if is_product else self.matrix.toarray() * other

    def __rmul__(self, other: Any) -> Any:
        if np.ndim(other) > 0:
            raise TypeError("an array times a sparse matrix cannot be traced. Write matrix @ array")
        return other * self.matrix.toarray()

    def __neg__(self) -> "_Sparse":
        return _Sparse(-self.matrix)


class _NumPy:
    def __init__(self, replacements: dict[str, Any]) -> None:
        self.__dict__.update(replacements)

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


class StandIn:
    """Makes the copies. With `has_buffers`, any small array of numbers can be written to as well."""

    def __init__(self, *, has_buffers: bool) -> None:
        ours = {own.__name__: _diverting(own) for own in FUNCTIONS if getattr(own, "__module__", "") == "numpy"}
        ours |= {name: _converting(getattr(np, name)) for name in ("array", "asarray", "asanyarray")}
        ours |= {name: _reducing(getattr(np, name)) for name in "sum mean max min any all".split()}
        allocators = "zeros ones full eye zeros_like ones_like full_like" + " array diag" * has_buffers
        ours |= {name: _allocating(ours.get(name, getattr(np, name))) for name in allocators.split()}
        ours |= {"empty": ours["zeros"], "empty_like": ours["zeros_like"]}
        self._by_identity = {id(np): _NumPy(ours)} | {id(getattr(np, name)): own for name, own in ours.items()}
        self._has_buffers = has_buffers

    def __call__(self, function: Any) -> Any:
        """A copy of the function, and of those of its own module that it calls."""
        if isinstance(function, partial):
            return partial(self(function.func), *function.args, **function.keywords)
        if isinstance(function, MethodType):
            return MethodType(self(function.__func__), function.__self__)
        if not isinstance(function, FunctionType):
            method = getattr(function, "__call__", None)
            return self(method) if isinstance(method, MethodType) else function
        copy = self._copy(function)
        return lambda *arguments: copy(*[_Sparse(value) if _is_sparse(value) else value for value in arguments])

    def _copy(self, function: FunctionType) -> FunctionType:
        own_globals, copies = function.__globals__, dict[int, Any]()
        names = {"float": _Float} | own_globals

        def replace(value: Any) -> Any:
            if id(value) in copies:
                return copies[id(value)]
            if not isinstance(value, FunctionType) or value.__globals__ is not own_globals:
                return copies.setdefault(id(value), self._in_place_of(value))
            cells = tuple(CellType() for _ in value.__closure__ or ())
            copies[id(value)] = copy = FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
            copy.__kwdefaults__ = value.__kwdefaults__
            copy.__dict__.update(value.__dict__)
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                if original != CellType():
                    cell.cell_contents = replace(original.cell_contents)
            for name in _global_names(value.__code__) & own_globals.keys():
                names[name] = replace(own_globals[name])
            return copy

        return replace(function)

    def _in_place_of(self, value: Any) -> Any:
        if self._has_buffers and type(value) is np.ndarray and value.size <= LARGEST_BUFFER:
            return _as_buffer(value)
        return _Sparse(value) if _is_sparse(value) else self._by_identity.get(id(value), value)


def _is_sparse(value: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)
