#!/usr/bin/env python3
"""Time routing and a training step on the CPU, as NumPy and PyTorch users would write them.

usage: cpu_dictionary.py [--threads N] [route] [train]
Prints one JSON object a line, with the case names of the `route` and `train` bench groups.
PyTorch is timed if it is installed.
"""

import argparse
import importlib
import importlib.util
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

ROUTES = [(2048, 768, 32768, 1, 32), (2048, 768, 32768, 4, 16), (256, 64, 16384, 2, 6)]


def report(case: str, impl: str, run: Callable[[], object], repeats: int) -> None:
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e3)
    print(json.dumps({"case": case, "impl": impl, "ms": round(statistics.median(times[1:]), 4)}), flush=True)


def numpy_route(np: Any, x: Any, dictionary: Any, b: int, k: int) -> Any:
    z = x @ dictionary.T
    if b == 1:
        gates = np.abs(z, out=z)
    else:
        # Squared gates rank alike, and adding slices beats a reduction over a short axis.
        squares = np.square(z, out=z)
        gates = squares[:, 0::b] + squares[:, 1::b]
        for atom in range(2, b):
            gates += squares[:, atom::b]
    return np.argpartition(gates, -k, axis=1)[:, -k:]


def torch_route(torch: Any, x: Any, dictionary: Any, b: int, k: int) -> Any:
    z = x @ dictionary.T
    gates = z.abs_() if b == 1 else torch.linalg.vector_norm(z.view(len(x), -1, b), dim=2)
    return gates.topk(k, dim=1).indices


def route(np: Any, torch: Any) -> None:
    rng = np.random.default_rng(0)
    for m, p, atoms, b, k in ROUTES:
        x, dictionary = rng.standard_normal((m, p), np.float32), rng.standard_normal((atoms, p), np.float32)
        dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
        case = f"route/m{m}/p{p}/atoms{atoms}/b{b}/k{k}"
        report(case, "numpy", partial(numpy_route, np, x, dictionary, b, k), 5)
        if torch:
            tensors = torch.from_numpy(x), torch.from_numpy(dictionary)
            report(case, "torch-fp32", partial(torch_route, torch, *tensors, b, k), 5)


def train(torch: Any) -> None:
    m, p, atoms, k = 8192, 768, 32768, 32
    functional, x = torch.nn.functional, torch.randn(m, p)
    start = functional.normalize(torch.randn(atoms, p), dim=1)
    encoder, decoder = start.clone().requires_grad_(), start.clone().requires_grad_()
    bias, offset = (torch.zeros(n, requires_grad=True) for n in (atoms, p))
    adam = torch.optim.Adam([encoder, decoder, bias, offset], 1e-4, fused=True)

    def step(bf16: bool) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            codes, chosen = functional.linear(x - offset, encoder, bias).topk(k, sorted=False)
        fitted = functional.embedding_bag(chosen, decoder, per_sample_weights=codes.float().relu(), mode="sum")
        (fitted + offset - x).square().mean().backward()
        adam.step()
        adam.zero_grad()
        with torch.no_grad():
            decoder.div_(decoder.norm(dim=1, keepdim=True))

    case = f"train/m{m}/p{p}/atoms{atoms}/k{k}"
    report(case, "torch-fp32", partial(step, False), 3)
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        report(case, "torch-bf16", partial(step, True), 3)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time NumPy and PyTorch on the CPU dictionary cases.")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("groups", nargs="*", default=["route", "train"])
    args = parser.parse_args()
    # The libraries read these when they are first imported.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = str(args.threads)
    np = importlib.import_module("numpy")
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    print(json.dumps({"threads": args.threads, "numpy": np.__version__, "torch": torch and torch.__version__}))
    if "route" in args.groups:
        route(np, torch)
    if "train" in args.groups and torch:
        train(torch)


if __name__ == "__main__":
    main()
