"""The cases that SciPy's manual shows for curve_fit and solve_ivp, with the same arguments given to both libraries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import manylane as ml

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


def decay(x, height, rate, floor):
    return height * np.exp(-rate * x) + floor


X = np.linspace(0, 4, 50)
Y = decay(X, 2.5, 1.3, 0.5) + np.random.default_rng(1).normal(0, 0.2, X.size)


def test_a_fit_without_a_start():
    ours, covariance = ml.curve_fit(decay, X, Y)
    theirs, their_covariance = optimize.curve_fit(decay, X, Y)
    assert_allclose(ours, theirs, 1e-5)
    assert_allclose(covariance, their_covariance, 1e-3)
    assert_allclose(np.linalg.cond(covariance), np.linalg.cond(their_covariance), 1e-3)


def test_a_fit_within_bounds():
    bounds = (0, [3.0, 1.0, 0.5])
    assert_allclose(
        ml.curve_fit(decay, X, Y, bounds=bounds)[0], optimize.curve_fit(decay, X, Y, bounds=bounds)[0], 1e-5
    )


def test_a_redundant_parameter_leaves_the_curve_right_and_has_no_variance():
    def redundant(x, height, rate, floor, factor):
        return height * factor * np.exp(-rate * x) + floor

    fits = ml.curve_fit(redundant, X, Y)
    assert_allclose(redundant(X, *fits.parameters), decay(X, *optimize.curve_fit(decay, X, Y)[0]), 1e-5)
    assert fits.status == 0 and np.isnan(fits.covariance).all()


def test_parameters_of_very_different_sizes():
    y = decay(X, 500_000, 0.01, 15)
    options = {"method": "trf", "x_scale": [1000, 1, 1]}
    assert_allclose(ml.curve_fit(decay, X, y, **options)[0], optimize.curve_fit(decay, X, y, **options)[0], 1e-3)
    assert_allclose(ml.curve_fit(decay, X, y)[0], [500_000, 0.01, 15], 1e-3)


def agree(*arguments, **options):
    ours, theirs = ml.solve_ivp(*arguments, **options, **TIGHT), integrate.solve_ivp(*arguments, **options, **TIGHT)
    assert ours.success
    for kind in ("t_events", "y_events"):
        for own, other in zip(getattr(ours, kind) or [], getattr(theirs, kind) or [], strict=True):
            assert_allclose(own, other, 1e-7, 1e-7)
    return ours, theirs


def test_decay_to_the_end_and_at_chosen_times():
    def halving(t, y):
        return -0.5 * y

    ours, theirs = agree(halving, [0, 10], [2, 4, 8])
    assert_allclose(ours.y[-1], theirs.y[:, -1], 1e-8)
    ours, theirs = agree(halving, [0, 10], [2, 4, 8], t_eval=[0, 1, 2, 4, 10])
    assert_allclose(ours.y.T, theirs.y, 1e-8)
    assert_allclose(ours.t, theirs.t)


def shot(t, state):
    return [state[1], -0.5]


def lands(t, state):
    return state[0]


lands.terminal, lands.direction = True, -1


def test_a_terminal_event():
    ours, theirs = agree(shot, [0, 100], [0, 10], events=lands)
    assert_allclose([ours.end_time, ours.t_events[0][0]], [40, 40])


def test_two_events_and_dense_output():
    ours, theirs = agree(shot, [0, 100], [0, 10], events=(lands, lambda t, state: state[1]), dense_output=True)
    top = ours.t_events[1][0]
    assert_allclose(ours.sol(top), theirs.sol(top), atol=1e-7)
    assert_allclose(ours.sol(top), [100, 0], atol=1e-7)


def test_predators_and_prey_with_arguments():
    def populations(t, state, birth, predation, death, gain):
        prey, predators = state
        return [birth * prey - predation * prey * predators, gain * prey * predators - death * predators]

    ours, theirs = agree(populations, [0, 15], [10, 5], args=(1.5, 1, 3, 1), dense_output=True)
    times = np.linspace(0, 15, 300)
    assert_allclose(ours.sol(times).T, theirs.sol(times), 1e-6)


COUPLING = np.array([[-0.3 + 0.1j, 0, 0.4j], [0.2 - 0.6j, -0.2 + 0.3j, 0], [0, 0.1 - 0.1j, -0.4 + 0.9j]])


@pytest.mark.parametrize(
    ("rate", "start"),
    [
        (lambda t, y: COUPLING @ y, np.array([10 + 0j, 20, 30])),
        (lambda t, y: (COUPLING @ y.reshape(3, 3)).flatten(), np.arange(2, 11) + 0j),
    ],
)
def test_complex_vectors_and_matrices(rate, start):
    ours, theirs = agree(rate, [0, 25], start, t_eval=np.linspace(0, 25, 101))
    assert_allclose(ours.y.T, theirs.y, 1e-6, 1e-8)
