"""Dictionaries: the trainer, encoding and decoding, against dense NumPy."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sae_support import LIBRARIES, planted, saelens_folder

import manylane as ml
from manylane._libraries import to_host

ROWS = planted(4096)


def trained(kind="topk", convert=np.asarray, steps=200, targets=None, **options):
    trainer = ml.sae.Trainer(32, 40, 2, steps, kind, **options)
    while (step := trainer.steps_done) < steps:
        chosen = slice(step % 16 * 256, step % 16 * 256 + 256)
        trainer.step(convert(ROWS[chosen]), None if targets is None else convert(targets[chosen]))
    return trainer


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("architecture", ["topk", "jumprelu", "jumprelu_skip_transcoder"])
def test_codes_and_outputs_are_those_of_dense_products(tmp_path, architecture, convert):
    w, x = saelens_folder(tmp_path, architecture), ROWS[:60].copy()
    x[7, 3] = np.nan
    h = (x if "W_skip" in w else x - w["b_dec"]).astype(float) @ w["W_enc"] + w["b_enc"]
    floor = np.sort(h)[:, -4:-3] if architecture == "topk" else w["threshold"]
    codes = np.maximum(h, 0) * (h > floor)
    outputs = codes @ w["W_dec"] + w["b_dec"] + (x @ w["W_skip"].T if "W_skip" in w else 0)

    sae, given = pickle.loads(pickle.dumps(ml.sae.load(tmp_path))), convert(x.reshape(6, 10, 32))
    encoding = sae.encode(given)
    assert type(encoding.codes) is type(given) and sae.metadata == {"hook_name": "here"}
    assert_array_equal(to_host(encoding.status).ravel(), np.arange(60) == 7)
    assert_allclose(np.asarray(encoding).reshape(60, -1), codes, atol=1e-5)
    for coded in (encoding, (encoding.indices, encoding.codes), encoding.dense()):
        decoded = sae.decode(coded, rows=None if coded is encoding else given)
        assert type(decoded) is type(given)
        assert_allclose(to_host(decoded).reshape(60, -1), outputs, atol=1e-4)
    assert sae.decode(sae.encode(given[:0])).shape == (0, 10, sae.output_width)


def test_decoding_sees_edited_codes_and_no_index_wraps_round(tmp_path):
    w, sae = saelens_folder(tmp_path, "topk"), ml.sae.load(tmp_path)
    encoding = sae.encode(ROWS[:3])
    encoding.codes[:] = 0
    assert_array_equal(sae.decode(encoding), [w["b_dec"]] * 3)
    decoded = sae.decode((np.array([[1], [2**32 + 1], [-1]]), np.ones((3, 1))))
    assert_allclose(decoded[0], w["b_dec"] + w["W_dec"][1])
    assert np.isnan(decoded[1:]).all()


def test_a_row_with_more_codes_than_room_fails_alone(tmp_path):
    saelens_folder(tmp_path, "jumprelu")
    sae = ml.sae.load(tmp_path)
    whole = sae.encode(ROWS[:50])
    counts = (whole.codes > 0).sum(1)
    room = int(np.median(counts))
    cut = sae.encode(ROWS[:50], max_codes=room)
    assert set(cut.status_names[counts > room]) == {"too many codes"} and np.isnan(cut.codes[counts > room]).all()
    assert_array_equal(cut.dense()[counts <= room], whole.dense()[counts <= room])


@pytest.mark.parametrize("convert", LIBRARIES)
def test_a_normalised_model_decodes_and_is_fine_tuned_in_its_own_units(tmp_path, convert):
    w = saelens_folder(tmp_path, "jumprelu", normalize_activations="constant_norm_rescale")
    scale = np.linalg.norm(ROWS[:256], axis=1, keepdims=True) / 32**0.5
    h = (ROWS[:256] / scale - w["b_dec"]) @ w["W_enc"] + w["b_enc"]
    sae, expected = ml.sae.load(tmp_path), ((h * (h > w["threshold"])) @ w["W_dec"] + w["b_dec"]) * scale
    assert_allclose(to_host(sae.decode(sae.encode(convert(ROWS[:256])))), expected, atol=1e-4)
    tuned = trained(None, convert, init=sae, learning_rate=0.02).model()
    assert tuned.evaluate(100 * ROWS).fvu < 0.3 < sae.evaluate(100 * ROWS).fvu


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("kind", ["topk", "batchtopk", "matryoshka"])
def test_each_kind_learns_logs_exports_and_resumes(tmp_path, kind, convert):
    options = {"heldout": convert(ROWS[:500]), "metadata": {"model_name": "toy"}}
    whole = trained(kind, convert, log=tmp_path / "log", **options)
    whole.save(tmp_path / "export", format="saelens")
    sae = ml.sae.load(tmp_path / "export")
    figures, last = sae.evaluate(ROWS[:500]), json.loads((tmp_path / "log").read_text().splitlines()[-1])
    assert figures.fvu < 0.25 and abs(figures.mean_active - 2) < 0.2 and sae.metadata["model_name"] == "toy"
    assert whole.heldout_fvu[-1] == (200, last["heldout_fvu"]) and abs(last["heldout_fvu"] - figures.fvu) < 1e-4

    half = ml.sae.Trainer(32, 40, 2, 200, kind, resume=tmp_path / "half", **options)
    for step in range(77):
        half.step(convert(ROWS[step % 16 * 256 :][:256]))
    half.save(tmp_path / "half")
    resumed = trained(kind, convert, resume=tmp_path / "half", **options)
    assert pickle.dumps(resumed.model()) == pickle.dumps(whole.model())
    assert resumed.heldout_fvu == whole.heldout_fvu


def test_fine_tuning_starts_from_the_model_and_keeps_its_metadata(tmp_path):
    saelens_folder(tmp_path, "jumprelu_skip_transcoder")
    sae, targets = ml.sae.load(tmp_path), np.tanh(ROWS[:, :20])
    before = sae.evaluate(ROWS, targets)
    trainer = ml.sae.Trainer(32, 40, round(before.mean_active), 10_000, init=tmp_path, metadata={"layer": 3})
    assert trainer.step(ROWS, targets) == pytest.approx(before.fvu, rel=0.05)
    assert_allclose(trainer.model().decode(sae.encode(ROWS[:9])), sae.decode(sae.encode(ROWS[:9])), atol=1e-3)
    assert trainer.model().metadata.items() >= {"hook_name": "here", "layer": 3}.items()


def test_features_come_from_arrays_and_from_shards(tmp_path):
    sae = trained(steps=20).model()
    for number, shard in enumerate(np.split(ROWS, [100, 3000])):
        np.save(tmp_path / f"{number}.npy", shard)
    dense = sae.encode(ROWS).dense()
    for features in (sae.features(ROWS.reshape(64, 64, 32), top=3), sae.features(tmp_path, top=3)):
        assert_array_equal(features.frequency, (dense > 0).mean(0))
        assert_array_equal(features.top_codes, -np.sort(-dense.T)[:, :3])
        assert_array_equal(features.top_rows, np.where(features.top_codes > 0, np.argsort(-dense.T)[:, :3], -1))


def test_bad_input_is_refused_by_name(tmp_path):
    trainer, bad = ml.sae.Trainer(32, 40, 2, 2), ROWS[:9].copy()
    bad[4, 1] = np.inf
    for call, error, cause in [
        (lambda: trainer.save(tmp_path), ValueError, "until its first step"),
        (lambda: trainer.step(bad), ValueError, "row 4 has inf in column 1"),
        (lambda: trainer.step(ROWS[:, :16]), ValueError, r"must be \(..., 32\)"),
        (lambda: trainer.step(ROWS, ROWS[1:]), ValueError, "a target for each row"),
        (lambda: trainer.step("rows"), TypeError, "x must hold real numbers"),
        (lambda: ml.sae.Trainer(32, 40, 2, 2, skip=True).step(ROWS), ValueError, "needs targets"),
        (lambda: ml.sae.Trainer(32, 40, 2, 2, "gated"), ValueError, "kind is 'gated'"),
        (lambda: ml.sae.Trainer(32, 40, 2, 2, widths=[9, 3]), ValueError, "widths must ascend"),
        (lambda: ml.sae.Trainer(32, 40, 41, 2), ValueError, "k must not exceed"),
        (lambda: ml.sae.Trainer(32, 40, 2, 2, group=2), TypeError, "group must be"),
        (lambda: ml.sae.Trainer(32, 50, 2, 2, init=trained(steps=1).model()), ValueError, "initial model has 40 atoms"),
        (lambda: trained("batchtopk", steps=1).save(tmp_path, "sparsify"), ValueError, "cannot express"),
        (lambda: ml.sae.load(tmp_path / "nothing"), ValueError, "no such checkpoint"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert trainer.steps_done == 0 and 0 < trainer.step(ROWS) < 1


@pytest.mark.gpu
def test_rows_on_a_gpu_stay_there_and_follow_its_stream():
    import torch

    on_gpu = torch.from_numpy(ROWS).cuda()
    plain, delayed = (ml.sae.Trainer(32, 40, 2, 1000, "batchtopk") for _ in range(2))
    losses = [plain.step(on_gpu * (1 + step)) for step in range(3)]
    with torch.cuda.stream(torch.cuda.Stream()):
        for step, expected in enumerate(losses):
            torch.cuda._sleep(50_000_000)
            assert delayed.step(on_gpu * (1 + step)) == expected
    assert plain.step(ROWS) == delayed.step(on_gpu)
