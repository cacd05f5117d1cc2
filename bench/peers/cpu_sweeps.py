#!/usr/bin/env python3
"""Times the strongest CPU peers on the sweeps of the `ode` group, on one thread, and prints one JSON object a line.

usage: cpu_sweeps.py RESULTS.jsonl
RESULTS holds the output of `la-bench --threads 1 ode`. Each peer runs at the loosest tolerance, in factors of two, at
which its error is no larger than manylane's there. A loop takes the same time for each lane, so at most 1,024 are
timed, and `ms` is scaled to the whole case. It needs heyoka, numbalsoda, pydiffsol, libroadrunner, antimony and SymPy.
"""

import json
import math
import sys
import timeit
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import antimony
import heyoka
import numba
import numbalsoda
import numpy as np
import pydiffsol
import roadrunner
import sympy
from numpy.typing import NDArray
from sweeps import PARAMETER, SWEEPS, Sweep
from sympy.codegen.rewriting import create_expand_pow_optimization

Floats = NDArray[np.float64]
# The last states for these parameters, with both of the sweep's tolerances multiplied by a factor.
Solver = Callable[[Floats, float], Floats]

BATCH = 32
MOST_TIMED_LANES = 1024


def taylor_series(sweep: Sweep) -> Solver:
    convert = partial(heyoka.from_sympy, s_dict={PARAMETER: heyoka.par[0]})
    system = [(convert(state), convert(rate)) for state, rate in zip(sweep.states, sweep.rates, strict=True)]
    start = np.repeat(np.array(sweep.start, float)[:, None], BATCH, axis=1)

    @cache
    def integrator(factor: float) -> Any:
        options = {"tol": factor * sweep.rtol, "fast_math": True, "compact_mode": len(system) > 8}
        return heyoka.taylor_adaptive_batch(system, start, **options)

    def solve(parameters: Floats, factor: float) -> Floats:
        taylor, ends = integrator(factor), []
        state, own = taylor.state, taylor.pars[0]
        for batch in np.resize(parameters, (math.ceil(len(parameters) / BATCH), BATCH)):
            state[:], own[:] = start, batch
            taylor.set_time(0.0)
            taylor.propagate_until(sweep.end)
            ends.append(state.T.copy())
        return np.concatenate(ends)[: len(parameters)]

    return solve


def lsoda(sweep: Sweep) -> Solver:
    lines = ["def rate(t, y, out, p):", f"{PARAMETER} = p[0]"]
    lines += [f"{state} = y[{k}]" for k, state in enumerate(sweep.states)]
    lines += [f"out[{k}] = {sympy.pycode(rate)}" for k, rate in enumerate(sweep.rates)]
    names: dict[str, Any] = {"math": math}
    exec("\n    ".join(lines), names)
    rate = numba.cfunc(numbalsoda.lsoda_sig, fastmath=True, error_model="numpy")(names["rate"])
    start, times = np.array(sweep.start, float), np.array([0.0, sweep.end])

    def each_lane(address: int, parameters: Floats, rtol: float, atol: float) -> Floats:
        ends = np.empty((len(parameters), len(start)))
        for lane in range(len(parameters)):
            states, _ = numbalsoda.lsoda(address, start.copy(), times, parameters[lane:], rtol, atol, 1_000_000)
            ends[lane] = states[1]
        return ends

    compiled = numba.njit(each_lane)
    return lambda parameters, factor: compiled(rate.address, parameters, factor * sweep.rtol, factor * sweep.atol)


def cvode(sweep: Sweep) -> Solver:
    rules = zip(sweep.states, sweep.start, sweep.rates, strict=True)
    text = "".join(f"{state} = {start}\n{state}' = {rate}\n" for state, start, rate in rules)
    antimony.loadAntimonyString(f"{PARAMETER} = 1\n{text}".replace("**", "^"))
    model = roadrunner.RoadRunner(antimony.getSBMLString(antimony.getMainModuleName()))
    model.timeCourseSelections = [str(state) for state in sweep.states]

    def solve(parameters: Floats, factor: float) -> Floats:
        model.integrator.relative_tolerance = factor * sweep.rtol
        model.integrator.absolute_tolerance = factor * sweep.atol
        ends = np.empty((len(parameters), len(sweep.start)))
        for end, parameter in zip(ends, parameters, strict=True):
            model.reset()
            model.model[str(PARAMETER)] = parameter
            end[:] = model.simulate(0, sweep.end, 2)[1]
        return ends

    return solve


def compiled_diffsol(sweep: Sweep) -> Solver:
    starts = ", ".join(f"{state} = {float(start)}" for state, start in zip(sweep.states, sweep.start, strict=True))
    products = create_expand_pow_optimization(2)
    rates = ", ".join(sympy.ccode(products(rate)) for rate in sweep.rates)
    matrix = pydiffsol.faer_sparse if len(sweep.start) > 20 else pydiffsol.nalgebra_dense
    model = pydiffsol.Ode(f"in {{ {PARAMETER} = 1.0 }} u_i {{ {starts} }} F_i {{ {rates} }}", matrix_type=matrix)
    model.ode_solver, end = pydiffsol.bdf, np.array([sweep.end], float)

    def solve(parameters: Floats, factor: float) -> Floats:
        model.rtol, model.atol = factor * sweep.rtol, factor * sweep.atol
        return np.array([model.solve_dense(own, end).ys[:, 0] for own in parameters.reshape(-1, 1)])

    return solve


def compare(sweep: Sweep, lanes: int, our_error: float) -> None:
    stiff_peers = {"roadrunner-cvode": cvode, "numbalsoda": lsoda, "pydiffsol": compiled_diffsol}
    peers = stiff_peers if sweep.is_stiff else {"heyoka": taylor_series}
    solvers = {name: make(sweep) for name, make in peers.items()}
    checked = np.linspace(*sweep.range, lanes)[np.unique(np.arange(101) * (lanes - 1) // 100)]
    exact = next(iter(solvers.values()))(checked, (1e-11 if sweep.is_stiff else 1e-18) / sweep.rtol)
    timed = np.linspace(*sweep.range, min(lanes, MOST_TIMED_LANES))
    for name, solve in solvers.items():
        for factor in 2.0 ** np.arange(8, -13, -1):
            error = np.max(np.abs(solve(checked, factor) - exact) / (np.abs(exact) + sweep.atol / sweep.rtol))
            if error <= our_error:
                break
        else:
            sys.exit(f"{name} does not reach an error of {our_error:.0e} on {sweep.name}")
        seconds = min(timeit.repeat(partial(solve, timed, factor), number=1, repeat=3))
        line = {
            "case": f"ode/{sweep.name}/lanes{lanes}",
            "impl": name,
            "ms": round(1e3 * seconds * lanes / len(timed), 3),
        }
        print(json.dumps({**line, "rtol": factor * sweep.rtol, "error": error}), flush=True)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    records = map(json.loads, Path(sys.argv[1]).read_text(encoding="utf-8").splitlines())
    ours = {record["case"]: record for record in records if record.get("impl") == "manylane"}
    for sweep in SWEEPS:
        prefix = f"ode/{sweep.name}/lanes"
        for case in (case for case in ours if case.startswith(prefix)):
            compare(sweep, int(case.removeprefix(prefix)), ours[case]["error"])


if __name__ == "__main__":
    main()
