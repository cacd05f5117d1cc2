"""A traced function must give what NumPy gives for the same code, or raise."""

import math
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, sparse, special

import manylane as ml
from manylane import _native
from manylane._trace.dispatch import REAL

MATRIX = np.array([[-1.0, 0.5, 0], [0, -2, 0.3], [0.1, 0, -0.5]])
START = np.array([0.3, -0.7, 1.2])
X = np.linspace(-2, 3, 41)


def values_of(function, arguments):
    """Evaluates a traced function, as the root of x − function(arguments)."""
    roots = ml.root(lambda x, *a: x - function(*a), [0.0], args=tuple(arguments))
    return roots.x[..., 0]


UFUNCS = [u for name in REAL if isinstance(u := getattr(np, name, getattr(special, name, None)), np.ufunc)]


@pytest.mark.parametrize(
    "ufunc",
    [u for u in UFUNCS if "bitwise" not in u.__name__ and u not in (np.invert, special.wofz, special.voigt_profile)],
    ids=str,
)
def test_every_ufunc(ufunc):
    values = np.array([-2.5, -1.5, -0.375, 0.0, 0.25, 0.5, 1.0, 1.75, 2.5])
    arguments = np.meshgrid(*[values] * ufunc.nin)
    with np.errstate(all="ignore"):
        expected = ufunc(*arguments).astype(float)
    assert_allclose(values_of(ufunc, arguments), np.where(np.isfinite(expected), expected, np.nan), 1e-12, 1e-14)


def filled_in(t, y):
    rates = np.zeros(3)
    rates[0] = -y[0]
    rates[1:] += y[:-1] - y[1:]
    return rates


def calls_a_helper(t, y):
    return 2 * filled_in(t, np.asarray(y, dtype=float))


def masked(t, y):
    rates = np.cos(y) - 1.5
    rates[y < -2] = -0.1
    return rates


def changes_its_state(t, y):
    y *= -0.5
    return y


SPARSE, BUFFER = sparse.csr_matrix(MATRIX), np.ones(3)


def uses_a_buffer(t, y):
    np.multiply(y, -1, out=BUFFER)
    return BUFFER.copy()


def fills_a_literal(t, y):
    rates = np.array([0.0, 0.0, 1.0])
    rates[0] = float(y[1])
    return rates


class Reactor:
    def __call__(self, t, y):
        rates = np.empty(len(y))
        for k in range(3):
            rates[k] = -k * y[k]
        return rates


RATES = {
    "array": lambda t, y: np.array([y[1], -y[0], 1.0]),
    "ufunc of an array": lambda t, y: np.sin(np.array([y[1], 2.0, t])),
    "test of an array": lambda t, y: np.where(np.array([y[0], y[1], 1.0]) > 0, -1.0, -y),
    "matrix": lambda t, y: MATRIX @ y + y @ MATRIX + MATRIX.dot(y) + np.dot(y, y) / 10,
    "sums": lambda t, y: -y * y.sum() / 9 + np.mean(y) - sum(y) + np.cumsum(y) / 9 - np.prod(y) / 9,
    "slices": lambda t, y: np.concatenate([[0], np.diff(y)]) + np.roll(y, 1) - y[::-1],
    "extremes": lambda t, y: np.clip(y, -1, 0.5) - y.max() + np.minimum(y, 0) + np.min(y),
    "norm": lambda t, y: -y / (1 + np.linalg.norm(y)) + np.cross(y, [0, 0, 1]),
    "count": lambda t, y: -y * np.sum(y > -9) / 3,
    "table": lambda t, y: np.interp(t, [0.2, 0.5, 0.9], [1, 3, 0]) - y,
    "select": lambda t, y: np.select([t < 0.3, (t < 0.6) & (y[0] > -9)], [y, -y], 0.5),
    "solve": lambda t, y: np.linalg.solve(np.array([[0, 1, 0], [2 + np.cos(y[0]), 0, 1], [0, y[1], 3]]), -y),
    "outer": lambda t, y: -np.tanh(y[:, None] - y).sum(axis=1) + np.outer(y, y)[0] / 9,
    "complex": lambda t, y: np.array([np.exp(1j * y[0]), (y[1] + 2j) ** 2 / 9, 1 / (y[2] + 1j)]).imag,
    "special": lambda t, y: special.erf(y) - special.expit(y),
    "truth values": lambda t, y: np.sum([t > 0, t > 0.3, t > 0.6]) + np.array(t > 0.5, dtype=float) + (t > 0.1) - y,
    "sparse": lambda t, y: SPARSE @ y - SPARSE.dot(y) / 2 + SPARSE * y,
    "a buffer from outside": uses_a_buffer,
    "a written-out buffer": fills_a_literal,
    "filled in": filled_in,
    "helper": calls_a_helper,
    "partial": partial(filled_in),
    "instance": Reactor(),
    "mask": masked,
    "in place": changes_its_state,
}


