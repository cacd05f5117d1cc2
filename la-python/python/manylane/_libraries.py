"""The array libraries, behind one small interface. None but NumPy is imported here."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from . import _native

# NumPy's, PyTorch's, CuPy's, JAX's or Dask's.
Array = Any
# DLPack's number for that kind of device.
CUDA = 2


class Library:
    """What differs between the libraries. A GPU is given by its ordinal, and the host by `None`."""

    name = "numpy"

    @property
    def module(self) -> Any:
        """Has `broadcast_to`, `concatenate` and the like."""
        return sys.modules[self.name]

    def gpu_of(self, array: Array) -> int | None:
        return None

    def using(self, gpu: int | None) -> AbstractContextManager[Any]:
        """Makes a GPU the current one for a while, if the library needs that."""
        return nullcontext()

    def current_stream(self, gpu: int) -> int | None:
        """The stream that a call should order itself against, or `None` to leave that to `export` and `adopt`."""
        return None

    def has_float64(self) -> bool:
        return True

    def dtype_of(self, array: Array) -> np.dtype:
        return array.dtype

    def contiguous(self, array: Array, dtype: np.dtype) -> Array:
        """The array itself if it is C-contiguous and of that type, and else a copy."""
        array = np.asarray(array, dtype, order="C")
        # Zarr's types spell out the machine's byte order, which the native module would take for another type.
        return array if array.dtype.byteorder == "=" else array.view(dtype.type)

    def export(self, array: Array, stream: int | None) -> Any:
        """What the native module reads. On a GPU, `stream` then waits for the work that writes the array."""
        return array

    def adopt(self, result: _native.Array) -> Array:
        """A result, without a copy. On a GPU, the library's current stream waits for it."""
        return np.asarray(result)

    def to_host(self, array: Array) -> np.ndarray:
        return np.asarray(array)

    def from_host(self, array: np.ndarray, gpu: int | None) -> Array:
        return array

    def real_pairs(self, array: Array) -> Array:
        """A contiguous complex array as a real one, whose last axis is twice as long."""
        return array.view(array.real.dtype)

    def complex_of_pairs(self, array: Array) -> Array:
        return array[..., 0::2] + 1j * array[..., 1::2]

    def concatenate(self, arrays: Sequence[Array]) -> Array:
        """Along the last axis."""
        return self.module.concatenate(arrays, -1)

    def bounded_indices(self, indices: Array, count: int) -> Array:
        """As int32, in which an index that is not below `count` stays so rather than wrap round."""
        wide = indices if self.dtype_of(indices).itemsize > 4 else self.contiguous(indices, np.dtype(np.int32))
        return self.contiguous(wide.clip(0 if self.dtype_of(wide).kind == "u" else -1, count), np.dtype(np.int32))

    def scattered(self, indices: Array, values: Array, count: int) -> Array:
        """Zeros of (rows, count, block), with `values` of (rows, entries, block) at `indices` of (rows, entries)."""
        with self.using(self.gpu_of(values)):
            result = self.module.zeros((len(values), count, values.shape[2]), values.dtype)
            result[self.module.arange(len(values))[:, None], indices] = values
            return result


class _ByDLPack(Library):
    def export(self, array: Array, stream: int | None) -> Any:
        gpu = self.gpu_of(array)
        with self.using(gpu):
            return array.__dlpack__() if gpu is None else array.__dlpack__(stream=stream)

    def adopt(self, result: _native.Array) -> Array:
        return self.module.from_dlpack(result)


@cache
def _like_torchs(dtype: Any) -> np.dtype:
    """Of the same kind, and where NumPy has one of the same size."""
    kind = "c" if dtype.is_complex else "f" if dtype.is_floating_point else "i"
    return np.dtype(f"{kind}{max(dtype.itemsize, 8 if kind == 'c' else 2)}")


class _Torch(_ByDLPack):
    """Its `__dlpack__` and `from_dlpack` cost more than a small solve. So capsules pass directly, and the native module
    orders the streams once for each call."""

    name = "torch"

    def gpu_of(self, array: Array) -> int | None:
        if array.is_cuda:
            return array.get_device()
        if not array.is_cpu:
            raise TypeError(f"a tensor is on {array.device}, but must be on the CPU or a CUDA GPU")
        return None

    def current_stream(self, gpu: int) -> int | None:
        return self.module.cuda.current_stream(gpu).cuda_stream

    def export(self, array: Array, stream: int | None) -> Any:
        return self.module.to_dlpack(array) if stream is None else super().export(array, stream)

    def adopt(self, result: _native.Array) -> Array:
        device_type, gpu = result.__dlpack_device__()
        return self.module.from_dlpack(
            result.__dlpack__(stream=self.current_stream(gpu) if device_type == CUDA else None)
        )

    def using(self, gpu: int | None) -> AbstractContextManager[Any]:
        cuda = self.module.cuda
        return nullcontext() if gpu is None or gpu == cuda.current_device() else cuda.device(gpu)

    def dtype_of(self, array: Array) -> np.dtype:
        return _like_torchs(array.dtype)

    def contiguous(self, array: Array, dtype: np.dtype) -> Array:
        wanted, array = getattr(self.module, dtype.type.__name__), self._plain(array)
        return (array if array.dtype is wanted else array.to(wanted)).contiguous()

    def _plain(self, array: Array) -> Array:
        array = array.detach() if array.requires_grad else array
        return array.resolve_conj().resolve_neg() if array.is_conj() or array.is_neg() else array

    def to_host(self, array: Array) -> np.ndarray:
        array = self._plain(array).cpu()
        return (array.float() if array.is_floating_point() and array.element_size() < 4 else array).numpy()

    def from_host(self, array: np.ndarray, gpu: int | None) -> Array:
        return self.module.tensor(np.asarray(array, order="C"), device="cpu" if gpu is None else gpu)

    def scattered(self, indices: Array, values: Array, count: int) -> Array:
        result = values.new_zeros((len(values), count, values.shape[2]))
        result[self.module.arange(len(values), device=values.device)[:, None], indices] = values
        return result


