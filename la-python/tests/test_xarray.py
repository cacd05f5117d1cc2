"""The labels of xarray arguments, in memory and chunked."""

import dask.array as da
import numpy as np
import pytest
import sae_support
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import manylane as ml

DELAYS = np.linspace(0, 3, 6)
RATES = np.linspace(0.5, 2, 6)
# It is square, so that no shape gives a wrong axis away.
STACK = xr.DataArray(3 * np.exp(-RATES[:, None] * DELAYS), {"x": np.arange(6), "delay": DELAYS}, ("x", "delay"))
SIGMA = 0.1 + 0.01 * STACK
MODEL = ml.Model.parse('parameters = { k = 1, d = 1 }\nstates.y = { start = "d", rate = "-k*y" }')


def decay(t, height, rate):
    return height * np.exp(-rate * t)


@pytest.fixture(params=["in memory", "chunked"])
def held(request):
    return lambda value: value.chunk(2) if request.param == "chunked" else value


MISLABELLED_POINTS = {
    "transposed ydata": (STACK.delay, STACK.T, None, r'ydata.transpose\(..., "delay"\)'),
    "transposed ydata that is not square": (STACK.delay, STACK[:4].T, None, r'transpose\(..., "delay"\)'),
    "reversed xdata": (STACK.delay[::-1], STACK, None, "xdata differs .* xarray.align"),
    "one reversed predictor": ((STACK.delay, STACK.delay[::-1]), STACK, None, "xdata differs"),
    "transposed xdata": (STACK.delay.broadcast_like(STACK).T, STACK, None, r'transpose\(..., "delay"\)'),
    "sigma along the lanes": (DELAYS, STACK, SIGMA.isel(delay=0), "'x' in sigma"),
    "transposed sigma": (DELAYS, STACK, SIGMA.T, r'sigma has .*transpose\(..., "delay"\)'),
    "reversed sigma": (DELAYS, STACK, SIGMA[0, ::-1], "sigma differs"),
    "sigma against xdata": (STACK.delay, xr.DataArray(STACK.values, dims=STACK.dims), SIGMA[0, ::-1], "sigma differs"),
}


@pytest.mark.parametrize("case", MISLABELLED_POINTS)
def test_a_fit_refuses_labels_that_disagree_about_the_points(case, held):
    x, y, sigma, message = MISLABELLED_POINTS[case]
    with pytest.raises(ValueError, match=message):
        ml.curve_fit(decay, x, held(y), sigma=sigma)


def test_points_are_checked_before_missing_ones_are_omitted():
    with pytest.raises(ValueError, match="xdata differs"):
        ml.curve_fit(decay, STACK.delay[::-1], STACK[0], nan_policy="omit")


COVARIANCE = xr.DataArray(np.eye(6) + 0.1, {"delay": DELAYS}, ("delay", "other"))


@pytest.mark.parametrize("sigma", [None, SIGMA, SIGMA[0], xr.DataArray(0.1), SIGMA[:, :1], COVARIANCE])
def test_labels_that_agree_reach_the_result(sigma, held):
    fits = ml.curve_fit(decay, STACK.delay, held(STACK), [STACK.max("delay"), 1], sigma=sigma)
    xr.testing.assert_allclose(
        fits.to_xarray().parameters.sel(parameter="rate", drop=True).compute(), xr.DataArray(RATES, [STACK.x])
    )


def test_parameters_along_different_dims_must_be_broadcast(held):
    grid = xr.Dataset({"k": ("a", [1.0, 2, 3]), "d": ("b", [1.0, 2, 3])})
    with pytest.raises(ValueError, match=r"xarray\.broadcast"):
        MODEL.solve([0, 1], parameters=held(grid))
    ends = MODEL.solve([0, 1], parameters=held(xr.broadcast(grid)[0])).to_xarray().y.isel(time=1, output=0)
    assert ends.dims == ("a", "b")
    assert_allclose(ends, np.exp(-grid.k) * grid.d, rtol=1e-4)


def test_a_start_must_have_the_labels_of_the_lanes(held):
    cube = STACK.expand_dims(row=6)
    heights = cube.max("delay")
    for p0 in ([heights.T, 1], [heights.T, heights], [heights[:, ::-1], 1]):
        with pytest.raises(ValueError, match="broadcast by position"):
            ml.curve_fit(decay, DELAYS, held(cube), p0)


def test_a_lazy_encoding_of_unknown_size_asks_for_max_codes(tmp_path):
    sae_support.saelens_folder(tmp_path, "jumprelu")
    sae = ml.sae.load(tmp_path)
    rows = np.random.default_rng(0).normal(size=(5, sae.width))
    lazy = sae.encode(da.from_array(rows, 2))
    for call in (lazy.to_xarray, lambda: sae.decode((lazy.indices, lazy.codes))):
        with pytest.raises(ValueError, match="max_codes="):
            call()
    bounded = sae.encode(da.from_array(rows, 2), max_codes=sae.atoms).to_xarray()
    assert_allclose(sae.decode((bounded.indices, bounded.codes)).compute(), sae.decode(sae.encode(rows)), atol=1e-5)


def test_a_coordinate_named_like_a_field_is_kept(held):
    dataset = ml.curve_fit(decay, DELAYS, held(STACK.assign_coords(status=("x", np.arange(7, 13))))).to_xarray()
    assert_array_equal(dataset.input_status, np.arange(7, 13))
    assert_array_equal(dataset.status, 0)

    k, times = xr.DataArray(RATES, {"time": 99, "t": ("x", -RATES)}, "x"), np.outer(RATES, [0, 1])
    dataset = ml.solve_ivp(lambda t, y, k: -k * y, times, [1.0], args=(held(k),)).to_xarray()
    assert dataset.input_time == 99
    assert_array_equal(dataset.input_t, -RATES)
    assert_array_equal(dataset.t, times)


def test_a_rechunked_coordinate_from_zarr_can_be_saved(tmp_path):
    latitude = np.arange(24.0).reshape(4, 6)
    cube = STACK.expand_dims(y=4).assign_coords(latitude=(("y", "x"), latitude)).rename("counts")
    cube.chunk(y=4, x=4).to_zarr(tmp_path / "stack", zarr_format=2)
    stack = xr.open_zarr(tmp_path / "stack").counts.chunk(y=1)
    ml.curve_fit(decay, DELAYS, stack).to_xarray().to_zarr(tmp_path / "fits", zarr_format=2)
    saved = xr.open_zarr(tmp_path / "fits")
    assert_array_equal(saved.latitude, latitude)
    assert_allclose(saved.parameters.sel(parameter="rate"), np.tile(RATES, (4, 1)), rtol=1e-6)
    assert stack.latitude.encoding["chunks"] == (4, 4)
