"""Make the polynomial coefficients of the backends' elementary and special functions. Needs mpmath 1.4.

Prints each polynomial as a Rust constant, highest power first. With --check, compares them with the source instead.
"""

import argparse
import re
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp

mp.mp.dps = 60

SOURCES = Path(__file__).resolve().parent.parent / "la-cpu" / "src" / "program"
# Argument reduction rounds, so a reduced argument can lie just outside its interval. Fits cover this much more.
MARGIN = 1.001

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Polynomial:
    """The constant `name` in `file`: coefficients of type `scalar`, rounded to `decimals` places if given."""

    file: str
    name: str
    coefficients: list[mp.mpf]
    scalar: str = "f64"
    decimals: int | None = None

    def nearest(self, value: float) -> float:
        """Return the nearest value of the constant's type."""
        return struct.unpack("f", struct.pack("f", value))[0] if self.scalar == "f32" else value

    def made(self) -> list[float]:
        """Return the coefficients as the source should have them."""
        values = [float(coefficient) for coefficient in self.coefficients]
        return [self.nearest(value if self.decimals is None else round(value, self.decimals)) for value in values]

    def in_source(self) -> list[float] | None:
        """Return the coefficients that the source has, or None if it lacks the constant."""
        in_rust, in_cuda = rf"const {self.name}: \[{self.scalar}; \d+\]", rf"double {self.name}\[\d+\]"
        pattern = rf"(?:{in_rust}|{in_cuda}) =\s*[\[{{](.*?)[\]}}];"
        found = re.search(pattern, (SOURCES / self.file).read_text(encoding="utf-8"), re.DOTALL)
        if found is None:
            return None
        return [self.nearest(float(literal)) for literal in found[1].split(",") if literal.strip()]


def chebyshev(function: Function, *, low: mp.mpf, high: mp.mpf, terms: int) -> list[mp.mpf]:
    """Return the polynomial that interpolates `function` at the Chebyshev nodes from `low` to `high`."""
    return list(mp.chebyfit(function, [low, high], terms))


def exp_remainder(r: mp.mpf) -> mp.mpf:
    """Return (exp(r) - 1 - r)/r^2, in a form that is also exact near 0."""
    return mp.hyp1f1(1, 3, r) / 2


def log_remainder(square: mp.mpf) -> mp.mpf:
    """Return (2 atanh(s)/s - 2)/s^2 from the square of s."""
    return (2 * mp.atanh(mp.sqrt(square)) / mp.sqrt(square) - 2) / square


def sin_remainder(square: mp.mpf) -> mp.mpf:
    """Return (sin(r)/r - 1)/r^2 from the square of r."""
    return (mp.sinc(mp.sqrt(square)) - 1) / square


def cos_remainder(square: mp.mpf) -> mp.mpf:
    """Return (cos(r) - 1 + r^2/2)/r^4 from the square of r."""
    return (mp.cos(mp.sqrt(square)) - 1 + square / 2) / square**2


def atan_remainder(square: mp.mpf) -> mp.mpf:
    """Return (atan(r)/r - 1)/r^2 from the square of r."""
    return (mp.atan(mp.sqrt(square)) / mp.sqrt(square) - 1) / square


def log2_over_f(f: mp.mpf) -> mp.mpf:
    """Return log2(1 + f)/f."""
    return mp.log(1 + f, 2) / f


def erf_over_x(square: mp.mpf) -> mp.mpf:
    """Return erf(x)/x from the square of x."""
    return mp.erf(mp.sqrt(square)) / mp.sqrt(square)


def scaled_erfc(ratio: mp.mpf) -> mp.mpf:
    """Return (1 + 2x) exp(x^2) erfc(x) from (x - 4)/(x + 4)."""
    x = 4 * (1 + ratio) / (1 - ratio)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


