"""Arrays of every layout and library go in, and the same kind comes out."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manylane as ml
from manylane._libraries import to_host

X = np.arange(8.0)
SLOPES = np.array([1.0, 2, 3])
Y = 5 + SLOPES[:, None] * X
MODEL = ml.Model.parse("parameters.k = 1\ndefinitions.z = '2*y'\nstates.y = { start = 1, rate = '-k*y' }")


def line(x, offset, slope):
    return offset + slope * x


def read_only(array):
    array.flags.writeable = False
    return array


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: a[..., ::-1].copy()[..., ::-1],
    "big-endian": lambda a: a.astype(">f8"),
    "as Zarr reads": lambda a: np.asfortranarray(a.astype(float)).view(np.dtype(float).newbyteorder("<")),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape),
    "read-only": lambda a: read_only(a.copy()),
    "uint16": lambda a: a.astype(np.uint16),
    "long": lambda a: a.astype(np.longdouble),
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.Series(a, dtype="Int64") if a.ndim == 1 else pd.DataFrame(a),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_the_same_bits(layout):
    fits = ml.curve_fit(line, LAYOUTS[layout](X), LAYOUTS[layout](Y))
    assert type(fits.parameters) is np.ndarray and fits.parameters.flags.writeable
    assert_array_equal(fits.parameters, ml.curve_fit(line, X, Y).parameters)
    assert_allclose(fits.parameters[:, 1], SLOPES)


def test_precision_follows_the_data():
    def dtype(x, y, **options):
        return ml.curve_fit(line, x, y, **options).parameters.dtype

    single = Y.astype(np.float32)
    assert dtype(X.astype(np.float32), single) == dtype(range(8), single) == dtype(X, Y, dtype="f4") == np.float32
    assert dtype(X, single) == dtype(X.astype(np.float32), Y) == np.float64
    assert dtype(np.arange(8) + 1_700_000_000, single) == np.float64


def test_contiguous_input_is_not_copied_and_results_outlive_it():
    y = np.tile(Y, (30_000, 1))
    tracemalloc.start()
    slopes = ml.curve_fit(line, X, y).parameters[:, 1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 20
    del y
    gc.collect()
    assert_allclose(slopes, np.tile(SLOPES, 30_000))


def torch_on(device):
    import torch

    return lambda a: torch.tensor(a, dtype=torch.float32, device=device)


def jax_on(platform):
    import jax

    return lambda a: jax.device_put(np.asarray(a, np.float32), jax.devices(platform)[0])


def cupy_on(_):
    import cupy

    return lambda a: cupy.asarray(a, np.float32)


PLACES = [(torch_on, "cpu"), (jax_on, "cpu")]
PLACES += [pytest.param(*place, marks=pytest.mark.gpu) for place in [(torch_on, "cuda"), (jax_on, "gpu"), (cupy_on, 0)]]


@pytest.mark.parametrize("backend", ["auto", "cpu"])
@pytest.mark.parametrize(("library", "device"), PLACES)
def test_results_are_of_the_inputs_kind_and_device(library, device, backend):
    convert = library(device)
    like, slopes, times = convert([0.0]), convert(SLOPES), np.array([0.0, 1.0])

    def check(result, name, expected):
        found = getattr(result, name)
        assert type(found) is type(result.status) is type(like) and found.device == result.status.device == like.device
        assert found.dtype == like.dtype or name == "indices"
        assert_allclose(to_host(found), expected, 2e-3, 1e-4)
        assert "success" in repr(result)

    lines = np.stack([[5] * 3, SLOPES], -1)
    for x in (X, convert(X), convert(np.tile(X, (3, 1)))):
        check(ml.curve_fit(line, x, convert(Y.T).T, backend=backend), "parameters", lines)
    holed = convert(np.where(Y == 9, np.nan, Y))
    check(ml.curve_fit(line, X, holed, [slopes, 1], nan_policy="omit", backend=backend), "parameters", lines)
    decays = np.exp(-SLOPES[:, None] * times)[..., None]
    check(ml.solve_ivp(lambda t, y, k, c: -k * c * y, times, [1], args=(slopes, 1.0), backend=backend), "y", decays)
    check(MODEL.solve(times, parameters={"k": slopes}, outputs=["z"], backend=backend), "y", 2 * decays)
    check(ml.root(lambda x, c: x * x - c, [1], args=(slopes,), backend=backend), "x", np.sqrt(SLOPES)[:, None])
    check(
        ml.solve(convert([[2, 1], [0, 4]]), convert(Y[:, :2]), backend=backend),
        "x",
        np.linalg.solve([[2, 1], [0, 4]], Y[:, :2].T).T,
    )
    check(ml.route(convert(Y), convert(np.eye(8)), 2, backend=backend), "indices", [[7, 6]] * 3)
    halved = ml.solve_ivp(
        lambda t, y, k: -k * y, times, [1], args=(slopes,), events=lambda t, y, k: y[0] - 0.5, backend=backend
    )
    assert_allclose(to_host(halved.t_events[0])[:, 0], np.log(2) / SLOPES, 1e-3)


@pytest.mark.parametrize(("library", "device"), PLACES)
def test_no_lanes(library, device):
    convert = library(device)
    assert ml.solve(convert(np.eye(2)), convert(np.ones((0, 2)))).x.shape == (0, 2)
