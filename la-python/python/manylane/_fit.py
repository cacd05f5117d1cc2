"""`curve_fit`."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._call import Backend, Call, Lanes, Progress, Results, count, new_call, real, with_items
from ._compiled import Compiled
from ._curve import Curve, arrays_in, parameter_names, trace_curve
from ._libraries import DASK, NUMPY, Array, NotComputed, as_array, has_dask_arrays, library_of, to_host
from ._results import Fits

DEFAULT_MAX_ITERATIONS = 1000
MOST_ITERATIONS = 10_000_000
UNBOUNDED = (-math.inf, math.inf)


class _Observations(NamedTuple):
    y: Any
    predictors: list[Any]
    sigma: Any
    offsets: list[int] | None


class _Settings(NamedTuple):
    bounds: list[tuple[float, float]]
    shared: list[int]
    absolute_sigma: bool
    loss: str
    threshold: float
    max_iterations: int


class _Data(NamedTuple):
    y: Lanes
    # The columns of the traced model.
    predictors: list[Lanes]
    # The arrays of xdata to look for missing points in. Those that all lanes share are (predictors, points).
    x: list[Lanes]
    sigma: Lanes | None


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    *,
    sigma: Any = None,
    absolute_sigma: bool = False,
    bounds: Any = UNBOUNDED,
    loss: Literal["linear", "huber", "soft_l1", "cauchy", "poisson"] = "linear",
    f_scale: float = 1.0,
    shared: Sequence[int | str] = (),
    nan_policy: Literal["raise", "omit"] | None = None,
    maxfev: int | None = None,
    max_nfev: int | None = None,
    method: Literal["lm", "trf", "dogbox"] | None = None,
    jac: Any = None,
    x_scale: Any = None,
    ftol: float | None = None,
    xtol: float | None = None,
    gtol: float | None = None,
    check_finite: bool | None = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Fits:
    """Fits `f(x, *parameters)` to each lane of `ydata`, which is (..., points), by least squares.

    The arguments mean what they do in `scipy.optimize.curve_fit`. Leading axes of `xdata`, `ydata`, `p0` and `sigma`
    are lanes, and broadcast. `shared` names or numbers the parameters that have one value for all lanes.
    xarray arguments must agree in their dims and coordinates, and have the points last.
    A lane with a NaN fails alone, unless `nan_policy` or `check_finite` says otherwise.

    `method`, `jac`, `x_scale` and the tolerances steer SciPy's search, and are not used: the method is
    Levenberg-Marquardt, with exact derivatives and its own scaling, to within 1e-7 of a standard error.
    """
    if method not in (None, "lm", "trf", "dogbox"):
        raise ValueError(f"method is {method!r}, but must be 'lm', 'trf' or 'dogbox'")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy is {nan_policy!r}, but must be None, 'raise' or 'omit'")
    predictors = with_items(xdata)
    given = [*with_items(ydata), *predictors, *with_items(p0, sigma)]
    if len(shared) and has_dask_arrays(given):
        raise ValueError("shared= ties all lanes together, so Dask arrays cannot be fitted with it chunk by chunk")
    call = new_call(given, backend, threads, progress)
    y = as_array(ydata, "ydata")
    if y.ndim == 0 or y.shape[-1] == 0:
        raise ValueError(f"ydata has the shape {tuple(y.shape)}, but its last axis must hold the points")
    call.add_lanes("ydata", y.shape[:-1], ydata)
    call.add_points("ydata", ydata, y.shape[-1])
    for predictor in predictors:
        call.add_points("xdata", predictor, y.shape[-1])
    call.add_points("sigma", sigma, y.shape[-1])
    start, limits = _start_and_bounds(call, f, p0, bounds)
    call.add_lanes("p0", start.shape[:-1], p0)
    x, policy = xdata, "finite" if check_finite else nan_policy
    if policy == "omit" and y.ndim == 1 and (kept := _without_missing_points(x, y, sigma)):
        x, y, sigma = kept
    sigma, whitening = (None, None) if sigma is None else _uncertainty(call, sigma, y.shape[-1])
    curve = trace_curve(call, f, x, y.shape[-1], start, whitening)
    call.choose_dtype(dtype, [ydata], arrays_in(xdata))
    watched = [] if policy is None else _x_by_point(curve, x, y.shape[-1])
    data = _Data(Lanes(y), [Lanes(column) for column in curve.columns], watched, sigma)

    most = maxfev or max_nfev or DEFAULT_MAX_ITERATIONS
    most = count(int(min(real(most, "maxfev"), MOST_ITERATIONS)), "maxfev")
    numbers = [_parameter_number(f, start.shape[-1], name) for name in shared]
    settings = _Settings(limits, numbers, bool(absolute_sigma), str(loss), real(f_scale, "f_scale"), most)
    fits = Fits(call.map(_fit_lanes, curve.model, data, Lanes(start), whitening, policy, settings), f, xdata, ydata)
    # Looking at other libraries' arrays could wait for a GPU or compute a graph.
    if library_of(fits.status) is NUMPY and (note := fits._note_on_rescaling()):
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    return fits


def _fit_lanes(
    call: Call,
    model: Compiled[_native.Curve],
    data: _Data,
    start: Lanes,
    whitening: np.ndarray | None,
    policy: str | None,
    settings: _Settings,
) -> Results:
    is_known = None if policy is None else _known_points(call, data, policy)
    if whitening is not None:
        if is_known is not None:
            raise ValueError("with a full covariance matrix as sigma, points can be omitted only from a single fit")
        data = data._replace(y=Lanes(_whitened(to_host(data.y.array), whitening)))
    return call.results(call.run(model.native.fit, _observations(call, data, is_known), call.operand(*start), settings))


def _whitened(y: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """`y @ whitening.T`, summed in order. How a library rounds a product of matrices depends on the number of lanes."""
    total = np.zeros(y.shape)
    with np.errstate(invalid="ignore"):
        for point, weights in enumerate(whitening.T):
            total += y[..., point, None] * weights
    return total


def _parameter_number(f: Callable[..., Any], parameters: int, name: int | str) -> int:
    names = parameter_names(f, parameters)
    if name not in names and name not in range(parameters):
        raise ValueError(f"shared has {name!r}, but the parameters are {', '.join(names)}")
    return names.index(name) if isinstance(name, str) else name


def _start_and_bounds(
    call: Call, f: Callable[..., Any], p0: Any, bounds: Any
) -> tuple[Array, list[tuple[float, float]]]:
    start = np.ones(len(parameter_names(f, None))) if p0 is None else call.vector(p0, "p0")
    if start.ndim > 1 and type(p0) in (list, tuple) and not _takes(f, start.shape[-1]) and _takes(f, len(p0)):
        start = call.side_by_side(p0, "p0")
    if bounds is UNBOUNDED:
        return start, []
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        lower, upper = (
            np.broadcast_to(to_host(as_array(side, "bounds")), start.shape[-1:]).astype(float) for side in pair
        )
    except (TypeError, ValueError):
        raise ValueError(f"bounds must be (lower, upper), each one number or {start.shape[-1]} of them") from None
    limits = list(zip(lower.tolist(), upper.tolist(), strict=True))
    if p0 is None:
        return np.array([_within(*limit) for limit in limits]), limits
    if start.ndim == 1 and (lower <= upper).all() and ((to_host(start) < lower) | (to_host(start) > upper)).any():
        raise ValueError("p0 is outside the bounds")
    return start, limits


def _takes(f: Callable[..., Any], parameters: int) -> bool:
    """Whether the function's signature names exactly this many."""
    code = getattr(f, "__code__", None)
    return code is not None and code.co_argcount - 1 - hasattr(f, "__self__") == parameters


