"""The Faddeeva function and the Voigt profile, by Weideman's rational series (SIAM J. Numer. Anal. 31, 1994)."""

import math
from functools import cache
from typing import Any

import numpy as np

from .complex import Complex
from .dispatch import COMPLEX, REAL, apply

# The absolute error is then about 1e-15.
TERMS = 40
SCALE = math.sqrt(TERMS / math.sqrt(2))


@cache
def _coefficients() -> list[float]:
    """Those of the cosine series of (L² + t²)·exp(−t²) in θ, where t = L·tan(θ/2), from the highest."""
    angles = np.arange(1 - 2 * TERMS, 2 * TERMS) * (np.pi / (2 * TERMS))
    t = SCALE * np.tan(angles / 2)
    return (
        np.cos(np.arange(TERMS, 0, -1)[:, None] * angles) @ ((SCALE**2 + t * t) * np.exp(-t * t)) / (4 * TERMS)
    ).tolist()


def _above_the_axis(x: Any, y: Any) -> Any:
    inverse = 1 / Complex(SCALE + y, -x)
    ratio, series = Complex(SCALE - y, x) * inverse, 0.0
    for coefficient in _coefficients():
        series = series * ratio + coefficient
    return (2 * series * inverse + 1 / math.sqrt(math.pi)) * inverse


def _wofz(z: Any) -> Any:
    z = z + 0j
    is_below = apply("less", z.imag, 0)
    sign = apply("where", is_below, -1.0, 1.0)
    mirrored = _above_the_axis(sign * z.real, sign * z.imag)
    return apply("where", is_below, 2 * apply("exp", -z * z) - mirrored, mirrored)


def _voigt_profile(x: Any, sigma: Any, gamma: Any) -> Any:
    width = apply("multiply", sigma, math.sqrt(2))
    profile = _above_the_axis(x / width, gamma / width).real / (width * math.sqrt(math.pi))
    return apply("where", width == 0, apply("divide", gamma / math.pi, x * x + gamma * gamma), profile)


COMPLEX["wofz"] = _wofz
REAL.update(wofz=_wofz, voigt_profile=_voigt_profile, erfcx=lambda x: _wofz(Complex(0.0, x)).real)
