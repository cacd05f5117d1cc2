"""The sparse halves of a TopK autoencoder, which PyTorch can differentiate. No dense matrix of codes is ever made."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd.function import once_differentiable

from . import _native
from ._call import FLOAT32, INT32, Backend, Call, Results, count
from ._libraries import library_of

Options = tuple[Backend, int | None]


def _run(product: Callable[..., Any], options: Options, lanes: int, *arguments: Any) -> Results:
    call = Call(arguments, *options, False)
    call.dtype, call.lane_shape = FLOAT32, (lanes,)
    exported = (
        call.export(each, FLOAT32 if each.is_floating_point() else INT32) if isinstance(each, torch.Tensor) else each
        for each in arguments
    )
    return call.results(call.run(product, *exported))


def _owned(result: torch.Tensor) -> torch.Tensor:
    """A result on a GPU is lent to one stream. What a user gets must be PyTorch's own, which any stream may use."""
    return result.clone() if result.is_cuda else result


def _transposed(matrix: torch.Tensor, options: Options) -> torch.Tensor:
    """A contiguous transpose in float32, which takes half of PyTorch's time. It is made where `matrix` is."""
    out = matrix.new_empty(matrix.shape[::-1], dtype=torch.float32)
    _run(_native.transpose, ("cuda" if matrix.is_cuda else "cpu", options[1]), len(out), matrix, out)
    return out


class _TopK(torch.autograd.Function):
    """For a matrix of rows."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor, k: int, options: Options
    ) -> tuple[torch.Tensor, torch.Tensor]:
        ctx.options, ctx.has_rows_of_atoms = options, weights.T.is_contiguous()
        atoms = weights.T if ctx.has_rows_of_atoms else _transposed(weights, options)
        routed = _run(_native.top_k, options, len(x), x, atoms, bias, k)
        indices, values = routed["indices"].long(), routed["values"].clamp(min=0)
        ctx.save_for_backward(x, atoms if ctx.needs_input_grad[0] else None, routed["indices"], values > 0)
        ctx.atoms = len(atoms)
        ctx.mark_non_differentiable(indices)
        ctx.set_materialize_grads(False)
        return indices, values

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: None, by_values: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        x, atoms, indices, is_positive = ctx.saved_tensors
        by_x = by_weights = by_bias = None
        if by_values is not None:
            slopes = torch.where(is_positive, by_values, 0.0)
            if any(ctx.needs_input_grad[1:3]):
                sums = _run(_native.accumulate, ctx.options, ctx.atoms, indices, slopes, x, ctx.atoms)
                by_atoms, by_bias = sums["sums"], _owned(sums["totals"])
                by_weights = _owned(by_atoms.T) if ctx.has_rows_of_atoms else _transposed(by_atoms, ctx.options)
            if ctx.needs_input_grad[0]:
                by_x = _owned(_run(_native.decode, ctx.options, len(x), indices, slopes, atoms)["rows"])
        return by_x, by_weights, by_bias, None, None


class _Decode(torch.autograd.Function):
    """For matrices of indices and values."""

    @staticmethod
    def forward(
        ctx: Any, indices: torch.Tensor, values: torch.Tensor, atoms: torch.Tensor, options: Options
    ) -> torch.Tensor:
        ctx.save_for_backward(indices, values, atoms)
        ctx.options = options
        return _owned(_run(_native.decode, options, len(indices), indices, values, atoms)["rows"])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_rows: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        indices, values, atoms = ctx.saved_tensors
        by_values = by_atoms = None
        if ctx.needs_input_grad[1]:
            projected = _run(_native.project, ctx.options, len(indices), indices, by_rows, atoms)
            by_values = _owned(projected["values"])
        if ctx.needs_input_grad[2]:
            sums = _run(_native.accumulate, ctx.options, len(atoms), indices, values, by_rows, len(atoms))
            by_atoms = _owned(sums["sums"])
        return None, by_values, by_atoms, None


def _check_floats(**tensors: Any) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point():
            raise TypeError(f"{name} must be a tensor of floating-point numbers")
    if len({tensor.device for tensor in tensors.values()}) > 1:
        raise ValueError(f"{', '.join(tensors)} must be on one device")


def topk_encode(
    x: torch.Tensor,
    W_enc: torch.Tensor,
    b_enc: torch.Tensor | None,
    k: int,
    *,
    backend: Backend = "auto",
    threads: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The indices and values of the `k` largest of `relu(x @ W_enc + b_enc)`, largest first, as (..., k).

    `x` is (..., width) and `W_enc` is (width, atoms), so pass `linear.weight.T`, which is not copied. The values are
    float32 and exact in it, and differentiable by `x`, `W_enc` and `b_enc`. A row that is not finite gets -1 and NaN,
    as do all rows if a weight is not.
    """
    _check_floats(x=x, W_enc=W_enc, **({} if b_enc is None else {"b_enc": b_enc}))
    bias = W_enc.new_zeros(W_enc.shape[1:]) if b_enc is None else b_enc
    if W_enc.ndim != 2 or x.shape[-1:] != W_enc.shape[:1] or bias.shape != W_enc.shape[1:] or not W_enc.numel():
        shapes = f"x, W_enc and b_enc have the shapes {tuple(x.shape)}, {tuple(W_enc.shape)} and {tuple(bias.shape)}"
        raise ValueError(f"{shapes}, but must be (..., width), (width, atoms) and (atoms,)")
    if count(k, "k") > W_enc.shape[1]:
        raise ValueError(f"k is {k}, but there are only {W_enc.shape[1]} atoms")
    indices, values = _TopK.apply(x.reshape(-1, x.shape[-1]), W_enc, bias, count(k, "k"), (backend, threads))
    return indices.reshape(*x.shape[:-1], k), values.reshape(*x.shape[:-1], k)


def sparse_decode(
    indices: torch.Tensor,
    values: torch.Tensor,
    W_dec: torch.Tensor,
    *,
    backend: Backend = "auto",
    threads: int | None = None,
) -> torch.Tensor:
    """Each row's sum of `values` times the rows of `W_dec` that its `indices` name, as (..., width), in float32.

    `indices` and `values` are (..., k), and `W_dec` is (atoms, width). It is differentiable by `values` and `W_dec`.
    A row with an index that is negative or past the last atom is NaN.
    """
    _check_floats(values=values, W_dec=W_dec)
    if not isinstance(indices, torch.Tensor) or indices.is_floating_point() or indices.dtype == torch.bool:
        raise TypeError("indices must be a tensor of integers")
    if indices.shape != values.shape or 0 in (indices.ndim, *indices.shape[-1:], W_dec.numel()) or W_dec.ndim != 2:
        shapes = f"{tuple(indices.shape)}, {tuple(values.shape)} and {tuple(W_dec.shape)}"
        raise ValueError(
            f"indices, values and W_dec have the shapes {shapes}, but must be (..., k) twice and (atoms, width)"
        )
    *lanes, k = indices.shape
    bounded = library_of(indices).bounded_indices(indices.reshape(-1, k).to(values.device), len(W_dec))
    return _Decode.apply(bounded, values.reshape(-1, k), W_dec, (backend, threads)).reshape(*lanes, W_dec.shape[1])
