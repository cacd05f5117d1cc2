"""Losses and gradients beside those that SAELens, sparsify and dictionary_learning computed."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sae_support import read_safetensors

import manylane as ml

pytestmark = pytest.mark.skipif("MANYLANE_DATA" not in os.environ, reason="needs the folder that MANYLANE_DATA names")


def first_step(name, folder, target=None):
    """The peer's folder, the log's line, and the gradients of the mean over rows of the squared errors."""
    source = Path(os.environ["MANYLANE_DATA"], "more_checkpoints", name)
    trainer = ml.sae.Trainer(16, 64, 4, 10_000, init=source, log=folder / "log")
    trainer.step(np.load(source / "input.npy"), None if target is None else np.load(source / target))
    trainer.save(folder)
    config = json.loads((folder / "config.json").read_text())
    # After one step, a first moment is a tenth of the gradient, which is in units of the variance.
    scale = 10 * config["training"]["state"]["variance"]
    moments = {name: scale * values for name, values in read_safetensors(folder / config["optimiser"]).items()}
    atoms = moments["atom_moments"]
    gradients = atoms[:, 0], moments["bias_moments"][:, 0], atoms[:, 2], moments["offset_moments"][:, 0]
    return source, json.loads((folder / "log").read_text()), gradients


def assert_near(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, atol=1e-5 * abs(theirs).max())


def across(gradient, directions):
    return gradient - (gradient * directions).sum(1, keepdims=True) * directions


@pytest.mark.parametrize("name", ["saelens_batchtopk/training", "saelens_matryoshka/training"])
def test_saelens(name, tmp_path):
    source, entry, gradients = first_step(name, tmp_path)
    theirs, w = read_safetensors(source / "gradients.safetensors"), read_safetensors(source / "sae_weights.safetensors")
    assert entry["loss"] == pytest.approx(np.load(source / "loss.npy"), rel=1e-5)
    # Our first threshold is the least code kept. SAELens moves its own a hundredth of the way there.
    moved = 0.99 * w["topk_threshold"] + 0.01 * entry["threshold"]
    assert moved == pytest.approx(np.load(source / "next_threshold.npy"), rel=1e-6)
    # Loading moves the decoder's lengths into the encoder.
    lengths = np.linalg.norm(w["W_dec"], axis=1, keepdims=True)
    by_decoder = lengths * across(theirs["W_dec"], w["W_dec"] / lengths)
    assert_near(gradients, [theirs["W_enc"].T / lengths, theirs["b_enc"] / lengths[:, 0], by_decoder, theirs["b_dec"]])


def test_dictionary_learning(tmp_path):
    source, entry, gradients = first_step("dl_batchtopk", tmp_path)
    theirs, decoder = read_safetensors(source / "gradients.safetensors"), ml.sae.load(source).decoder
    assert entry["loss"] == pytest.approx(np.load(source / "loss.npy"), rel=1e-5)
    is_unit = np.allclose(np.linalg.norm(decoder, axis=1), 1)
    by_decoder = across(theirs["decoder.weight"].T, decoder) if is_unit else theirs["decoder.weight"].T
    assert_near(gradients, [theirs["encoder.weight"], theirs["encoder.bias"], by_decoder, theirs["b_dec"]])


def test_sparsify(tmp_path):
    source, entry, gradients = first_step("sparsify_transcoder", tmp_path, "target.npy")
    assert entry["fvu"] == pytest.approx(np.load(source / "loss.npy"), rel=1e-5)
    variance, mean = np.load(source / "target.npy").var(0).sum(), np.load(source / "input.npy").mean(0)
    theirs = {name: variance * values for name, values in read_safetensors(source / "gradients.safetensors").items()}
    # Training takes the mean off a transcoder's rows, and makes up for that in the bias.
    by_encoder = theirs["encoder.weight"] - theirs["encoder.bias"][:, None] * mean
    assert_near(gradients, [by_encoder, theirs["encoder.bias"], theirs["W_dec"], theirs["b_dec"]])
