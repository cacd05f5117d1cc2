#!/usr/bin/env python3
"""Times SciPy on the data of the `fit` group, on one thread, and prints one JSON object a line.

A loop takes the same time for each fit, so only the first `--fits` lanes are run, and `ms` is
scaled to the whole case. `error` is the largest distance of a parameter from the true minimum, in
standard errors.
"""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.optimize import curve_fit, newton

Floats = NDArray[np.float64]
START = [10.0, 32.0, 5.0, 2.0]


def draws(count: int) -> Floats:
    """The first draws of SplitMix64 in (-1, 1), as the Rust side makes them."""
    bits = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray((bits ^ bits >> np.uint64(31)) >> np.uint64(11), dtype=np.float64) / 2.0**52 - 1.0


def peak(x: Floats, height: float, centre: float, width: float, background: float) -> Floats:
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + background


def peak_jacobian(x: Floats, height: float, centre: float, width: float, _background: float) -> Floats:
    u = (x - centre) / width
    columns = np.empty((4, len(x)))
    columns[0] = np.exp(-0.5 * u * u)
    columns[1] = columns[0] * u * (height / width)
    columns[2] = columns[1] * u
    columns[3] = 1.0
    return columns.T


def median_ms(run: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        run()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times)


def fit_all(x: Floats, ys: Floats, **options: Any) -> list[Floats]:
    return [curve_fit(peak, x, y, START, check_finite=False, **options)[0] for y in ys]


def polish(x: Floats, y: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The minimum near `b`, by undamped steps, and its standard errors."""
    for _ in range(10):
        jacobian, residuals = peak_jacobian(x, *b), y - peak(x, *b)
        b = b + np.linalg.lstsq(jacobian, residuals)[0]
    variance = residuals @ residuals / (len(x) - len(b))
    return b, np.sqrt(variance * np.diag(np.linalg.inv(jacobian.T @ jacobian)))


def peak_data(lanes: int, points: int) -> tuple[Floats, Floats]:
    """The positions, and a row of values for each lane."""
    x = 64.0 * np.arange(points, dtype=np.float64) / points
    draws_of_lanes = draws(lanes * (points + 4)).reshape(lanes, -1)
    ys = [peak(x, 10 + 4 * u[0], 32 + 3 * u[1], 5 + u[2], 2 + u[3]) + 0.3 * u[4:] for u in draws_of_lanes]
    return x, np.array(ys)


def peaks(lanes: int, points: int, fits: int) -> None:
    x, ys = peak_data(fits, points)
    minima = [polish(x, y, b) for y, b in zip(ys, fit_all(x, ys), strict=True)]
    for name, options in [("scipy", {}), ("scipy-with-jacobian", {"jac": peak_jacobian})]:
        run = partial(fit_all, x, ys, **options)
        ms = median_ms(run) * lanes / fits
        error = max(np.max(np.abs(b - best) / sd) for b, (best, sd) in zip(run(), minima, strict=True))
        case = f"fit/gaussian/f64/lanes{lanes}/points{points}"
        more = {"fits_per_s": round(1e3 * lanes / ms), "timed_fits": fits, "error": error}
        print(json.dumps({"case": case, "impl": name, "ms": round(ms, 2), **more}))


def spectrum(count: int, points: int) -> None:
    x, u = 10.0 * count * np.arange(points, dtype=np.float64) / points, draws(3 * count + points)
    nominal = np.array([[10.0, 10.0 * k + 5.0, 2.0] for k in range(count)])
    truth = nominal + u[: 3 * count].reshape(count, 3) * [4.0, 1.0, 0.4]

    def model(x: Floats, *b: float) -> Floats:
        return np.asarray(sum(peak(x, b[k], b[k + 1], b[k + 2], 0.0) for k in range(0, 3 * count, 3)) + b[-1])

    def jacobian(x: Floats, *b: float) -> Floats:
        rows = [peak_jacobian(x, b[k], b[k + 1], b[k + 2], 0.0).T[:3] for k in range(0, 3 * count, 3)]
        return np.vstack([*rows, np.ones_like(x)]).T

    y = model(x, *truth.ravel(), 2.0) + 0.3 * u[3 * count :]
    for name, options in [("scipy", {}), ("scipy-with-jacobian", {"jac": jacobian})]:
        run = partial(curve_fit, model, x, y, [*nominal.ravel(), 1.0], **options)
        line = {"case": f"fit/spectrum/f64/parameters{3 * count + 1}/points{points}", "impl": name}
        print(json.dumps({**line, "ms": round(median_ms(run), 2), "rss": np.sum((y - model(x, *run()[0])) ** 2)}))


def kepler(lanes: int) -> None:
    mean_anomaly, eccentricity = ((1 + draws(2 * lanes).reshape(lanes, 2)) * [1.5, 0.45]).T.copy()

    def miss(anomaly: Floats) -> Floats:
        residual: Floats = anomaly - eccentricity * np.sin(anomaly) - mean_anomaly
        return residual

    run = partial(newton, miss, mean_anomaly, lambda anomaly: 1 - eccentricity * np.cos(anomaly))
    line = {"case": f"newton/kepler/lanes{lanes}", "impl": "scipy-vectorised"}
    print(json.dumps({**line, "ms": round(median_ms(run), 2), "error": np.max(np.abs(miss(run())))}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=2000, help="how many of the 100,000 fits to time")
    fits = parser.parse_args().fits
    print(json.dumps({"scipy": scipy.__version__, "numpy": np.__version__, "threads": 1}))
    peaks(100_000, 64, fits)
    peaks(1, 1_000_000, 1)
    spectrum(33, 20_000)
    kepler(1_000_000)


if __name__ == "__main__":
    main()
