#!/usr/bin/env python3
"""Times a GPU peer on one sweep of the `ode` group, at the sweep's own tolerances, and prints a JSON object.

usage: gpu_sweeps.py PEER METHOD SWEEP LANES
PEER is cubie or diffrax, and METHOD is one of its own names, such as radau or Kvaerno5. Inputs and results stay on the
device. It needs the peer, SciPy and SymPy.
"""

import json
import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy.integrate import solve_ivp
from sweeps import PARAMETER, SWEEPS, Sweep

Floats = NDArray[np.float64]


class Prepared(NamedTuple):
    solve: Callable[[], Any]
    """Returns once the device has finished."""
    last_states: Callable[[Any], Floats]
    """Takes what `solve` returned, and gives a row for each lane."""


def cubie(sweep: Sweep, method: str, parameters: Floats) -> Prepared:
    import cubie
    from numba import cuda

    names = [str(state) for state in sweep.states]
    system = cubie.create_ODE_system(
        [f"d{name} = {rate}" for name, rate in zip(names, sweep.rates, strict=True)],
        precision=np.float64,
        states=dict(zip(names, map(float, sweep.start), strict=True)),
        parameters={str(PARAMETER): 1.0},
        name=sweep.name,
    )
    options = {"rtol": sweep.rtol, "atol": sweep.atol, "dt": 1e-6, "dt_min": 1e-14, "dt_max": float(sweep.end)}
    solver = cubie.Solver(system, algorithm=method, output_types=["state"], time_logging_level=None, **options)
    order = [names.index(name) for name in solver.saved_states]
    start = cuda.to_device(np.repeat(np.array(sweep.start, float)[order, None], len(parameters), axis=1))
    own = cuda.to_device(parameters[None])

    def solve() -> Any:
        result = solver.solve(start, own, duration=float(sweep.end), on_device=True)
        result.stream.synchronize()
        return result

    return Prepared(solve, lambda result: result.state.copy_to_host()[-1, np.argsort(order)].T)


def diffrax(sweep: Sweep, method: str, parameters: Floats) -> Prepared:
    import diffrax
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)
    term = diffrax.ODETerm(lambda _, y, p: jnp.stack(sweep.rate(list(y), p)))
    controller = diffrax.PIDController(rtol=sweep.rtol, atol=sweep.atol)
    solver, start, own = getattr(diffrax, method)(), jnp.array(sweep.start, float), jnp.asarray(parameters)

    def one(parameter: Any) -> Any:
        options = {"stepsize_controller": controller, "max_steps": 100_000, "throw": False}
        return diffrax.diffeqsolve(term, solver, 0.0, float(sweep.end), None, start, parameter, **options).ys[0]

    every = jax.jit(jax.vmap(one))
    return Prepared(lambda: jax.block_until_ready(every(own)), np.asarray)


def error(sweep: Sweep, parameters: Floats, ends: Floats) -> float:
    """As la-bench measures it, but on 11 of its 101 lanes."""
    arguments, lanes = (sympy.Symbol("t"), sweep.states, PARAMETER), np.arange(11) * (len(parameters) - 1) // 10
    rate, rtol = sympy.lambdify(arguments, sweep.rates), 1e-10 if sweep.is_stiff else 3e-14
    options = {"method": "DOP853", "rtol": rtol, "atol": sweep.atol * rtol / sweep.rtol}
    if sweep.is_stiff:
        options |= {"method": "BDF", "jac": sympy.lambdify(arguments, sympy.Matrix(sweep.rates).jacobian(sweep.states))}
    exact = np.array(
        [solve_ivp(rate, (0, sweep.end), sweep.start, args=(p,), **options).y[:, -1] for p in parameters[lanes]]
    )
    return float(np.max(np.abs(ends[lanes] - exact) / (np.abs(exact) + sweep.atol / sweep.rtol)))


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    peer, method, name, lanes = sys.argv[1:]
    sweep = {sweep.name: sweep for sweep in SWEEPS}[name]
    parameters = np.linspace(*sweep.range, int(lanes))
    prepared = {"cubie": cubie, "diffrax": diffrax}[peer](sweep, method, parameters)
    ends = prepared.last_states(prepared.solve())
    ms = 1e3 * statistics.median(timeit.repeat(prepared.solve, number=1, repeat=3))
    line = {"case": f"ode/{name}/lanes{lanes}", "impl": f"{peer}-{method.lower()}", "ms": round(ms, 4)}
    print(json.dumps({**line, "error": error(sweep, parameters, ends)}))


if __name__ == "__main__":
    main()
