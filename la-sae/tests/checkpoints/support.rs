//! Small checkpoints and rows.

use std::path::{Path, PathBuf};

use la_cpu::Cpu;
use la_io::{OutputDir, Tensor};
use la_sae::Model;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const SPARSIFY: &str = "sae.safetensors";
const SAELENS: &str = "sae_weights.safetensors";

/// Three atoms of width two. The row (3, 1) has products 3, 2 and −4 with the encoder's.
pub fn folder(weights: &str, config: &Value, extra: &[(&str, [f32; 3])]) -> TempDir {
    let folder = tempdir().unwrap();
    let mut tensors = match weights {
        SPARSIFY => vec![
            Tensor::new("encoder.weight", &[3, 2], &[1.0, 0.0, 0.0, 2.0, -1.0, -1.0]),
            Tensor::new("encoder.bias", &[3], &[0.0, 0.5, 0.0]),
        ],
        _ => vec![
            Tensor::new("W_enc", &[2, 3], &[1.0, 0.0, -1.0, 0.0, 2.0, -1.0]),
            Tensor::new("b_enc", &[3], &[0.0, 0.5, 0.0]),
        ],
    };
    tensors.extend([
        Tensor::new("W_dec", &[3, 2], &[1.0, 0.0, 0.0, 4.0, 0.0, 0.0]),
        Tensor::new("b_dec", &[2], &[1.0, 0.0]),
    ]);
    tensors.extend(extra.iter().map(|(name, values)| Tensor::new(*name, &[3], values)));
    let mut out = OutputDir::create(&folder).unwrap();
    out.write_safetensors(weights, &tensors, &[]).unwrap();
    out.write("cfg.json", config.to_string()).unwrap();
    out.commit().unwrap();
    folder
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn sparsify(more: Value) -> TempDir {
    folder(SPARSIFY, &merged(json!({"d_in": 2, "num_latents": 3, "k": 3}), more), &[])
}

pub fn saelens(more: Value, extra: &[(&str, [f32; 3])]) -> TempDir {
    let base =
        json!({"d_in": 2, "d_sae": 3, "architecture": "topk", "k": 1, "metadata": {"sae_lens_version": "6.1.0"}});
    folder(SAELENS, &merged(base, more), extra)
}

/// The indices, codes and reconstruction of the row (3, 1).
pub fn outputs(path: impl AsRef<Path>) -> (Vec<u32>, Vec<f32>, Vec<f32>) {
    let resident = Model::load(path).unwrap().on(&Cpu::with_threads(1).unwrap()).unwrap();
    let encoding = resident.encode(&[3.0, 1.0]).unwrap();
    let decoded = resident.decode(&encoding).unwrap();
    (encoding.indices, encoding.codes, decoded)
}

#[track_caller]
pub fn refused<R>(outcome: la_core::Result<R>, cause: &str) {
    let message = outcome.err().map_or("accepted".into(), |error| error.to_string());
    assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
}

pub fn wavy_rows() -> Vec<f32> {
    (0..1200_u32).map(|at| (at * at % 101) as f32 / 50.0 - 1.0).collect()
}

pub fn file_starting(folder: &Path, prefix: &str) -> PathBuf {
    let mut paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).unwrap()
}

/// A copy of a folder of `tests/fixtures`.
pub fn fixture(name: &str) -> TempDir {
    let (copy, fixtures) = (tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"));
    for entry in std::fs::read_dir(fixtures.join(name)).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    copy
}
