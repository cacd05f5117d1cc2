"""`route`."""

from typing import Any

from . import _native
from ._call import FLOAT32, Backend, Call, Progress, count
from ._libraries import as_array, library_of
from ._results import Routing


class Atoms:
    """Atoms to route through many times. `route` then prepares them once for each device, rather than at each call.

    `atoms` is (atoms, width), and is copied. A block is `block` consecutive atoms.
    """

    def __init__(self, atoms: Any, *, block: int = 1) -> None:
        atoms = as_array(atoms, "atoms")
        self._array = library_of(atoms).contiguous(atoms, FLOAT32) * 1.0
        self._block = count(block, "block")
        self._prepared: dict[_native.Backend, _native.Prepared] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": {}}

    def __repr__(self) -> str:
        return f"Atoms(shape: {tuple(self._array.shape)}, block: {self._block})"


def route(
    rows: Any,
    atoms: Any,
    k: int,
    *,
    block: int | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Routing:
    """Selects exactly the `k` best blocks for each of `rows`, which is (..., width).

    `atoms` is an array of (atoms, width), or `Atoms`. A code is the product of a row and an atom, in float32. A block
    is `block` consecutive atoms, 1 unless given. Its gate, by which it is ranked, is the length of its codes.
    """
    kept = atoms if isinstance(atoms, Atoms) else None
    if kept is not None:
        if block not in (None, kept._block):
            raise ValueError(f"block is {block}, but the atoms were prepared in blocks of {kept._block}")
        atoms, block = kept._array, kept._block
    call = Call((rows, atoms), backend, threads, progress)
    call.dtype = FLOAT32
    rows, atoms = as_array(rows, "rows"), as_array(atoms, "atoms")
    if atoms.ndim != 2 or rows.shape[-1:] != atoms.shape[1:]:
        shapes = f"rows has the shape {tuple(rows.shape)} and atoms {tuple(atoms.shape)}"
        raise ValueError(f"{shapes}, but they must be (..., width) and (atoms, width)")
    call.add_lanes("rows", rows.shape[:-1])
    by_backend = {} if kept is None else kept._prepared
    if call.backend not in by_backend:
        by_backend[call.backend] = _native.Prepared(call.export(atoms), 1 if block is None else count(block, "block"))
    return Routing(call.results(call.run(by_backend[call.backend].route, call.export(rows), count(k, "k"))))
