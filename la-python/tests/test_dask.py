"""Calls on Dask arrays: under Dask's threads, and on a cluster of two worker processes."""

import os
import pickle
import subprocess
import sys
import time
import uuid
from collections import Counter

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
import sae_support
import xarray as xr
import zarr
from dask_support import start_cluster
from distributed import Client

import manylane as ml
from manylane import _call, _native, _state

# The workers cannot import this file.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

RANDOM = np.random.default_rng(0)
LANES = 23
# Among them are empty chunks, one of a single lane, and ones as long as the states and the points.
UNEVEN = (0, 3, 1, 0, 12, 2, 5, 0)
X = np.linspace(0, 4, 12)
RATES = RANDOM.uniform(0.5, 2, LANES)
Y = 3 * np.exp(-RATES[:, None] * X) + RANDOM.normal(0, 0.02, (LANES, X.size))
Y[5, 2] = np.nan
GAPPY = np.where(RANDOM.random(Y.shape) < 0.03, np.nan, Y)
COVARIANCE = 0.5 ** abs(np.subtract.outer(np.arange(12), np.arange(12)))
STARTS = RANDOM.uniform(0.5, 2, (LANES, 3))
MATRICES = RANDOM.normal(size=(LANES, 3, 3))
MATRICES[7] = 0
ROWS, ATOMS = RANDOM.normal(size=(LANES, 16)), RANDOM.normal(size=(40, 16))
ROWS[4, 0] = np.nan
MODEL = ml.Model.parse(
    """
    parameters = { k = 1, dose = 1 }
    definitions.twice = "2*y"
    states.y = { start = 1, rate = "-k*y" }
    doses = [{ time = 1, add = { y = "dose" } }]
    """
)


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def falling(t, y, k):
    return -k * y


def spring(t, y, k):
    return [y[1], -k * y[0]]


def crossing(t, y, k):
    return y[0]


def second_turn(t, y, k):
    return y[1] - 0.1


second_turn.terminal = 30


def chunked(array, lanes=UNEVEN, others=-1):
    return da.from_array(array, (lanes, *[others] * (array.ndim - 1)))


def unreadable(array):
    """A Dask array that fails when it is computed."""

    def fail(chunk):
        raise AssertionError("a chunk was computed")

    return chunked(array).map_blocks(fail, meta=array[:0])


def arrays_of(result):
    arrays = {name: getattr(result, name) for name in result._array_names}
    for name in ("t_events", "y_events"):
        arrays |= {f"{name}[{k}]": array for k, array in enumerate(getattr(result, name, None) or [])}
    return arrays


def assert_same_bits(found, expected):
    assert type(found) is type(expected)
    found, expected = arrays_of(found), arrays_of(expected)
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        assert (name, found[name].shape, found[name].dtype) == (name, array.shape, array.dtype)
        assert found[name].tobytes() == array.tobytes(), name


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """It is not the default scheduler, so a test says what it computes there."""
    # Dask may drop a worker's spare copy of a key near the end of a computation, which would upset the counts.
    with dask.config.set({"distributed.scheduler.active-memory-manager.start": False}):
        with start_cluster(tmp_path_factory.mktemp("workers"), threads_per_worker=2) as cluster:
            with Client(cluster, set_as_default=False) as client:
                yield client


def watch():
    """Counts, in this process, what is compiled, prepared, unpickled and solved from now on."""
    if not hasattr(_state, "seen"):
        compiled, run, prepared = _state.compiled, _call.Call.run, _native.Prepared

        def counted(what, function):
            return lambda *arguments: _state.seen.append(what) or function(*arguments)

        def counted_run(call, *arguments):
            _state.seen.append(("solved", call.lane_shape))
            return run(call, *arguments)

        _state.compiled = lambda key, make: compiled(key, counted("compiled", make))
        _call.Call.run = counted_run
        _native.Prepared = counted("prepared", prepared)
        ml.Atoms.__setstate__ = counted("atoms arrived", lambda atoms, state: vars(atoms).update(state))
    _state.seen = []


