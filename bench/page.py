#!/usr/bin/env python3
"""Fill the tables of docs/performance.md, and draw its chart, from the JSON lines in bench/results.

usage: page.py [--check]
With --check it writes nothing, and fails if either file is out of date.
"""

import json
import re
import sys
from pathlib import Path

from chart import chart
from table import OURS, Run, markdown, number, table

ROOT = Path(__file__).resolve().parent.parent

# The chart's labels, each with its file of results and its case.
HEADLINES = [
    ("CPU: POLLU, 20 stiff states", "cpu-solvers", "ode/pollu/lanes2048"),
    ("CPU: HIRES, 8 stiff states", "cpu-solvers", "ode/hires/lanes8192"),
    ("CPU: Brusselator, 100 stiff states", "cpu-solvers", "ode/brusselator100/lanes64"),
    ("CPU: Lorenz", "cpu-solvers", "ode/lorenz/lanes200000"),
    ("CPU: Kepler at 1e-12", "cpu-solvers", "ode/kepler/lanes1024"),
    ("CPU: 100,000 Gaussian fits", "cpu-solvers", "fit/gaussian/f64/lanes100000/points64"),
    ("CPU: 10,000 fits of an ODE", "command", "command/ode-fits/subjects10000"),
    ("H100: POLLU, 20 stiff states", "gpu", "ode/pollu/lanes32768"),
    ("H100: HIRES, 8 stiff states", "gpu", "ode/hires/lanes32768"),
    ("H100: Lorenz", "gpu", "ode/lorenz/lanes1000000"),
    ("H100: arrow systems, k = 32", "gpu", "arrow/systems2048/rows1024/d2/k32"),
    ("H100: LU solves, n = 32", "gpu", "lu_solve/n32/lanes100000"),
    ("H100: top 32 of 32,768 atoms", "gpu", "route/m8192/p768/atoms32768/b1/k32"),
    ("H100: top 64 of 131,072 atoms", "gpu", "route/m4096/p4096/atoms131072/b2/k64"),
    ("H200: TopK training step", "train-gpu", "train/m8192/p768/atoms32768/k32"),
    ("H100: axpy, length 30", "gpu", "axpy/n30/lanes2000000"),
]


