"""A trained dictionary."""

import json
import math
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _native
from ._call import FLOAT32, INT32, Backend, Call, Lanes, Progress, Results, Shape, count, new_call
from ._encoding import CurvedEncoding, Encoding, require_known_entries
from ._libraries import Array, as_array, library_of, to_host

Folder = str | os.PathLike[str]
Format = Literal["manylane", "saelens", "sparsify", "npy"]


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """How well a dictionary explains some rows. Those that are not finite count only in `failed_rows`."""

    fvu: float
    """The squared error over the squared deviation from the column means."""
    mean_active: float
    """The mean number of features in a row with a code other than zero."""
    dead_fraction: float
    """The share of features that fire on no row."""
    failed_rows: int


@dataclass(frozen=True, kw_only=True)
class Features:
    """What each feature does on some rows. Those that are not finite count only in `failed_rows`."""

    frequency: np.ndarray
    """(features,). The share of the rows on which it fires."""
    top_rows: np.ndarray
    """(features, top). The numbers of its strongest rows, counted through all leading axes, and then -1."""
    top_codes: np.ndarray
    """(features, top). Its codes there, or the lengths of a frame's, and then 0."""
    failed_rows: int


def rows_of(value: Any, name: str, width: int | None) -> Array:
    """An array of (..., width)."""
    rows = as_array(value, name)
    if rows.ndim == 0 or rows.shape[-1] != (width or max(rows.shape[-1], 1)):
        raise ValueError(f"{name} has the shape {tuple(rows.shape)}, but must be (..., {width or 'width'})")
    return rows


def on_host(rows: Array) -> np.ndarray:
    return np.asarray(to_host(rows), FLOAT32, order="C")


def _source(value: Any, name: str, width: int) -> Any:
    """What the native module streams rows from."""
    paths = value if isinstance(value, list | tuple) else [value]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return list(paths)
    return on_host(rows_of(value, name, width))


def _no_index(_: Array) -> int:
    return -1


def _no_code(codes: Array) -> Array:
    """Zero, or NaN in a row that failed."""
    return 0 * codes[..., :1]


