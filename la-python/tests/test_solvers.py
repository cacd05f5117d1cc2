"""Each solver's lanes and options, against SciPy, NumPy or a closed form."""

from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

import manylane as ml

RANDOM = np.random.default_rng(7)
X = np.linspace(0, 3, 24)
RATES = RANDOM.uniform(0.5, 2, (3, 4))


def decay(x, height, rate):
    return height * np.exp(-rate * x)


Y = decay(X, 2.0, RATES[..., None]) + RANDOM.normal(0, 0.02, (3, 4, 24))
LAGS = np.abs(np.subtract.outer(range(24), range(24)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": 0.1 + X},
        {"sigma": 0.02, "absolute_sigma": True},
        {"sigma": np.diag(0.1 + X)},
        {"sigma": 0.6**LAGS, "absolute_sigma": True},
        {"bounds": optimize.Bounds([0, 0], [9, 9])},
    ],
)
def test_fits_agree_with_scipy(options):
    fits = ml.curve_fit(decay, X, Y, [1, 1], **options)
    for lane in np.ndindex(3, 4):
        parameters, covariance = optimize.curve_fit(decay, X, Y[lane], [1, 1], **options)
        assert_allclose(fits.parameters[lane], parameters, 1e-5)
        assert_allclose(fits.covariance[lane], covariance, 1e-3)
        assert_allclose(fits.standard_errors[lane] ** 2, np.diag(covariance), 1e-3)


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_robust_losses_are_scipys(loss):
    y, options = Y[0, 0] + (X == X[5]), {"loss": loss, "f_scale": 0.05, "method": "trf"}
    theirs = optimize.curve_fit(decay, X, y, [2, 1], ftol=1e-14, xtol=1e-14, **options)[0]
    assert_allclose(ml.curve_fit(decay, X, y, [2, 1], **options).parameters, theirs, 1e-5)


def test_every_argument_of_a_fit_broadcasts():
    x = X * np.array([1, 2, 3, 4])[:, None]
    fits = ml.curve_fit(decay, x, decay(x, 2, RATES[..., None]), [np.full((3, 1), 1.5), 1], sigma=np.ones((3, 1, 1)))
    assert_allclose(fits.parameters[..., 1], RATES)
    assert ml.curve_fit(decay, X, Y[0, 0], np.ones((5, 2))).parameters.shape == (5, 2)
    assert ml.curve_fit(decay, X, Y[0], [Y[0, :, 0], np.ones(4)]).success.all()
    assert ml.curve_fit(decay, X, Y[:0], [1, 1]).covariance.shape == (0, 4, 2, 2)


def test_several_predictors():
    def plane(xy, a, b):
        x, y = xy
        return (a * x + b * y).ravel()

    grid = np.meshgrid(np.arange(3.0), np.arange(5.0))
    for given in (tuple(grid), np.array(grid), np.reshape(grid, (2, -1))):
        y = np.stack([plane(given, 2, 3), plane(given, 4, 5)])
        assert_allclose(ml.curve_fit(plane, given, y).parameters, [[2, 3], [4, 5]])
    frame = pd.DataFrame({"u": X, "v": X**2})
    assert_allclose(ml.curve_fit(lambda f, a, b: a * f["u"] + f["v"] * b, frame, X + 2 * X**2).parameters, [1, 2])


def test_a_lanes_own_x_is_never_mixed_with_anothers():
    with pytest.raises(TypeError, match="point by point"):
        ml.curve_fit(lambda x, a: a * (x - x.mean()), Y[0], Y[1], [1])


