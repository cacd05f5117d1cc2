"""Printing, converting, plotting and pickling."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manylane as ml

X = np.arange(5.0)
SLOPES = np.array([[1.0, 2, 3], [4, 5, np.nan]])


@pytest.fixture
def fits():
    return ml.curve_fit(lambda x, offset, slope: offset + slope * x, X, 7 + SLOPES[..., None] * X)


@pytest.fixture
def solution():
    return ml.solve_ivp(lambda t, y, k: [k, 0], X, [0, 1], args=(SLOPES,))


def test_printing(fits, solution):
    assert repr(fits).splitlines()[::2] == [
        "Fits of 2 x 3 lanes: 5 success, 1 not finite",
        "  slope   median 3, from 1 to 5",
    ]
    assert "1 not finite" in repr(solution) and solution.status_names[1, 2] == "not finite"
    assert "2 +/-" in repr(ml.curve_fit(lambda x, a: a * x, X, 2 * X))


def test_pandas(fits, solution):
    frame = fits.to_pandas(dims=["row", "column"])
    assert list(frame) == ["offset", "slope", "offset_se", "slope_se", "rss", "status"]
    assert frame.loc[(1, 0), "slope"] == pytest.approx(4) and frame.loc[(1, 2), "status"] == "not finite"
    assert solution.to_pandas().loc[(0, 2, 4.0), "y0"] == pytest.approx(12)
    assert ml.solve([[2, 0], [0, 4]], [1, 1]).to_pandas().iloc[0].tolist() == [0.5, 0.25, "success"]


def test_xarray(fits, solution):
    assert_allclose(fits.to_xarray(dims=["row", "column"]).parameters.sel(parameter="slope"), SLOPES)
    assert_allclose(solution.to_xarray().y.sel(time=1, output="y0"), SLOPES)
    own_times = ml.solve_ivp(lambda t, y: [1], [[0, 1], [0, 2]], [0])
    assert_allclose(own_times.to_xarray().y[..., 0], own_times.to_xarray().t)
    assert_allclose(own_times.to_pandas()["y0"], own_times.to_pandas()["time"])
    assert ml.route([[1, 0]], np.eye(2), 1).to_xarray().codes.dims == ("lane", "rank", "atom")


def test_plots(fits, solution):
    data, curve = fits.plot(lane=(1, 0)).lines
    assert_allclose([data.get_ydata(), curve.get_ydata()], [7 + 4 * X] * 2)
    assert_allclose(fits.plot(parameter="slope").images[0].get_array().filled(np.nan), SLOPES)
    assert_allclose(solution.plot(outputs=["y0"]).lines[1].get_ydata(), 2 * X)
    assert_allclose(ml.root(lambda x, c: x - c, 0, args=(X,)).plot().lines[0].get_ydata(), X)


def test_pickling(fits):
    copy = pickle.loads(pickle.dumps(fits))
    assert copy.to_pandas().equals(fits.to_pandas())
    model = pickle.loads(pickle.dumps(ml.Model.parse("states.y = { start = 1, rate = 2 }")))
    assert_allclose(pickle.loads(pickle.dumps(model.solve([0, 1]))).y, [[1], [3]])
