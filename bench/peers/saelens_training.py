#!/usr/bin/env python3
"""Compare BatchTopK or Matryoshka on held-out rows: SAELens at several learning rates, or checkpoints.

usage: saelens_training.py TRAIN.npy HELDOUT.npy KIND RATE...
       saelens_training.py TRAIN.npy HELDOUT.npy score FOLDER...

SAELens gets the batch, the steps and the schedule of `manylane train --atoms 2048 --k 32`, and rows that are centred
and scaled. `score` takes folders from `manylane export --format saelens`. Every model is scored under the one
threshold that leaves the held-out rows 32 codes on average. Prints one JSON object a line. Needs sae-lens.
"""

import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import sae_lens
import torch
from sae_lens.config import SAETrainerConfig
from sae_lens.training.sae_trainer import SAETrainer
from torch import Tensor

ATOMS, K, EPOCHS, STEPS_IN_AN_EPOCH = 2048, 32, 4, 256
WIDTHS = [ATOMS // 16, ATOMS // 4, ATOMS]


@torch.no_grad()
def unexplained_variance(sae: Any, rows: Tensor) -> dict[str, float]:
    """With all atoms, and with the first few that a Matryoshka level has."""
    codes = sae.encode_with_hidden_pre(rows)[1] if hasattr(sae, "training_forward_pass") else None
    codes = (rows - sae.b_dec) @ sae.W_enc + sae.b_enc if codes is None else codes
    codes = codes * (codes >= codes.flatten().topk(K * len(rows)).values[-1])
    variance = (rows - rows.mean(0)).square().sum()
    errors = {width: sae.decode(codes * (torch.arange(ATOMS) < width)) - rows for width in WIDTHS}
    return {f"fvu_{width}": round(float(error.square().sum() / variance), 4) for width, error in errors.items()}


def train(kind: str, rate: float, rows: Tensor) -> Any:
    torch.manual_seed(0)
    sizes = {"d_in": rows.shape[1], "d_sae": ATOMS, "k": K}
    if kind == "matryoshka":
        config = sae_lens.MatryoshkaBatchTopKTrainingSAEConfig(**sizes, matryoshka_widths=WIDTHS)
        sae = sae_lens.MatryoshkaBatchTopKTrainingSAE(config)
    else:
        sae = sae_lens.BatchTopKTrainingSAE(sae_lens.BatchTopKTrainingSAEConfig(**sizes))
    steps, batch = EPOCHS * STEPS_IN_AN_EPOCH, len(rows) // STEPS_IN_AN_EPOCH

    def batches() -> Iterator[Tensor]:
        while True:
            yield from (rows[chosen] for chosen in torch.randperm(len(rows)).split(batch))

    settings = SAETrainerConfig(
        total_training_samples=steps * batch,
        train_batch_size_samples=batch,
        lr=rate,
        lr_end=0.0,
        lr_warm_up_steps=steps // 20,
        lr_decay_steps=steps // 2,
        dead_feature_window=steps // 32,
    )
    return SAETrainer(settings, sae, batches()).fit()


def main() -> None:
    train_file, heldout_file, kind, *choices = sys.argv[1:]
    rows, heldout = (torch.from_numpy(np.load(file)).float() for file in (train_file, heldout_file))
    mean = rows.mean(0)
    scale = rows.sub_(mean).square().mean().sqrt()
    rows /= scale
    for choice in choices:
        if kind == "score":
            result = {"folder": choice} | unexplained_variance(sae_lens.SAE.load_from_disk(choice), heldout)
        else:
            start = time.perf_counter()
            sae = train(kind, float(choice), rows)
            result = {"kind": kind, "rate": float(choice), "seconds": round(time.perf_counter() - start)}
            result |= unexplained_variance(sae, (heldout - mean) / scale)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
