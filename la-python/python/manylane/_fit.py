"""`curve_fit`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _native, _state
from ._call import Backend, Call, Progress, count, with_items
from ._curve import parameter_names, trace_curve
from ._libraries import Array, as_array, library_of, to_host
from ._results import Fits

DEFAULT_MAX_ITERATIONS = 1000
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
    check_finite: bool | None = None,
    dtype: DTypeLike | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
    progress: Progress = False,
) -> Fits:
    """Fits `f(x, *parameters)` to each lane of `ydata`, which is (..., points), by least squares.

    The arguments mean what they do in `scipy.optimize.curve_fit`. Leading axes of `xdata`, `ydata`, `p0` and `sigma`
    are lanes, and broadcast. `shared` names or numbers the parameters that have one value for all lanes.
    A lane with a NaN fails alone, unless `nan_policy` or `check_finite` says otherwise.

    `method`, `jac` and `x_scale` steer SciPy's search but not its answer, and are not needed: the method is
    Levenberg-Marquardt, with exact derivatives and its own scaling.
    """
    if method not in (None, "lm", "trf", "dogbox"):
        raise ValueError(f"method is {method!r}, but must be 'lm', 'trf' or 'dogbox'")
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy is {nan_policy!r}, but must be None, 'raise' or 'omit'")
    call = Call(with_items(ydata, xdata, p0, sigma), backend, threads, progress)
    y = as_array(ydata, "ydata")
    if y.ndim == 0 or y.shape[-1] == 0:
        raise ValueError(f"ydata has the shape {tuple(y.shape)}, but its last axis must hold the points")
    call.add_lanes("ydata", y.shape[:-1])
    start, limits = _start_and_bounds(call, f, p0, bounds)
    call.add_lanes("p0", start.shape[:-1])
    sigma, whitening = (None, None) if sigma is None else _uncertainty(call, sigma, y.shape[-1])
    curve = trace_curve(call, f, xdata, y.shape[-1], start.shape[-1], whitening)
    call.choose_dtype(dtype, [ydata], curve.positions)
    if whitening is not None:
        y = call.gathered(y) @ call.gathered(whitening.T)
    data = _observations(call, y, curve.columns, sigma, nan_policy, check_finite)

    steps, sizes = tuple(curve.tape.steps), (start.shape[-1], len(curve.columns), curve.value)
    native = _state.compiled(("curve", steps, sizes), lambda: _native.Curve(steps, *sizes))
    most = maxfev or max_nfev
    most = DEFAULT_MAX_ITERATIONS if most is None else min(count(most, "maxfev"), 10_000_000)
    numbers = [_parameter_number(f, start.shape[-1], name) for name in shared]
    settings = _Settings(limits, numbers, bool(absolute_sigma), loss, f_scale, most)
    arrays = call.run(native.fit, data, call.operand(start), settings)
    return Fits(call.results(arrays), f, xdata, ydata)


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
        start = call.joined([as_array(item, "p0")[..., None] for item in p0])
    if bounds is UNBOUNDED:
        return start, []
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        lower, upper = (
            np.broadcast_to(to_host(as_array(side, "bounds")), start.shape[-1:]).astype(float) for side in pair
        )
    except ValueError:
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


def _uncertainty(call: Call, given: Any, points: int) -> tuple[Array, np.ndarray | None]:
    """Either standard deviations, or the matrix that makes correlated errors independent and of size 1."""
    sigma = as_array(given, "sigma")
    if tuple(sigma.shape) != (points, points) or call.lane_shape[-1:] == (points,):
        if sigma.ndim and sigma.shape[-1] not in (1, points):
            raise ValueError(f"sigma has {sigma.shape[-1]} points, but ydata has {points}")
        call.add_lanes("sigma", sigma.shape[:-1])
        if not sigma.ndim or sigma.shape[-1] != points:
            sigma = library_of(sigma).module.broadcast_to(sigma, (*sigma.shape[:-1], points))
        return sigma, None
    covariance = to_host(sigma).astype(float)
    try:
        factor = np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise ValueError("sigma is a covariance matrix here, and must be positive definite") from None
    is_diagonal = np.count_nonzero(factor) == points
    return (factor.diagonal(), None) if is_diagonal else (None, np.linalg.inv(factor))


def _observations(
    call: Call, y: Array, predictors: list[Array], sigma: Array, nan_policy: str | None, check_finite: bool | None
) -> _Observations:
    columns, offsets = [y, *predictors] + ([] if sigma is None else [sigma]), None
    if nan_policy or check_finite:
        module = call.library.module
        columns = [module.broadcast_to(call.gathered(column), (*call.lane_shape, y.shape[-1])) for column in columns]
        is_known = ~sum((module.isnan(column) for column in columns[1 : 1 + len(predictors)]), module.isnan(columns[0]))
        if check_finite and not all(module.isfinite(column).all() for column in columns[: 1 + len(predictors)]):
            raise ValueError("xdata or ydata holds a NaN or an infinity")
        if nan_policy == "raise" and not is_known.all():
            raise ValueError("xdata or ydata holds a NaN")
        if nan_policy == "omit":
            columns = [column[is_known] for column in columns]
            offsets = [0, *np.cumsum(to_host(is_known.sum(-1))).tolist()]
    first, *rest = map(call.operand, columns)
    return _Observations(first, rest[: len(predictors)], None if sigma is None else rest[-1], offsets)