def test_missing_values():
    y = Y[0].copy()
    y[1, 3] = np.nan
    fits = ml.curve_fit(decay, X, y, [1, 1])
    assert list(fits.status_names) == ["success", "not finite", "success", "success"]
    assert_array_equal(fits.parameters[2], ml.curve_fit(decay, X, y[2], [1, 1]).parameters)
    parameters, covariance = optimize.curve_fit(decay, X, y[1], [1, 1], nan_policy="omit")
    for given in (y, np.ma.array(Y[0], mask=np.isnan(y))):
        omitted = ml.curve_fit(decay, X, given, [1, 1], nan_policy="omit")
        assert_allclose(omitted.parameters[1], parameters, 1e-5)
        assert_allclose(omitted.covariance[1], covariance, 1e-3)
    for options in ({"nan_policy": "raise"}, {"check_finite": True}):
        with pytest.raises(ValueError, match="NaN"):
            ml.curve_fit(decay, X, y, [1, 1], **options)


def test_a_shared_parameter():
    fits = ml.curve_fit(
        lambda x, offset, slope: offset + slope * x, [0, 1, 2], [[0, 1, 2], [5, 8, 11]], shared=["slope"]
    )
    assert_allclose(fits.parameters, [[-1, 2], [6, 2]], 1e-6)


def test_every_argument_of_an_integration_broadcasts():
    times, start = np.linspace(0, [1, 2, 3, 4], 5).T, np.array([1.0, 2, 3])[:, None, None]
    solution = ml.solve_ivp(
        lambda t, y, k, c: -k * c * y, times, start, args=(RATES, [1, 2, 3, 4]), rtol=1e-9, atol=1e-30
    )
    assert_allclose(solution.y[..., 0], start * np.exp(-(RATES * [1, 2, 3, 4])[..., None] * times), 1e-6)


def test_an_argument_that_is_used_as_an_array_keeps_its_axes():
    matrix, start, scales = np.array([[-1.0, 2], [0, -3]]), [1.0, 1.0], np.array([1.0, 2, 3])
    expected = [linalg.expm(matrix * scale) @ start for scale in scales]
    cases = [
        (lambda t, y, a, k: k * (a @ y), (matrix, scales)),
        (lambda t, y, a: np.dot(a, y), (matrix * scales[:, None, None],)),
        (lambda t, y, p: [p[0] * y[0] + p[1] * y[1], p[2] * y[1]], (np.outer(scales, [-1, 2, -3]),)),
        (
            lambda t, y, p, n, k: [k * sum(p["a"][i, j] * y[j] for j in range(n)) for i in range(n)],
            ({"a": matrix}, 2, scales),
        ),
        (lambda t, y, d, k: k * (d[:] * y + [2 * y[1], 0]), (np.diag(matrix), scales)),
        (lambda t, y, k, on: k * (matrix @ y) if on > 0 else y, (scales, 1.0)),
    ]
    for rate, args in cases:
        assert_allclose(ml.solve_ivp(rate, [0, 1], start, args=args, rtol=1e-9).y[:, -1], expected, 1e-6)
    swapped = ml.solve_ivp(lambda t, y, order: -y[order], [0, 1], [1.0, 1.0], args=(np.array([1, 0]),))
    assert_allclose(swapped.y[-1], np.exp(-1), 1e-5)


Constants = namedtuple("Constants", "k T")
THREE, FIVE = np.array([1.0, 2, 3]), np.linspace(1, 2, 5)


@pytest.mark.parametrize(
    ("rate", "args", "rates"),
    [
        (lambda t, y, k: -k * y, (THREE,), THREE),
        (lambda t, y, k, s: -s * k * y, (THREE, FIVE), np.outer(FIVE, THREE)),
        (lambda t, y, k: [-k * value for value in y], (THREE,), np.outer(THREE, [1, 1, 1])),
        (lambda t, y, k: -k * y, (THREE[:, None],), np.ones((3, 1, 3)) * THREE[:, None, None]),
        (lambda t, y, k: -np.sum(k * y[0] / y[0]) * y, (FIVE / 5,), [1.5] * 3),
        (lambda t, y, p: -p.T * p.k * y, (Constants(FIVE, 2.0),), np.outer(FIVE, [2, 2, 2])),
        (lambda t, y, p: -p["k"] * p["n"] * y, ({"n": 2, "k": FIVE},), np.outer(FIVE, [2, 2, 2])),
        (lambda t, y, i, k: -k * y[i], ([0, 1, 2], FIVE), np.outer(FIVE, [1, 1, 1])),
        (lambda t, y, k: -y * (k if np.isscalar(k) else 1), (3.0,), [3] * 3),
    ],
)
def test_what_is_a_lane_among_the_arguments(rate, args, rates):
    for _ in range(2):
        y = ml.solve_ivp(rate, [0, 1], [1, 1, 1], args=args, rtol=1e-9).y
        assert_allclose(y[..., -1, :], np.exp(-np.array(rates, float)), 1e-6, strict=True)


