"""What a worker does with a chunk."""

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._call import Call, Filler, Lanes, Results, Shape
from .._libraries import CUPY, DASK, NUMPY, Array, Library, as_array, library_of


@dataclass(frozen=True)
class _Operand:
    """Stands among a plan's arguments for an array of which each task gets its own chunk."""

    position: int


def _replacing_lanes(value: Any, change: Callable[[Lanes], Lanes]) -> Any:
    """The value with each `Lanes` changed, also inside lists and named tuples."""
    if isinstance(value, Lanes):
        return change(value)
    if type(value) is list or isinstance(value, tuple) and hasattr(value, "_fields"):
        items = [_replacing_lanes(item, change) for item in value]
        return items if type(value) is list else type(value)(*items)
    return value


def known_shape(array: Array) -> list[int]:
    """Its shape, with 1 for a length that Dask does not know yet."""
    return [1 if math.isnan(length) else length for length in array.shape]


def split_operands(arguments: Sequence[Any]) -> tuple[list[Any], list[Lanes]]:
    """The arguments for a plan, and the operands to cut into chunks, which are taken out of them."""
    operands: list[Lanes] = []

    def take(lanes: Lanes) -> Lanes:
        array, axes = lanes
        if library_of(array) is not DASK:
            # Its owner may change it before the graph is computed.
            array = as_array(array, "an argument", "biufc").copy()
            if array.ndim == axes:
                return Lanes(array, axes)
        operands.append(Lanes(array, axes))
        return Lanes(_Operand(len(operands) - 1), axes)

    return _replacing_lanes(list(arguments), take), operands


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """All that the chunks of one call have in common.

    It is one key of the graph, so a worker fetches it once, and all its tasks find what the first has compiled or
    prepared in it.
    """

    solve: Callable[..., Mapping[str, Array]]
    arguments: list[Any]
    backend: str
    threads: int
    dtype: np.dtype
    # Whether the results are CuPy arrays, rather than NumPy's.
    is_cupy: bool

    @property
    def name(self) -> str:
        """What Dask's dashboard calls its tasks."""
        return getattr(self.solve, "__name__", "solve").strip("_")

    @property
    def library(self) -> Library:
        return CUPY if self.is_cupy else NUMPY

    def run(self, lane_shape: Shape, *chunks: Array) -> dict[str, Array]:
        return _all_of(self._solved(lane_shape, chunks))

    def rehearse(self, operands: list[Lanes], *, on_gpu: bool) -> "Rehearsal":
        """Solves no lanes in this process, which raises what every task would raise."""
        plan = self if on_gpu else replace(self, backend="cpu", is_cupy=False)
        empty = plan.library.module.empty
        chunks = [empty((0, *known_shape(array)[array.ndim - axes :]), array.dtype) for array, axes in operands]
        found = plan._solved((0,), chunks)
        return Rehearsal(_all_of(found), found.ragged if isinstance(found, Results) else {})

    def _solved(self, lane_shape: Shape, chunks: Sequence[Array]) -> Mapping[str, Array]:
        given: list[Array] = []

        def fill(lanes: Lanes) -> Lanes:
            array = chunks[lanes.array.position] if isinstance(lanes.array, _Operand) else lanes.array
            given.append(as_array(array, "a chunk", "biufc"))
            return Lanes(given[-1], lanes.axes)

        arguments = _replacing_lanes(self.arguments, fill)
        if self.is_cupy and CUPY not in map(library_of, given):
            # Only something that all lanes share is on a GPU, and it decides where the call runs.
            given.append(importlib.import_module(CUPY.name).empty(0))
        call = Call(given, self.backend, self.threads, False)
        call.lane_shape, call.dtype = lane_shape, self.dtype
        return self.solve(call, *arguments)


class Rehearsal(NamedTuple):
    # Each result, with one axis of 0 lanes.
    examples: dict[str, Array]
    ragged: Mapping[str, Filler]


def _all_of(found: Mapping[str, Array]) -> dict[str, Array]:
    return {name: found[name] for name in (found.names() if isinstance(found, Results) else found)}
