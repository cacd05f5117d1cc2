"""Telling that a function would trace as it did before, without running it.

A fingerprint holds the code and the value of all that the code can read. Only plain values, small arrays, Python
functions and the pure parts of NumPy and SciPy have one. One that can reach anything else is traced at each call.
"""

import dis
import sys
from collections.abc import Hashable
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

MOST_ARRAY_BYTES = 1 << 16
MOST_ITEMS = 256
DEEPEST = 8

PURE_MODULES = ("numpy", "math", "scipy.special", "numpy.linalg")
# What those modules, or the built-in functions, offer that reads or writes the outside.
IMPURE_NAMES = frozenset("random load loadtxt genfromtxt fromfile fromregex memmap datetime64 lib ctypeslib".split())
PURE_BUILTINS = frozenset(
    "abs all any complex dict enumerate float int len list max min pow range sum tuple zip".split()
)


class _Opaque(Exception):
    """A value may change without our seeing it."""


def fingerprint(*values: Any) -> Hashable | None:
    """Equal fingerprints mean equal values. `None` means that this cannot be told."""
    try:
        return tuple([_of(value, 0) for value in values])
    except _Opaque:
        return None


def _of(value: Any, depth: int) -> Hashable:
    kind: Any = type(value)
    if kind is float:
        return kind, value.hex()
    if value is None or kind in (int, bool, str):
        return kind, value
    if kind is FunctionType and depth < DEEPEST:
        return _of_function(value, depth + 1)
    if kind is ModuleType and value.__name__ in PURE_MODULES:
        return value
    if kind is np.ndarray or kind is complex or isinstance(value, np.number):
        array = np.asarray(value)
        if array.dtype.kind in "biufc" and array.nbytes <= MOST_ARRAY_BYTES:
            return kind, array.dtype, array.shape, array.tobytes()
    elif kind in (tuple, list, dict):
        if len(value) <= MOST_ITEMS and depth < DEEPEST:
            return kind, *[_of(item, depth + 1) for item in (value.items() if kind is dict else value)]
    elif kind is np.ufunc and any(
        getattr(sys.modules.get(name), value.__name__, None) is value for name in PURE_MODULES
    ):
        return value
    raise _Opaque


def _of_function(function: FunctionType, depth: int) -> Hashable:
    names, own_globals = _globals_read(function.__code__), function.__globals__
    if names is None:
        raise _Opaque
    parts: list[Hashable] = [function.__code__]
    for name in names:
        if name in own_globals:
            parts.append(_of(own_globals[name], depth))
        elif name in PURE_BUILTINS:
            parts.append(None)
        else:
            raise _Opaque
    try:
        parts += [_of(cell.cell_contents, depth) for cell in function.__closure__ or ()]
    except ValueError:
        raise _Opaque from None
    if function.__defaults__ or function.__kwdefaults__ or function.__dict__:
        parts.append(_of((function.__defaults__, function.__kwdefaults__, function.__dict__), depth))
    return tuple(parts)


@lru_cache(maxsize=1024)
def _globals_read(code: CodeType) -> tuple[str, ...] | None:
    """`None` if the code has other ways to reach a value."""
    names: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_GLOBAL":
            names.add(instruction.argval)
        elif instruction.opname in ("IMPORT_NAME", "LOAD_NAME", "LOAD_BUILD_CLASS"):
            return None
    for inner in (_globals_read(constant) for constant in code.co_consts if isinstance(constant, CodeType)):
        if inner is None:
            return None
        names.update(inner)
    # A view's base holds values that the view does not.
    is_impure = any(name in IMPURE_NAMES or name == "base" or name.startswith("__") for name in code.co_names)
    return None if is_impure else tuple(sorted(names))
