"""A call that builds a Dask graph, and computes nothing."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np

from .._call import Call, Lanes, Progress, Results, Shape, count
from .._libraries import CUPY, DASK, NUMPY, Array, as_array, has_dask_arrays, is_xarray, library_of
from .graph import map_chunks
from .plan import Plan, split_operands


def _like_chunks(value: Any) -> Any:
    """For a Dask array, an empty one of its chunks' library and type. Anything else stays as it is."""
    if library_of(value) is not DASK:
        return value
    return (value.data if is_xarray(value) else value)._meta


class LazyCall(Call):
    """Its `library` is that of the chunks. It opens no GPU for them, since only the workers may have one."""

    def __init__(self, given: Sequence[Any], backend: str, threads: int | None, progress: Progress) -> None:
        if progress:
            raise ValueError("progress cannot be shown for Dask arrays: use Dask's ProgressBar, or its dashboard")
        libraries = {library_of(_like_chunks(value)) for value in given}
        if not libraries <= {NUMPY, CUPY}:
            raise TypeError("the chunks of Dask arrays, and the arrays beside them, must be NumPy's or CuPy's")
        if any(math.isnan(value.size) for value in given if library_of(value) is DASK):
            raise ValueError("a Dask array has chunks of unknown size: call its compute_chunk_sizes() first")
        super().__init__([value for value in given if library_of(value) is not DASK], backend, threads, False)
        self.library = CUPY if CUPY in libraries else NUMPY
        # "auto" would choose by each chunk's size, and the CPU and a GPU round differently.
        self._backend_name = "cpu" if backend == "auto" and self.library is NUMPY else backend
        # Dask runs a task on each thread that it has.
        self._threads = 1 if threads is None else count(threads, "threads")

    def _float_bytes(self, values: Iterable[Any]) -> int:
        return super()._float_bytes(map(_like_chunks, values))

    def vector(self, value: Any, name: str, kinds: str = "biuf") -> Array:
        if type(value) in (list, tuple) and has_dask_arrays(value):
            items = [as_array(item, name, kinds) for item in value]
            if len({item.shape for item in items}) == 1:
                return da.stack(items)
        return super().vector(value, name, kinds)

    def joined(self, arrays: Sequence[Array]) -> Array:
        if len(arrays) < 2 or not has_dask_arrays(arrays):
            return super().joined(arrays)
        lane_shape = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
        return self._map(_join_lanes, [[Lanes(array) for array in arrays]], lane_shape)["joined"]

    def map(self, solve: Callable[..., Mapping[str, Array]], /, *arguments: Any) -> Results:
        results = Results({}, NUMPY, None, False)
        results.labels = None if self._labels is None else self._labels.of_lanes(self.lane_shape)
        results.update(self._map(solve, arguments, self.lane_shape))
        return results

    def _map(
        self, solve: Callable[..., Mapping[str, Array]], arguments: Sequence[Any], lane_shape: Shape
    ) -> dict[str, Array]:
        common, operands = split_operands(arguments)
        plan = Plan(solve, common, self._backend_name, self._threads, self.dtype, self.library is CUPY)
        return map_chunks(plan, operands, lane_shape, plan.rehearse(operands, on_gpu=self.gpu is not None))


def _join_lanes(call: Call, parts: list[Lanes]) -> dict[str, Array]:
    return {"joined": call.joined([part.array for part in parts])}