def seen_by_workers(client):
    return [Counter(seen) for seen in client.run(lambda: _state.seen).values()]


def lanes_solved(client):
    total = sum(seen_by_workers(client), Counter())
    return sorted(what[1][0] for what in total.elements() if what[0] == "solved")


# Each is called once with a function that chunks an array, and once with one that leaves it alone.
CALLS = {
    "fit": lambda c: ml.curve_fit(decay, X, c(Y), [1, 1]),
    "fit of a closure": lambda c, scale=1.5: ml.curve_fit(lambda x, a, k: a * np.exp(-scale * k * x), X, c(Y)),
    "fit in float32": lambda c: ml.curve_fit(decay, X.astype("f4"), c(Y.astype("f4"))),
    "fit of float32 at coarse x": lambda c: ml.curve_fit(
        lambda x, a, k: decay(x - 10**9, a, k), 10**9 + np.arange(12), c(Y.astype("f4"))
    ),
    "fit of counts": lambda c: ml.curve_fit(decay, X, c(np.nan_to_num(abs(9 * Y)).astype("u2")), loss="poisson"),
    "fit of masked data": lambda c: ml.curve_fit(decay, X, c(np.ma.masked_invalid(GAPPY)), nan_policy="omit"),
    "fit with chunked points": lambda c: ml.curve_fit(decay, X, c(Y, others=5)),
    "fit with x of each lane": lambda c: ml.curve_fit(decay, c(X * RATES[:, None], 4), c(Y)),
    "fit where only x is chunked": lambda c: ml.curve_fit(decay, c(X * RATES[:, None]), Y),
    "fit with two predictors": lambda c: ml.curve_fit(lambda x, a, b: a * x[0] + b * x[1], (c(Y**2), X), Y),
    "fit of a model that sums": lambda c: ml.curve_fit(lambda x, a, k: a * decay(x, 1, k) / x.sum(), X, c(Y)),
    "fit with starts of each lane": lambda c: ml.curve_fit(decay, X, Y, [c(Y[:, 0]), 1]),
    "fit with a list of starts": lambda c: ml.curve_fit(decay, X, Y, [c(Y[:, 0]), c(RATES, 7)], bounds=(0, 2.9)),
    "fit of one curve from many starts": lambda c: ml.curve_fit(
        decay, X, GAPPY[5], c(STARTS[:, :2]), nan_policy="omit"
    ),
    "fit with sigma": lambda c: ml.curve_fit(decay, X, Y, sigma=c(RATES[:, None]), absolute_sigma=True),
    "fit with sigma in memory": lambda c: ml.curve_fit(decay, X, c(Y), sigma=1 + abs(Y)),
    "fit with a covariance": lambda c: ml.curve_fit(decay, X, c(Y), sigma=COVARIANCE),
    "fit without missing points": lambda c: ml.curve_fit(decay, X, c(GAPPY), nan_policy="omit", loss="huber"),
    "ivp": lambda c: ml.solve_ivp(falling, X, c(STARTS), args=(0.5,)),
    "ivp with args": lambda c: ml.solve_ivp(falling, X, [1.0, 2.0, 3.0], args=(c(RATES),)),
    "ivp with args in memory": lambda c: ml.solve_ivp(falling, X, c(STARTS), args=(RATES,)),
    "ivp with vectors in args": lambda c: ml.solve_ivp(
        lambda t, y, p: [p["k"][0] * y[1], -p["k"][2] * y[0]], X, [1, 0], args=({"k": c(STARTS, others=2)},)
    ),
    "ivp in float32": lambda c: ml.solve_ivp(falling, [0, 1], c(STARTS.astype("f4")), args=(0.5,)),
    "ivp with a list of starts": lambda c: ml.solve_ivp(spring, X, [c(RATES), 0], args=(c(RATES, 9),)),
    "ivp with times of each lane": lambda c: ml.solve_ivp(falling, c(X * RATES[:, None]), [1.0], args=(1.0,)),
    "ivp with t_eval": lambda c: ml.solve_ivp(falling, (0, 9), [1.0], t_eval=c(X * RATES[:, None]), args=(1.0,)),
    "ivp of complex states": lambda c: ml.solve_ivp(lambda t, y: 1j * y, X, c(STARTS + 1j)),
    "ivp with events": lambda c: ml.solve_ivp(
        spring, [0, 9], [1, 0], args=(c(np.linspace(0.01, 14, LANES) ** 2),), events=[crossing, second_turn]
    ),
    "ivp with an event that never fires": lambda c: ml.solve_ivp(falling, X, c(STARTS), args=(1.0,), events=crossing),
    "ivp that blows up": lambda c: ml.solve_ivp(lambda t, y: y**2, [0, 1], c(STARTS[:, :1])),
    "stiff ivp": lambda c: ml.solve_ivp(lambda t, y, k: k * (np.cos(t) - y), X, [0.0], args=(c(RATES**20),)),
    "ivp by BDF": lambda c: ml.solve_ivp(spring, X, [1, 0], args=(c(RATES**8),), method="BDF"),
    "model": lambda c: MODEL.solve(X, parameters={"k": c(RATES), "dose": RATES, "y": 2}, outputs=["twice"]),
    "model in float32": lambda c: MODEL.solve([0, 2], parameters={"k": c(RATES.astype("f4"))}),
    "model on a grid": lambda c: MODEL.solve(X, parameters={"k": c(RATES[:, None]), "dose": c(RATES, 10)}),
    "root": lambda c: ml.root(lambda x, k: x**2 - k, [1.0, 2.0], (c(RATES - 0.7),)),
    "solve": lambda c: ml.solve(c(MATRICES), c(STARTS, 6)),
    "solve with one matrix": lambda c: ml.solve(c(MATRICES[0], 2), c(STARTS)),
    "solve for matrices": lambda c: ml.solve(c(MATRICES, others=2), STARTS[None, :3], method="qr"),
    "route": lambda c: ml.route(c(ROWS), ATOMS, 3),
    "route in blocks": lambda c: ml.route(c(ROWS, others=5), ml.Atoms(ATOMS, block=2), 3),
}