def test_an_argument_that_could_be_read_either_way_is_warned_of():
    with pytest.warns(RuntimeWarning, match="each state"):
        assert ml.solve_ivp(lambda t, y, k: -k * y, [0, 1], np.ones(4), args=(RATES,)).y.shape == (3, 4, 2, 4)


def test_omitting_looks_at_the_data_and_not_at_what_the_model_makes_of_them():
    def onset(x, a, b):
        return np.where(x > 2, a * np.sqrt(x - 2), 0) + b * (x > 1)

    x, y = np.where(X == X[20], np.nan, X), Y[0] + np.where(X == X[3], np.nan, 0)
    with np.errstate(invalid="ignore"):
        theirs = optimize.curve_fit(onset, x, y[1], nan_policy="omit")[0]
        assert_allclose(ml.curve_fit(onset, x, y, nan_policy="omit").parameters[1], theirs, 1e-5)
    options = {"sigma": 0.5**LAGS, "nan_policy": "omit"}
    assert_allclose(ml.curve_fit(decay, x, y[1], **options)[0], optimize.curve_fit(decay, x, y[1], **options)[0], 1e-4)


@pytest.mark.parametrize("method", ["auto", "RK45", "DOP853", "Radau", "BDF"])
def test_events_that_go_on_and_one_that_stops_at_its_third_firing(method):
    def spring(t, y, w):
        return [y[1], -w * w * y[0]]

    def crosses(t, y, w):
        return y[0]

    w, options = np.array([1.0, 3.0]), {"method": method, "rtol": 1e-9, "atol": 1e-11}
    expected = (np.arange(38) + 0.5) * np.pi / w[:, None]
    solution = ml.solve_ivp(spring, [0, 40], [1.0, 0], args=(w,), events=crosses, **options)
    assert_allclose(solution.t_events[0], np.where(expected < 40, expected, np.nan), 1e-6)
    assert_allclose(abs(solution.y_events[0][1, :, 1]), 3, 1e-4)
    crosses.terminal = 3
    solution = ml.solve_ivp(spring, [0, 40], [1.0, 0], args=(w,), events=crosses, **options)
    assert_allclose(solution.t_events[0], expected[:, :3], 1e-6)
    assert_allclose(solution.end_time, expected[:, 2], 1e-6)
    assert solution.y.shape == (2, 2, 2) and solution.success.all()


def test_backwards_from_a_later_start_and_vectorized():
    solution = ml.solve_ivp(lambda t, y: -y[[0], :], (2, 0), [1], t_eval=[1.5, 1], vectorized=True, dense_output=True)
    assert_allclose(solution.y[:, 0], np.exp([0.5, 1]), 1e-5)
    assert_allclose(solution.sol([0.5, 2, 1])[:, 0], np.exp([1.5, 0, 1]), 1e-5)


def test_a_lane_that_blows_up_harms_no_other():
    solution = ml.solve_ivp(lambda t, y: y * y, [0, 1], [[0.5], [2.0]])
    assert solution.status[0] == 0 != solution.status[1] and np.isnan(solution.y[1, 1, 0])
    assert_allclose([solution.y[0, 1, 0], solution.end_time[1]], [1, 0.5], 1e-4)


