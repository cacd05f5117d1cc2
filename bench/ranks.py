#!/usr/bin/env python3
"""Time a training step whose atoms are shared among the ranks, and count what a rank hands to the collectives.

usage: torchrun --nproc-per-node RANKS ranks.py nccl|gloo ATOMS...
The batch is 8,192 random rows of width 768 over all ranks, on a GPU if there is one, and k is 32. The first rank prints
one JSON object a line.
"""

import json
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

import manylane as ml

ROWS, WIDTH, K = 8192, 768, 32
SETTLING_STEPS, TIMED_STEPS = 10, 9

handed: Counter[str] = Counter()


def counted(collective: Callable[..., Any], position: int) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        handed.update({f"{collective.__name__}_bytes": arguments[position].nbytes, "collectives": 1})
        return collective(*arguments, **options)

    return call


def main() -> None:
    has_gpu = torch.cuda.is_available()
    if has_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    dist.init_process_group(sys.argv[1])
    dist.all_reduce, dist.all_gather = counted(dist.all_reduce, 0), counted(dist.all_gather, 1)
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)
    rows = torch.randn(ROWS // ranks, WIDTH, device="cuda" if has_gpu else "cpu")
    kinds: list[Any] = ["topk", "batchtopk"]
    for atoms, kind in ((int(atoms), kind) for atoms in sys.argv[2:] for kind in kinds):
        trainer, times = ml.sae.Trainer(WIDTH, atoms, K, 10_000, kind, group=dist.group.WORLD), []
        for _ in range(SETTLING_STEPS + TIMED_STEPS):
            handed.clear()
            start = time.perf_counter()
            trainer.step(rows)
            times.append(time.perf_counter() - start)
        if rank == 0:
            case = {"case": f"ranks/{kind}/atoms{atoms}/{sys.argv[1]}{ranks}", "impl": "manylane"}
            ms = round(1e3 * statistics.median(times[SETTLING_STEPS:]), 3)
            device = torch.cuda.get_device_name() if has_gpu else "cpu"
            print(json.dumps(case | {"ms": ms, "on": device} | handed), flush=True)
        del trainer
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
