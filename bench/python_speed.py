#!/usr/bin/env python3
"""Time the Python package beside la-bench on the same cases, and the whole of its smallest calls.

usage: python_speed.py LA_BENCH cpu|cuda [ROUNDS]
On the CPU it uses one thread and NumPy arrays, and on the GPU PyTorch tensors. Both are timed as la-bench does it.
"""

import json
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import manylane as ml

BENCH, BACKEND = sys.argv[1:3]
ROUNDS = int(sys.argv[3]) if sys.argv[3:] else 3
OPTIONS: dict[str, Any] = {"backend": BACKEND, "threads": 1}

Timed = Callable[[], Any]

if BACKEND == "cuda":
    import torch


def placed(array: np.ndarray) -> Any:
    return torch.from_numpy(array).cuda() if BACKEND == "cuda" else array


def normal(*shape: int, dtype: str) -> Any:
    if BACKEND == "cuda":
        return torch.randn(shape, dtype=getattr(torch, dtype), device="cuda")
    return np.random.default_rng(shape).standard_normal(shape, dtype)  # type: ignore[call-overload]


def peak(x: Any, height: Any, centre: Any, width: Any, floor: Any) -> Any:
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + floor


def lorenz(t: Any, y: Any, rho: Any) -> Any:
    return [10 * (y[1] - y[0]), y[0] * (rho - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def fits(lanes: int, dtype: str) -> Timed:
    """The distribution of bench/src/fit."""
    x, u = np.arange(64, dtype=dtype), 2 * np.random.default_rng(0).random((68, lanes), np.float32).T - 1
    y = peak(x, 10 + 4 * u[:, :1], 32 + 3 * u[:, 1:2], 5 + u[:, 2:3], 2 + u[:, 3:4]) + 0.3 * u[:, 4:]
    y = placed(np.ascontiguousarray(y, dtype))
    return lambda: ml.curve_fit(peak, x, y, [10, 32, 5, 2], **OPTIONS).parameters


def sweep(lanes: int) -> Timed:
    rho = placed(np.linspace(0, 21, lanes))
    return lambda: (
        ml.solve_ivp(lorenz, [0, 1], [1, 0, 0], args=(rho,), method="vern9", rtol=1e-8, atol=1e-8, **OPTIONS).y
    )


def solves(n: int, lanes: int) -> Timed:
    a, b = normal(lanes, n, n, dtype="float64"), normal(lanes, n, dtype="float64")
    return lambda: ml.solve(a, b, **OPTIONS).x


def routing(count: int, width: int, atom_count: int, block: int, k: int) -> Timed:
    rows, atoms = normal(count, width, dtype="float32"), normal(atom_count, width, dtype="float32")
    prepared = ml.Atoms(atoms / (atoms**2).sum(1)[:, None] ** 0.5, block=block)
    return lambda: ml.route(rows, prepared, k, **OPTIONS).indices


# Each with la-bench's group and case.
CASES = {
    "cpu": [
        ("fit", "fit/gaussian/f64/lanes100000/points64", partial(fits, 100_000, "float64")),
        ("ode", "ode/lorenz/lanes200000", partial(sweep, 200_000)),
        ("dense", "lu_solve/n32/lanes100000", partial(solves, 32, 100_000)),
        ("route", "route/m2048/p768/atoms32768/b1/k32", partial(routing, 2048, 768, 32_768, 1, 32)),
    ],
    "cuda": [
        ("fit", "fit/gaussian/f64/lanes1000000/points64", partial(fits, 1_000_000, "float64")),
        ("ode", "ode/lorenz/lanes1000000", partial(sweep, 1_000_000)),
        ("dense", "lu_solve/n32/lanes100000", partial(solves, 32, 100_000)),
        ("dense", "lu_solve/n64/lanes20000", partial(solves, 64, 20_000)),
        ("route", "route/m8192/p768/atoms32768/b1/k32", partial(routing, 8192, 768, 32_768, 1, 32)),
        ("route", "route/m4096/p4096/atoms131072/b2/k64", partial(routing, 4096, 4096, 131_072, 2, 64)),
    ],
}


def milliseconds(call: Timed) -> float:
    """The result is dropped after the clock has stopped."""
    if BACKEND == "cpu":
        start = time.perf_counter()
        _result = call()
        return 1e3 * (time.perf_counter() - start)
    begun, ended = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    begun.record()
    _result = call()
    ended.record()
    ended.synchronize()
    return begun.elapsed_time(ended)


def report(case: str, implementation: str, ms: float) -> None:
    print(json.dumps({"case": case, "impl": implementation, "ms": round(ms, 4)}), flush=True)


def smallest_calls() -> None:
    """One lane that needs next to no work, so the time is an upper bound on a call's overhead."""
    x, ones, identity = np.arange(8.0), placed(np.ones(3)), placed(np.eye(3))
    y, model = placed(peak(x, 2, 4, 1, 0)), ml.Model("parameters.k = 1\nstates.y = { start = 1, rate = '-k*y' }")
    calls = {
        "curve_fit": lambda: ml.curve_fit(peak, x, y, [2, 4, 1, 0], **OPTIONS).parameters,
        "solve_ivp": lambda: ml.solve_ivp(lorenz, [0, 1e-3], ones, args=(28.0,), **OPTIONS).y,
        "root": lambda: ml.root(lambda x, c: x * x - c, ones, args=(2.0,), **OPTIONS).x,
        "solve": lambda: ml.solve(identity, ones, **OPTIONS).x,
        "route": lambda: ml.route(ones, identity, 1, **OPTIONS).indices,
        "Model.solve": lambda: model.solve([0, 1e-3], parameters={"k": ones}, **OPTIONS).y,
    }
    for name, call in calls.items():
        report(f"smallest/{name}", "python", 1e3 * statistics.median(timeit.repeat(call, number=1, repeat=500)))


def main() -> None:
    for number, (group, case, prepare) in enumerate(CASES[BACKEND]):
        call = prepare()
        for repetition in range(ROUNDS):
            command = [BENCH, "--backend", BACKEND, "--threads", "1", "--case", case, group]
            hardware, *records = map(json.loads, subprocess.check_output(command, text=True).splitlines())
            if number == repetition == 0:
                print(json.dumps(hardware))
            report(case, "manylane", next(record["ms"] for record in records if record["impl"] == "manylane"))
            report(case, "python", statistics.median([milliseconds(call) for _ in range(10)][3:]))
    smallest_calls()


if __name__ == "__main__":
    main()
