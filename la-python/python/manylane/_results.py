"""What the solvers return."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from . import _native
from ._call import Results
from ._curve import parameter_names
from ._dask.collection import Collection
from ._libraries import DASK, NUMPY, Array, as_array, library_of, to_host

STATUS_NAMES: tuple[str, ...] = tuple(_native.status_names())

MOST_LANES_PLOTTED = 200
ATTEMPTS_FROM_P0 = 2


class Result(Collection):
    """Arrays whose leading axes are the lanes. They are of the inputs' library, and on their device.

    Dask arrays that are computed one after another each solve the chunks again. `compute` or `persist` solves once.
    """

    status: Array
    """For each lane, 0 for success, or else why it failed. `manylane.STATUS_NAMES` has the meanings."""

    # The arrays to print and convert, with the names of the axes that follow the lanes.
    _axes: ClassVar[dict[str, tuple[str, ...]]]

    def __init__(self, arrays: Results) -> None:
        self._arrays = arrays
        self._labels = arrays.labels

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Array:
            if name not in self._array_names:
                raise AttributeError(f"{type(self).__name__} has no {name!r}. It has {', '.join(self._array_names)}")
            return self._arrays[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._array_names]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_arrays": self._all_arrays()}

    def __init_subclass__(cls) -> None:
        annotations = inspect.get_annotations(cls).items()
        cls._array_names = (*(name for name, kind in annotations if kind is Array), "status")

    @property
    def success(self) -> Array:
        """Whether each lane has succeeded."""
        return self.status == 0

    @property
    def status_names(self) -> np.ndarray:
        """Each lane's status in words, on the host."""
        return np.array(STATUS_NAMES, object)[to_host(self.status), ...]

    @property
    def message(self) -> str:
        """How many lanes ended in each way."""
        if library_of(self.status) is DASK:
            return f"lazy, in {self.status.npartitions:,} chunks"
        codes, counts = np.unique(to_host(self.status), return_counts=True)
        if not self.status.shape:
            return STATUS_NAMES[codes[0]]
        return ", ".join(f"{n:,} {STATUS_NAMES[code]}" for code, n in zip(codes, counts, strict=True)) or "no lanes"

    def _heading(self) -> str:
        lanes = f" of {' x '.join(f'{n:,}' for n in self.status.shape)} lanes" if self.status.shape else ""
        return f"{type(self).__name__}{lanes}: {self.message}"

    def __repr__(self) -> str:
        lines = [self._heading()]
        for name in self._axes:
            array, prefix = getattr(self, name), f"  {name}: "
            is_short = np.prod(array.shape) <= 24 and library_of(array) is not DASK
            shown = (
                np.array2string(to_host(array), precision=6, prefix=prefix)
                if is_short
                else f"{tuple(array.shape)} {array.dtype}"
            )
            lines.append(prefix + shown)
        return "\n".join(lines)

    def _lane_names(self, given: Sequence[str] | None) -> list[str]:
        count = self.status.ndim
        if given is not None and len(given) != count:
            raise ValueError(f"dims has {len(given)} names, but the lanes have {count} axes")
        if given is not None:
            return list(given)
        names = ["lane"] if count == 1 else [f"lane_{k}" for k in range(count)]
        labelled = names if self._labels is None else self._labels.dims
        return [name if dim is None else dim for name, dim in zip(names, labelled, strict=True)]

    def _coordinates(self, lanes: list[str]) -> dict[str, Any]:
        return {}

    def _columns(self) -> dict[str, np.ndarray]:
        """Arrays of the lanes' shape."""
        columns = {}
        for name in self._axes:
            array = to_host(getattr(self, name))
            for index in np.ndindex(array.shape[self.status.ndim :]):
                columns["_".join([name, *map(str, index)])] = array[(..., *index)]
        return columns

    def to_xarray(self, *, dims: Sequence[str] | None = None) -> Any:
        """An `xarray.Dataset` on the host, which is lazy if the result is. `dims` names the lanes' axes.

        It has the coordinates of xarray arguments' lanes. One that is named like something of the result's own gets a
        prefix: `status` becomes `input_status`.
        """
        import xarray

        lanes = self._lane_names(dims)
        variables: dict[str, Any] = {"status": (lanes, _bound_for_host(self.status), _STATUS_ATTRIBUTES)}
        for name, axes in self._axes.items():
            array = _bound_for_host(getattr(self, name))
            variables[name] = ([*lanes, *axes[: array.ndim - len(lanes)]], array)
        coordinates = self._coordinates(lanes)
        own_names = {*variables, *coordinates, *(axis for axes in self._axes.values() for axis in axes)}
        if taken := own_names.intersection(lanes):
            raise ValueError(f"the result has its own {taken.pop()!r}: give the lanes' axes other names, with dims=")
        dataset = xarray.Dataset(variables, coordinates)
        if self._labels is None:
            return dataset
        given = self._labels.coordinates
        renamed = {old: new for old, new in zip(self._labels.dims, lanes, strict=True) if old in given.dims}
        given = given.rename({old: new for old, new in renamed.items() if old != new})
        # The copy has encodings of its own, so the user's stay as they are.
        given = given.rename({name: f"input_{name}" for name in own_names.intersection(given.coords)}).copy()
        for coordinate in given.variables.values():
            # These describe the store that it was read from, and `to_zarr` refuses them once it has been rechunked.
            for key in ("chunks", "preferred_chunks", "shards"):
                coordinate.encoding.pop(key, None)
        return dataset.assign_coords(given.coords)

    def to_pandas(self, *, dims: Sequence[str] | None = None) -> Any:
        """A `pandas.DataFrame` on the host, with a row for each lane. `dims` names the lanes' axes."""
        levels = dict(zip(self._lane_names(dims), map(range, self.status.shape), strict=True))
        return _frame(levels or {"lane": range(1)}, list(self._columns().items()), to_host(self.status))

    def plot(self, *, ax: Any = None) -> Any:
        """Draws each number of a lane against the lane, on Matplotlib axes, and returns those."""
        ax = _axes_or_new(ax)
        for name, values in list(self._columns().items())[:10]:
            ax.plot(values.ravel(), ".", label=name)
        ax.set_xlabel("lane")
        ax.legend()
        return ax


