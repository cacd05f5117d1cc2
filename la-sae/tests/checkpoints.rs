//! Checkpoints: other programs' formats against their formulas, and ours against faults.

use std::path::{Path, PathBuf};

use la_cpu::Cpu;
use la_io::{Array, OutputDir, Tensor};
use la_sae::{Format, Model, RowSlice, Training};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

const SPARSIFY: &str = "sae.safetensors";
const SAELENS: &str = "sae_weights.safetensors";

/// Three atoms of width two. The row (3, 1) has products 3, 2 and −4 with the encoder's.
fn folder(weights: &str, config: &Value, extra: &[(&str, [f32; 3])]) -> TempDir {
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

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn sparsify(more: Value) -> TempDir {
    folder(SPARSIFY, &merged(json!({"d_in": 2, "num_latents": 3, "k": 3}), more), &[])
}

fn saelens(more: Value, extra: &[(&str, [f32; 3])]) -> TempDir {
    let base =
        json!({"d_in": 2, "d_sae": 3, "architecture": "topk", "k": 1, "metadata": {"sae_lens_version": "6.1.0"}});
    folder(SAELENS, &merged(base, more), extra)
}

/// The indices, codes and reconstruction of the row (3, 1).
fn outputs(path: impl AsRef<Path>) -> (Vec<u32>, Vec<f32>, Vec<f32>) {
    let resident = Model::load(path).unwrap().on(&Cpu::with_threads(1).unwrap()).unwrap();
    let encoding = resident.encode(&[3.0, 1.0]).unwrap();
    let decoded = resident.decode(&encoding).unwrap();
    (encoding.indices, encoding.codes, decoded)
}

#[track_caller]
fn refused<R>(outcome: la_sae::Result<R>, cause: &str) {
    let message = outcome.err().map_or("accepted".into(), |error| error.to_string());
    assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
}

#[test]
fn each_format_follows_its_own_formula() {
    let standard = (vec![1, 0], vec![2.5, 2.0], vec![3.0, 10.0]);
    let (top, jumped) = ((vec![1], vec![2.5], vec![1.0, 10.0]), (vec![0], vec![2.0], vec![3.0, 0.0]));
    assert_eq!(outputs(sparsify(json!({}))), (vec![1, 0, 2], vec![2.5, 2.0, 0.0], vec![3.0, 10.0]));
    assert_eq!(outputs(saelens(json!({}), &[])), top);
    assert_eq!(outputs(saelens(json!({"apply_b_dec_to_input": false}), &[])), (vec![0], vec![3.0], vec![4.0, 0.0]));
    assert_eq!(
        outputs(saelens(json!({"rescale_acts_by_decoder_norm": true}), &[])),
        (vec![1], vec![10.0], vec![1.0, 10.0])
    );
    assert_eq!(outputs(saelens(json!({"architecture": "standard"}), &[])), standard);
    assert_eq!(outputs(saelens(json!({"architecture": "jumprelu"}), &[("threshold", [1.9, 2.5, -9.0])])), jumped);
    assert_eq!(outputs(saelens(json!({"architecture": "jumprelu"}), &[("log_threshold", [0.0, 1.0, 0.0])])), jumped);

    let old = json!({"metadata": null, "architecture": null, "k": null, "normalize_activations": false});
    assert_eq!(outputs(saelens(old.clone(), &[("scaling_factor", [1.0; 3])])), standard);
    assert_eq!(
        outputs(saelens(merged(old, json!({"activation_fn_str": "topk", "activation_fn_kwargs": {"k": 1}})), &[])),
        top
    );

    let gemma_scope = folder("params.safetensors", &json!({}), &[("threshold", [2.9, 2.6, 0.0])]);
    assert_eq!(outputs(gemma_scope.path().join("params.safetensors")), (vec![0], vec![3.0], vec![4.0, 0.0]));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    for (key, value) in [
        ("activation", json!("groupmax")),
        ("transcode", json!(true)),
        ("skip_connection", json!(true)),
        ("k", json!(4)),
        ("d_in", json!(0)),
    ] {
        refused(Model::load(sparsify(json!({key: value}))), &format!("cfg.json: `{key}`"));
    }
    refused(
        Model::load(sparsify(json!({"num_latents": 0}))),
        "encoder.weight: its shape is [3, 2], but must be [64, 2]",
    );
    refused(Model::load(sparsify(json!({"num_latents": 0, "expansion_factor": u64::MAX}))), "its shape is [3, 2]");
    let settings = [
        ("architecture", json!("gated")),
        ("dtype", json!("bfloat16")),
        ("normalize_activations", json!("expected_average_only_in")),
        ("normalize_activations", json!(true)),
        ("reshape_activations", json!("hook_z")),
        ("apply_b_dec_to_input", json!("yes")),
    ];
    for (key, value) in settings {
        refused(Model::load(saelens(json!({key: value}), &[])), &format!("cfg.json: `{key}`"));
    }
    refused(
        Model::load(saelens(json!({"metadata": null, "activation_fn_str": "tanh-relu"}), &[])),
        "`activation_fn_str`",
    );
    refused(Model::load(saelens(json!({}), &[("r_mag", [0.0; 3])])), "the tensor `r_mag` is not supported");
    refused(Model::load(saelens(json!({}), &[("scaling_factor", [2.0; 3])])), "`scaling_factor`");
    refused(
        Model::load(saelens(json!({"architecture": "jumprelu"}), &[("threshold", [0.0, f32::NAN, 0.0])])),
        "threshold: row 1 holds NaN",
    );
    refused(Model::load(tempdir().unwrap()), "it is not a checkpoint");
}

#[test]
fn every_way_of_writing_a_model_keeps_its_outputs_or_is_refused() {
    let sources = [
        (sparsify(json!({})), None),
        (saelens(json!({"apply_b_dec_to_input": false}), &[]), None),
        (saelens(json!({"normalize_activations": "layer_norm"}), &[]), Some("`normalize_activations`")),
        (saelens(json!({"architecture": "standard"}), &[]), Some("threshold model")),
        (saelens(json!({"architecture": "jumprelu"}), &[("threshold", [1.9, 2.5, 0.0])]), Some("threshold model")),
    ];
    for (source, obstacle) in sources {
        let (model, [ours, lens, sparse]) = (Model::load(&source).unwrap(), [(); 3].map(|()| tempdir().unwrap()));
        model.save(&ours).unwrap();
        model.export(Format::SaeLens, &lens).unwrap();
        assert!(Model::load(&ours).unwrap() == model && Model::load(&lens).unwrap() == model);
        refused(model.save(&lens), "of another format");
        match obstacle {
            Some(cause) => refused(model.export(Format::Sparsify, &sparse), cause),
            None => assert_eq!(
                model.export(Format::Sparsify, &sparse).map(|()| outputs(&sparse)).unwrap(),
                outputs(&source)
            ),
        }
    }
}

fn wavy_rows() -> Vec<f32> {
    (0..1200_u32).map(|at| (at * at % 101) as f32 / 50.0 - 1.0).collect()
}

fn file_starting(folder: &Path, prefix: &str) -> PathBuf {
    let mut paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).unwrap()
}