@pytest.mark.parametrize(
    ("architecture", "options"), [("topk", {}), ("jumprelu", {"max_codes": 2}), ("jumprelu_skip_transcoder", {})]
)
def test_a_dictionary_encodes_and_decodes_to_the_bits_of_a_local_call(architecture, options, client, tmp_path):
    sae_support.saelens_folder(tmp_path, architecture)
    sae, rows = ml.sae.load(tmp_path), np.hstack([ROWS, -ROWS]) * RATES[:, None] / 5
    sae.decode(sae.encode(unreadable(rows), **options))
    lazy, expected = sae.encode(chunked(rows), **options), sae.encode(rows, **options)
    client.run(watch)
    found, dense, decoded = dask.compute(lazy, lazy.dense(), sae.decode(lazy), scheduler=client)
    assert_same_bits(found, expected)
    assert dense.tobytes() == expected.dense().tobytes()
    assert decoded.tobytes() == sae.decode(expected).tobytes() == sae.decode(found).tobytes()
    # Once to encode, and once to decode.
    assert lanes_solved(client) == sorted(2 * UNEVEN)


def in_memory(array, lanes=None, others=None):
    return array


@pytest.mark.parametrize("name", CALLS)
def test_results_have_the_bits_of_a_local_call(name, client):
    lazy, expected = CALLS[name](chunked), CALLS[name](in_memory)
    assert lazy.status.chunks[0] == UNEVEN
    for key, array in arrays_of(lazy).items():
        wanted = arrays_of(expected)[key]
        assert array.dtype == wanted.dtype
        assert all(np.isnan(own) or own == length for own, length in zip(array.shape, wanted.shape, strict=True))
    assert (expected.status == 0).any()
    assert_same_bits(lazy.compute(scheduler=client), expected)
    assert_same_bits(lazy.compute(scheduler="threads"), expected)


