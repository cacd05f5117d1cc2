"""What a dictionary makes of some rows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._call import Call, Lanes, Results, new_call
from ._libraries import Array, library_of, to_host
from ._results import Result


def require_known_entries(indices: Array, needed_by: str) -> None:
    if indices.ndim and math.isnan(indices.shape[-1]):
        raise ValueError(
            f"{needed_by} needs the number of entries, which is unknown in a threshold model's lazy encoding: "
            "encode with max_codes=, or compute() the encoding first"
        )


class Encoding(Result):
    """Each row's features, strongest first. A row that failed has the index -1 and codes of NaN.

    The rows of a threshold model differ in their numbers of features, so the shorter ones end in -1 and 0.
    """

    indices: Array
    """(..., entries)"""
    codes: Array
    """(..., entries), or (..., entries, block) for frames of several atoms. `decode` sees changes to them."""

    _axes = {"indices": ("entry",), "codes": ("entry", "atom")}

    def __init__(self, arrays: Results, blocks: int) -> None:
        super().__init__(arrays)
        self._blocks = blocks

    def dense(self) -> Array:
        """The codes of all atoms, as (..., atoms)."""
        call = new_call([self.status], "auto", None, False)
        call.add_lanes("the codes", self.status.shape)
        codes = Lanes(self.codes, self.codes.ndim - self.status.ndim)
        return call.map(_dense_lanes, Lanes(self.indices), codes, self._blocks)["dense"]

    def to_xarray(self, *, dims: Sequence[str] | None = None) -> Any:
        """As for any result. A threshold model's lazy encoding must have been made with `max_codes`."""
        require_known_entries(self.indices, "to_xarray()")
        return super().to_xarray(dims=dims)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self.dense()), dtype)


class CurvedEncoding(Encoding):
    """An encoding by a dictionary that has curved atoms."""

    indices: Array
    codes: Array
    angles: Array
    """(..., entries). Each code's place on its curve in radians, or NaN."""

    _axes = Encoding._axes | {"angles": ("entry",)}


def _dense_lanes(_: Call, of_indices: Lanes, of_codes: Lanes, blocks: int) -> dict[str, Array]:
    indices, codes = of_indices.array, of_codes.array
    *lanes, entries = indices.shape
    rows, block = math.prod(lanes), math.prod(codes.shape[indices.ndim :])
    codes = codes.reshape(rows, entries, block)
    # The index -1 lands in a spare last block. Adding 0 times a code spreads a failed row's NaN.
    scattered = library_of(codes).scattered(indices.reshape(rows, entries), codes, blocks + 1)
    return {"dense": (scattered[:, :-1] + 0 * codes[:, :1]).reshape(*lanes, blocks * block)}