@pytest.mark.parametrize("name", RATES)
def test_rates_agree_with_scipy(name):
    rate = RATES[name]
    theirs = integrate.solve_ivp(lambda t, y: rate(t, y.copy()), [0, 1], START, rtol=1e-11, atol=1e-12, max_step=0.01)
    assert_allclose(ml.solve_ivp(rate, [0, 1], START, rtol=1e-9).y[-1], theirs.y[:, -1], 1e-6, 1e-7)


def accumulates(x, a, b):
    total = np.zeros_like(x)
    for height, centre in ((a, 0), (b, 1)):
        total += height * np.exp(-((x - centre) ** 2))
    return total


def overwrites(x, a, b):
    y = a * x
    alias = y
    y[x < 0] = b
    y[:3] *= 2
    y += 1
    return alias


def reuses_a_buffer(x, a, b):
    scratch = x**2
    first = a * scratch
    scratch[:] = np.sin(x)
    return first + b * scratch


TEMPLATE = np.cos(3 * X)
MODELS = {
    "constant": lambda x, a, b: a + b * (x > 0),
    "of all x": lambda x, a, b: a * (x - x.mean()) / x.max() + b * special.j0(x - x[0]) * len(x),
    "template": lambda x, a, b: a * TEMPLATE + b,
    "normalised": lambda x, a, b: a * np.exp(-b * x) / np.exp(-b * x).sum(),
    "stacked": lambda x, *p: (np.array(p)[:, None] * np.exp(-np.array([0.2, 1])[:, None] * x)).sum(0),
    "design": lambda x, a, b: np.column_stack([x, x**2]) @ np.array([a, b]),
    "polyval": lambda x, *p: np.polyval(p, x),
    "joined": lambda x, a, b: np.concatenate([a * x[:10], np.exp(b * x[10:])]),
    "kink": lambda x, a, b: np.where(x < b, a * x, a * b),
    "piecewise": lambda x, a, b: np.piecewise(x, [x < b], [lambda x: a * (x - b), 0]),
    "impedance": lambda x, a, b: np.abs(a + 1 / (1j * (x + 3) * b)),
    "shifted table": lambda x, a, b: a * np.interp(x - b, [-9, 0, 9], [0, 3, 1]),
    "by point": lambda x, a, b: [a * np.exp(b * value) for value in x],
    "voigt": lambda x, a, b: special.voigt_profile(3 * x, a, b),
    "faddeeva": lambda x, a, b: special.wofz(a * x + 1j * b * x[::-1] / 4).real + special.erfcx(b * x),
    "warburg": lambda x, a, b: a * np.tanh(np.sqrt(1j * (x + 3) * b)).imag,
    "fitted table": lambda x, a, b: np.interp(x, [-2, 0, 3], [0, a, b]),
    "fixed pieces": lambda x, a, b: np.piecewise(x, [x < 1], [lambda x: a * x, b]) + np.full_like(x, a),
    "accumulates": accumulates,
    "overwrites": overwrites,
    "buffer": reuses_a_buffer,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_finds_the_parameters_that_numpy_was_given(name):
    fits = ml.curve_fit(MODELS[name], X, MODELS[name](X, 1.5, 0.7), [1.3, 0.66])
    assert fits.status == 0
    assert_allclose(fits.parameters, [1.5, 0.7], 1e-7)


def test_a_model_that_couples_all_its_points_is_refused():
    x = np.linspace(0, 1, 300)
    with pytest.raises(TypeError, match="convolution or a running sum"):
        ml.curve_fit(lambda x, a: np.cumsum(np.exp(-a * x)), x, x, [1.0])


@pytest.mark.parametrize(
    ("rate", "advice"),
    [
        (lambda t, y: [1.0 if y[0] > 0 else -1.0], "np.where"),
        (lambda t, y: [max(t, 1)], "np.maximum"),
        (lambda t, y: [math.exp(y[0])], "np.exp"),
        (lambda t, y: y[y > 0], "np.where"),
        (lambda t, y: special.j0(y), "j0"),
        (lambda t, y: None, "returned None"),
        (lambda t, y: [1, 2], "2 values"),
        (lambda t, y: [y[3]], "out of bounds"),
        (lambda t, y: 1j * y, "complex"),
    ],
)
def test_errors_say_what_to_write(rate, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        ml.solve_ivp(rate, [0, 1], [1.0])


def catches(x, a):
    try:
        return math.exp(a) * x
    except TypeError:
        return a * x


def writes_through_a_view(x, a):
    y = a * x
    y.reshape(1, -1)[0, :9] = 0
    return y


def masks_in_place(x, a):
    y = a * x
    np.putmask(y, x > 1, 0)
    return y


@pytest.mark.parametrize(
    "model",
    [
        catches,
        writes_through_a_view,
        masks_in_place,
        lambda x, a: a * x if np.isscalar(a) else a + x,
        lambda x, a: a * ((x > a) + (x > 0)),
        lambda x, a: a * x + np.random.normal(size=x.size),
    ],
)
def test_a_function_that_would_trace_as_another_is_refused(model):
    for _ in range(2):
        with pytest.raises((TypeError, ValueError), match="its trace gives|read-only|two truth values"):
            ml.curve_fit(model, X, X, [1.0])


def test_the_users_own_error_passes_through():
    with pytest.raises(KeyError):
        ml.solve_ivp(lambda t, y: {}["rate"], [0, 1], [1.0])


def test_a_value_kept_from_another_call_is_refused():
    kept = []

    def rate(t, y):
        kept.append(y[0])
        return [-kept[0]]

    ml.solve_ivp(rate, [0, 1], [1.0])
    with pytest.raises(TypeError, match="another call"):
        ml.solve_ivp(rate, [0, 1], [1.0])


def test_changed_values_are_never_stale_and_unchanged_ones_compile_nothing(monkeypatch):
    built, own = [], _native.Ode
    monkeypatch.setattr(_native, "Ode", lambda *parts: built.append(parts) or own(*parts))
    rates, sign = np.array([1.2345]), 0.0
    for rates[0], sign, count in ((1.2345, 0.0, 1), (1.2345, 0.0, 1), (2.3456, 0.0, 2), (2.3456, -0.0, 3)):
        y = ml.solve_ivp(lambda t, y, k: -k * rates * np.copysign(y, sign), [0, 1], [1.0], args=(1.0,)).y
        assert_allclose(y[-1, 0], np.exp(-math.copysign(rates[0], sign)), 1e-5)
        assert len(built) == count
    ml.solve_ivp(lambda t, y, k: -k * rates * np.copysign(y, sign), [0, 1], [1.0], args=(np.arange(5.0),))
    assert len(built) == 3


SETTINGS = {"rate": [1.0]}
RATE = 1.0


class Holder:
    rate = 1.0


def reads_a_global(t, y):
    return -RATE * y


def by_default(t, y, rate=np.ones(1)):
    return -rate * y


@pytest.mark.parametrize(
    ("rate", "change"),
    [
        (reads_a_global, lambda patch: patch.setitem(globals(), "RATE", 2.0)),
        (lambda t, y: [reads_a_global(t, v) for v in y], lambda patch: patch.setitem(globals(), "RATE", 2.0)),
        (lambda t, y: -SETTINGS["rate"][0] * y, lambda patch: patch.setitem(SETTINGS, "rate", [2.0])),
        (lambda t, y: -Holder.rate * y, lambda patch: patch.setattr(Holder, "rate", 2.0)),
        (lambda t, y: -globals()["RATE"] * y, lambda patch: patch.setitem(globals(), "RATE", 2.0)),
        (by_default, lambda patch: by_default.__defaults__[0].fill(2)),
    ],
)
def test_every_way_of_changing_a_value_is_seen(rate, change, monkeypatch):
    for expected in (1, 1, 2):
        if expected == 2:
            change(monkeypatch)
        assert_allclose(ml.solve_ivp(rate, [0, 1], [1.0]).y[-1], np.exp(-expected), 1e-5)


def test_an_argument_that_was_compiled_in_is_never_stale():
    for k in (1.0, 2.0, 1.0):
        assert_allclose(ml.solve_ivp(lambda t, y, k: [math.sqrt(k)], [0, 1], [0], args=(k,)).y[-1], k**0.5)


def test_a_changed_x_is_never_stale():
    x = X.copy()
    for scale in (1, 2):
        x *= scale
        assert_allclose(ml.curve_fit(lambda x, a: a * x, x, X).parameters, 1 / scale)


def test_the_check_does_not_rely_on_the_first_arguments_given():
    for dose in (0.0, 5.0):
        y = ml.solve_ivp(lambda t, y, d: [d if np.isscalar(d) else 0.0], [0, 1], [0], args=(dose,)).y
        assert_allclose(y[-1], dose)