# As the CF conventions describe a variable of codes.
_STATUS_ATTRIBUTES = {
    "flag_values": list(range(len(STATUS_NAMES))),
    "flag_meanings": " ".join(name.replace(" ", "_") for name in STATUS_NAMES),
}


def _bound_for_host(array: Array) -> Array:
    """The array on the host, or a Dask array whose chunks will be."""
    if library_of(array) is not DASK:
        return to_host(array)
    if library_of(array._meta) is NUMPY:
        return array
    return array.map_blocks(to_host, meta=np.empty((0,) * array.ndim, array.dtype))


def _frame(levels: dict[str, Any], columns: list[tuple[str, np.ndarray]], status: np.ndarray) -> Any:
    import pandas

    index = pandas.MultiIndex.from_product(list(levels.values()), names=list(levels))
    frame = pandas.DataFrame(
        dict(enumerate(np.ravel(values) for _, values in columns)),
        index if len(levels) > 1 else index.get_level_values(0),
    )
    frame[len(columns)] = pandas.Categorical.from_codes(np.ravel(status), list(STATUS_NAMES))
    return frame.set_axis([*(name for name, _ in columns), "status"], axis="columns")


def _axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _as_text(name: str) -> str:
    """Matplotlib would read a name between dollar signs as mathematics, and drop one that starts with `_`."""
    return name.replace("$", r"\$") if not name.startswith("_") else " " + name.replace("$", r"\$")


