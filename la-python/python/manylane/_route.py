"""`route`."""

from typing import Any

from . import _native
from ._call import FLOAT32, Backend, Call, Progress, count
from ._libraries import as_array
from ._results import Routing


def route(
    rows: Any,
    atoms: Any,
    k: int,
    *,
    block: int = 1,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Routing:
    """Selects exactly the `k` best blocks of `atoms`, which is (atoms, width), for each of `rows`, which is (..., width).

    A code is the product of a row and an atom, in float32. A block is `block` consecutive atoms, and its gate, by which
    it is ranked, is the length of its codes.
    """
    call = Call((rows, atoms), backend, threads, progress)
    call.dtype = FLOAT32
    rows, atoms = as_array(rows, "rows"), as_array(atoms, "atoms")
    if atoms.ndim != 2 or rows.shape[-1:] != atoms.shape[1:]:
        shapes = f"rows has the shape {tuple(rows.shape)} and atoms {tuple(atoms.shape)}"
        raise ValueError(f"{shapes}, but they must be (..., width) and (atoms, width)")
    call.add_lanes("rows", rows.shape[:-1])
    arrays = call.run(_native.route, call.export(rows), call.export(atoms), count(k, "k"), count(block, "block"))
    return Routing(call.results(arrays))