def exp_f32(reach: mp.mpf) -> list[mp.mpf]:
    """Return a polynomial for exp(r) with abs(r) <= reach, whose coefficients are to be rounded to f32."""
    remainder = chebyshev(exp_remainder, low=-reach, high=reach, terms=5)
    # These two lie near the middle between two f32 values, and the source has the upper one, which is not the
    # nearest. Results depend on that choice, so half a unit in the last place is added to keep it.
    for position in (0, 2):
        _, exponent = mp.frexp(remainder[position])
        remainder[position] += mp.ldexp(0.5, exponent - 24)
    return [*remainder, 1, 1]


def minimax_exp2() -> list[mp.mpf]:
    """Return the quadratic with the least relative error from 2^x for abs(x) <= 1/2, by Remez's exchange."""
    extrema = [mp.mpf(x) for x in (-0.5, -0.25, 0.25, 0.5)]
    for _ in range(10):
        # The relative error has one size at the four extrema, and alternates in sign.
        rows = [[x * x, x, 1, (-1) ** k * 2**x] for k, x in enumerate(extrema)]
        a, b, c, _error = mp.lu_solve(rows, [2**x for x in extrema])
        # The two inner extrema of p(x)/2^x are where p' = p ln 2, which is a quadratic equation.
        square, linear, constant = a * mp.ln2, b * mp.ln2 - 2 * a, c * mp.ln2 - b
        root = mp.sqrt(linear**2 - 4 * square * constant)
        extrema[1:3] = [(-linear - root) / (2 * square), (-linear + root) / (2 * square)]
    return [a, b, c]


def polynomials() -> list[Polynomial]:
    """Return every polynomial."""
    # The largest reduced argument of the exponential, and the squares of those of the other functions.
    exp_reach = MARGIN * mp.ln2 / 2
    log_reach = MARGIN * ((mp.sqrt(2) - 1) / (mp.sqrt(2) + 1)) ** 2
    sin_reach = MARGIN * (mp.pi / 4) ** 2
    atan_reach = MARGIN * mp.tan(mp.pi / 8) ** 2
    exp = chebyshev(exp_remainder, low=-exp_reach, high=exp_reach, terms=10)
    return [
        Polynomial("math.rs", "EXP", exp),
        Polynomial("../../../la-cuda/src/program/prelude.cuh", "EXP", exp),
        Polynomial("math.rs", "EXP_F32", exp_f32(exp_reach), scalar="f32"),
        Polynomial("math.rs", "LOG", chebyshev(log_remainder, low=0, high=log_reach, terms=8)),
        Polynomial("math.rs", "SIN", chebyshev(sin_remainder, low=0, high=sin_reach, terms=6)),
        Polynomial("math.rs", "COS", [*chebyshev(cos_remainder, low=0, high=sin_reach, terms=6), -0.5]),
        Polynomial("math.rs", "ATAN", chebyshev(atan_remainder, low=0, high=atan_reach, terms=11)),
        Polynomial("math.rs", "ROUGH_LOG2", chebyshev(log2_over_f, low=0, high=1, terms=3), decimals=7),
        Polynomial("math.rs", "ROUGH_EXP2", minimax_exp2(), decimals=5),
        Polynomial("special.rs", "ERF", chebyshev(erf_over_x, low=0, high=1, terms=12)),
        Polynomial("special.rs", "ERFC", chebyshev(scaled_erfc, low=-1, high=0.75, terms=23)),
    ]


def main() -> None:
    """Print the polynomials, or check them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail unless the source has exactly these coefficients")
    check = parser.parse_args().check
    differing = []
    for polynomial in polynomials():
        made = polynomial.made()
        if not check:
            print(f"const {polynomial.name}: [{polynomial.scalar}; {len(made)}] = {made};")
        elif (found := polynomial.in_source()) != made:
            differing.append(f"{polynomial.name} in {polynomial.file} is {found}, but should be {made}")
    if differing:
        sys.exit("\n".join(differing))


if __name__ == "__main__":
    main()