def test_roots():
    roots = ml.root(lambda x, r: [x[0] ** 2 + x[1] ** 2 - r, x[0] - x[1]], [1, 2], args=([2, 8, -1],))
    assert_allclose(roots.x, [[1, 1], [2, 2], [np.nan] * 2])
    assert_array_equal(roots.success, [True, True, False])
    assert_allclose(ml.root(lambda h: h * h - 1e-32, 1e-10, atol=0).x, [1e-16])
    assert_allclose(ml.root(lambda x: np.cos(x) - x, 1).x, [0.7390851332151607])


@pytest.mark.parametrize("method", ["lu", "cholesky", "qr"])
def test_linear_solves(method):
    a = RANDOM.normal(size=(2, 5, 3, 3))
    a = a @ a.swapaxes(-1, -2) + np.eye(3) if method == "cholesky" else a
    vectors, matrices = RANDOM.normal(size=(2, 1, 3)), RANDOM.normal(size=(1, 5, 3, 2))
    assert_allclose(ml.solve(a, vectors, method=method).x, np.linalg.solve(a, vectors[..., None])[..., 0])
    assert_allclose(ml.solve(a, matrices, method=method).x, np.linalg.solve(a, matrices))
    assert_allclose(ml.solve(a[0, 0], np.eye(3), method=method).x, np.linalg.inv(a[0, 0]))


def test_least_squares_and_a_singular_lane():
    a, b = RANDOM.normal(size=(6, 2)), RANDOM.normal(size=6)
    solution = ml.solve([a, 0 * a], b, method="qr")
    assert_allclose(solution.x, [np.linalg.lstsq(a, b, rcond=None)[0], [np.nan] * 2])
    assert solution.message == "1 success, 1 singular"


@pytest.mark.parametrize("block", [1, 2])
def test_routing(block):
    rows, atoms = RANDOM.normal(size=(2, 5, 16)), RANDOM.normal(size=(40, 16))
    codes = (rows @ atoms.T).reshape(2, 5, -1, block)
    best = np.argsort(-np.linalg.norm(codes, axis=-1), -1)[..., :3]
    rows[1, 1, 0], best[1, 1] = np.nan, -1
    routing = ml.route(rows, atoms, 3, block=block)
    assert_array_equal(routing.indices, best)
    prepared, atoms[:] = ml.Atoms(atoms, block=block), 0
    for _ in range(2):
        assert_array_equal(ml.route(rows, prepared, 3).codes, routing.codes)
    assert_allclose(routing.codes[0], np.take_along_axis(codes, best[..., None], 2)[0], 1e-4, 1e-5)
    assert_allclose(routing.gates, np.linalg.norm(routing.codes, axis=-1), 1e-6)


TEXT = "times = [0, 1]\nparameters.k = 1\ndefinitions.twice = '2*y'\nstates.y = { start = 1, rate = '-k*y' }\n"


def test_models(tmp_path):
    (tmp_path / "a.toml").write_text(TEXT.replace("\n", "\r\n"), "utf-16", newline="")
    ml.Model.load(tmp_path / "a.toml").save(tmp_path / "b.toml")
    model, times = ml.Model.load(str(tmp_path / "b.toml")), np.linspace(0, 2, 5)
    assert (model.parameters, model.states) == ({"k": 1}, ["y"])
    assert_allclose(model.solve().y, [[1], [np.exp(-1)]], 1e-5)
    solution = model.solve(times, parameters={"k": RATES, "y": [1, 2, 3, np.nan]}, outputs=["twice", "k"], rtol=1e-9)
    assert_allclose(solution["twice"], np.array([2, 4, 6, np.nan])[:, None] * np.exp(-RATES[..., None] * times), 1e-7)
    assert np.isnan(solution["k"][:, 3]).all() and solution.success[:, :3].all()
    assert model.solve(parameters=pd.DataFrame({"k": [1, 2, 3]})).y.shape == (3, 2, 1)
    assert model.solve(parameters={"k": []}).y.shape == (0, 2, 1)


