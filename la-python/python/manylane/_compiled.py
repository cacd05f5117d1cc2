"""A native program that can be pickled."""

import math
import threading
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from . import _state

Native = TypeVar("Native")


class Compiled(Generic[Native]):
    """What `make(*parts)` gives, made on first use unless the process has it already.

    A pickle holds only the parts, such as the steps of a trace. So it opens without the function that was traced.
    """

    def __init__(self, make: Callable[..., Native], *parts: Hashable) -> None:
        self._make, self._parts = make, parts
        self._native: Native | None = None
        self._lock = threading.Lock()

    @property
    def native(self) -> Native:
        if self._native is None:
            with self._lock:
                self._native = _state.compiled((self._make, self._parts), lambda: self._make(*self._parts))
        return self._native

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._make, self._parts)


def _unpickled(make: Callable[..., Native], parts: tuple[Hashable, ...]) -> Compiled[Native]:
    return Compiled(make, *map(_with_one_nan, parts))


def _with_one_nan(part: Any) -> Any:
    """In a cache's key a NaN equals only the very same object, and unpickling makes new ones."""
    if type(part) is tuple:
        return tuple(map(_with_one_nan, part))
    return math.nan if type(part) is float and math.isnan(part) else part