def _within(lower: float, upper: float) -> float:
    """The start of a parameter that has none."""
    if math.isfinite(lower):
        return (lower + upper) / 2 if math.isfinite(upper) else lower + 1
    return upper - 1 if math.isfinite(upper) else 1.0


def _uncertainty(call: Call, given: Any, points: int) -> tuple[Lanes | None, np.ndarray | None]:
    """Either standard deviations, or the matrix that makes correlated errors independent and of size 1."""
    sigma = as_array(given, "sigma")
    if library_of(sigma) is DASK and sigma.shape == (points, points):
        raise NotComputed(
            f"a sigma of shape {sigma.shape} is a covariance matrix or lanes, depending on its values, so it cannot be "
            "a Dask array. Compute it first; for lanes, give it and ydata one more leading axis"
        )
    factor = _cholesky(to_host(sigma).astype(float)) if tuple(sigma.shape) == (points, points) else None
    if factor is not None:
        is_diagonal = np.count_nonzero(factor) == points
        return (Lanes(factor.diagonal()), None) if is_diagonal else (None, np.linalg.inv(factor))
    if tuple(sigma.shape) == (points, points) != (1, 1) and call.lane_shape[-1:] != (points,):
        raise ValueError("sigma is a covariance matrix here, and must be symmetric and positive definite")
    if sigma.ndim and sigma.shape[-1] not in (1, points):
        raise ValueError(f"sigma has {sigma.shape[-1]} points, but ydata has {points}")
    call.add_lanes("sigma", sigma.shape[:-1], given)
    return Lanes(sigma if sigma.ndim else sigma[None]), None


