"""Rows, checkpoints and array libraries for the tests of dictionaries."""

import importlib
import json

import numpy as np
import pytest


def _converter(module, function, **options):
    return lambda array: getattr(importlib.import_module(module), function)(array, **options)


LIBRARIES = [
    pytest.param(np.asarray, id="numpy"),
    pytest.param(_converter("torch", "tensor"), id="torch"),
    pytest.param(_converter("jax.numpy", "asarray"), id="jax"),
    pytest.param(_converter("torch", "tensor", device="cuda"), id="torch-gpu", marks=pytest.mark.gpu),
    pytest.param(_converter("cupy", "asarray"), id="cupy", marks=pytest.mark.gpu),
]


def planted(rows, width=32, atoms=24, k=2, noise=0.02, seed=0):
    """Rows that are each a positive sum of `k` of some unit atoms."""
    directions = np.random.default_rng(0).normal(size=(atoms, width))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    rng = np.random.default_rng([1, seed])
    chosen = rng.random((rows, atoms)).argsort()[:, :k]
    clean = (rng.uniform(0.5, 1.5, (rows, k, 1)) * directions[chosen]).sum(1)
    return (clean + noise * rng.normal(size=clean.shape)).astype(np.float32)


def read_safetensors(path):
    contents = path.read_bytes()
    start = 8 + int.from_bytes(contents[:8], "little")
    entries = {name: entry for name, entry in json.loads(contents[8:start]).items() if name != "__metadata__"}
    types = {"F32": "<f4", "F64": "<f8", "I32": "<i4", "I64": "<i8"}
    return {
        name: np.frombuffer(contents[start:][slice(*entry["data_offsets"])], types[entry["dtype"]]).reshape(
            entry["shape"]
        )
        for name, entry in entries.items()
    }


def saelens_folder(folder, architecture, **settings):
    """Writes random weights for 40 atoms of width 32, and returns them."""
    rng, output_width = np.random.default_rng(2), 20 if "transcoder" in architecture else 32
    shapes = {"W_enc": (32, 40), "b_enc": (40,), "W_dec": (40, output_width), "b_dec": (output_width,)}
    weights = {name: 0.2 * rng.normal(size=shape) for name, shape in shapes.items()}
    weights |= {"threshold": rng.uniform(0.2, 0.6, 40)} if "jumprelu" in architecture else {}
    weights |= {"W_skip": 0.1 * rng.normal(size=(20, 32))} if "skip" in architecture else {}
    weights, header, end = {name: values.astype("<f4") for name, values in weights.items()}, {}, 0
    for name, values in weights.items():
        header[name] = {"dtype": "F32", "shape": values.shape, "data_offsets": [end, end := end + values.nbytes]}
    text = json.dumps(header).encode()
    values = b"".join(map(np.ndarray.tobytes, weights.values()))
    (folder / "sae_weights.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + values)
    config = {"architecture": architecture, "d_in": 32, "d_sae": 40, "d_out": output_width, "k": 3}
    metadata = {"sae_lens_version": "6.0.0", "hook_name": "here"}
    (folder / "cfg.json").write_text(json.dumps(config | settings | {"metadata": metadata}))
    return weights