def lines(name: str) -> list[str]:
    return (ROOT / "bench" / "results" / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()


def load(name: str) -> Run:
    return Run(lines(name))


def split(case: str) -> tuple[str, int]:
    """A case's name without its group and its last number, and that number."""
    stem = case.rstrip("0123456789")
    return stem.split("/", 1)[1], int(case[len(stem) :])


def bandwidth(run: Run) -> str:
    copy_rate = run.rate("limit/copy", "gb_per_s")
    shares: dict[str, list[tuple[float, str]]] = {}
    for case, record in run.ours("").items():
        if case.startswith("limit/"):
            continue
        operation, length, _ = case.split("/")
        shares.setdefault(operation, []).append((record["gb_per_s"] / copy_rate, f"{int(length[1:]):,}"))
    rows = (
        [f"`{name}`", f"{min(timed)[0]:.0%} to {max(timed)[0]:.0%}", ", ".join(n for share, n in timed if share < 0.9)]
        for name, timed in shares.items()
    )
    return markdown(["Operation", "Share of the copy rate", "Lengths under 90%"], rows)


def cores() -> str:
    """A sweep has as many lanes for each thread, so its times are compared lane for lane."""
    one, *threaded = (load(f"cores-{count}").ours("route", "ode", "fit") for count in (1, 8, 16))
    apart = [record for record in map(json.loads, lines("cores-apart")) if record.get("impl") == OURS]
    rows = []
    for at, (case, alone) in enumerate(one.items()):
        runs = [list(run.items())[at] for run in threaded]
        gains = [split(name)[1] / split(case)[1] * alone["ms"] / record["ms"] for name, record in runs]
        ceiling = sum(alone["ms"] / record["ms"] for record in apart if record["case"] == case)
        cells = [f"{number(gain)}×" if gain else "" for gain in [*gains, ceiling]]
        rows.append([f"`{case}`", number(alone["ms"]), *cells])
    return markdown(["Case", "One thread", "8 threads", "16 threads", "16 processes of one thread"], rows)


def break_evens(run: Run) -> str:
    sizes: dict[str, list[tuple[int, bool]]] = {}
    worst: dict[str, float] = {}
    for case, by in run.cases.items():
        if case.startswith("policy/"):
            kind, size = split(case)
            sizes.setdefault(kind, []).append((size, by["cuda"]["ms"] < by["cpu"]["ms"]))
            worst[kind] = max(worst.get(kind, 0), by[OURS]["ms"] / min(by["cuda"]["ms"], by["cpu"]["ms"]))

    def span(values: list[int]) -> str:
        return f"{min(values):,} to {max(values):,}" if values else "none"

    rows = (
        [
            f"`{kind}`",
            span([size for size, _ in timed]),
            span([size for size, gpu_wins in timed if gpu_wins]),
            f"{worst[kind]:.2f}×",
        ]
        for kind, timed in sizes.items()
    )
    header = ["Job, and what its size counts", "Sizes timed", "Sizes at which the GPU is faster", "`Auto` at worst"]
    return markdown(header, rows)


def growth(run: Run) -> str:
    rows = (
        [
            f"`{case.removeprefix('growth/')}`",
            number(record["ms"]),
            f"{number(record['ms'] / record['tenth_ms'])}×",
            number(record["peak_bytes"] / 1e6),
            f"{number(record['peak_bytes'] / record['tenth_peak_bytes'])}×",
        ]
        for case, record in run.ours("growth/").items()
    )
    return markdown(["Job", "Time", "Over a tenth", "Peak MB", "Over a tenth"], rows)


def headline(label: str, run: Run, case: str) -> tuple[str, float]:
    strongest = run.peers(case)[0]
    return f"{label} ({strongest['impl']})", strongest["ms"] / run.cases[case][OURS]["ms"]


def summary() -> str:
    rows = []
    for label, name, case in HEADLINES:
        run = load(name)
        ours, peer = run.cases[case][OURS]["ms"], run.peers(case)[0]
        rows.append([*label.split(": "), number(ours), peer["impl"], f"{number(peer['ms'] / ours)}×"])
    return markdown(["On", "Case", "manylane, in ms", "Strongest peer", "Its time over ours"], rows)


def from_python() -> str:
    rows = []
    for place, run in (("CPU", load("python")), ("H200", load("python-gpu"))):
        for case, ours in run.ours("").items():
            ms = run.cases[case]["python"]["ms"]
            rows.append([place, f"`{case}`", number(ours["ms"]), number(ms), f"{ms / ours['ms']:.2f}×"])
    return markdown(["On", "Case", "Rust", "Python", "Python's over Rust's"], rows)


def smallest_python_calls() -> str:
    runs = [load("python"), load("python-gpu")]
    cases = [case for case in runs[0].cases if case.startswith("smallest/")]
    rows = (
        [f"`{case.split('/')[1]}`", *(number(1e3 * run.cases[case]["python"]["ms"]) for run in runs)] for case in cases
    )
    return markdown(["Call", "CPU, in µs", "H200, in µs"], rows)


def render() -> dict[Path, str]:
    gpu, whole = load("gpu"), load("whole")
    vector, dense = ("axpy/", "norm2/", "error_norm/"), ("lu_solve/", "cholesky_solve/")
    sweeps = tuple(f"ode/{name}" for name in "lorenz robertson brusselator hires pollu kepler pleiades chain".split())
    tables = {
        "summary": summary(),
        "gpu-solvers": table(gpu, *sweeps, "fit"),
        "gpu": table(gpu, "route", "arrow", *dense, "qr_solve/", *vector),
        "bandwidth": bandwidth(load("vector-more")),
        "cpu-solvers": table(load("cpu-solvers"), *sweeps, "fit", "newton", "program", "map/prepared"),
        "command": table(load("command"), "command"),
        "command-gpu": table(load("command-gpu"), "command"),
        "cpu": table(load("cpu"), "route", "arrow", *dense, *vector),
        "cores": cores(),
        "train-gpu": table(load("train-gpu"), "train/", "topk_encode/"),
        "cpu-train": table(load("cpu-train"), "train"),
        "break-evens": break_evens(whole),
        "growth": growth(whole),
        "python": from_python(),
        "python-smallest": smallest_python_calls(),
    }
    page = ROOT / "docs" / "performance.md"
    text = re.sub(
        r"(<!-- table (\S+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    bars = [headline(label, load(name), case) for label, name, case in HEADLINES]
    return {
        page: text,
        page.with_suffix(".svg"): chart("Speed-up over the strongest peer measured", bars),
    }


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    for path, text in render().items():
        if not sys.argv[1:]:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date: run bench/page.py")


if __name__ == "__main__":
    main()