class Fits(Result):
    """The results of `curve_fit`. Like SciPy's, they unpack into the parameters and their covariance.

    A lane that failed is NaN throughout, but for `last_parameters`.
    """

    parameters: Array
    """(..., parameters)"""
    standard_errors: Array
    """(..., parameters). It is NaN for a parameter that ended on a bound."""
    covariance: Array
    """(..., parameters, parameters)"""
    rss: Array
    """The sum of the squared weighted residuals, or of the loss."""
    last_parameters: Array
    """The best point that each lane reached, whatever its status."""
    attempts: Array
    """How often each lane started. The first two attempts begin at `p0`, and later ones with a parameter rescaled."""

    _axes = {
        "parameters": ("parameter",),
        "standard_errors": ("parameter",),
        "covariance": ("parameter", "other_parameter"),
        "rss": (),
    }

    def __init__(self, arrays: Results, f: Callable[..., Any], x: Any, y: Any) -> None:
        super().__init__(arrays)
        self._source: Any = (f, x, y)

    @cached_property
    def names(self) -> list[str]:
        """The parameters' names, from the signature of the model."""
        return parameter_names(self._source[0], self.parameters.shape[-1])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"names": self.names, "_source": None}

    def _note_on_rescaling(self) -> str | None:
        rescaled = np.count_nonzero((to_host(self.attempts) > ATTEMPTS_FROM_P0) & (to_host(self.status) == 0))
        if not rescaled:
            return None
        return (
            f"{rescaled:,} of {np.prod(self.status.shape, dtype=int):,} fits failed from p0, and converged once a "
            "parameter of it was rescaled. They may be poor local minima: give a p0 nearer the answer"
        )

    def __iter__(self) -> Iterator[Array]:
        if not self.status.shape and library_of(self.status) is not DASK and not self.success:
            warnings.warn(f"the fit failed ({self.message}), so its parameters are NaN", RuntimeWarning, stacklevel=2)
        return iter((self.parameters, self.covariance))

    def __getitem__(self, index: int) -> Array:
        return (self.parameters, self.covariance)[index]

    def __repr__(self) -> str:
        if library_of(self.status) is DASK:
            return f"{self._heading()}\n  parameters: {', '.join(self.names)}"
        good = to_host(self.success)
        values, errors = to_host(self.parameters)[good], to_host(self.standard_errors)[good]
        lines, width = [self._heading()], max(map(len, self.names))
        for name, value, error in zip(self.names, values.T, errors.T, strict=True) if len(values) else ():
            spread = f"median {np.median(value):.6g}, from {value.min():.6g} to {value.max():.6g}"
            lines.append(f"  {name:{width}}  " + (spread if good.ndim else f"{value[0]:.6g} +/- {error[0]:.3g}"))
        if note := self._note_on_rescaling():
            lines.append(f"  {note}")
        return "\n".join(lines)

    def _coordinates(self, lanes: list[str]) -> dict[str, Any]:
        return {"parameter": self.names, "other_parameter": self.names}

    def _columns(self) -> dict[str, np.ndarray]:
        values, errors = to_host(self.parameters), to_host(self.standard_errors)
        columns = {name: values[..., k] for k, name in enumerate(self.names)}
        return (
            columns | {f"{name}_se": errors[..., k] for k, name in enumerate(self.names)} | {"rss": to_host(self.rss)}
        )

    def plot(self, *, lane: int | tuple[int, ...] | None = None, parameter: str | None = None, ax: Any = None) -> Any:
        """Draws the data and the curve of one `lane`, the first unless given, on Matplotlib axes, and returns those.

        With `parameter`, it draws that in every lane instead: as an image if the lanes have two axes.
        """
        if parameter is not None:
            return self._plot_parameter(parameter, _axes_or_new(ax))
        if self._source is None:
            raise ValueError("a result that was pickled, or computed by Dask, has no data to plot: name a parameter")
        f, x, y = self._source
        shape, y = tuple(self.status.shape), to_host(as_array(y, "ydata"))
        index = (0,) * len(shape) if lane is None else lane
        parameters, observed = to_host(self.parameters)[index], np.broadcast_to(y, (*shape, y.shape[-1]))[index]
        if parameters.ndim != 1:
            raise ValueError(f"lane must be an index into the shape {shape}")
        x = to_host(as_array(x, "xdata")) if hasattr(x, "dtype") or isinstance(x, list | tuple) else x
        fitted = np.asarray(f(x, *parameters))
        if fitted.ndim > 1:
            x, fitted = (np.broadcast_to(array, (*shape, observed.size))[index] for array in (x, fitted))
        along = x if np.shape(x) == observed.shape else np.arange(observed.size)
        order, ax = np.argsort(along), _axes_or_new(ax)
        ax.plot(along, observed, ".", label="data")
        ax.plot(along[order], np.broadcast_to(fitted, observed.shape)[order], label=f"fit: {self.status_names[index]}")
        ax.legend()
        return ax

    def _plot_parameter(self, name: str, ax: Any) -> Any:
        columns = self._columns()
        if name not in columns:
            raise ValueError(f"parameter is {name!r}, but must be one of {', '.join(columns)}")
        if columns[name].ndim == 2:
            ax.figure.colorbar(ax.imshow(columns[name]), ax=ax, label=name)
        else:
            ax.plot(columns[name].ravel(), ".")
            ax.set(xlabel="lane", ylabel=name)
        return ax


