"""`topk_encode` and `sparse_decode`, against PyTorch's dense products in float64."""

import pytest
import torch
from torch.testing import assert_close

import manylane as ml

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def parameters(device, width=36, atoms=500):
    torch.manual_seed(0)
    # With this bias, some rows have fewer than k positive codes.
    tensors = (
        torch.randn(5, 14, width),
        torch.randn(width, atoms) / 6,
        torch.randn(atoms) / 9 - 2,
        torch.randn(atoms, 21),
    )
    return [tensor.to(device).requires_grad_() for tensor in tensors]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_values_and_gradients(device, is_transposed):
    ours = x, w_enc, b_enc, w_dec = parameters(device)
    indices, values = ml.torch.topk_encode(x, w_enc.T.contiguous().T if is_transposed else w_enc, b_enc, 9)
    output = ml.torch.sparse_decode(indices, values, w_dec)

    theirs = x, w_enc, b_enc, w_dec = [tensor.detach().double().requires_grad_() for tensor in ours]
    best = (x @ w_enc + b_enc).topk(9)
    expected = (best.values.relu()[..., None] * w_dec[best.indices]).sum(-2)
    assert torch.equal(indices, best.indices) and 0 < (values == 0).sum() < values.numel() / 2
    assert_close(output, expected.float())
    (output.sin().sum() + values.square().sum()).backward()
    (expected.sin().sum() + best.values.relu().square().sum()).backward()
    for own, other in zip(ours, theirs, strict=True):
        assert_close(own.grad, other.grad.float(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_empty_batches_and_bad_rows(device):
    x, w_enc, b_enc, w_dec = (tensor.detach().bfloat16().requires_grad_() for tensor in parameters(device))
    spoiled = x.clone()
    spoiled[0, 0, 0] = torch.nan
    with torch.autocast(device, torch.bfloat16):
        indices, values = ml.torch.topk_encode(spoiled, w_enc, None, 3)
        output = ml.torch.sparse_decode(indices, values, w_dec)
    assert (indices[0, 0] == -1).all() and output[0, 0].isnan().all() and output.flatten(0, 1)[1:].isfinite().all()
    output[1:].sum().backward()
    assert w_enc.grad.dtype == torch.bfloat16 and w_enc.grad.isfinite().all() and w_dec.grad.isfinite().all()
    assert x.grad.flatten(0, 1)[1:].isfinite().all()
    assert ml.torch.sparse_decode(*ml.torch.topk_encode(x[:0], w_enc, b_enc, 3), w_dec).shape == (0, 14, 21)
    assert ml.torch.topk_encode(x, w_enc, b_enc.index_fill(0, indices[1, 0], torch.nan), 3)[1].isnan().all()
    assert ml.torch.sparse_decode(indices[1] + 2**32, values[1], w_dec).isnan().all()


def test_bad_shapes_are_refused():
    x, w_enc, b_enc, w_dec = parameters("cpu")
    with pytest.raises(ValueError, match=r"\(width, atoms\)"):
        ml.torch.topk_encode(x, w_enc.T, b_enc, 3)
    with pytest.raises(ValueError, match="only 500 atoms"):
        ml.torch.topk_encode(x, w_enc, b_enc, 501)
    with pytest.raises(TypeError, match="tensor of integers"):
        ml.torch.sparse_decode(x, x, w_dec)


@pytest.mark.gpu
def test_queued_work_follows_the_stream_and_holds_no_memory():
    def gradients(delay):
        tensors = x, w_enc, b_enc, w_dec = parameters("cuda")
        for _ in range(4):
            torch.cuda._sleep(delay)
            # The temporaries are freed, and their memory written again, while the work is still queued.
            ml.torch.sparse_decode(
                *ml.torch.topk_encode(2 * x, 2 * w_enc, b_enc, 9), 2 * w_dec
            ).square().sum().backward()
            [torch.full_like(tensor, torch.nan) for tensor in tensors]
        return [tensor.grad.cpu() for tensor in tensors]

    expected, before = gradients(0), torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert all(map(torch.equal, gradients(20_000_000), expected))
    assert torch.cuda.memory_allocated() <= before
