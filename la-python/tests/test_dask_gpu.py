"""A Dask worker process with a GPU."""

import sys
from contextlib import contextmanager

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from dask_support import start_cluster
from distributed import Client

import manylane as ml
from manylane import _libraries, _state

pytestmark = pytest.mark.gpu

# The worker cannot import this file.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

RANDOM = np.random.default_rng(0)
CHUNKS = (300, 0, 1, 699)
X = np.linspace(0, 4, 16, dtype="f4")
RATES = RANDOM.uniform(0.5, 2, 1000).astype("f4")
Y = 3 * np.exp(-RATES[:, None] * X) + RANDOM.normal(0, 0.02, (1000, 16)).astype("f4")
Y[5, 2] = np.nan
MATRICES = RANDOM.normal(size=(1000, 16, 16)).astype("f4")
ATOMS = RANDOM.normal(size=(500, 16)).astype("f4")


def decay(x, height, rate):
    return height * np.exp(-rate * x)


def spring(t, y, k):
    return [y[1], -k * y[0]]


def autoencoder():
    trainer = ml.sae.Trainer(16, 500, 4, 1, backend="cpu")
    trainer.step(MATRICES)
    return trainer.model()


# Each is given a function that places an array.
CALLS = {
    "fit": lambda place, **options: ml.curve_fit(decay, X, place(Y), **options),
    "ivp": lambda place, **options: ml.solve_ivp(spring, X, place(Y[:, :2]), args=(place(RATES),), **options),
    "root": lambda place, **options: ml.root(lambda x, k: x**2 - k, [1.0], (place(RATES),), **options),
    "solve": lambda place, **options: ml.solve(place(MATRICES), place(Y), **options),
    "route": lambda place, **options: ml.route(place(Y), ATOMS, 4, **options),
    "encode": lambda place, **options: autoencoder().encode(place(Y), **options),
}


@contextmanager
def one_worker(folder, **options):
    with (
        start_cluster(folder, n_workers=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with one_worker(tmp_path_factory.mktemp("worker")) as client:
        yield client


def host_chunks(array):
    return da.from_array(array, (CHUNKS, *array.shape[1:]))


def gpu_chunks(array):
    import cupy

    return host_chunks(array).map_blocks(cupy.asarray, meta=cupy.empty((0,) * array.ndim, array.dtype))


def assert_same_bits(found, expected):
    for name in set(expected._array_names) - {"t"}:
        own, wanted = getattr(found, name), getattr(expected, name)
        assert (name, type(own), own.shape, own.dtype) == (name, type(wanted), wanted.shape, wanted.dtype)
        assert _libraries.to_host(own).tobytes() == _libraries.to_host(wanted).tobytes(), name


def watch_crossings():
    """Notes each array that the package moves between CuPy and the host in this process, and drops its contexts."""
    library = type(_libraries.CUPY)
    if not hasattr(_state, "crossings"):
        to_host, from_host = library.to_host, library.from_host
        library.to_host = lambda self, array: _state.crossings.append(array.shape) or to_host(self, array)
        library.from_host = lambda self, array, gpu: _state.crossings.append(array.shape) or from_host(self, array, gpu)
    _state.crossings = []
    _state._backends.clear()


def crossings_and_contexts():
    return _state.crossings, {key: backend.has_used_gpu for key, backend in _state._backends.items()}


@pytest.mark.parametrize("name", CALLS)
def test_cupy_chunks_stay_on_their_gpu(name, client):
    import cupy

    client.run(watch_crossings)
    lazy = CALLS[name](gpu_chunks)
    assert isinstance(lazy.status._meta, cupy.ndarray)
    found = lazy.compute(scheduler=client)
    # The context of arrays that are on a GPU has its ordinal as its key.
    assert list(client.run(crossings_and_contexts).values()) == [([], {0: True})]
    assert_same_bits(found, CALLS[name](cupy.asarray))


@pytest.mark.parametrize("name", CALLS)
def test_host_chunks_go_to_the_gpu_only_when_asked(name, client):
    for backend, runs_on in (("auto", "cpu"), ("cuda", "cuda")):
        client.run(watch_crossings)
        found = CALLS[name](host_chunks, backend=backend).compute(scheduler=client)
        assert list(client.run(crossings_and_contexts).values()) == [([], {(runs_on, 1): runs_on == "cuda"})]
        assert_same_bits(found, CALLS[name](np.asarray, backend=runs_on))


def test_atoms_on_the_gpu_bring_host_chunks_there(client):
    import cupy

    atoms = cupy.asarray(ATOMS)
    assert_same_bits(ml.route(host_chunks(Y), atoms, 4).compute(scheduler=client), ml.route(Y, atoms, 4))


def test_a_model_and_a_log_of_events_give_cupy_chunks(client):
    import cupy

    model = ml.Model.parse("parameters.k = 1\nstates.y = { start = 1, rate = '-k*y' }")
    found = model.solve(X, parameters={"k": gpu_chunks(RATES)}).compute(scheduler=client)
    assert_same_bits(found, model.solve(X, parameters={"k": cupy.asarray(RATES)}))

    def solve(k):
        return ml.solve_ivp(spring, [0, 9], [1, 0], args=(k,), events=lambda t, y, k: y[0])

    (times,) = solve(gpu_chunks(np.sort(RATES))).compute(scheduler=client).t_events
    np.testing.assert_array_equal(times.get(), solve(cupy.asarray(np.sort(RATES))).t_events[0].get())


def test_a_dataset_of_cupy_chunks_is_on_the_host(client):
    import cupy

    rss = CALLS["fit"](gpu_chunks).to_xarray().rss.data.compute(scheduler=client)
    assert type(rss) is np.ndarray
    np.testing.assert_array_equal(rss, CALLS["fit"](cupy.asarray).rss.get())


def test_host_chunks_follow_the_workers_visible_devices(tmp_path):
    # Dask's own watch on the GPU does not start without one.
    with (
        dask.config.set({"distributed.diagnostics.nvml": False}),
        one_worker(tmp_path, env={"CUDA_VISIBLE_DEVICES": ""}) as client,
        pytest.raises(RuntimeError, match="cuda"),
    ):
        CALLS["solve"](host_chunks, backend="cuda").compute(scheduler=client)
