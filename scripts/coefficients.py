"""Print the polynomial coefficients of la-cpu's error functions, highest power first. Needs mpmath."""

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 60


@dataclass(frozen=True)
class Fit:
    """A Chebyshev fit of `function` from `low` to `high`, for the Rust constant `name`."""

    name: str
    function: Callable[[mp.mpf], mp.mpf]
    low: float
    high: float
    terms: int


def erf_over_x(square: mp.mpf) -> mp.mpf:
    """Return erf(x)/x from the square of x."""
    return mp.erf(mp.sqrt(square)) / mp.sqrt(square)


def scaled_erfc(ratio: mp.mpf) -> mp.mpf:
    """Return (1 + 2x) exp(x^2) erfc(x) from (x - 4)/(x + 4)."""
    x = 4 * (1 + ratio) / (1 - ratio)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


FITS = [
    Fit("ERF", erf_over_x, low=0, high=1, terms=12),
    Fit("ERFC", scaled_erfc, low=-1, high=0.75, terms=23),
]


def main() -> None:
    """Print each fit as a Rust constant, with its largest error."""
    for fit in FITS:
        coefficients, error = mp.chebyfit(fit.function, [fit.low, fit.high], fit.terms, error=True)
        print(f"// Largest error: {float(error):.1e}")
        print(f"const {fit.name}: [f64; {fit.terms}] = {[float(c) for c in coefficients]};")


if __name__ == "__main__":
    main()