def test_a_dose_outside_the_span_is_warned_of():
    with pytest.warns(RuntimeWarning, match="dose"):
        ml.Model.parse(TEXT + "[[doses]]\ntime = 5\nadd = { y = 1 }").solve()


def still(t, y):
    return 0 * y


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ml.curve_fit(decay, X[:5], Y), "24 points"),
        (lambda: ml.curve_fit(decay, X, Y, np.ones((5, 2))), "does not broadcast"),
        (lambda: ml.curve_fit(decay, X, Y, [1, 1, 1]), "positional"),
        (lambda: ml.curve_fit(decay, X, ["a"] * 24), "real numbers"),
        (lambda: ml.curve_fit(decay, X, Y + 1j), "real numbers"),
        (lambda: ml.curve_fit(decay, X, [[1, 2], [3]]), "ydata"),
        (lambda: ml.curve_fit(decay, X, Y, [1, 1], bounds=(2, 3)), "outside"),
        (lambda: ml.curve_fit(decay, X, Y, [1, 1], bounds=(3, 2)), "bounds"),
        (lambda: ml.curve_fit(decay, X, Y, sigma=[1, 2]), "sigma"),
        (lambda: ml.curve_fit(decay, X, Y, loss="arctan"), "huber"),
        (lambda: ml.curve_fit(lambda x, *p: p[0], X, Y), "give p0"),
        (lambda: ml.solve_ivp(still, [0, 2, 1], [1]), "rise or fall"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], t_eval=[2]), "t_eval"),
        (lambda: ml.solve_ivp(still, [0, 1], []), "at least one state"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], rtol=-1), "rtol"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], method="euler"), "RK45"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], args=3), "tuple"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], backend="tpu"), "backend"),
        (lambda: ml.solve_ivp(still, [0, 1], [1], threads=-1), "threads"),
        (lambda: ml.solve(np.ones((2, 3)), [1, 1]), "square|columns"),
        (lambda: ml.solve(np.eye(2), [1, 1, 1]), "shape"),
        (lambda: ml.route(np.ones(3), np.ones((4, 2)), 1), "width"),
        (lambda: ml.route(np.ones(2), np.ones((4, 2)), 0), "k is 0"),
        (lambda: ml.Model.parse("states.y = { start = 1, rate = '-c' }"), "line 1"),
        (lambda: ml.Model.parse(TEXT).solve(parameters={"c": 1}), "`c`"),
        (lambda: ml.Model.parse(TEXT).solve(outputs=["z"]), "`z`"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call()


def test_a_sweep_of_several_chunks():
    rates, times = np.linspace(0, 1, 20_000), np.linspace(0, 1, 1000)
    solution = ml.Model.parse(TEXT).solve(times, parameters={"k": rates}, backend="cpu")
    assert_allclose(solution.y[:, -1, 0], np.exp(-rates), 1e-5)


def test_fits_from_a_rescaled_start_and_an_unpacked_failure_warn():
    def peak(x, height, centre, width, base):
        return height * np.exp(-((x - centre) ** 2) / (2 * width**2)) + base

    x = np.linspace(400, 700, 80)
    true = np.stack(np.broadcast_arrays(5.0, np.linspace(480, 620, 50), 20.0, 0.5), axis=-1)
    y = peak(x, *true.T[..., None]) + np.random.default_rng(3).normal(0, 0.2, (50, 80))
    with pytest.warns(RuntimeWarning, match="of 50 fits failed from p0"):
        blind = ml.curve_fit(peak, x, y)
    guided = ml.curve_fit(peak, x, y, true)
    is_poor = blind.success & (blind.rss > 1.01 * guided.rss)
    assert is_poor.any() and (blind.attempts[is_poor] > 2).all() and "rescaled" in repr(blind)
    assert (guided.attempts == 1).all() and "rescaled" not in repr(guided)
    with pytest.warns(RuntimeWarning, match="the fit failed"):
        parameters, _ = ml.curve_fit(peak, x, np.full(80, np.nan), true[0])
    assert np.isnan(parameters).all()
