"""What a process keeps between calls: its contexts, and what it has compiled."""

import os
import sys
from collections.abc import Callable, Hashable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from . import _native

MOST_KEPT = 256

Kept = TypeVar("Kept")

_backends: dict[Hashable, _native.Backend] = {}
_compiled: dict[Hashable, Any] = {}
_traced: dict[Hashable, Any] = {}
_inherited: list[object] = []
_parent_had_gpu = False


def _forget_after_fork() -> None:
    """The child has none of the parent's threads, so its pools and locks can be neither used nor dropped."""
    global _parent_had_gpu
    _parent_had_gpu |= any(backend.has_used_gpu for backend in _backends.values())
    for kept in (_backends, _compiled, _traced):
        _inherited.extend(kept.values())
        kept.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_after_fork)


def compiled(key: Hashable, make: Callable[[], Kept]) -> Kept:
    """The value for this key, among those most recently used. Threads that miss together each make their own."""
    return _recent(_compiled, key, make)


def traced(key: Hashable | None, make: Callable[[], Kept]) -> Kept:
    """The same for traces, by the fingerprint of what was traced. Without one, the trace is made afresh."""
    return make() if key is None else _recent(_traced, key, make)


def _recent(values: dict[Hashable, Any], key: Hashable, make: Callable[[], Kept]) -> Kept:
    value = values.pop(key, None)
    if value is None:
        value = make()
        for oldest in list(values)[:-MOST_KEPT]:
            values.pop(oldest, None)
    values[key] = value
    return value


def backend(name: str, threads: int | None, gpu: int | None) -> _native.Backend:
    """The backend for arrays on this GPU, or on the host."""
    key = (name, threads) if gpu is None else gpu
    found = _backends.get(key)
    if found is None:
        if _parent_had_gpu and (name == "cuda" or gpu is not None):
            raise RuntimeError("CUDA does not work after a fork. Start the processes with multiprocessing's 'spawn'")
        _offer_cuda_wheels()
        if gpu is None:
            found = _native.Backend("cpu" if _parent_had_gpu else name, threads)
        else:
            found = _native.Backend.resident(gpu)
        found = _backends.setdefault(key, found)
    return found


@cache
def _offer_cuda_wheels() -> None:
    """NVIDIA's wheels put NVRTC and cuBLAS where the system's loader does not look."""
    patterns = ["nvidia/*/bin", "nvidia/*/bin/x86_64"] if sys.platform == "win32" else ["nvidia/*/lib"]
    folders = [folder for root in sys.path for pattern in patterns for folder in Path(root).glob(pattern)]
    _native.Backend.add_library_folders(folders)