#[test]
fn a_damaged_checkpoint_is_refused_with_the_file_named() {
    let (cpu, values, folder) = (Cpu::with_threads(1).unwrap(), wavy_rows(), tempdir().unwrap());
    let (rows, training) =
        (RowSlice::new(&values, 4).unwrap(), Training::new(6, 2).checkpoint(folder.path()).resume(true));
    training.run(&cpu, &rows).unwrap();
    for prefix in ["config.json", "weights-", "optimiser-"] {
        let path = file_starting(folder.path(), prefix);
        let whole = std::fs::read(&path).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() - 2] ^= 1;
        for damaged in [&whole[..0], &whole[..whole.len() / 2], &whole[..whole.len() - 2], &flipped] {
            std::fs::write(&path, damaged).unwrap();
            refused(training.run(&cpu, &rows), prefix);
            assert_eq!(std::fs::read(&path).unwrap(), damaged);
        }
        std::fs::write(&path, whole).unwrap();
    }
    let config = std::fs::read_to_string(folder.path().join("config.json")).unwrap();
    for (old, new, cause) in
        [("\"version\":1", "\"version\":2", "newer manylane"), ("\"weights-", "\"../weights-", "`weights` must be")]
    {
        std::fs::write(folder.path().join("config.json"), config.replace(old, new)).unwrap();
        refused(Model::load(&folder), cause);
    }
}

