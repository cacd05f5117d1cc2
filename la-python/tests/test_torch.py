"""Gradients, against finite differences and closed forms."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

import manylane as ml


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def leaf(request):
    random = np.random.default_rng(3)

    def make(*shape, plus=0.0):
        return torch.tensor(random.uniform(0.5, 1, shape) + plus, device=request.param, requires_grad=True)

    return make


@pytest.mark.parametrize(("method", "rows"), [("lu", 3), ("cholesky", 3), ("qr", 3), ("qr", 5)])
def test_solve(leaf, method, rows):
    def solve(a, b):
        return ml.torch.solve(a, b, method=method)

    a = leaf(2, rows, 3, plus=3 * np.eye(rows, 3))
    assert gradcheck(solve, (a, leaf(2, rows)))
    assert gradcheck(solve, (a, leaf(rows)))
    assert gradgradcheck(solve, (leaf(rows, 3, plus=3 * np.eye(rows, 3)), leaf(2, rows, 2)))


def test_solve_ivp(leaf):
    def pendulum(t, y, damping, forces):
        return torch.stack([y[1], -damping * y[1] - forces[0] * torch.sin(y[0]) + forces[1] * np.cos(t)])

    def solve(start, damping, forces):
        return ml.torch.solve_ivp(pendulum, [0, 0.5, 1], start, (damping, forces), rtol=1e-11, atol=1e-12)

    assert gradcheck(solve, (leaf(2, 1, 2), leaf(3), leaf(2)))


def test_a_failed_lane_that_the_loss_omits_leaves_a_shared_gradient_whole(leaf):
    k = leaf()
    y = ml.torch.solve_ivp(lambda t, y, k: k * y * y, [0, 1], [[0.5], [9.0]], (k,), rtol=1e-9)
    assert y[1, 1].isnan().all()
    y[0, 1, 0].backward()
    assert k.grad.item() == pytest.approx(1 / (2 - k.item()) ** 2)


def test_a_tensor_in_a_closure_does_not_lose_its_gradient_silently(leaf):
    k = leaf()
    with pytest.raises(TypeError, match="args"):
        ml.torch.solve_ivp(lambda t, y: -k * y, [0, 1], leaf(1))


def test_lists_of_tensors(leaf):
    def solve(start, a, b):
        return ml.torch.solve_ivp(lambda t, y, p: p[1] - p[0] * y, [0, 1], [start, 0.5], ([a, b],), rtol=1e-11)

    assert gradcheck(solve, (leaf(), leaf(), leaf(3)))
