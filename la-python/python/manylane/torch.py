"""Solvers and sparse products that PyTorch can differentiate. A lane that has failed is NaN."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from . import _dense
from ._arguments import Arguments
from ._call import Backend, Call, with_items
from ._ivp import Problem, stepping_of, times_of
from ._libraries import as_array
from ._system import trace_system
from ._torch_sparse import sparse_decode, topk_encode

__all__ = ["solve", "solve_ivp", "sparse_decode", "topk_encode"]


class _Solve(torch.autograd.Function):
    """For a matrix of right-hand sides in each lane."""

    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, b: torch.Tensor, options: dict[str, Any]) -> torch.Tensor:
        axes = max(a.ndim, b.ndim)
        x = _dense.solve(a[(None,) * (axes - a.ndim)], b[(None,) * (axes - b.ndim)], **options).x
        ctx.save_for_backward(a, b, x)
        ctx.options = options
        return x

    @staticmethod
    def backward(ctx: Any, by_x: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        a, b, x = ctx.saved_tensors
        a, b, method = a.to(x.dtype), b.to(x.dtype), ctx.options["method"]
        by_a = None
        if a.shape[-1] == a.shape[-2]:
            by_b = _Solve.apply(a if method == "cholesky" else a.mT, by_x, ctx.options)
        else:
            # With a = QR, this is (RᵀR)⁻¹ times the gradient, without squaring the condition number.
            r = torch.linalg.qr(a).R
            weights = _Solve.apply(r, _Solve.apply(r.mT, by_x, ctx.options), ctx.options)
            by_b, by_a = a @ weights, (b - a @ x) @ weights.mT
        if not ctx.needs_input_grad[0]:
            return None, by_b.sum_to_size(b.shape), None
        by_a = -by_b @ x.mT if by_a is None else by_a - by_b @ x.mT
        if method == "cholesky":
            # Only the lower triangle is read, and it stands for both.
            by_a = by_a.tril() + by_a.mT.tril(-1)
        return by_a.sum_to_size(a.shape), by_b.sum_to_size(b.shape), None


def solve(
    a: torch.Tensor,
    b: torch.Tensor,
    *,
    method: _dense.Method = "lu",
    backend: Backend = "auto",
    threads: int | None = None,
) -> torch.Tensor:
    """The `x` of `manylane.solve`, differentiable by `a` and `b`."""
    if not isinstance(a, torch.Tensor) or not isinstance(b, torch.Tensor):
        raise TypeError("a and b must be tensors")
    _dense.check_shapes(a, b)
    options = {"method": method, "backend": backend, "threads": threads}
    return _Solve.apply(a, b[..., None], options)[..., 0] if _dense.holds_vectors(a, b) else _Solve.apply(a, b, options)


class _WithSensitivities(torch.autograd.Function):
    """Ties a solution to the tensors that its sensitivities are by, each given as (..., count)."""

    @staticmethod
    def forward(ctx: Any, solved: dict[str, torch.Tensor], *inputs: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(solved["sensitivities"])
        ctx.inputs = [(tensor.shape, tensor.dtype, tensor.device) for tensor in inputs]
        return solved["y"].detach()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_y: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (sensitivities,), weights = ctx.saved_tensors, by_y[..., None, :, :]
        # A failed lane that the loss leaves out must not put NaN into the gradient of what all lanes share.
        gradient = torch.where(weights == 0, 0.0, weights * sensitivities).sum((-2, -1))
        parts = zip(gradient.split([shape[-1] for shape, _, _ in ctx.inputs], -1), ctx.inputs, strict=True)
        return None, *(part.sum_to_size(shape).to(device, dtype) for part, (shape, dtype, device) in parts)


def solve_ivp(
    fun: Callable[..., Any],
    t_span: Any,
    y0: Any,
    args: Sequence[Any] | None = None,
    *,
    method: Any = "auto",
    rtol: float | None = None,
    atol: Any = None,
    first_step: float | None = None,
    max_step: float | None = None,
    max_steps: int | None = None,
    backend: Backend = "auto",
    threads: int | None = None,
) -> torch.Tensor:
    """The `y` of `manylane.solve_ivp`, differentiable by `y0` and `args`.

    The derivatives are forward sensitivities, under the same tolerances. Their cost grows with the number of states and
    parameters that require a gradient, so this suits mechanistic models rather than large networks.
    """

    def is_wanted(value: Any) -> bool:
        return torch.is_grad_enabled() and getattr(value, "requires_grad", False)

    if is_wanted(t_span):
        raise ValueError("the solution cannot be differentiated by its times: detach t_span")
    arguments, stepping = Arguments(args), stepping_of(method, rtol, atol, first_step, max_step, max_steps)
    data = with_items(y0) + arguments.leaves
    call = Call([*data, t_span, torch.empty(0, device="cpu")], backend, threads, False)
    call.choose_dtype(None, data, [t_span], stepping.rtol)
    if isinstance(y0, list | tuple) and any(map(is_wanted, y0)):
        # As `Call.vector` reads such a list, but with its gradients.
        items = [item if is_wanted(item) else call.gathered(as_array(item, "y0")) for item in y0]
        y0 = torch.stack(torch.broadcast_tensors(*items), -1 if len({item.shape for item in items}) > 1 else 0)
    start, times = call.vector(y0, "y0"), times_of(t_span, "t_span")
    states, by_start = start.shape[-1], is_wanted(y0)
    # A parameter that has no effect stands for each start.
    system = trace_system(call, fun, times, start, arguments, spare=int(by_start))
    parameters = arguments.values(call, spare=int(by_start))

    inputs, chosen = ([start], [arguments.parameters - 1] * states) if by_start else ([], [])
    for argument in arguments.varied:
        if is_wanted(argument.given):
            inputs.append(argument.array.reshape(*argument.lane_shape, len(argument.inputs)))
            chosen += [number - 1 - states for number in argument.inputs]
    seeds = call.export(np.eye(len(chosen), states)) if by_start else None
    problem = Problem(call.operand(start), call.operand(parameters), call.operand(times), 0, chosen, seeds)
    solved = call.results(call.run(system.native.solve, problem, stepping))
    return _WithSensitivities.apply(solved, *inputs) if chosen else solved["y"]
