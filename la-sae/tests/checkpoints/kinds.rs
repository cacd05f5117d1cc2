//! Transcoders, gated models, dictionary_learning's folders, and metadata.

use std::ops::ControlFlow;
use std::path::Path;

use la_cpu::Cpu;
use la_io::{OutputDir, Tensor};
use la_sae::{Format, Model, RowSlice};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::support::{fixture, merged, outputs, refused, saelens};

type Named<'a> = (&'a str, &'a [usize], &'a [f32]);

/// The row (3, 1) has the products 3, 2 and −4 with these three atoms, in either layout.
const COLUMNS: [f32; 6] = [1.0, 0.0, -1.0, 0.0, 2.0, -1.0];
const ROWS: [f32; 6] = [1.0, 0.0, 0.0, 2.0, -1.0, -1.0];
const BIAS: [f32; 3] = [0.0, 0.5, 0.0];
const DECODER: [f32; 6] = [1.0, 0.0, 0.0, 4.0, 0.0, 0.0];

fn folder(weights: &str, tensors: &[Named<'_>], config: &str, settings: &Value) -> TempDir {
    let (folder, tensors) = (tempdir().unwrap(), tensors.iter().map(|&(name, shape, x)| Tensor::new(name, shape, x)));
    let mut out = OutputDir::create(&folder).unwrap();
    out.write_safetensors(weights, &tensors.collect::<Vec<_>>(), &[]).unwrap();
    out.write(config, settings.to_string()).unwrap();
    out.commit().unwrap();
    folder
}

/// From two columns to one: `y = f·(1, 2, 3) + 7 + x·(10, 100)`.
fn narrowing(more: Value) -> TempDir {
    let tensors: [Named<'_>; 5] = [
        ("W_enc", &[2, 3], &COLUMNS),
        ("b_enc", &[3], &BIAS),
        ("W_dec", &[3, 1], &[1.0, 2.0, 3.0]),
        ("b_dec", &[1], &[7.0]),
        ("W_skip", &[1, 2], &[10.0, 100.0]),
    ];
    let metadata = json!({"sae_lens_version": "6.1.0", "hook_name": "blocks.3.hook_mlp_in"});
    let settings = json!({"architecture": "skip_transcoder", "d_in": 2, "d_sae": 3, "d_out": 1, "metadata": metadata});
    folder("sae_weights.safetensors", &tensors, "cfg.json", &merged(settings, more))
}

fn sparsify_with_skip(transcode: bool) -> TempDir {
    let tensors: [Named<'_>; 5] = [
        ("encoder.weight", &[3, 2], &ROWS),
        ("encoder.bias", &[3], &BIAS),
        ("W_dec", &[3, 2], &DECODER),
        ("b_dec", &[2], &[1.0, 0.0]),
        ("W_skip", &[2, 2], &[0.0, 10.0, 100.0, 0.0]),
    ];
    let settings = json!({"d_in": 2, "num_latents": 3, "k": 1, "transcode": transcode, "skip_connection": true});
    folder("sae.safetensors", &tensors, "cfg.json", &settings)
}

fn gemma_scope_2(hook_out: &str, skip: Option<&[f32]>) -> TempDir {
    let mut tensors: Vec<Named<'_>> = vec![
        ("w_enc", &[2, 3], &COLUMNS),
        ("b_enc", &[3], &BIAS),
        ("threshold", &[3], &[2.9, 2.6, 0.0]),
        ("w_dec", &[3, 2], &DECODER),
        ("b_dec", &[2], &[1.0, 0.0]),
    ];
    tensors.extend(skip.map(|skip| ("affine_skip_connection", &[2, 2][..], skip)));
    let settings = json!({"model_name": "toy", "hf_hook_point_in": "before", "hf_hook_point_out": hook_out});
    folder("params.safetensors", &tensors, "config.json", &settings)
}

fn metadata(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&Model::load(path).unwrap().metadata()).unwrap()
}

#[test]
fn transcoders_and_skips_follow_their_formulas() {
    assert_eq!(outputs(narrowing(json!({}))), (vec![0, 1], vec![3.0, 2.5], vec![145.0]));
    assert_eq!(outputs(sparsify_with_skip(true)), (vec![0], vec![3.0], vec![14.0, 300.0]));
    assert_eq!(outputs(sparsify_with_skip(false)), (vec![1], vec![2.5], vec![11.0, 310.0]));
    assert_eq!(outputs(gemma_scope_2("after", Some(&[0.0, 10.0, 100.0, 0.0]))).2, [104.0, 30.0]);
    // The encoder sees the row at a length of √2, the skip sees it as it is, and nothing is undone.
    let scaled = outputs(narrowing(json!({"normalize_activations": "constant_norm_rescale"}))).2[0];
    assert!((scaled - (138.0 + 7.0 / 5_f32.sqrt())).abs() < 1e-4, "{scaled}");
    refused(Model::load(narrowing(json!({"apply_b_dec_to_input": true}))), "`apply_b_dec_to_input`");
}

