"""The names and coordinates that xarray arguments give the axes of the lanes."""

from typing import Any, NamedTuple

from .._call import Shape
from .._libraries import is_xarray

BY_POSITION = "Lanes broadcast by position, as in NumPy: use xarray.align, xarray.broadcast or transpose first"


class LaneLabels(NamedTuple):
    # `None` for an axis that no xarray argument has.
    dims: list[Any]
    # An `xarray.Dataset` that has nothing else.
    coordinates: Any


class _Labelled(NamedTuple):
    name: str
    value: Any
    lane_axes: int


class Labels:
    """Arguments whose labels disagree are refused, since no labels would then be true of the results."""

    def __init__(self) -> None:
        self._arguments: list[_Labelled] = []

    def add(self, name: str, value: Any, lane_axes: int) -> None:
        if is_xarray(value):
            self._arguments.append(_Labelled(name, value, lane_axes))

    def of_lanes(self, lane_shape: Shape) -> LaneLabels | None:
        if not self._arguments:
            return None
        import xarray

        dims: list[Any] = [None] * len(lane_shape)
        datasets = []
        for name, value, lane_axes in self._arguments:
            spanned = set()
            for axis, dim in enumerate(value.dims[:lane_axes], len(lane_shape) - lane_axes):
                if value.sizes[dim] == lane_shape[axis]:
                    _name_axis(dims, axis, dim, name)
                    spanned.add(dim)
            if isinstance(value, xarray.DataArray):
                others = [key for key, coordinate in value.coords.items() if not spanned.issuperset(coordinate.dims)]
                datasets.append(value.coords.to_dataset().drop_vars(others))
        try:
            # Only indexes are compared. Other coordinates may be Dask arrays, and are the first argument's.
            return LaneLabels(dims, xarray.merge(datasets, join="exact", compat="override"))
        except ValueError as error:
            raise ValueError(f"the arguments differ in the coordinates of their lanes. {BY_POSITION}") from error


def _name_axis(dims: list[Any], axis: int, dim: Any, argument: str) -> None:
    if dims[axis] != dim and (dims[axis] is not None or dim in dims):
        conflict = f"{argument} has {dim!r} as axis {axis} of the lanes, whose axes other arguments name {tuple(dims)}"
        raise ValueError(f"{conflict}. {BY_POSITION}")
    dims[axis] = dim
