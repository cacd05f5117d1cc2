"""The ufuncs of NumPy and of scipy.special that can be traced, on real values."""

import math
from functools import partial
from typing import Any

from .dispatch import REAL, SUM_OF_TESTS, apply, record
from .symbols import Symbol, Value
from .tape import Untraceable

# The native module knows these. The rest are written with them.
PRIMITIVES = """
    negative absolute sign floor ceil sqrt exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh
    tanh arcsinh arccosh arctanh erf erfc gamma gammaln subtract multiply divide power arctan2 minimum maximum
    less less_equal greater greater_equal equal not_equal logical_not logical_and logical_or where
""".split()


def where(test: Any, then: Any, otherwise: Any) -> Any:
    return record("where", test, then, otherwise)


def _symbol(x: Any) -> Any:
    """A number as a symbol, so that formulas follow IEEE arithmetic and not Python's exceptions."""
    return x if isinstance(x, Value) else record("multiply", x, 1.0)


def _add(a: Any, b: Any) -> Any:
    if isinstance(a, Value) and a.is_test() and isinstance(b, Value) and b.is_test():
        raise Untraceable(SUM_OF_TESTS)
    return record("add", a, b)


def _trunc(x: Any) -> Any:
    return where(x < 0, x.ceil(), x.floor())


def _rint(x: Any) -> Any:
    below = x.floor()
    rounds_up = (x - below > 0.5) | ((x - below == 0.5) & (below % 2 == 1))
    return below + rounds_up


def _logaddexp(a: Any, b: Any) -> Any:
    # The branches give the right derivatives where the two are equal, which max and abs would not.
    return where(a > b, a + (b - a).exp().log1p(), b + (a - b).exp().log1p())


def _expit(x: Any) -> Any:
    return where(x > 0, 1 / (1 + (-x).exp()), x.exp() / (1 + x.exp()))


COMPOSITES = {
    "positive": lambda x: x.copy(),
    "conjugate": lambda x: x.copy(),
    "real": lambda x: x.copy(),
    "imag": lambda x: 0.0,
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "cbrt": lambda x: x.sign() * abs(x) ** (1 / 3),
    "exp2": lambda x: 2.0**x,
    "exp10": lambda x: 10.0**x,
    "float_power": lambda a, b: a**b,
    "hypot": lambda a, b: (a * a + b * b).sqrt(),
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
    "degrees": lambda x: x * (180 / math.pi),
    "trunc": _trunc,
    "rint": _rint,
    "floor_divide": lambda a, b: (a / b).floor(),
    "remainder": lambda a, b: a - b * (a / b).floor(),
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "copysign": lambda a, b: where((b < 0) | (1 / b < 0), -abs(a), abs(a)),
    "heaviside": lambda x, at_zero: where(x > 0, 1.0, where(x < 0, 0.0, where(x == 0, at_zero, math.nan))),
    "fmax": lambda a, b: where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: where((a <= b) | (b != b), a, b),
    "clip": lambda x, low, high: x.maximum(low).minimum(high),
    "isnan": lambda x: x != x,
    "isinf": lambda x: abs(x) == math.inf,
    "isfinite": lambda x: abs(x) < math.inf,
    "logical_xor": lambda a, b: (a | b) & ~(a & b),
    "logaddexp": _logaddexp,
    "expit": _expit,
    "logit": lambda x: (x / (1 - x)).log(),
    "ndtr": lambda x: 0.5 * (-x / math.sqrt(2)).erfc(),
    "xlogy": lambda a, b: where(a == 0, 0.0, a * b.log()),
}


def _on_symbols(formula: Any, *operands: Any) -> Any:
    return formula(*map(_symbol, operands))


REAL.update({name: partial(record, name) for name in PRIMITIVES}, add=_add)
REAL.update({name: partial(_on_symbols, formula) for name, formula in COMPOSITES.items()})
REAL.update(bitwise_and=REAL["logical_and"], bitwise_or=REAL["logical_or"], bitwise_xor=REAL["logical_xor"])
REAL.update(invert=REAL["logical_not"])


def _method(name: str) -> Any:
    return lambda self, *others: apply(name, self, *others)


# On an array of objects, NumPy calls the method that has the ufunc's name.
for _name in REAL.keys() - {"real", "imag", "where"}:
    setattr(Symbol, _name, _method(_name))