class Dictionary:
    """An autoencoder, a transcoder or frames, from `load` or from `Trainer.model`. All its arithmetic is float32."""

    width: int
    """The columns of a row."""
    output_width: int
    """The columns of a decoded row. Only a transcoder's can differ from `width`."""
    atoms: int
    block: int
    """The atoms of a feature: 1, unless it is a frame."""
    k: int | None
    """The features of each row, or None for a threshold model."""
    is_transcoder: bool

    def __init__(self, native: _native.Dictionary) -> None:
        self._native = native
        self._by_backend: dict[_native.Backend, _native.Dictionary] = {}
        self.width, self.output_width, self._blocks, self.block = native.sizes
        self.atoms, self.k, self.is_transcoder = self._blocks * self.block, native.k, native.is_transcoder

    def __repr__(self) -> str:
        kind = (
            f"transcoder to {self.output_width}"
            if self.is_transcoder
            else "frames"
            if self.block > 1
            else "autoencoder"
        )
        return f"Dictionary({kind}, width: {self.width}, atoms: {self.atoms}, k: {self.k})"

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            self.save(folder)
            return _of_files, ({file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())},)

    @property
    def metadata(self) -> dict[str, Any]:
        """What it was trained on, under SAELens' names, such as `model_name` and `hook_name`."""
        return json.loads(self._native.metadata)

    @property
    def decoder(self) -> np.ndarray:
        """A copy of the decoder, as (atoms, output_width)."""
        return np.asarray(self._native.weights()["decoder"])

    @property
    def offset(self) -> np.ndarray:
        """A copy of the row that decoding adds last."""
        return np.asarray(self._native.weights()["offset"])

    def save(self, folder: Folder, format: Format = "manylane") -> None:
        """Writes a folder for manylane or another program. What that program cannot express is refused."""
        self._native.save(folder, format)

    def _on(self, call: Call) -> _native.Dictionary:
        call.dtype = FLOAT32
        return self._by_backend.get(call.backend) or self._by_backend.setdefault(call.backend, self._native.shared())

    def encode(
        self,
        rows: Any,
        *,
        max_codes: int | None = None,
        backend: Backend = "auto",
        threads: int | None = None,
    ) -> Encoding:
        """The features of each of `rows`, which is (..., width).

        A threshold model gives every row as many entries as the busiest has. With `max_codes` it gives that many, and a
        row that has more fails with a status.
        """
        if max_codes is not None and self.k is not None:
            raise ValueError(f"max_codes is for threshold models, and this one gives each row {self.k} codes")
        entries = self.k if max_codes is None else count(max_codes, "max_codes")
        call, values = new_call([rows], backend, threads, False), rows_of(rows, "rows", self.width)
        call.add_lanes("rows", values.shape[:-1], rows)
        arrays = call.map(self._encode_lanes, Lanes(values), entries)
        return (CurvedEncoding if self._native.has_curves else Encoding)(arrays, self._blocks)

    def _encode_lanes(self, call: Call, rows: Lanes, entries: int | None) -> Results:
        arrays = call.results(call.run(self._on(call).encode, call.export(rows.array), entries))
        if self._native.decodes_with_rows:
            arrays["rows"] = library_of(rows.array).contiguous(rows.array, FLOAT32) * 1.0
        if entries is None:
            arrays.add_ragged("indices", arrays["indices"], _no_index)
            arrays.add_ragged("codes", arrays["codes"], _no_code)
        return arrays

    def decode(
        self, encoding: Any, *, rows: Any = None, backend: Backend = "auto", threads: int | None = None
    ) -> Array:
        """The rows that an encoding stands for, or a transcoder's outputs, as (..., output_width).

        `encoding` is an `Encoding`, a pair of indices and codes like an encoding's, or the codes of all atoms as
        (..., atoms). A model with a skip connection or a normalisation needs the `rows` too, which an `Encoding` has.
        A row that failed, or that gives a code to no atom of the model's, is NaN.
        """
        indices, codes, lane_shape = self._parts(encoding)
        rows = encoding._arrays.get("rows") if rows is None and isinstance(encoding, Encoding) else rows
        if not self._native.decodes_with_rows:
            rows = None
        elif rows is None:
            raise ValueError(
                "this model's skip connection or normalisation needs the rows that were encoded: pass rows="
            )
        elif tuple((rows := rows_of(rows, "rows", self.width)).shape[:-1]) != lane_shape:
            raise ValueError(f"rows has the shape {tuple(rows.shape)}, but the codes are of {lane_shape} rows")
        # A lazy encoding's entries may be unknown in number, but its statuses tell its kind.
        given = [encoding.status] if isinstance(encoding, Encoding) else [codes, indices]
        call = new_call([*given, rows], backend, threads, False)
        call.add_lanes("the codes", lane_shape)
        of_indices, of_rows = (None if array is None else Lanes(array) for array in (indices, rows))
        return call.map(self._decode_lanes, of_indices, Lanes(codes, codes.ndim - len(lane_shape)), of_rows)["rows"]

    def _parts(self, encoding: Any) -> tuple[Array, Array, Shape]:
        """Its indices, which are None for dense codes; its codes; and the shape of its lanes."""
        if isinstance(encoding, Encoding):
            if encoding._blocks != self._blocks:
                raise ValueError(f"the encoding is of {encoding._blocks} features, but this model has {self._blocks}")
            return encoding.indices, encoding.codes, tuple(encoding.status.shape)
        if not isinstance(encoding, tuple) or len(encoding) != 2:
            codes = rows_of(encoding, "the dense codes", self.atoms)
            return None, codes, tuple(codes.shape[:-1])
        indices, codes = as_array(encoding[0], "indices", "iu"), as_array(encoding[1], "codes")
        require_known_entries(indices, "decoding a pair of indices and codes")
        if indices.ndim == 0 or tuple(codes.shape) != (*indices.shape, *[self.block] * (self.block > 1)):
            raise ValueError(f"indices of the shape {tuple(indices.shape)} do not fit codes of {tuple(codes.shape)}")
        if library_of(indices) is not library_of(codes):
            raise TypeError("the indices and the codes must be arrays of one library")
        return indices, codes, tuple(indices.shape[:-1])

    def _decode_lanes(self, call: Call, of_indices: Lanes | None, of_codes: Lanes, rows: Lanes | None) -> Results:
        native, codes, lanes = self._on(call), of_codes.array, math.prod(call.lane_shape)
        if of_indices is None:
            indices = np.broadcast_to(np.arange(self._blocks, dtype=INT32), (lanes, self._blocks))
        else:
            # A code of zero adds nothing, whatever its index.
            is_used = codes != 0 if self.block == 1 else (codes != 0).any(-1)
            indices = library_of(codes).bounded_indices(of_indices.array, self._blocks) * is_used
        flat = call.export(indices.reshape(lanes, indices.shape[-1]), INT32)
        decoded = call.run(native.decode, flat, call.export(codes), None if rows is None else call.export(rows.array))
        return call.results(decoded, "rows")

    def _streamed(self, rows: Any, backend: Backend, threads: int | None, progress: Progress) -> tuple[Call, Any]:
        call, source = Call([], backend, threads, progress), _source(rows, "rows", self.width)
        call.add_lanes("rows", [_native.Dictionary.count_rows(source)])
        return call, source

    def evaluate(
        self,
        rows: Any,
        targets: Any = None,
        *,
        backend: Backend = "auto",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Evaluation:
        """Scores the model on an array, or on a file, a folder of shards or a list of those, which it streams.

        A transcoder needs `targets`.
        """
        call, source = self._streamed(rows, backend, threads, progress)
        targets = None if targets is None else _source(targets, "targets", self.output_width)
        figures = call.run(self._on(call).evaluate, source, targets)
        return Evaluation(**{name: np.asarray(figure).item() for name, figure in figures.items()})

    def features(
        self,
        rows: Any,
        *,
        top: int = 10,
        backend: Backend = "auto",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Features:
        """Each feature's frequency and `top` rows, in one pass that keeps no other codes. See `evaluate`."""
        call, source = self._streamed(rows, backend, threads, progress)
        found = {
            name: np.asarray(array)
            for name, array in call.run(self._on(call).features, source, count(top, "top")).items()
        }
        return Features(failed_rows=found.pop("failed_rows").item(), **found)


def load(folder: Folder) -> Dictionary:
    """Reads a checkpoint of manylane, SAELens, sparsify, dictionary_learning or Gemma Scope."""
    return Dictionary(_native.Dictionary(folder))


def _of_files(files: dict[str, bytes]) -> Dictionary:
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            Path(folder, Path(name).name).write_bytes(contents)
        return load(folder)
