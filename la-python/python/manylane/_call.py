"""One call of a solver: its lanes, its precision, where it runs, and whose arrays it returns."""

import math
import operator
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from . import _native, _state
from ._labels import Labels
from ._libraries import (
    DASK,
    NUMPY,
    Array,
    Library,
    NotComputed,
    as_array,
    has_dask_arrays,
    is_xarray,
    library_of,
    to_host,
)
from ._progress import Bar

Backend = Literal["auto", "cpu", "cuda"]
Progress = bool | Callable[[int, int], object]
Shape = tuple[int, ...]
# Is given a ragged array, and returns what fills up its lanes.
Filler = Callable[[Array], Any]
Returned = TypeVar("Returned")

FLOAT32, FLOAT64, INT32 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int32)
# float32 holds times or predictors if rounding moves none by more than this share of their range.
COARSEST_ROUNDING = 1e-5
TIGHTEST_IN_FLOAT32 = 1e-6


class Lanes(NamedTuple):
    """An array whose last `axes` belong to each lane."""

    array: Array
    axes: int = 1


def count(value: Any, name: str) -> int:
    """A whole number from 1."""
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not 1 <= operator.index(value) < 2**63:
        raise ValueError(f"{name} is {value}, but must be at least 1 and below 2**63")
    return operator.index(value)


def real(value: Any, name: str) -> float:
    if not hasattr(value, "__float__") or getattr(value, "shape", ()) != ():
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def first_lane(array: Array, axes: int) -> np.ndarray:
    """A copy on the host, in float64 or complex128. It is NaN if there are no lanes, and made up for a Dask array."""
    lanes = array.ndim - axes
    if 0 in array.shape[:lanes]:
        lane = np.full(array.shape[lanes:], np.nan)
    elif library_of(array) is DASK:
        lane = np.random.default_rng(zlib.crc32(array.name.encode())).uniform(0.3, 0.7, array.shape[lanes:])
    else:
        lane = to_host(array[(0,) * lanes + (...,)])
    return lane.astype(complex if library_of(array).dtype_of(array).kind == "c" else float, order="C")


def _is_coarse_in_float32(array: Array) -> bool:
    if library_of(array).dtype_of(array).itemsize < 4 or math.prod(array.shape) < 2:
        return False
    if library_of(array) is DASK:
        raise NotComputed("whether float32 suits these times or predictors depends on their values: give dtype=")
    low, high = float(array.min()), float(array.max())
    return 2.0**-24 * max(-low, high) > COARSEST_ROUNDING * (high - low) > 0