def test_the_workers_run_this_package(client):
    assert set(client.run(lambda: ml.__file__).values()) == {ml.__file__}
    assert len({os.getpid(), *client.run(os.getpid).values()}) == 3


def test_a_failed_lane_fails_no_task(client):
    for name, lane in (("fit", 5), ("solve", 7), ("route", 4)):
        status = CALLS[name](chunked).status.compute(scheduler=client)
        assert np.flatnonzero(status).tolist() == [lane]


@pytest.mark.parametrize(
    ("shape", "chunks"),
    [
        ((), ()),
        ((0,), ((0,),)),
        ((0,), ((0, 0),)),
        ((1,), ((0, 1),)),
        ((4, 0), ((1, 3), (0,))),
        ((4, 5), ((1, 0, 3), (2, 3, 0))),
        ((2, 1, 3), (1, 1, 1)),
    ],
)
def test_lanes_of_any_shape(shape, chunks):
    y = Y[: int(np.prod(shape))].reshape(*shape, X.size)
    assert_same_bits(ml.curve_fit(decay, X, da.from_array(y, (*chunks, 5))).compute(), ml.curve_fit(decay, X, y))


def test_a_broadcast_axis_may_have_an_empty_chunk():
    k, y0 = da.from_array(RATES[:1], ((0, 1),)), chunked(STARTS)
    expected = ml.solve_ivp(falling, X, STARTS, args=(RATES[:1],))
    assert_same_bits(ml.solve_ivp(falling, X, y0, args=(k,)).compute(), expected)


@pytest.mark.parametrize("method", ["lu", "cholesky", "qr"])
@pytest.mark.parametrize("size", [2, 9, 70])
def test_dense_solves_do_not_depend_on_the_chunks(method, size):
    a, b = RANDOM.normal(size=(LANES, size, size)), RANDOM.normal(size=(LANES, size))
    a = a @ a.mT + np.eye(size)
    assert_same_bits(ml.solve(chunked(a), b, method=method).compute(), ml.solve(a, b, method=method))
    assert_same_bits(ml.solve(a[0], chunked(b), method=method).compute(), ml.solve(a[0], b, method=method))


def test_long_curves_do_not_depend_on_the_chunks():
    x = np.linspace(0, 4, 20_000)
    y = decay(x, 3, RATES[:, None]) + RANDOM.normal(0, 0.1, (LANES, x.size))
    y[8, :15_000] = np.nan
    fits = ml.curve_fit(decay, x, chunked(y), nan_policy="omit").compute()
    assert_same_bits(fits, ml.curve_fit(decay, x, y, nan_policy="omit"))


def test_the_meaning_of_an_argument_follows_from_the_whole_array():
    per_state = da.from_array(RATES[:3], 1)
    expected = ml.solve_ivp(falling, X, STARTS[0], args=(RATES[:3],))
    assert expected.status.shape == ()
    assert_same_bits(ml.solve_ivp(falling, X, STARTS[0], args=(per_state,)).compute(), expected)

    sides = da.from_array(STARTS[:6], (3, 3))
    assert_same_bits(ml.solve(MATRICES[0], sides).compute(), ml.solve(MATRICES[0], STARTS[:6]))


def test_dense_output_is_lazy_too():
    def solve(k):
        return ml.solve_ivp(falling, [0, 2], [1.0, 2.0], args=(k,), dense_output=True).sol([1.5, 0.5])

    lazy = solve(chunked(RATES))
    assert lazy.chunks[0] == UNEVEN
    assert lazy.compute().tobytes() == solve(RATES).tobytes()


