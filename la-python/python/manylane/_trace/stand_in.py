"""Running a function with a NumPy whose new arrays can hold symbols.

NumPy lets a symbol take over what is computed from it, but not `np.zeros(3)`, which many models fill in. So a function
that has failed is tried again as a copy, in which the names of NumPy and of its constructors are bound to these.
Nothing of the user's or of NumPy's is changed.
"""

from collections.abc import Callable
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from .symbols import Symbol, Traced, TracedArray, elements_of


def _holds_symbols(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_symbols, value))
    return isinstance(value, Traced) or isinstance(value, np.ndarray) and value.dtype == object


def _allocating(own: Callable[..., np.ndarray]) -> Callable[..., Any]:
    def allocate(*arguments: Any, **options: Any) -> Any:
        array = own(*arguments, **options)
        is_inexact = type(array) is np.ndarray and array.dtype.kind in "fcO"
        return elements_of(array) if is_inexact else array

    return allocate


def _converting(own: Callable[..., np.ndarray]) -> Callable[..., Any]:
    def convert(value: Any, *arguments: Any, **options: Any) -> Any:
        if not _holds_symbols(value):
            return own(value, *arguments, **options)
        if isinstance(value, Symbol) and own is not np.atleast_1d:
            return value.copy() if own is np.array and hasattr(value, "copy") else value
        return own(np.asarray(elements_of(value)), **{k: v for k, v in options.items() if k != "dtype"}).view(
            TracedArray
        )

    return convert


_REPLACEMENTS: dict[str, Any] = {
    **{name: _allocating(getattr(np, name)) for name in "zeros ones full eye zeros_like ones_like full_like".split()},
    **{name: _converting(getattr(np, name)) for name in "array asarray asanyarray atleast_1d".split()},
}
_REPLACEMENTS |= {"empty": _REPLACEMENTS["zeros"], "empty_like": _REPLACEMENTS["zeros_like"]}


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        return _REPLACEMENTS.get(name) or getattr(np, name)


_BY_IDENTITY = {id(np): _NumPy()} | {id(getattr(np, name)): ours for name, ours in _REPLACEMENTS.items()}


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def with_traced_arrays(function: Any) -> Any:
    """A copy of the function, and of those of its own module that it calls."""
    if isinstance(function, partial):
        return partial(with_traced_arrays(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_traced_arrays(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        method = getattr(function, "__call__", None)  # noqa: B004
        return with_traced_arrays(method) if isinstance(method, MethodType) else function
    own_globals, copies = function.__globals__, dict[int, Any]()
    names = dict(own_globals)

    def replace(value: Any) -> Any:
        if not isinstance(value, FunctionType) or value.__globals__ is not own_globals:
            return _BY_IDENTITY.get(id(value), value)
        if id(value) not in copies:
            cells = tuple(CellType() for _ in value.__closure__ or ())
            copies[id(value)] = copy = FunctionType(value.__code__, names, value.__name__, value.__defaults__, cells)
            copy.__kwdefaults__ = value.__kwdefaults__
            copy.__dict__.update(value.__dict__)
            for cell, original in zip(cells, value.__closure__ or (), strict=True):
                if original != CellType():
                    cell.cell_contents = replace(original.cell_contents)
            for name in _global_names(value.__code__) & own_globals.keys():
                names[name] = replace(own_globals[name])
        return copies[id(value)]

    return replace(function)
