"""Routing and training with the atoms shared among real processes of torch.distributed, on the loopback address."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from sae_support import planted

import manylane as ml

PROGRAM = Path(__file__).with_name("ranks_program.py")
KINDS = ["topk", "batchtopk"]
HELDOUT = planted(4096, width=64, atoms=300, k=6, noise=0.05, seed=1)


def launch(size, folder, *jobs, backend="gloo", device="cpu"):
    """Each rank's exit status and errors. No launcher is there to end the others when one dies."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    common = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(size), "OMP_NUM_THREADS": "1"}
    common |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, PROGRAM, backend, device, folder, *map(json.dumps, jobs)]
    ranks = [
        subprocess.Popen(command, env=os.environ | common | {"RANK": str(rank)}, stderr=subprocess.PIPE, text=True)
        for rank in range(size)
    ]
    try:
        errors = [rank.communicate(timeout=240)[1] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    return [(rank.returncode, error) for rank, error in zip(ranks, errors, strict=True)]


def succeed(*arguments, **options):
    for status, errors in launch(*arguments, **options):
        assert status == 0, errors


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize(
    ("alone", "device"), [("gloo", "cpu"), pytest.param("nccl", "cuda", marks=pytest.mark.gpu, id="gpu")]
)
def test_two_ranks_do_what_one_does_and_outlive_a_kill(tmp_path, alone, device):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "config.json").write_text("{}")
    runs = [["train", kind, f"{kind}-{name}", stop] for kind in KINDS for name, stop in [("two", 300), ("mixed", 100)]]
    # The last job ends with a rank killed, 50 steps after a checkpoint.
    jobs = [
        ["route"],
        ["refuse"],
        *runs,
        ["train", "topk", "topk-broken", 200],
        ["train", "batchtopk", "batchtopk-broken", 300, 150],
    ]
    (status, errors), (killed, _) = launch(2, tmp_path, *jobs, device=device)
    assert killed < 0 and status == 1 and "RuntimeError" in errors and "trainer.step" in errors, errors

    succeed(2, tmp_path, *(["train", kind, f"{kind}-broken"] for kind in KINDS), device=device)
    jobs = [["route"], *(["train", kind, f"{kind}-{name}"] for kind in KINDS for name in ("one", "mixed"))]
    succeed(1, tmp_path, *jobs, *[["traffic"]] * (device == "cuda"), backend=alone, device=device)
    for kind in KINDS:
        assert files(tmp_path / f"{kind}-broken") == files(tmp_path / f"{kind}-two")
        one, two, mixed = (
            ml.sae.load(tmp_path / f"{kind}-{name}").evaluate(HELDOUT).fvu for name in ("one", "two", "mixed")
        )
        assert one < 0.5 and [two, mixed] == pytest.approx([one, one], rel=0.01), kind