def test_what_changes_after_the_call_is_not_seen():
    x, p0, atoms, scale = X.copy(), np.ones((LANES, 2)), ATOMS.copy(), [1.0]
    fits = ml.curve_fit(lambda x, a, k: scale[0] * decay(x, a, k), x, chunked(Y), p0)
    routing = ml.route(chunked(ROWS), atoms, 3)
    x[:], p0[:], atoms[:], scale[0] = 0, np.nan, 0, 2.0
    assert_same_bits(fits.compute(), ml.curve_fit(lambda x, a, k: 1.0 * decay(x, a, k), X, Y))
    assert_same_bits(routing.compute(), ml.route(ROWS, ATOMS, 3))


@pytest.mark.parametrize("name", CALLS)
def test_nothing_is_computed_by_the_call_or_by_looking(name):
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        result = CALLS[name](chunked)
        assert "lazy, in" in repr(result)
        assert dask.is_dask_collection(result.success)
        assert all(dask.is_dask_collection(variable) for variable in result.to_xarray().data_vars.values())
        with pytest.raises(TypeError, match=r"compute\(\)"):
            result.to_pandas()


def minds_its_type(t, y, k):
    return -y * (k if isinstance(k, np.floating) else 2 * k)


UNKNOWN = chunked(Y)[chunked(RATES) > 1]

