"""The names and coordinates that xarray arguments give the axes of a call, whether they are in memory or chunked."""

from typing import Any, NamedTuple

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


class _Points(NamedTuple):
    argument: str
    dim: Any


class Labels:
    """Arguments whose labels disagree are refused, since no labels would then be true of the results."""

    def __init__(self) -> None:
        self._arguments: list[_Labelled] = []
        # The first argument to name the axis of a fit's points, and the first coordinates given to that axis.
        self._points: _Points | None = None
        self._point_index: Any = None

    def add(self, name: str, value: Any, lane_axes: int) -> None:
        self._arguments.append(_Labelled(name, value, lane_axes))

    def add_points(self, name: str, value: Any, points: int) -> None:
        """Checks an argument that may have a value for each point of a fit against those so far, and their lanes."""
        if not value.dims:
            return
        last = value.dims[-1]
        if self._points is None:
            if value.shape[-1] != points:
                return
            self._points = _Points(name, last)
        first, dim = self._points
        if dim not in value.dims:
            is_a_lane_axis = any(last in other.value.dims[: other.lane_axes] for other in self._arguments)
            if value.shape[-1] == points or (is_a_lane_axis and value.shape[-1] > 1):
                raise ValueError(
                    f"the points are the last axis, which is {dim!r} in {first} but {last!r} in {name}. If they lie "
                    f'along {last!r}, pass {first}.transpose(..., "{last}"); if along {dim!r}, give {name} that dim'
                )
            return
        index = getattr(value, "indexes", {}).get(dim)
        if index is None or len(index) != points:
            return
        if self._point_index is None:
            self._point_index = index
        elif not index.equals(self._point_index):
            raise ValueError(
                f"{name} differs from the other arguments in the coordinates of {dim!r}. Points are matched by "
                "position: use xarray.align first"
            )

    def of_lanes(self, lane_shape: tuple[int, ...]) -> LaneLabels | None:
        if not self._arguments:
            return None
        import xarray

        dims: list[Any] = [None] * len(lane_shape)
        datasets = []
        for name, value, lane_axes in self._arguments:
            spanned = set()
            for axis, dim in enumerate(value.dims[:lane_axes], len(lane_shape) - lane_axes):
                if self._points is not None and dim == self._points.dim:
                    raise ValueError(
                        f"{name} has {dim!r} as an axis of the lanes, but the points of {self._points.argument} lie "
                        f'along it. The points are the last axis: use .transpose(..., "{dim}")'
                    )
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