class _CuPy(_ByDLPack):
    name = "cupy"

    def gpu_of(self, array: Array) -> int | None:
        return array.device.id

    def using(self, gpu: int | None) -> AbstractContextManager[Any]:
        return self.module.cuda.Device(gpu)

    def contiguous(self, array: Array, dtype: np.dtype) -> Array:
        with array.device:
            return array.astype(dtype, order="C", copy=False)

    def to_host(self, array: Array) -> np.ndarray:
        return array.get()

    def from_host(self, array: np.ndarray, gpu: int | None) -> Array:
        with self.using(gpu):
            return self.module.asarray(array)


class _Jax(_ByDLPack):
    name = "jax.numpy"

    def gpu_of(self, array: Array) -> int | None:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise TypeError("manylane cannot be called inside jax.jit, jax.grad or jax.vmap")
        device, *others = array.devices()
        if others or device.platform not in ("cpu", "gpu"):
            raise TypeError("a JAX array must be on one CPU or one GPU")
        return device.local_hardware_id if device.platform == "gpu" else None

    def has_float64(self) -> bool:
        return sys.modules["jax"].dtypes.canonicalize_dtype(np.float64) == np.float64

    def dtype_of(self, array: Array) -> np.dtype:
        # NumPy takes bfloat16 and its kin for raw bytes.
        return np.dtype(np.float32) if array.dtype.kind == "V" else array.dtype

    def contiguous(self, array: Array, dtype: np.dtype) -> Array:
        if dtype in (np.float64, np.complex128) and not self.has_float64():
            raise ValueError("this call needs float64, which JAX has only with jax_enable_x64")
        return array.astype(dtype)

    def from_host(self, array: np.ndarray, gpu: int | None) -> Array:
        jax = sys.modules["jax"]
        devices = jax.local_devices(backend="cpu" if gpu is None else "gpu")
        return jax.device_put(array, next(device for device in devices if gpu in (None, device.local_hardware_id)))

    def scattered(self, indices: Array, values: Array, count: int) -> Array:
        zeros = self.module.zeros_like(values, shape=(len(values), count, values.shape[2]))
        return zeros.at[np.arange(len(values))[:, None], indices].set(values)


class NotComputed(TypeError):
    """The numbers of a Dask array are needed, and nothing here computes one unasked."""


class _Dask(Library):
    """Only a `LazyCall` takes these, and it passes their chunks on to ordinary calls."""

    name = "dask.array"

    def gpu_of(self, array: Array) -> int | None:
        raise TypeError("this function does not take Dask arrays")

    def to_host(self, array: Array) -> np.ndarray:
        raise NotComputed(
            f"the numbers of a Dask array of shape {array.shape} are needed here: compute() it, or the result that it "
            "is part of, first. What all lanes share, such as times, bounds and tolerances, must be in memory"
        )


NUMPY, CUPY, DASK = Library(), _CuPy(), _Dask()
_OTHERS = (
    ("torch", "Tensor", _Torch()),
    ("cupy", "ndarray", CUPY),
    ("jax", "Array", _Jax()),
    ("dask.array", "Array", DASK),
)
_by_type: dict[type, Library] = {}


def library_of(value: Any) -> Library:
    """NumPy takes whatever is not another library's array."""
    library = _by_type.get(type(value))
    if library is None:
        if is_xarray(value):
            # Its type does not tell what it holds.
            return NUMPY if value.chunks is None else DASK
        found = (own for name, kind, own in _OTHERS if isinstance(value, getattr(sys.modules.get(name), kind, ())))
        library = _by_type[type(value)] = next(found, NUMPY)
    return library


def is_xarray(value: Any) -> bool:
    # `library_of` remembers every type but xarray's, which makes this quick for all others.
    if type(value) in _by_type:
        return False
    xarray = sys.modules.get("xarray")
    return isinstance(value, (getattr(xarray, "DataArray", ()), getattr(xarray, "Variable", ())))


def has_dask_arrays(values: Iterable[Any]) -> bool:
    return DASK.name in sys.modules and DASK in map(library_of, values)


def to_host(array: Array) -> np.ndarray:
    return library_of(array).to_host(array)


def as_array(value: Any, name: str, kinds: str = "biuf") -> Array:
    """An array of numbers in the value's own library. A masked value becomes NaN."""
    library = library_of(value)
    if library is NUMPY and (type(value) is not np.ndarray or value.dtype == object):
        if value is None:
            raise TypeError(f"{name} must be an array of numbers, not None")
        if type(value) in (list, tuple) and has_dask_arrays(value[:1]):
            raise NotComputed(f"{name} is a list of Dask arrays: join them with dask.array.stack")
        try:
            is_masked = isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf"
            value = np.where(value.mask, np.nan, value.data) if is_masked else np.asarray(value)
            value = value.astype(np.float64) if value.dtype == object else value
        except (TypeError, ValueError) as error:
            raise (TypeError if isinstance(error, TypeError) else ValueError)(
                f"{name} is no array of numbers: {error}"
            ) from None
    elif library is DASK and is_xarray(value):
        value = value.data
    if library.dtype_of(value).kind not in kinds:
        raise TypeError(f"{name} must hold real numbers, not {value.dtype}")
    return value