def _cholesky(matrix: np.ndarray) -> np.ndarray | None:
    """`None` unless it can be a covariance matrix."""
    try:
        return np.linalg.cholesky(matrix) if abs(matrix - matrix.T).max() <= 1e-6 * abs(matrix).max() else None
    except np.linalg.LinAlgError:
        return None


def _without_missing_points(x: Any, y: Array, sigma: Any) -> tuple[Any, Array, Any] | None:
    """For a single fit, the model sees only the points that are left, as in SciPy."""
    arrays = [to_host(as_array(item, "xdata")) for item in arrays_in(x)]
    if len(arrays) != 1 or arrays[0].shape != tuple(y.shape):
        return None
    is_known = ~(np.isnan(arrays[0]) | np.isnan(to_host(y)))
    if not is_known.any():
        return None
    if sigma is not None and (sigma := to_host(as_array(sigma, "sigma"))).shape[-1:] == is_known.shape:
        sigma = sigma[np.ix_(is_known, is_known)] if sigma.shape == is_known.shape * 2 else sigma[..., is_known]
    return arrays[0][is_known], to_host(y)[is_known], sigma


def _x_by_point(curve: Curve, x: Any, points: int) -> list[Lanes]:
    """The arrays of `x` that have values for each point."""
    found = []
    for array in (as_array(item, "xdata") for item in arrays_in(x)):
        if curve.x_has_lanes and array.shape[-1:] == (points,):
            found.append(Lanes(array))
        elif math.prod(array.shape) % points == 0:
            found.append(Lanes(array.reshape(-1, points), 2))
    return found


def _known_points(call: Call, data: _Data, policy: str) -> Array | None:
    """Which points to fit in each lane, or `None` for all."""
    module, points = call.library.module, data.y.array.shape[-1]

    def is_missing(array: Array) -> Array:
        array = call.in_library(array)
        return ~module.isfinite(array) if policy == "finite" else module.isnan(array)

    missing = is_missing(data.y.array)
    for array, axes in data.x:
        missing = missing | (is_missing(array) if axes == 1 else is_missing(array).any(0))
    if not missing.any():
        return None
    if policy != "omit":
        raise ValueError("xdata or ydata holds a NaN" + " or an infinity" * (policy == "finite"))
    return module.broadcast_to(~missing, (*call.lane_shape, points))


def _observations(call: Call, data: _Data, is_known: Array | None) -> _Observations:
    y, predictors, sigma = data.y.array, data.predictors, None if data.sigma is None else data.sigma.array
    columns, offsets = [y, *(predictor.array for predictor in predictors)], None
    if sigma is not None:
        columns.append(library_of(sigma).module.broadcast_to(sigma, (*sigma.shape[:-1], y.shape[-1])))
    if is_known is not None:
        columns = [call.library.module.broadcast_to(call.gathered(each), is_known.shape)[is_known] for each in columns]
        offsets = [0, *np.cumsum(to_host(is_known.sum(-1))).tolist()]
    first, *rest = map(call.operand, columns)
    return _Observations(first, rest[: len(predictors)], None if sigma is None else rest[-1], offsets)
