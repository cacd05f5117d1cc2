"""The sweeps of `bench/src/ode/sweeps.rs`, as SymPy expressions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import sympy

PARAMETER = sympy.Symbol("parameter")


@dataclass(frozen=True)
class Sweep:
    name: str
    rate: Callable[[Sequence[Any], Any], list[Any]]
    start: Sequence[float]
    range: tuple[float, float]
    end: float
    rtol: float = 1e-6
    atol: float = 1e-10
    is_stiff: bool = True

    @cached_property
    def states(self) -> list[Any]:
        return list(sympy.symbols(f"y:{len(self.start)}"))

    @cached_property
    def rates(self) -> list[Any]:
        with sympy.core.parameters.distribute(False):
            return self.rate(self.states, PARAMETER)


def lorenz(y: Sequence[Any], p: Any) -> list[Any]:
    return [10 * (y[1] - y[0]), y[0] * (p - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]]


def robertson(y: Sequence[Any], p: Any) -> list[Any]:
    slow, back, fast = 0.04 * p * y[0], 1e4 * y[1] * y[2], 3e7 * y[1] * y[1]
    return [back - slow, slow - back - fast, fast]


def brusselator(y: Sequence[Any], p: Any) -> list[Any]:
    padded, rates = [1, 3, *y, 1, 3], []
    for k in range(0, len(y), 2):
        reaction = y[k] * y[k] * y[k + 1]
        first, second = (51**2 * p * (padded[j] + padded[j + 4] - 2 * y[j]) for j in (k, k + 1))
        rates += [1 + reaction - 4 * y[k] + first, 3 * y[k] - reaction + second]
    return rates


def hires(y: Sequence[Any], p: Any) -> list[Any]:
    binding = 280 * p * y[5] * y[7]
    return [
        -1.71 * y[0] + 0.43 * y[1] + 8.32 * y[2] + 0.0007,
        1.71 * y[0] - 8.75 * y[1],
        -10.03 * y[2] + 0.43 * y[3] + 0.035 * y[4],
        8.32 * y[1] + 1.71 * y[2] - 1.12 * y[3],
        -1.745 * y[4] + 0.43 * y[5] + 0.43 * y[6],
        0.69 * y[3] + 1.71 * y[4] - 0.43 * y[5] + 0.69 * y[6] - binding,
        binding - 1.81 * y[6],
        1.81 * y[6] - binding,
    ]


def pollu(y: Sequence[Any], p: Any) -> list[Any]:
    constants = [0.35 * p, 26.6, 1.23e4, 8.6e-4, 8.2e-4, 1.5e4, 1.3e-4, 2.4e4, 1.65e4, 9e3, 0.022, 1.2e4, 1.88]
    constants += [1.63e4, 4.8e6, 3.5e-4, 0.0175, 1e8, 4.44e11, 1240, 2.1, 5.78, 0.0474, 1780, 3.12]
    reactions = """1>2+3 2+4>1 5+2>1+6 7>5+5+8 7>8 7+6>5+8 9>5+8+10 9+6>11 11+2>1+10+12 11+1>13 13>1+11 10+2>1+14
        14>5+7 1+6>15 3>4 4>16 4>3 16>6+6 16>3 17+6>5+18 19>2 19>1+3 1+4>19 19+1>20 20>1+19"""
    rates: list[Any] = [0] * len(y)
    for constant, reaction in zip(constants, reactions.split(), strict=True):
        taken, made = ([int(species) - 1 for species in side.split("+")] for side in reaction.split(">"))
        flux = math.prod((y[k] for k in taken), start=constant)
        for k in range(len(y)):
            rates[k] += (made.count(k) - taken.count(k)) * flux
    return rates


def pull(gravity: Any, across: Any, up: Any) -> Any:
    return gravity * (across**2 + up**2) ** -1.5


def kepler(y: Sequence[Any], p: Any) -> list[Any]:
    return [y[2], y[3], -y[0] * pull(p, y[0], y[1]), -y[1] * pull(p, y[0], y[1])]


def pleiades(y: Sequence[Any], p: Any) -> list[Any]:
    accelerations: list[Any] = [0] * 14
    for i, j in combinations(range(7), 2):
        for axis in (0, 7):
            force = (y[axis + j] - y[axis + i]) * pull(p, y[j] - y[i], y[7 + j] - y[7 + i])
            accelerations[axis + i] += (j + 1) * force
            accelerations[axis + j] -= (i + 1) * force
    return [*y[14:], *accelerations]


WAVE = [value for k in range(1, 51) for value in (1 + math.sin(math.tau * k / 51), 3)]
AIR = [0, 0.2, 0, 0.04, 0, 0, 0.1, 0.3, 0.01, *[0] * 7, 0.007, 0, 0, 0]
STARS = [3, 3, -1, -3, 2, -2, 2, 3, -3, 2, 0, 0, -4, 4, *[0] * 5, 1.75, -1.5, 0, 0, 0, -1.25, 1, 0, 0]
SWEEPS = [
    Sweep("lorenz", lorenz, [1, 0, 0], (0, 21), 1, rtol=1e-8, atol=1e-8, is_stiff=False),
    Sweep("robertson", robertson, [1, 0, 0], (0.5, 1.5), 1e5),
    Sweep("hires", hires, [1, *[0] * 6, 0.0057], (0.9, 1.1), 321.8122),
    Sweep("pollu", pollu, AIR, (0.5, 1.5), 60),
    Sweep("brusselator100", brusselator, WAVE, (0.02, 0.04), 10, atol=1e-6),
    Sweep("kepler", kepler, [0.5, 0, 0, math.sqrt(3)], (1, 1.2), 20 * math.pi, rtol=1e-12, atol=1e-12, is_stiff=False),
    Sweep("pleiades", pleiades, STARS, (0.999, 1.001), 3, rtol=1e-12, atol=1e-12, is_stiff=False),
]