REFUSED = {
    "lanes together": lambda: ml.curve_fit(decay, X, unreadable(Y), shared=["rate"]),
    "unknown size": lambda: ml.curve_fit(decay, X, UNKNOWN),
    "ProgressBar": lambda: ml.curve_fit(decay, X, unreadable(Y), progress=True),
    "loss": lambda: ml.curve_fit(decay, X, unreadable(Y), loss="squares"),
    "bound": lambda: ml.curve_fit(decay, X, unreadable(Y), bounds=(2, 1)),
    "points": lambda: ml.curve_fit(decay, X[1:], unreadable(Y)),
    "does not broadcast": lambda: ml.curve_fit(decay, X, unreadable(Y), np.ones((5, 2))),
    "np.where": lambda: ml.curve_fit(lambda x, a: x if a > 0 else -x, X, unreadable(Y)),
    "xdata of shape": lambda: ml.curve_fit(decay, da.from_array(X), unreadable(Y)),
    "point by point": lambda: ml.curve_fit(lambda x, a: a * x[0], unreadable(Y), Y),
    "give dtype=": lambda: ml.curve_fit(decay, unreadable(np.ones(Y.shape, int)), Y.astype("f4")),
    "covariance matrix or lanes": lambda: ml.curve_fit(decay, X, Y[:12], sigma=da.from_array(COVARIANCE)),
    "dask.array.stack": lambda: ml.curve_fit(decay, X, [unreadable(Y), unreadable(Y)]),
    "method": lambda: ml.solve_ivp(falling, X, unreadable(STARTS), args=(1.0,), method="euler"),
    "rtol": lambda: ml.solve_ivp(falling, X, unreadable(STARTS), args=(1.0,), rtol=-1),
    "rise or fall": lambda: ml.solve_ivp(falling, [0, 2, 1], unreadable(STARTS), args=(1.0,)),
    "share t_span": lambda: ml.solve_ivp(falling, da.from_array(X), STARTS, args=(1.0,)),
    "its trace gives": lambda: ml.solve_ivp(minds_its_type, X, [1.0], args=(unreadable(RATES),)),
    "compiled in": lambda: ml.solve_ivp(falling, X, np.ones(100), args=(da.ones(100),)),
    "traced value": lambda: ml.solve_ivp(lambda t, y, k: y if k > 1 else -y, X, [1.0], args=(unreadable(RATES),)),
    "nothing": lambda: MODEL.solve(X, parameters={"nothing": unreadable(RATES)}),
    "must be .*rows": lambda: ml.solve(unreadable(MATRICES), np.ones(4)),
    "square": lambda: ml.solve(unreadable(MATRICES[..., :2]), np.ones(3)),
    "backend": lambda: ml.solve(unreadable(MATRICES), np.ones(3), backend="tpu"),
    "block": lambda: ml.route(unreadable(ROWS), ATOMS, 3, block=7),
    "all the atoms": lambda: ml.route(ROWS, da.from_array(ATOMS), 3),
    "'a' as axis 0": lambda: MODEL.solve(
        X, parameters={"k": xr.DataArray(unreadable(RATES), dims="b"), "dose": xr.DataArray(RATES, dims="a")}
    ),
    "differ in the coordinates": lambda: MODEL.solve(
        X,
        parameters={
            "k": xr.DataArray(unreadable(RATES), {"a": np.arange(LANES)}),
            "dose": xr.DataArray(RATES, {"a": np.arange(LANES)[::-1]}),
        },
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_calls_raise_at_once(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSED[message]()


def test_a_nan_that_must_raise_does_so_when_it_is_read():
    fits = ml.curve_fit(decay, X, chunked(Y), nan_policy="raise")
    with pytest.raises(ValueError, match="holds a NaN"):
        fits.compute()


def labelled_stack():
    coordinates = {"row": [10, 20, 30, 40], "column": list("abcde"), "delay": X, "channel": "green"}
    stack = xr.DataArray(Y[:20].reshape(4, 5, -1), coordinates, ("row", "column", "delay"))
    return stack.assign_coords(depth=("row", [0.1, 0.2, 0.3, 0.4], {"units": "mm"})).chunk(row=3, column=2)


def test_xarray_keeps_the_labels_of_the_lanes():
    stack = labelled_stack()
    fits = ml.curve_fit(decay, stack.delay, stack, [stack.max("delay"), 1])
    expected = ml.curve_fit(decay, X, stack.values, [np.nanmax(stack.values, -1), 1]).to_xarray(dims=["row", "column"])
    expected = expected.assign_coords(stack.isel(delay=0, drop=True).coords)
    assert fits.to_xarray().chunksizes["column"] == (2, 2, 1)
    xr.testing.assert_identical(fits.to_xarray().compute(), expected)
    xr.testing.assert_identical(fits.compute().to_xarray(), expected)
    xr.testing.assert_identical(fits.to_xarray(dims=["y", "x"]).compute(), expected.rename(row="y", column="x"))

    pixels = stack.stack(pixel=["row", "column"]).transpose("pixel", "delay")
    unstacked = ml.curve_fit(decay, X, pixels).to_xarray().unstack("pixel")
    assert unstacked.rss.dims == ("row", "column")


def test_a_dataset_of_parameters_gives_a_labelled_sweep():
    grid = xr.Dataset({"k": ("time", RATES)}, {"time": np.arange(LANES)}).chunk(time=5)
    solution = MODEL.solve(X, parameters=grid)
    with pytest.raises(ValueError, match="dims="):
        solution.to_xarray()
    dataset = solution.to_xarray(dims=["day"])
    assert dataset.y.dims == ("day", "time", "output")
    assert (dataset.day.values == np.arange(LANES)).all() and (dataset.time.values == X).all()
    assert dataset.y.values.tobytes() == MODEL.solve(X, parameters={"k": RATES}).y.tobytes()


def test_a_zarr_stack_of_frames_is_fitted_along_its_first_axis(tmp_path):
    da.from_array(Y.T, (-1, 5)).to_zarr(tmp_path / "stack", zarr_format=3)
    y = da.from_zarr(tmp_path / "stack").T
    assert_same_bits(ml.curve_fit(decay, X, y).compute(), ml.curve_fit(decay, X, Y))
    assert_same_bits(MODEL.solve(X, parameters={"k": y}).compute(), MODEL.solve(X, parameters={"k": Y}))


def separate_stores(fits, folder):
    fields = {"parameters": fits.parameters, "rss": fits.rss, "status": fits.status}
    return [array.to_zarr(folder / name, compute=False) for name, array in fields.items()]


TOGETHER = {
    "the result": lambda fits, folder: fits.compute(),
    "dask.compute of the result": lambda fits, folder: dask.compute({"fits": fits}, fits.success),
    "several fields": lambda fits, folder: dask.compute(fits.parameters, fits.rss.sum(), fits.status),
    "collections of different kinds": lambda fits, folder: dask.compute(
        fits.rss, fits.to_xarray().parameters, fits.status.to_delayed().tolist()
    ),
    "a delayed function of the result": lambda fits, folder: dask.delayed(repr)(fits).compute(),
    "a dataset to Zarr": lambda fits, folder: fits.to_xarray().to_zarr(folder / "fits", zarr_format=2),
    "fields to Zarr": lambda fits, folder: dask.compute(separate_stores(fits, folder)),
    "one after another, once persisted": lambda fits, folder: [
        array.compute() for array in arrays_of(fits.persist()).values()
    ],
}


@pytest.mark.parametrize("way", TOGETHER)
def test_each_chunk_is_solved_once(way, client, tmp_path):
    fits = ml.curve_fit(decay, X, chunked(Y, 5))
    client.run(watch)
    with client.as_current(), dask.config.set(scheduler=client):
        TOGETHER[way](fits, tmp_path)
    assert lanes_solved(client) == [3, 5, 5, 5, 5]


def test_a_log_of_events_needs_no_second_solve(client):
    solution = ml.solve_ivp(spring, [0, 9], [1, 0], args=(chunked(RATES, 12),), events=crossing)
    client.run(watch)
    solution.compute(scheduler=client)
    assert lanes_solved(client) == [11, 12]


def test_a_slice_solves_only_its_chunks(client):
    fits = ml.curve_fit(decay, X, chunked(Y))
    client.run(watch)
    fits.parameters[5:10].compute(scheduler=client)
    assert lanes_solved(client) == [12]


def test_a_result_is_a_collection(client):
    lazy, expected = CALLS["ivp with events"](chunked), CALLS["ivp with events"](in_memory)
    assert dask.is_dask_collection(lazy) and not dask.is_dask_collection(expected)
    assert expected.compute() is expected and expected.persist() is expected
    assert_same_bits(client.compute(lazy).result(), expected)
    assert_same_bits(client.persist(lazy).compute(scheduler=client), expected)
    assert_same_bits(lazy.persist().compute(), expected)
    assert_same_bits(dask.optimize(lazy)[0].compute(), expected)
    assert_same_bits(dask.delayed(lambda result: result)(lazy).compute(), expected)
    assert_same_bits(pickle.loads(pickle.dumps(lazy)).compute(), expected)


def test_a_worker_compiles_once_and_keeps_its_context(client):
    scale, y = float(uuid.uuid4().int % 997 + 2), chunked(np.tile(Y, (20, 1)), 5)
    model = ml.Model.parse(f"parameters.k = 1\nstates.y = {{ start = {scale}, rate = '-k*y' }}")
    calls = [
        lambda: ml.curve_fit(lambda x, a, k: np.where(k > -scale, decay(x, a, k), np.nan), X, y),
        lambda: model.solve([0, 1], parameters={"k": y[:, 0]}),
    ]
    for call in calls:
        client.run(watch)
        for _ in range(2):
            call().compute(scheduler=client)
        assert [seen["compiled"] for seen in seen_by_workers(client)] == [1, 1]
    # The key of a context is its backend and its number of threads.
    assert list(client.run(lambda: list(_state._backends)).values()) == [[("cpu", 1)]] * 2


def test_a_task_has_one_thread_unless_it_is_given_more(monkeypatch):
    asked, backend = set(), _state.backend
    for threads in (None, 3):
        fits = ml.curve_fit(decay, X, chunked(Y), threads=threads)
        with monkeypatch.context() as patch:
            patch.setattr(_state, "backend", lambda *key: asked.add(key) or backend(*key))
            fits.compute(scheduler="threads")
    assert asked == {("cpu", 1, None), ("cpu", 3, None)}


@pytest.mark.parametrize("wrap", [np.asarray, ml.Atoms])
def test_atoms_travel_to_each_worker_once_and_are_prepared_once(wrap, client):
    rows, atoms = RANDOM.normal(size=(4000, 64)), RANDOM.normal(size=(2000, 64)).astype("f4")
    routing = ml.route(chunked(rows, 50), wrap(atoms), 4)
    assert len(pickle.dumps(dict(routing.__dask_graph__()))) < 1.2 * (rows.nbytes + atoms.nbytes)
    client.run(watch)
    assert_same_bits(routing.compute(scheduler=client), ml.route(rows, atoms, 4))
    for seen in seen_by_workers(client):
        assert seen["solved", (50,)] > 1
        assert (seen["atoms arrived"], seen["prepared"]) == (1, 1)


def test_a_graph_opens_without_the_function_that_was_traced(tmp_path):
    scale = 2.0
    fits = ml.curve_fit(lambda x, a, k: scale * decay(x, a, k), X, chunked(Y))
    (tmp_path / "lazy").write_bytes(pickle.dumps(fits.parameters))
    script = "import pickle, sys; sys.stdout.buffer.write(pickle.load(open('lazy', 'rb')).compute().tobytes())"
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, check=True)
    assert ran.stdout == fits.parameters.compute().tobytes()


def test_ordinary_calls_do_not_import_dask():
    script = (
        "import sys, manylane as ml; ml.curve_fit(lambda x, a: a * x, [1, 2], [2, 4]).compute();"
        "print('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


def test_a_worker_that_is_killed_midway_changes_no_bit(tmp_path):
    y, mark = np.tile(Y, (40, 1)), tmp_path / "killed"

    def read(chunk, block_id=None):
        """Ends its worker without warning, once, when that has solved some chunks."""
        time.sleep(0.01)
        if len(getattr(_state, "seen", ())) > 5:
            try:
                mark.touch(exist_ok=False)
            except FileExistsError:
                return chunk
            os._exit(1)
        return chunk

    fits = ml.curve_fit(decay, X, chunked(y, 17).map_blocks(read, meta=y[:0]))
    with start_cluster(tmp_path) as cluster, Client(cluster) as client:
        client.run(watch)
        found = fits.compute()
    assert mark.exists()
    assert_same_bits(found, ml.curve_fit(decay, X, y))


def test_a_stack_four_times_the_workers_memory_is_fitted_to_zarr(tmp_path):
    limit, points, tile = 300 * 2**20, 256, (32, 128)
    x, rates = np.linspace(0, 4, points), RANDOM.uniform(0.5, 2, (tile[0], 1, 1))
    # Each chunk is the same, and compresses well, so the stack takes little time to make and little room on the disk.
    block = np.broadcast_to(3 + rates * x, (*tile, points))
    chunks = -(-4 * 2 * limit // block.nbytes)
    shape = (tile[0] * chunks, tile[1], points)
    stack = zarr.create_array(tmp_path / "stack", shape=shape, chunks=block.shape, dtype="f8", zarr_format=2)
    stack[: tile[0]] = block
    for number in range(1, chunks):
        os.link(tmp_path / "stack/0.0.0", tmp_path / f"stack/{number}.0.0")

    def line(x, offset, slope):
        return offset + slope * x

    # A worker that runs out of memory is to end, which fails the test, rather than to pause for ever.
    no_pause = dask.config.set({"distributed.worker.memory.pause": False})
    with no_pause, start_cluster(tmp_path, memory_limit=limit) as cluster, Client(cluster) as client:
        workers = client.run(os.getpid)
        y = da.from_zarr(tmp_path / "stack")
        assert y.nbytes >= 4 * sum(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
        ml.curve_fit(line, x, y).to_xarray().to_zarr(tmp_path / "fits", zarr_format=2)
        assert client.run(os.getpid) == workers

    saved, expected = xr.open_zarr(tmp_path / "fits"), ml.curve_fit(line, x, block)
    assert (expected.status == 0).all()
    for name in ("parameters", "covariance", "status"):
        assert saved[name].values.tobytes() == getattr(expected, name).tobytes() * chunks
