#!/usr/bin/env python3
"""Time a fit from Zarr to Zarr on one Dask worker and on two, and the fixed cost of a chunk.

usage: dask_scaling.py [CHUNKS] [ROUNDS]
Each worker is a process with one thread. The scheduler and the client share the machine with them.
"""

import json
import pickle
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import zarr
from distributed import Client, LocalCluster

import manylane as ml

LANES_IN_A_CHUNK = 1 << 16
TINY_CHUNKS = 200
X = np.arange(64.0)
START = [8, 28, 7, 1]


def peak(x: Any, height: Any, centre: Any, width: Any, floor: Any) -> Any:
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def write_stack(path: Path, chunks: int) -> None:
    """Noisy peaks in 16-bit counts, as a camera gives them."""
    random, shape = np.random.default_rng(0), (LANES_IN_A_CHUNK, X.size)
    stack = zarr.create_array(path, shape=(chunks * shape[0], X.size), chunks=shape, dtype="u2", zarr_format=2)
    height, centre, width, floor = random.uniform(-1, 1, (4, shape[0], 1))
    counts = random.poisson(peak(X, 10 + 4 * height, 32 + 3 * centre, 5 + width, 2 + floor))
    for number in range(chunks):
        stack[number * shape[0] : (number + 1) * shape[0]] = counts


@contextmanager
def cluster_of(workers: int, folder: Path) -> Iterator[None]:
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=folder,
        ) as cluster,
        Client(cluster),
    ):
        yield


def median_seconds(work: Callable[[], Any], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def report(case: str, **figures: float) -> None:
    print(json.dumps({"case": case} | {name: round(value, 3) for name, value in figures.items()}), flush=True)


def time_fits(workers: int, folder: Path, rounds: int) -> float:
    stack = da.from_zarr(folder / "stack")

    def fit(y: Any) -> None:
        ml.curve_fit(peak, X, y, START).to_xarray().to_zarr(folder / "fits", mode="w", zarr_format=2)

    with cluster_of(workers, folder):
        # The workers import the libraries and compile the model.
        fit(stack[: 2 * workers * LANES_IN_A_CHUNK])
        seconds = median_seconds(lambda: fit(stack), rounds)
    report("zarr_to_zarr", workers=workers, lanes=len(stack), chunks=stack.npartitions, seconds=seconds)
    return seconds


def time_tasks(folder: Path, rounds: int) -> None:
    """With one lane in a chunk, all the time is overhead. Negating the chunks shows what Dask itself takes."""

    def tiny(chunks: int) -> Any:
        return da.broadcast_to(da.from_array(peak(X, 10, 32, 5, 2)), (chunks, X.size), chunks=(1, X.size))

    def graph_of(collection: Any) -> dict[Any, Any]:
        return dict(dask.optimize(collection)[0].__dask_graph__())

    cases: dict[str, Callable[[int], Any]] = {
        "chunk_of_dask_alone": lambda chunks: -tiny(chunks),
        "chunk_for_one_field": lambda chunks: ml.curve_fit(peak, X, tiny(chunks), START).parameters,
        "chunk_for_all_fields": lambda chunks: ml.curve_fit(peak, X, tiny(chunks), START),
    }
    with cluster_of(1, folder):
        for case, build in cases.items():
            build(2).compute()
            seconds = median_seconds(lambda: build(TINY_CHUNKS).compute(), rounds)
            small, large = graph_of(build(TINY_CHUNKS)), graph_of(build(2 * TINY_CHUNKS))
            tasks = (len(large) - len(small)) / TINY_CHUNKS
            graph_bytes = (len(pickle.dumps(large)) - len(pickle.dumps(small))) / TINY_CHUNKS
            milliseconds = 1e3 * seconds / TINY_CHUNKS
            report(
                case,
                tasks=tasks,
                ms=milliseconds,
                graph_bytes=graph_bytes,
                ms_per_task=milliseconds / tasks,
                graph_bytes_per_task=graph_bytes / tasks,
            )


def main() -> None:
    chunks = int(sys.argv[1]) if sys.argv[1:] else 12
    rounds = int(sys.argv[2]) if sys.argv[2:] else 2
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_stack(folder / "stack", chunks)
        one, two = (time_fits(workers, folder, rounds) for workers in (1, 2))
        report("two_workers_against_one", speedup=one / two, target=1.7)
        time_tasks(folder, rounds)


if __name__ == "__main__":
    main()
