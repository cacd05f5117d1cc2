//! Configs with wrong values, and tensors of every small shape. `PROPTEST_CASES` makes the run longer.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use la_core::Error;
use la_cpu::Cpu;
use la_io::{OutputDir, Tensor};
use la_sae::{Model, RowSlice, Training};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::support::{fixture, saelens, sparsify, wavy_rows};

static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu::with_threads(1).unwrap());

type Edits = Vec<(Index, Value)>;

fn edits() -> impl Strategy<Value = Edits> {
    let values = json!([
        null, true, false, 0, 1, 2, 3, 4, 6, 9, -1, 0.5, 1e300, u32::MAX, 1_u64 << 40, 1_u64 << 53, u64::MAX,
        "", "é", "topk", "relu", "jumprelu", "standard", "frames", "greedy", "layer_norm", "constant_norm_rescale",
        "5.0", "weights-éééé.safetensors", [], [0], [[1, null]], {}, {"k": 0}, {"k": 2}
    ]);
    prop::collection::vec((any::<Index>(), select(values.as_array().unwrap().clone())), 1..4)
}

/// The JSON pointer of every key, at any depth, but for a run's options, which are only compared.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let entries = value.as_object().into_iter().flatten().filter(|_| !prefix.ends_with("/options"));
    let below = |(key, value): (&String, &Value)| {
        let pointer = format!("{prefix}/{key}");
        pointers(value, &pointer).into_iter().chain([pointer])
    };
    entries.flat_map(below).collect()
}

fn edit(config: &Path, edits: Edits) {
    let mut values: Value = serde_json::from_slice(&fs::read(config).unwrap()).unwrap();
    for (at, value) in edits {
        let pointer = at.get(&pointers(&values, "")).clone();
        *values.pointer_mut(&pointer).unwrap() = value;
    }
    fs::write(config, values.to_string()).unwrap();
}

/// The folder is refused by name, or its model takes rows there and back.
fn check(folder: &Path) -> Result<(), TestCaseError> {
    match Model::load(folder) {
        Ok(model) => {
            let (rows, resident) = (&wavy_rows()[..3 * model.shape().width], model.on(&*CPU)?);
            prop_assert_eq!(resident.decode(&resident.encode(rows)?)?.len(), rows.len());
        }
        Err(error) => prop_assert!(error.to_string().starts_with(folder.to_str().unwrap()), "{error}"),
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn edited_configs_of_other_programs(source in 0..3, edits in edits()) {
        let folder = match source {
            0 => sparsify(json!({"expansion_factor": 2, "activation": "topk", "transcode": false})),
            1 => saelens(
                json!({"normalize_activations": "none", "rescale_acts_by_decoder_norm": true, "dtype": "float32"}),
                &[],
            ),
            _ => saelens(
                json!({
                    "metadata": null, "architecture": null, "hook_name": "h",
                    "activation_fn_str": "topk", "activation_fn_kwargs": {"k": 1},
                }),
                &[],
            ),
        };
        edit(&folder.path().join("cfg.json"), edits);
        check(folder.path())?;
    }

    #[test]
    fn edited_configs_of_runs_load_and_resume_or_are_refused(frames: bool, edits in edits()) {
        static FRAMES: LazyLock<Vec<(std::ffi::OsString, Vec<u8>)>> = LazyLock::new(|| {
            let (folder, values) = (tempdir().unwrap(), wavy_rows());
            let training = Training::new(4, 1).frames(2).epochs(1).checkpoint(folder.path());
            training.run(&*CPU, &RowSlice::new(&values[..160], 4).unwrap()).unwrap();
            let entries = fs::read_dir(&folder).unwrap().map(Result::unwrap);
            entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
        });
        let values = wavy_rows();
        let (folder, training, rows) = if frames {
            let folder = tempdir().unwrap();
            FRAMES.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
            (folder, Training::new(4, 1).frames(2).epochs(2), &values[..160])
        } else {
            (fixture("version-1-topk"), Training::new(6, 2).epochs(5), &values[..])
        };
        edit(&folder.path().join("config.json"), edits);
        check(folder.path())?;
        match training.checkpoint(folder.path()).resume(true).run(&*CPU, &RowSlice::new(rows, 4)?) {
            Ok(trained) => prop_assert!(Model::load(&folder)? == trained.model),
            Err(error) => prop_assert!(matches!(error, Error::Input { .. }), "{error}"),
        }
    }

    #[test]
    fn frames_that_no_run_would_write(
        [width, blocks, k] in [1..6_usize, 1..4, 1..3],
        block in 1..10_usize,
        curved: bool,
        coder in select(&["greedy", "topk"][..]),
        values in prop::collection::vec(select(&[0.0, 0.0, 1.0, -1.0, 0.6, 2.5, 1e-30, 1e30_f32][..]), 1..8),
    ) {
        let parts = [
            ("decoder", vec![blocks * block, width]),
            ("offset", vec![width]),
            ("curves", vec![blocks, 7, block]),
            ("harmonics", vec![blocks]),
        ];
        let (values, mut checksum): (Vec<f32>, _) = (values.repeat(200), crc32fast::Hasher::new());
        let tensor = |(name, shape): &(&str, Vec<usize>)| {
            let values = &values[..shape.iter().product()];
            values.iter().for_each(|value| checksum.update(&value.to_le_bytes()));
            Tensor::new(*name, shape, values)
        };
        let tensors: Vec<_> = parts.iter().take(if curved { 4 } else { 2 }).map(tensor).collect();
        let (folder, weights) = (tempdir().unwrap(), format!("weights-{:08x}.safetensors", checksum.finalize()));
        let config = json!({
            "format": "manylane-dictionary", "version": 1, "kind": "frames", "coder": coder,
            "width": width, "blocks": blocks, "block": block, "k": k, "weights": weights,
        });
        let mut out = OutputDir::create(&folder)?;
        out.write_safetensors(&weights, &tensors, &[])?;
        out.write("config.json", config.to_string())?;
        out.commit()?;
        check(folder.path())?;
    }
}
