"""`route`."""

from functools import partial
from typing import Any

from . import _native
from ._call import FLOAT32, Backend, Call, Lanes, Progress, Results, count, new_call
from ._libraries import DASK, Array, NotComputed, as_array, library_of
from ._results import Routing


class Atoms:
    """Atoms to route through many times. `route` then prepares them once for each device, rather than at each call.

    `atoms` is (atoms, width), and is copied. A block is `block` consecutive atoms.
    """

    def __init__(self, atoms: Any, *, block: int = 1) -> None:
        atoms = _in_memory(atoms)
        self._array = library_of(atoms).contiguous(atoms, FLOAT32) * 1.0
        self._block = count(block, "block")
        self._prepared: dict[_native.Backend, _native.Prepared] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": {}}

    def __repr__(self) -> str:
        return f"Atoms(shape: {tuple(self._array.shape)}, block: {self._block})"


def _in_memory(atoms: Any) -> Array:
    if library_of(atoms) is DASK:
        raise NotComputed("every row needs all the atoms, so they cannot be a Dask array: compute() them first")
    return as_array(atoms, "atoms")


def route(
    rows: Any,
    atoms: Any,
    k: int,
    *,
    block: int | None = None,
    group: Any = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Routing:
    """Selects exactly the `k` best blocks for each of `rows`, which is (..., width).

    `atoms` is an array of (atoms, width), or `Atoms`. A code is the product of a row and an atom, in float32. A block
    is `block` consecutive atoms, 1 unless given. Its gate, by which it is ranked, is the length of its codes.

    With a `group` of `torch.distributed`, each rank gives its own rows and its own part of the atoms, which are
    numbered through the ranks in order. It gets what all the atoms together would give its rows.
    """
    kept = atoms if isinstance(atoms, Atoms) else None
    if kept is not None:
        if block not in (None, kept._block):
            raise ValueError(f"block is {block}, but the atoms were prepared in blocks of {kept._block}")
        atoms, block = kept._array, kept._block
    call = new_call((rows, atoms), backend, threads, progress)
    call.dtype = FLOAT32
    values, atoms = as_array(rows, "rows"), _in_memory(atoms)
    if atoms.ndim != 2 or values.shape[-1:] != atoms.shape[1:]:
        shapes = f"rows has the shape {tuple(values.shape)} and atoms {tuple(atoms.shape)}"
        raise ValueError(f"{shapes}, but they must be (..., width) and (atoms, width)")
    call.add_lanes("rows", values.shape[:-1], rows)
    block = 1 if block is None else count(block, "block")
    if group is not None:
        from ._ranks import route_shared

        own = partial(route, atoms=kept or atoms, k=k, block=block, backend=backend, threads=threads, progress=progress)
        return route_shared(values, len(atoms) // block, block, count(k, "k"), group, own)
    if kept is None and library_of(values) is DASK:
        kept = Atoms(atoms, block=block)
    return Routing(call.map(_route_lanes, Lanes(values), kept or atoms, block, count(k, "k")))


def _route_lanes(call: Call, rows: Lanes, atoms: Atoms | Array, block: int, k: int) -> Results:
    by_backend, array = (atoms._prepared, atoms._array) if isinstance(atoms, Atoms) else ({}, atoms)
    if call.backend not in by_backend:
        # Threads that miss together all get one `Prepared`, which does its work on first use.
        by_backend.setdefault(call.backend, _native.Prepared(call.export(array), block))
    return call.results(call.run(by_backend[call.backend].route, call.export(rows.array), k))
