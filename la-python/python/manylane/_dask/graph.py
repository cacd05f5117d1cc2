"""The graph of a call: a task for each chunk of lanes, and an array for each of its results."""

import math
import uuid
from operator import itemgetter

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from .._call import Filler, Lanes, Shape
from .._libraries import DASK, Array, library_of
from .plan import Plan, Rehearsal, known_shape

# The lengths of the chunks along each axis.
Chunks = tuple[tuple[int, ...], ...]


class _UnfusedTask(Task):
    """Dask would merge a task with its only reader. Results that are optimized apart would then each solve it again."""

    __slots__ = ()

    @property
    def block_fusion(self) -> bool:
        return True


def map_chunks(plan: Plan, operands: list[Lanes], lane_shape: Shape, rehearsal: Rehearsal) -> dict[str, da.Array]:
    """The results of the plan for operands whose lanes broadcast to `lane_shape`."""
    solved = _solved(plan, operands, _lane_chunks(operands, lane_shape))

    def meta_of(example: Array) -> Array:
        return plan.library.module.empty((0,) * (solved.ndim + example.ndim - 1), example.dtype)

    return {
        name: _ragged_result(solved, name, example.shape[1:], meta_of(example), rehearsal.ragged[name])
        if name in rehearsal.ragged
        else _result(solved, name, example.shape[1:], meta_of(example))
        for name, example in rehearsal.examples.items()
    }


def _lane_chunks(operands: list[Lanes], lane_shape: Shape) -> Chunks:
    """Each axis is cut as in the first of the Dask arrays that have the most chunks along it."""
    chunks: list[tuple[int, ...]] = [(length,) for length in lane_shape]
    for array, axes in operands:
        if library_of(array) is DASK:
            for axis, own in enumerate(array.chunks[: array.ndim - axes], len(lane_shape) - array.ndim + axes):
                if sum(own) == lane_shape[axis] > 1 and len(own) > len(chunks[axis]):
                    chunks[axis] = own
    return tuple(chunks)


def _aligned(operand: Lanes, lane_chunks: Chunks) -> da.Array:
    """The operand in those chunks of lanes. An axis that is broadcast, or that belongs to each lane, is one chunk."""
    array, lanes = operand.array, operand.array.ndim - operand.axes
    wanted = [*lane_chunks[len(lane_chunks) - lanes :], *[()] * operand.axes]
    chunks = tuple(own if own and sum(own) == length else (length,) for own, length in zip(wanted, array.shape))
    if library_of(array) is DASK and 0 not in array.shape:
        # A ragged result has one chunk along its axis of unknown length.
        return array.rechunk({axis: own for axis, own in enumerate(chunks) if not math.isnan(own[0])})
    # Dask does not rechunk every array that has no elements.
    chunks = tuple((1,) if math.isnan(own[0]) else own for own in chunks)
    whole = np.empty_like(array._meta, shape=known_shape(array)) if library_of(array) is DASK else array
    return da.from_array(whole, chunks, name=False, asarray=False)


def _solved(plan: Plan, operands: list[Lanes], lane_chunks: Chunks) -> da.Array:
    """An array of the lanes, each of whose chunks is a dictionary of all the results."""
    token = uuid.uuid4().hex
    name, plan_key = f"{plan.name}-{token}", f"plan-{token}"
    arrays = [_aligned(operand, lane_chunks) for operand in operands]

    def chunk_of(array: da.Array, axes: int, block: tuple[int, ...]) -> TaskRef:
        own = [*block[len(block) - array.ndim + axes :], *[0] * axes]
        return TaskRef((array.name, *(index if blocks > 1 else 0 for index, blocks in zip(own, array.numblocks))))

    tasks: list[Task | DataNode] = [DataNode(plan_key, plan)]
    for block in np.ndindex(*map(len, lane_chunks)):
        shape = tuple(lengths[index] for lengths, index in zip(lane_chunks, block, strict=True))
        chunks = [chunk_of(array, operand.axes, block) for array, operand in zip(arrays, operands, strict=True)]
        tasks.append(_UnfusedTask((name, *block), Plan.run, TaskRef(plan_key), shape, *chunks))
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, arrays)
    return da.Array(graph, name, lane_chunks, meta=np.empty((0,) * len(lane_chunks), object))


def _result(solved: da.Array, name: str, shape: tuple[float, ...], meta: Array) -> da.Array:
    """One of the results, which has this `shape` in each lane."""
    return da.blockwise(
        itemgetter(name),
        tuple(range(meta.ndim)),
        solved,
        tuple(range(solved.ndim)),
        new_axes=dict(enumerate(shape, solved.ndim)),
        name=f"{name}-{solved.name.rpartition('-')[2]}",
        meta=meta,
        align_arrays=False,
    )


def _ragged_result(solved: da.Array, name: str, shape: tuple[float, ...], meta: Array, filler: Filler) -> da.Array:
    """The length of its first axis after the lanes is not known until all chunks are solved: it is their longest."""
    axis = solved.ndim
    ragged = _result(solved, name, (math.nan, *shape[1:]), meta)
    one_each = tuple((1,) * blocks for blocks in ragged.numblocks)
    longest = ragged.map_blocks(_length, axis, chunks=one_each, meta=np.empty(meta.shape, int)).max()
    axes = tuple(range(ragged.ndim))
    return da.blockwise(
        _padded, axes, ragged, axes, longest, (), axis, None, filler, None, meta=meta, align_arrays=False
    )


def _length(chunk: Array, axis: int) -> np.ndarray:
    return np.full((1,) * chunk.ndim, chunk.shape[axis])


def _padded(chunk: Array, length: int, axis: int, filler: Filler) -> Array:
    padded = np.empty_like(chunk, shape=(*chunk.shape[:axis], int(length), *chunk.shape[axis + 1 :]))
    padded[...] = filler(chunk)
    padded[(slice(None),) * axis + (slice(chunk.shape[axis]),)] = chunk
    return padded