#[test]
fn a_run_that_cannot_go_on_leaves_the_last_checkpoint() {
    let (cpu, mut values, folder) = (Cpu::with_threads(1).unwrap(), wavy_rows(), tempdir().unwrap());
    let training = Training::new(6, 2).checkpoint(folder.path());
    let run = |training: Training, values: &[f32], width| training.run(&cpu, &RowSlice::new(values, width).unwrap());
    let model = run(training.clone(), &values, 4).unwrap().model;
    refused(run(training.clone().resume(true), &values, 3), "its run had `width` 4, but this one has 3");
    refused(run(training.clone().resume(true).seed(5), &values, 4), "`seed`");
    refused(run(training.clone().resume(true).epochs(1), &values, 4), "`epochs`");
    refused(run(training.clone().learning_rate(1e30), &values, 4), "learning rate");
    values[4 * 250 + 1] = f32::NAN;
    refused(run(training.clone(), &values, 4), "row 250 has NaN in column 1");
    refused(run(training.clone().block(2), &values, 4), "row 250 has NaN in column 1");
    values[4 * 250 + 1] = 1e25;
    refused(run(training.clone(), &values, 4), "row 250 is too large");
    assert!(Model::load(&folder).unwrap() == model);
    std::fs::write(folder.path().join(".manylane-killed.partial"), "").unwrap();
    assert_eq!(run(training.resume(true).epochs(6), &wavy_rows(), 4).unwrap().steps, 30);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn training_survives_rows_that_hold_next_to_nothing() {
    let cpu = Cpu::with_threads(1).unwrap();
    for values in [vec![0.0; 1200], vec![3.0; 1200], vec![1.0, 2.0, 3.0, 4.0], [1e-30, 0.0, 0.0, 0.0, 0.0].repeat(400)]
    {
        for training in [Training::new(8, 2), Training::new(8, 2).block(1), Training::new(8, 2).block(4).curved(true)] {
            let resident = training.run(&cpu, &RowSlice::new(&values, 4).unwrap()).unwrap().model.on(&cpu).unwrap();
            let decoded = resident.decode(&resident.encode(&values[..4]).unwrap()).unwrap();
            assert!(decoded.iter().zip(&values).all(|(found, row)| (found - row).abs() < 1e-3), "{decoded:?}");
        }
    }
}

#[test]
fn version_1_checkpoints_still_load_and_resume() {
    let (cpu, values) = (Cpu::with_threads(1).unwrap(), wavy_rows());
    let (fixtures, rows) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"), RowSlice::new(&values, 4).unwrap());
    let fvu = Model::load(fixtures.join("version-1-topk")).unwrap().on(&cpu).unwrap().evaluate(&rows).unwrap().fvu;
    assert!((fvu - 0.225_761).abs() < 1e-6, "{fvu}");
    let copy = tempdir().unwrap();
    for entry in std::fs::read_dir(fixtures.join("version-1-topk")).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
    }
    let resumed = Training::new(6, 2).epochs(8).checkpoint(copy.path()).resume(true).run(&cpu, &rows).unwrap();
    assert!(resumed.steps == 40 && resumed.model.on(&cpu).unwrap().evaluate(&rows).unwrap().fvu < fvu);

    // It was trained on the unit circle in the first two of three columns.
    let circle = Model::load(fixtures.join("version-1-curve")).unwrap().on(&cpu).unwrap();
    let decoded = circle.decode(&circle.encode(&[0.9, -1.2, 5.0]).unwrap()).unwrap();
    assert!(decoded.iter().zip([0.6, -0.8, 0.0]).all(|(found, nearest)| (found - nearest).abs() < 0.01), "{decoded:?}");
}

#[test]
#[ignore = "needs the folder that MANYLANE_DATA names"]
fn checkpoints_written_by_the_peers_give_the_peers_outputs() {
    let root = PathBuf::from(std::env::var_os("MANYLANE_DATA").expect("MANYLANE_DATA is not set")).join("checkpoints");
    refused(Model::load(root.join("sparsify_groupmax")), "`activation`");
    refused(Model::load(root.join("sparsify_skip_transcoder")), "`transcode`");
    let lens = ["", "_constant_norm", "_jumprelu", "_no_input_bias", "_standard"].map(|kind| format!("saelens{kind}"));
    for name in lens.iter().map(String::as_str).chain(["sparsify", "sparsify_few_positive"]) {
        let read = |file: &str| Array::open(root.join(name).join(file)).and_then(|array| array.read::<f32>());
        let resident = Model::load(root.join(name)).unwrap().on(&Cpu::new().unwrap()).unwrap();
        let (encoding, atoms) = (resident.encode(&read("input.npy").unwrap()).unwrap(), resident.shape().blocks);
        let mut found = vec![0.0; encoding.status.len() * atoms];
        let expected = read("dense.npy").unwrap_or_else(|_| {
            let (mut dense, values) = (found.clone(), read("values.npy").unwrap());
            let indices = Array::open(root.join(name).join("indices.npy")).unwrap().read_integers().unwrap();
            let k = values.len() / encoding.status.len();
            indices
                .iter()
                .zip(values)
                .enumerate()
                .for_each(|(at, (&atom, value))| dense[at / k * atoms + atom as usize] = value);
            dense
        });
        for (row, dense) in encoding.rows().zip(found.chunks_mut(atoms)) {
            row.indices.iter().zip(row.codes).for_each(|(&atom, &code)| dense[atom as usize] = code);
        }
        assert!(found.iter().zip(&expected).all(|(a, b)| (*a > 0.0) == (*b > 0.0)), "{name} selects other atoms");
        let gap = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        let gaps =
            [gap(&found, &expected), gap(&resident.decode(&encoding).unwrap(), &read("reconstruction.npy").unwrap())];
        println!("{name}: codes and reconstructions differ by at most {gaps:?}");
        assert!(gaps.iter().all(|&gap| gap <= 1e-5));
    }
}
