"""What each rank of `test_ranks.py` runs: ranks_program.py BACKEND DEVICE FOLDER JOB..."""

import json
import os
import signal
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from sae_support import planted

import manylane as ml

BACKEND, DEVICE, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
STEPS, BATCH = 300, 256
ROWS = torch.from_numpy(planted(32 * BATCH, width=64, atoms=300, k=6, noise=0.05)).to(DEVICE)


def own(values, skew=1):
    """This rank's part. With a skew, the first rank's is the smallest."""
    first, end = (round(len(values) * ((RANK + side) / SIZE) ** skew) for side in (0, 1))
    return values[first:end]


def route():
    rng = np.random.default_rng(0)
    rows, atoms = rng.normal(size=(41, 16)).astype("f4"), np.tile(rng.normal(size=(9, 16)).astype("f4"), (4, 1))
    rows[3, 2], rows[30] = np.nan, 0
    for convert in (np.asarray, lambda array: torch.tensor(array, device=DEVICE)):
        for block, k, skew in [(1, 5, 1), (2, 7, 2), (1, 50, 9)]:
            shard = convert(own(atoms.reshape(-1, block, 16), skew).reshape(-1, 16))
            shared = ml.route(convert(own(rows, skew)), shard, k, block=block, group=dist.group.WORLD)
            alone = ml.route(own(rows, skew), atoms, k, block=block, backend="cpu")
            for name in ("indices", "gates", "codes", "status"):
                found = getattr(shared, name)
                assert type(found) is type(shard)
                np.testing.assert_array_equal(torch.as_tensor(found).cpu(), getattr(alone, name), strict=True)


def train(kind, name, stop=STEPS, dies_at=None):
    trainer = ml.sae.Trainer(64, 301, 6, STEPS, kind, group=dist.group.WORLD, resume=FOLDER / name, threads=1)
    while (step := trainer.steps_done) < stop:
        if step == dies_at and RANK == SIZE - 1:
            os.kill(os.getpid(), signal.SIGKILL)
        trainer.step(own(ROWS[step % 32 * BATCH :][:BATCH], 2))
        if trainer.steps_done % 100 == 0:
            trainer.save(FOLDER / name)


def first_step(k=6, group=dist.group, **options):
    trainer = ml.sae.Trainer(64, 301, k, STEPS, group=group and group.WORLD, **options)
    return trainer, trainer.step(own(ROWS[:BATCH]) if group else ROWS[:BATCH])


def refuse():
    first_step(log=FOLDER / "log.jsonl" if RANK == 0 else None)[0].save(FOLDER / "first")
    np.testing.assert_allclose(first_step(k=3)[1], first_step(k=3, group=None)[1], rtol=1e-4)
    trainer, rows = ml.sae.Trainer(64, 301, 6, STEPS, group=dist.group.WORLD), own(ROWS[:BATCH]).clone()
    rows[0, 0] = torch.nan if RANK == SIZE - 1 else 0
    for call, cause in [
        (lambda: trainer.step(rows), "has NaN in column 0"),
        (lambda: trainer.step(rows.nan_to_num()) and trainer.save(FOLDER / "taken"), "rank could not|another program"),
        (lambda: first_step(seed=RANK), "the same options"),
        (lambda: first_step(k=6 + RANK), "the same options"),
        (lambda: first_step(heldout=ROWS[:9] if RANK == 0 else None), "all ranks must hold out"),
        (lambda: first_step(log=FOLDER), "could not open the log|directory"),
        (lambda: first_step(resume=FOLDER / ("first" if RANK == 0 else "none")), "taken different steps"),
        (lambda: ml.route(ROWS[:4], ROWS[:8], 2, block=1 + RANK, group=dist.group.WORLD), "agree on block"),
        (lambda: ml.route(ROWS[:4], rows[:8], 2, group=dist.group.WORLD), "rank 1 could not|finite|NaN"),
    ]:
        np.testing.assert_raises_regex(ValueError, cause, call)


def traffic():
    """The most bytes that any copy between the host and the GPU moves in some steps."""
    trainer, rows = ml.sae.Trainer(64, 4096, 6, 100_000, "batchtopk", group=dist.group.WORLD), ROWS[:2048]
    trainer.step(rows)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(3):
            trainer.step(rows)
            ml.route(rows, ROWS[:999], 4, group=dist.group.WORLD)
    profile.export_chrome_trace(str(FOLDER / "trace.json"))
    events = json.loads((FOLDER / "trace.json").read_text())["traceEvents"]
    copies = [
        event["args"]["bytes"] for event in events if event.get("cat") == "gpu_memcpy" and "DtoD" not in event["name"]
    ]
    assert 0 < max(copies) <= rows.nbytes / 16, max(copies)


dist.init_process_group(BACKEND, timeout=timedelta(seconds=60))
RANK, SIZE = dist.get_rank(), dist.get_world_size()
for job in sys.argv[4:]:
    name, *arguments = json.loads(job)
    globals()[name](*arguments)
dist.destroy_process_group()
