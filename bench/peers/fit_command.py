#!/usr/bin/env python3
"""Times whole runs of `manylane fit`, files included, and prints one JSON object a line.

SciPy's loop takes the same time for each fit, so only the first `--fits` subjects are run, and `ms` is
scaled to all. `error` is the largest distance of a parameter from the true minimum, in standard errors.
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import odeint
from scipy.optimize import least_squares

Floats = NDArray[np.float64]
HOURS = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])
DOSE, START = 4.5, np.array([1.5, 0.5, 1.0])
MODEL = f"""
parameters = {{ ka = 1, V = 1, Vm = 1 }}
states.gut = {{ start = {DOSE}, rate = "-ka*gut" }}
states.C = {{ start = 0, rate = "ka*gut/V - Vm*C/(10 + C)" }}
"""


def best_run(command: list[str], *flags: str) -> tuple[float, str]:
    """The milliseconds and the output of the fastest of three runs."""
    runs = []
    for _ in range(3):
        shutil.rmtree("out", ignore_errors=True)
        start = time.perf_counter()
        done = subprocess.run([*command, *flags], capture_output=True, text=True, check=False)
        if done.returncode > 1:
            raise RuntimeError(done.stderr)
        runs.append((round(1e3 * (time.perf_counter() - start), 1), done.stdout))
    return min(runs)


def report(case: str, impl: str, ms: float, **more: Any) -> None:
    print(json.dumps({"case": f"command/{case}", "impl": impl, "ms": ms, **more}), flush=True)


def write_table(header: str, columns: list[Any]) -> None:
    rows = np.column_stack([column.ravel() for column in np.broadcast_arrays(*columns)])
    np.savetxt("data.csv", rows, fmt="%.10g", delimiter=",", header=header, comments="")


def rates(y: Floats, _t: float, ka: float, volume: float, most: float) -> list[float]:
    return [-ka * y[0], ka * y[0] / volume - most * y[1] / (10 + y[1])]


def misses(b: Floats, hours: Floats, levels: Any, tolerance: float | None = None) -> Floats:
    states = odeint(rates, [DOSE, 0], [0, *hours], args=tuple(b), rtol=tolerance, atol=tolerance)
    return np.asarray(states[1:, 1] - levels)


def differential(command: list[str], subjects: int, fits: int) -> None:
    """An oral dose with saturated elimination. Each subject has its own times."""
    random = np.random.default_rng(1)
    hours = (HOURS * random.uniform(0.9, 1.1, (subjects, len(HOURS)))).round(3)
    truths = START * random.lognormal(0, 0.3, (subjects, 3))
    levels = np.array([misses(b, own, 0.0) for b, own in zip(truths, hours, strict=True)])
    levels = (levels + random.normal(0, 0.3, levels.shape)).round(3)
    write_table("id,hour,level", [np.arange(subjects)[:, None], hours, levels])
    Path("model.toml").write_text(MODEL)
    flags = "--data data.csv --by id --ode model.toml --time hour --model level=C --start ka=1.5,V=0.5,Vm=1"
    ms, _ = best_run(command, *flags.split(), "--brief", "--out", "out")
    ours = np.genfromtxt("out/fits.csv", delimiter=",", skip_header=1)

    data = list(zip(hours[:fits], levels[:fits], strict=True))
    start = time.perf_counter()
    theirs = np.array([least_squares(misses, START, args=own).x for own in data])
    scipy_ms = round(1e3 * (time.perf_counter() - start) * subjects / fits)
    tight = {"jac": "3-point", "diff_step": 1e-4, "ftol": None, "gtol": None, "xtol": 1e-10}
    minima = np.array(
        [least_squares(misses, b, args=(*own, 1e-12), **tight).x for b, own in zip(theirs, data, strict=True)]
    )
    case, errors = f"ode-fits/subjects{subjects}", ours[:fits, 5:8]
    converged = np.isfinite(ours[:, 2:5]).all(axis=1).mean()
    report(case, "manylane", ms, error=np.max(np.abs(ours[:fits, 2:5] - minima) / errors), converged=converged)
    report(case, "scipy", scipy_ms, error=np.max(np.abs(theirs - minima) / errors), timed_fits=fits)


def shared(command: list[str], groups: int) -> None:
    """Decays with their own heights, one rate and one floor."""
    random, x = np.random.default_rng(2), np.arange(10.0)
    y = random.uniform(5, 15, (groups, 1)) * np.exp(-0.4 * x) + 2 + random.normal(0, 0.2, (groups, len(x)))
    write_table("id,x,y", [np.arange(groups)[:, None], x, y])
    flags = "--data data.csv --by id --model y=a*exp(-k*x)+c --start a=1,k=1,c=1 --share k,c --brief --out out"
    report(f"shared/groups{groups}", "manylane", best_run(command, *flags.split())[0])


def stack(command: list[str], side: int) -> None:
    """Decays in 16 frames. The corners are masked, and so is one value in a hundred."""
    random, t = np.random.default_rng(3), np.arange(16.0)
    y = random.uniform(50, 150, (side, side, 1)) * np.exp(-t / random.uniform(2, 6, (side, side, 1))) + 10
    y += random.normal(0, 1, y.shape)
    y[np.hypot(*np.ogrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]) > 1.1] = np.nan
    y[random.random(y.shape) < 0.01] = np.nan
    np.save("t.npy", t)
    np.save("y.npy", y.astype(np.float32))
    flags = "--array t=t.npy --array y=y.npy --model y=a*exp(-t/tau)+c --start a=max(y)-min(y),tau=3,c=min(y)"
    ms, output = best_run(command, *flags.split(), "--out", "out", "--json")
    report(f"stack/side{side}", "manylane", ms, solver_ms=round(1e3 * json.loads(output)["solver_seconds"], 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manylane", type=Path, help="the command")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--fits", type=int, default=100, help="how many fits to time SciPy on")
    arguments = parser.parse_args()
    command = [str(arguments.manylane.resolve()), "fit", "--threads", "1", "--backend", arguments.backend]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        differential(command, 10_000, arguments.fits)
        for groups in (10_000, 100_000):
            shared(command, groups)
        stack(command, 512)


if __name__ == "__main__":
    main()
