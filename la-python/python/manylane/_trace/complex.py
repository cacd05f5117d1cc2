"""Complex values, as pairs of real ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .dispatch import COMPLEX, apply, as_points, plain_elements
from .symbols import Symbol

# Whole powers up to this are multiplied out.
LARGEST_EXPANDED_POWER = 16


class Complex(Symbol):
    """Each part is a real symbol or a number."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Any, imag: Any) -> None:
        self.real = real
        self.imag = imag

    @property
    def shape(self) -> tuple[int, ...]:
        return max((part.shape for part in (self.real, self.imag) if hasattr(part, "ravel")), default=())

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(plain_elements(self), dtype)


def _pair(operand: Any) -> Complex:
    if isinstance(operand, np.ndarray):
        return Complex(as_points(operand.real), as_points(operand.imag))
    return operand if isinstance(operand, Complex) else Complex(operand.real, operand.imag)


def _multiply(a: Complex, b: Complex) -> Complex:
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(a: Complex, b: Complex) -> Complex:
    product, size = _multiply(a, Complex(b.real, -b.imag)), b.real * b.real + b.imag * b.imag
    return Complex(apply("divide", product.real, size), apply("divide", product.imag, size))


def _exp(z: Complex) -> Complex:
    size = apply("exp", z.real)
    return Complex(size * apply("cos", z.imag), size * apply("sin", z.imag))


def _log(z: Complex) -> Complex:
    return Complex(0.5 * apply("log", z.real * z.real + z.imag * z.imag), apply("arctan2", z.imag, z.real))


def _tanh(z: Complex) -> Complex:
    # The exponent's real part is not positive, so nothing overflows.
    sign = apply("where", apply("less", z.real, 0), -1.0, 1.0)
    small = _exp(-2 * sign * z)
    return sign * (1 - small) / (1 + small)


def _power(z: Complex, exponent: Complex) -> Complex:
    is_number = not isinstance(exponent.real, Symbol) and not isinstance(exponent.imag, Symbol) and exponent.imag == 0
    if not (is_number and float(exponent.real).is_integer() and abs(exponent.real) <= LARGEST_EXPANDED_POWER):
        return _exp(_multiply(exponent, _log(z)))
    product = Complex(1.0, 0.0)
    for _ in range(abs(int(exponent.real))):
        product = _multiply(product, z)
    return product if exponent.real >= 0 else _divide(Complex(1.0, 0.0), product)


OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: Complex(a.real + b.real, a.imag + b.imag),
    "subtract": lambda a, b: Complex(a.real - b.real, a.imag - b.imag),
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "negative": lambda z: Complex(-z.real, -z.imag),
    "positive": lambda z: z,
    "conjugate": lambda z: Complex(z.real, -z.imag),
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "absolute": lambda z: apply("hypot", z.real, z.imag),
    "square": lambda z: _multiply(z, z),
    "reciprocal": lambda z: _divide(Complex(1.0, 0.0), z),
    "sqrt": lambda z: _power(z, Complex(0.5, 0.0)),
    "exp": _exp,
    "log": _log,
    "sinh": lambda z: (_exp(z) - _exp(-z)) / 2,
    "cosh": lambda z: (_exp(z) + _exp(-z)) / 2,
    "tanh": _tanh,
    "where": lambda test, a, b: Complex(
        apply("where", test.real, a.real, b.real), apply("where", test.real, a.imag, b.imag)
    ),
}


def _on_pairs(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: operation(*map(_pair, operands))


COMPLEX.update({name: _on_pairs(operation) for name, operation in OPERATIONS.items()})