class Call:
    """The native module reads `backend`, `lane_shape`, `callers_stream` and `progress`."""

    # `None` until an argument is xarray's, so that other calls do not pay for the checks.
    _labels: Labels | None = None

    def __init__(self, given: Iterable[Any], backend: str, threads: int | None, progress: Progress) -> None:
        if backend not in ("auto", "cpu", "cuda"):
            raise ValueError(f"backend is {backend!r}, but must be 'auto', 'cpu' or 'cuda'")
        self.library, self.gpu = NUMPY, None
        for value in given:
            library = library_of(value)
            if library is not NUMPY:
                gpu = library.gpu_of(value)
                if None not in (gpu, self.gpu) and gpu != self.gpu:
                    raise ValueError(f"the arrays are on two GPUs, {self.gpu} and {gpu}")
                if self.library is NUMPY or (self.gpu is None and gpu is not None):
                    self.library, self.gpu = library, gpu
        self.is_resident = self.gpu is not None and backend != "cpu"
        self.callers_stream = self.library.current_stream(self.gpu) if self.gpu is not None else None
        threads = None if threads is None else count(threads, "threads")
        self.backend = _state.backend(backend, threads, self.gpu if self.is_resident else None)
        self.progress = Bar() if progress is True else progress or None
        if self.progress is not None and not callable(self.progress):
            raise TypeError("progress must be True, False, or a function of the lanes done and the lanes in all")
        self.lane_shape: Shape = ()
        self.dtype = FLOAT64 if self.library.has_float64() else FLOAT32

    def choose_dtype(
        self, asked: Any, data: Iterable[Any], positions: Sequence[Any] = (), rtol: float | None = None
    ) -> None:
        """float32 if the `data` have it, no array of their library has more, and it suits `positions` and `rtol`."""
        if asked is not None:
            self.dtype = np.dtype(asked)
            if self.dtype not in (FLOAT32, FLOAT64):
                raise ValueError(f"dtype is {self.dtype}, but must be float32 or float64")
        elif not self.library.has_float64() or self._float_bytes(data) == 4 >= self._float_bytes(positions):
            unsure = (as_array(x, "a position") for x in positions if self._float_bytes([x]) == 0)
            is_tight = rtol is not None and rtol < TIGHTEST_IN_FLOAT32
            self.dtype = FLOAT64 if is_tight or any(map(_is_coarse_in_float32, unsure)) else FLOAT32

    def _float_bytes(self, values: Iterable[Any]) -> int:
        """Of the widest real part among the leading library's arrays, from 4. It is 0 if none has one."""
        widest = 0
        for value in values:
            if hasattr(value, "dtype") and library_of(value) is self.library and not isinstance(value, np.generic):
                dtype = self.library.dtype_of(value)
                if dtype.kind in "fc":
                    widest = max(widest, 4, getattr(dtype, "itemsize", 8) // (2 if dtype.kind == "c" else 1))
        return widest

    def add_lanes(self, name: str, shape: Sequence[int], given: Any = None) -> None:
        """Broadcasts the leading axes of an argument against those so far. It was `given` so, perhaps with labels."""
        if shape and shape != self.lane_shape:
            try:
                self.lane_shape = np.broadcast_shapes(self.lane_shape, shape) if self.lane_shape else tuple(shape)
            except ValueError:
                message = f"the lanes of {name} have the shape {tuple(shape)}, which does not broadcast against"
                raise ValueError(f"{message} {self.lane_shape}, that of the other arguments' lanes") from None
        if is_xarray(given):
            self._started_labels().add(name, given, len(shape))

    def add_points(self, name: str, given: Any, points: int) -> None:
        """Refuses an argument of a fit whose labels disagree with those so far about the points."""
        if is_xarray(given):
            self._started_labels().add_points(name, given, points)

    def _started_labels(self) -> Labels:
        if self._labels is None:
            self._labels = Labels()
        return self._labels

    def operand(self, array: Array, axes: int = 1) -> Any:
        """What the native module reads, for an array whose last `axes` belong to each lane."""
        if array.ndim > axes and not self._repeats_in_runs(tuple(array.shape[: array.ndim - axes])):
            array = library_of(array).module.broadcast_to(array, (*self.lane_shape, *array.shape[array.ndim - axes :]))
        return self.export(array)

    def export(self, array: Array, dtype: np.dtype | None = None) -> Any:
        """What the native module reads, for an array as it stands. The type is the call's unless given."""
        library = library_of(array)
        if library is not NUMPY and not self.is_resident and library.gpu_of(array) is not None:
            array, library = library.to_host(array), NUMPY
        is_ordered = library is self.library and self.callers_stream is not None
        array = library.contiguous(array, self.dtype if dtype is None else dtype)
        return library.export(array, None if is_ordered else self.backend.stream)

    def _repeats_in_runs(self, shape: Shape) -> bool:
        """Whether consecutive lanes share each of an array's, which is how the solvers broadcast."""
        if shape == self.lane_shape:
            return True
        padded = [1] * (len(self.lane_shape) - len(shape)) + list(shape)
        while padded and padded[-1] == 1:
            padded.pop()
        return tuple(padded) == self.lane_shape[: len(padded)]

    def in_library(self, array: Array) -> Array:
        """The array in the leading library and on its device."""
        if library_of(array) is self.library and self.library.gpu_of(array) == self.gpu:
            return array
        return self.from_host(np.asarray(to_host(array), self.dtype))

    def gathered(self, array: Array) -> Array:
        """The same in the call's precision."""
        return self.library.contiguous(self.in_library(array), self.dtype)

    def joined(self, arrays: Sequence[Array]) -> Array:
        """Concatenates along the last axis, with the leading axes broadcast."""
        if len(arrays) < 2:
            return arrays[0] if arrays else np.empty(0)
        library = NUMPY if all(type(array) is np.ndarray for array in arrays) else self.library
        arrays = arrays if library is NUMPY else [self.gathered(array) for array in arrays]
        shapes = {tuple(array.shape[:-1]) for array in arrays}
        with library.using(self.gpu):
            if len(shapes) > 1:
                lanes = np.broadcast_shapes(*shapes)
                arrays = [library.module.broadcast_to(array, (*lanes, array.shape[-1])) for array in arrays]
            return library.concatenate(arrays)

    def vector(self, value: Any, name: str, kinds: str = "biuf") -> Array:
        """An array with a last axis. A list of which only some items are arrays has one item for each element."""
        if type(value) in (list, tuple) and has_arrays(value):
            items = [as_array(item, name, kinds) for item in value]
            if len({tuple(item.shape) for item in items}) > 1:
                return self.side_by_side(value, name, kinds)
            value = self.joined([item.reshape(-1) for item in items]).reshape(len(items), *items[0].shape)
        array = as_array(value, name, kinds)
        return array if array.ndim else array[None]

    def side_by_side(self, items: Sequence[Any], name: str, kinds: str = "biuf") -> Array:
        """An array whose last axis has an element from each item, all of whose axes are lanes."""
        for item in filter(is_xarray, items):
            self._started_labels().add(name, item, item.ndim)
        return self.joined([as_array(item, name, kinds)[..., None] for item in items])

    def map(self, solve: Callable[..., Mapping[str, Array]], /, *arguments: Any) -> Any:
        """`solve(call, *arguments)`, which a `LazyCall` runs for each chunk of the `Lanes` among the arguments.

        Those may be inside lists and named tuples. The rest must pickle, as must `solve`. It must take any number of
        lanes, 0 too, give arrays that begin with the call's lanes, and let no lane's results depend on another.
        """
        if self._labels is None:
            return solve(self, *arguments)
        labels = self._labels.of_lanes(self.lane_shape)
        results = solve(self, *arguments)
        if isinstance(results, Results):
            results.labels = labels
        return results

    def run(self, solver: Callable[..., Returned], *arguments: Any) -> Returned:
        try:
            return solver(self, *arguments)
        finally:
            if isinstance(self.progress, Bar):
                self.progress.close()

    def results(self, arrays: dict[str, _native.Array], first: str = "status") -> "Results":
        """`first` names one of the arrays."""
        results = Results(arrays, self.library, self.gpu, self.is_resident)
        if self.is_resident and self.callers_stream is None:
            # Handing over an array makes the caller's stream wait for the call, which may still be reading its inputs.
            results.__missing__(first)
        return results

    def from_host(self, array: np.ndarray) -> Array:
        return self.library.from_host(array, self.gpu)


def new_call(given: Sequence[Any], backend: str, threads: int | None, progress: Progress) -> Call:
    """A call that is lazy if it is given a Dask array."""
    if not has_dask_arrays(given):
        return Call(given, backend, threads, progress)
    from ._dask.call import LazyCall

    return LazyCall(given, backend, threads, progress)


def _nan(_: Array) -> float:
    """A filler that pickles."""
    return math.nan


class Results(dict[str, Array]):
    """A call's arrays, in the leading library and on its device. Each is handed over when it is first asked for."""

    ragged: Mapping[str, Filler] = {}
    # The `LaneLabels` of the call, if it was given xarray objects.
    labels: Any = None

    def __init__(self, arrays: dict[str, _native.Array], library: Library, gpu: int | None, is_resident: bool) -> None:
        self.arrays, self.library, self.gpu, self.is_resident = arrays, library, gpu, is_resident
        # Further results, which are on the host so far.
        self.on_host: dict[str, np.ndarray] = {}

    def names(self) -> list[str]:
        return sorted({*self, *self.arrays, *self.on_host})

    def add_ragged(self, name: str, array: Array, filler: Filler = _nan) -> None:
        """An array whose first axis after the lanes is as long as the longest lane needs. The others are filled up."""
        self[name], self.ragged = array, {**self.ragged, name: filler}

    def discard(self, *names: str) -> None:
        for name in names:
            self.pop(name, None)
            self.arrays.pop(name, None)

    def __missing__(self, name: str) -> Array:
        if name in self.on_host:
            array = self.library.from_host(self.on_host[name], self.gpu)
        elif self.gpu is None:
            array = self.library.adopt(self.arrays[name])
        elif self.is_resident:
            with self.library.using(self.gpu):
                array = self.library.adopt(self.arrays[name])
        else:
            array = self.library.from_host(NUMPY.adopt(self.arrays[name]), self.gpu)
        return self.setdefault(name, array)


def has_arrays(items: Sequence[Any]) -> bool:
    for item in items:
        if type(item) not in (float, int, list, tuple) and not isinstance(item, np.generic) and hasattr(item, "shape"):
            return True
    return False


def with_items(*values: Any) -> list[Any]:
    """The values, with the items of each list of arrays in its place."""
    found: list[Any] = []
    for value in values:
        found += value if type(value) in (list, tuple) and has_arrays(value) else [value]
    return found