#[test]
fn a_transcoder_is_scored_against_targets_only() {
    assert!(!Model::load(gemma_scope_2("before", None)).unwrap().is_transcoder());
    let resident = Model::load(gemma_scope_2("after", None)).unwrap().on(&Cpu::new().unwrap()).unwrap();
    let rows = RowSlice::new(&[3.0, 1.0, 0.0, 0.0, 3.0, 1.0], 2).unwrap();
    refused(resident.evaluate(&rows), "needs targets");
    let against = |targets: &[f32]| {
        resident.evaluate_against(&rows, &RowSlice::new(targets, 2).unwrap(), |_| ControlFlow::Continue(()))
    };
    // The outputs are (4, 0) and (1, 0).
    let figures = against(&[5.0, 0.0, 1.0, 0.0, f32::NAN, 0.0]).unwrap();
    assert_eq!((figures.fvu, figures.failed_rows), (0.125, 1));
    refused(against(&[0.0; 4]), "must have [3, 2]");
}

#[test]
fn a_gated_model_keeps_what_its_gates_let_through() {
    let tensors: [Named<'_>; 6] = [
        ("W_enc", &[2, 3], &COLUMNS),
        ("b_gate", &[3], &[-3.5, -1.0, 5.0]),
        ("r_mag", &[3], &[0.0, std::f32::consts::LN_2, 0.0]),
        ("b_mag", &[3], &[9.0, -1.0, 3.0]),
        ("W_dec", &[3, 2], &DECODER),
        ("b_dec", &[2], &[0.0, 0.0]),
    ];
    let settings = json!({"architecture": "gated", "d_in": 2, "d_sae": 3});
    let found = outputs(folder("sae_weights.safetensors", &tensors, "cfg.json", &settings));
    assert_eq!(found, (vec![1], vec![3.0], vec![0.0, 12.0]));
}

#[test]
fn every_way_of_writing_keeps_the_model_with_its_metadata_or_is_refused() {
    let old = saelens(json!({"metadata": null, "model_name": "gpt2", "hook_point": "blocks.6.hook_resid_pre"}), &[]);
    assert_eq!(metadata(&old), json!({"model_name": "gpt2", "hook_name": "blocks.6.hook_resid_pre"}));
    assert_eq!(metadata(narrowing(json!({}))), json!({"hook_name": "blocks.3.hook_mlp_in"}));
    for (source, obstacles) in [
        (old, [None, None]),
        (narrowing(json!({})), [None, Some("threshold model")]),
        (gemma_scope_2("after", Some(&[0.0, 10.0, 100.0, 0.0])), [None, Some("threshold model")]),
        (sparsify_with_skip(true), [Some("TopK transcoder"), None]),
        (sparsify_with_skip(false), [Some("skip connection"), None]),
    ] {
        let (model, ours) = (Model::load(&source).unwrap(), tempdir().unwrap());
        model.save(&ours).unwrap();
        assert!(Model::load(&ours).unwrap() == model);
        for (format, obstacle) in [Format::SaeLens, Format::Sparsify].into_iter().zip(obstacles) {
            let theirs = tempdir().unwrap();
            match (model.export(format, &theirs), obstacle) {
                (outcome, Some(cause)) => refused(outcome, cause),
                (outcome, None) => assert!(outcome.and_then(|()| Model::load(&theirs)).unwrap() == model),
            }
        }
    }
}

#[test]
fn a_version_2_checkpoint_still_loads() {
    assert!(Model::load(fixture("version-2-skip-transcoder")).unwrap() == Model::load(narrowing(json!({}))).unwrap());
}

/// `ae.pt` is PyTorch's file of the atoms above, a `b_dec` of (1, 0), a `k` of 1 and a `threshold` of 1.5.
#[test]
fn dictionary_learnings_classes_read_one_file_in_their_own_ways() {
    let folder = fixture("dictionary-learning");
    let read_as = |class: &str| {
        let trainer = json!({"dict_class": class, "activation_dim": 2, "dict_size": 3, "lm_name": "toy"});
        std::fs::write(folder.path().join("config.json"), json!({"trainer": trainer}).to_string()).unwrap();
        folder.path()
    };
    assert_eq!(outputs(read_as("AutoEncoderTopK")), (vec![1], vec![2.5], vec![1.0, 10.0]));
    assert_eq!(outputs(read_as("BatchTopKSAE")), (vec![1, 0], vec![2.5, 2.0], vec![3.0, 10.0]));
    assert_eq!(metadata(read_as("BatchTopKSAE")), json!({"model_name": "toy"}));
    refused(Model::load(read_as("AutoEncoder")), "no array named `bias`");
    refused(Model::load(read_as("AutoEncoderNew")), "`dict_class`");
}
