"""What a dictionary makes of some rows."""

import math
from typing import Any

import numpy as np

from ._call import Results
from ._libraries import Array, library_of, to_host
from ._results import Result


class Encoding(Result):
    """Each row's features, strongest first. A row that failed has the index -1 and codes of NaN.

    The rows of a threshold model differ in their numbers of features, so the shorter ones end in -1 and 0.
    """

    indices: Array
    """(..., entries)"""
    codes: Array
    """(..., entries), or (..., entries, block) for frames of several atoms. `decode` sees changes to them."""

    _axes = {"indices": ("entry",), "codes": ("entry", "atom")}

    def __init__(self, arrays: Results, blocks: int, rows: Array) -> None:
        super().__init__(arrays)
        self._blocks = blocks
        # What was encoded, if decoding needs that too, and else None.
        self._rows = rows

    def dense(self) -> Array:
        """The codes of all atoms, as (..., atoms)."""
        return densely(self.indices, self.codes, self._blocks)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(to_host(self.dense()), dtype)


class CurvedEncoding(Encoding):
    """An encoding by a dictionary that has curved atoms."""

    indices: Array
    codes: Array
    angles: Array
    """(..., entries). Each code's place on its curve in radians, or NaN."""

    _axes = Encoding._axes | {"angles": ("entry",)}


def densely(indices: Array, codes: Array, blocks: int) -> Array:
    *lanes, entries = indices.shape
    rows, block = math.prod(lanes), math.prod(codes.shape[indices.ndim :])
    codes = codes.reshape(rows, entries, block)
    # The index -1 lands in a spare last block. Adding 0 times a code spreads a failed row's NaN.
    scattered = library_of(codes).scattered(indices.reshape(rows, entries), codes, blocks + 1)
    return (scattered[:, :-1] + 0 * codes[:, :1]).reshape(*lanes, blocks * block)