class Solution(Result):
    """The results of `solve_ivp` and `Model.solve`. A lane that an event has stopped counts as a success."""

    t: Array
    """The times reported at."""
    y: Array
    """(..., times, states). It is NaN at the times that a lane did not reach."""
    end_time: Array
    """When each lane ended, was stopped or failed."""
    sol: Callable[[Any], Array] | None = None
    """With `dense_output`, a function from times to (..., times, states), which solves again."""

    _axes = {"y": ("time", "output"), "end_time": ()}

    def __init__(self, arrays: Results, names: list[str] | None = None) -> None:
        super().__init__(arrays)
        self._names = names

    @property
    def t_events(self) -> list[Array] | None:
        """For each event, (..., firings). NaN follows in a lane with fewer firings than another."""
        return self._of_each_event("t_events")

    @property
    def y_events(self) -> list[Array] | None:
        """For each event, (..., firings, states)."""
        return self._of_each_event("y_events")

    def _of_each_event(self, prefix: str) -> list[Array] | None:
        events = sum(name.startswith(prefix) for name in self._arrays)
        return [self._arrays[f"{prefix}_{number}"] for number in range(events)] or None

    @property
    def names(self) -> list[str]:
        """Those of the last axis of `y`."""
        return self._names or [f"y{k}" for k in range(self.y.shape[-1])]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"sol": None}

    def __getitem__(self, name: str) -> Array:
        """One output, as (..., times)."""
        if name not in self.names:
            raise KeyError(f"{name!r} is not among the outputs, which are {', '.join(self.names)}")
        return self.y[..., self.names.index(name)]

    def _heading(self) -> str:
        names = ", ".join(self.names[:8]) + (", ..." if self.names[8:] else "")
        return f"{super()._heading()}\n  outputs: {names}, at {self.y.shape[-2]:,} times"

    def _coordinates(self, lanes: list[str]) -> dict[str, Any]:
        if self.t.ndim == 1:
            return {"output": self.names, "time": to_host(self.t)}
        return {"output": self.names, "t": ([*lanes, "time"], self._times_of_lanes())}

    def _times_of_lanes(self) -> Array:
        times: Array = np.broadcast_to(_bound_for_host(self.t), tuple(self.y.shape[:-1]))
        return times.rechunk(self.y.chunks[:-1]) if library_of(times) is DASK else times

    def to_xarray(self, *, dims: Sequence[str] | None = None) -> Any:
        """As for any result, with `y`, `end_time` and `status`.

        It leaves out `t_events` and `y_events`, whose numbers of firings a lazy result does not know.
        """
        return super().to_xarray(dims=dims)

    def to_pandas(self, *, dims: Sequence[str] | None = None) -> Any:
        """A `pandas.DataFrame` on the host, with a row for each lane and time. `dims` names the lanes' axes."""
        levels: dict[str, Any] = dict(zip(self._lane_names(dims), map(range, self.status.shape), strict=True))
        columns = list(zip(self.names, np.moveaxis(to_host(self.y), -1, 0), strict=True))
        if self.t.ndim == 1:
            levels["time"] = to_host(self.t)
        else:
            levels["sample"] = range(self.y.shape[-2])
            columns.insert(0, ("time", self._times_of_lanes()))
        return _frame(levels, columns, np.broadcast_to(to_host(self.status)[..., None], tuple(self.y.shape[:-1])))

    def plot(self, *, outputs: Sequence[str] | None = None, ax: Any = None) -> Any:
        """Draws the outputs against time for up to 200 evenly spread lanes, on Matplotlib axes, and returns those."""
        ax, times = _axes_or_new(ax), self._times_of_lanes().reshape(-1, self.y.shape[-2])
        chosen = np.linspace(0, len(times) - 1, min(len(times), MOST_LANES_PLOTTED)).astype(int)
        for number, name in enumerate(self.names if outputs is None else outputs):
            values = to_host(self[name]).reshape(times.shape)[chosen].real
            lines = ax.plot(
                times[chosen].T, values.T, color=f"C{number}", alpha=max(0.1, 1 / max(1, len(chosen)) ** 0.5)
            )
            for line in lines[:1]:
                line.set_label(_as_text(name))
        ax.set_xlabel("time")
        ax.legend()
        return ax


class Roots(Result):
    """The results of `root`."""

    x: Array
    """(..., unknowns). It is NaN in a lane that failed."""
    residual: Array
    """The largest absolute value of the equations where each lane stopped."""

    _axes = {"x": ("unknown",), "residual": ()}


class LinearSolution(Result):
    """The results of `solve`."""

    x: Array
    """(..., columns) or (..., columns, sides). It is NaN in a lane that failed."""

    _axes = {"x": ("unknown", "side")}


class Routing(Result):
    """The results of `route`, best first. A row that failed has the index -1 and NaN."""

    indices: Array
    """(..., k)"""
    gates: Array
    """(..., k)"""
    codes: Array
    """(..., k, block)"""

    _axes = {"indices": ("rank",), "gates": ("rank",), "codes": ("rank", "atom")}
