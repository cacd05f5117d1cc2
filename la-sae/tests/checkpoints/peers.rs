//! The formats of sparsify, SAELens and Gemma Scope.

use std::path::PathBuf;

use la_cpu::Cpu;
use la_io::Array;
use la_sae::{Format, Model};
use serde_json::json;
use tempfile::tempdir;

use crate::support::{folder, merged, outputs, refused, saelens, sparsify};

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
    for (key, value) in
        [("activation", json!("groupmax")), ("transcode", json!("yes")), ("k", json!(4)), ("d_in", json!(0))]
    {
        refused(Model::load(sparsify(json!({key: value}))), &format!("cfg.json: `{key}`"));
    }
    refused(
        Model::load(sparsify(json!({"num_latents": 0}))),
        "encoder.weight: its shape is [3, 2], but must be [64, 2]",
    );
    refused(Model::load(sparsify(json!({"num_latents": 0, "expansion_factor": u64::MAX}))), "its shape is [3, 2]");
    let settings = [
        ("architecture", json!("temporal")),
        ("dtype", json!("int8")),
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

#[test]
fn a_config_may_have_a_byte_order_mark_but_must_be_a_small_file() {
    let folder = sparsify(json!({}));
    let (config, expected) = (folder.path().join("cfg.json"), outputs(&folder));
    std::fs::write(&config, format!("\u{feff}{}\r\n", std::fs::read_to_string(&config).unwrap())).unwrap();
    assert_eq!(outputs(&folder), expected);
    std::fs::File::create(&config).unwrap().set_len(17 << 20).unwrap();
    refused(Model::load(&folder), "cfg.json: it has 17825792 bytes, but a config may have 16777216");
    std::fs::remove_file(&config).unwrap();
    std::fs::create_dir(&config).unwrap();
    refused(Model::load(&folder), "cfg.json: it is not a regular file");
}

#[test]
#[ignore = "needs the folder that MANYLANE_DATA names"]
fn checkpoints_written_by_the_peers_give_the_peers_outputs() {
    let data = PathBuf::from(std::env::var_os("MANYLANE_DATA").expect("MANYLANE_DATA is not set"));
    refused(Model::load(data.join("checkpoints/sparsify_groupmax")), "`activation`");
    let folders = ["checkpoints", "more_checkpoints"].into_iter().flat_map(|name| data.join(name).read_dir().unwrap());
    for folder in folders.map(|entry| entry.unwrap().path()).filter(|folder| !folder.ends_with("sparsify_groupmax")) {
        let (name, read) = (folder.display(), |file: &str| Array::open(folder.join(file))?.read::<f32>());
        let resident = Model::load(&folder).unwrap().on(&Cpu::new().unwrap()).unwrap();
        let (encoding, atoms) = (resident.encode(&read("input.npy").unwrap()).unwrap(), resident.shape().blocks);
        let mut found = vec![0.0; encoding.statuses.len() * atoms];
        let expected = read("dense.npy").unwrap_or_else(|_| {
            let (mut dense, values) = (found.clone(), read("values.npy").unwrap());
            let indices = Array::open(folder.join("indices.npy")).unwrap().read_integers().unwrap();
            let k = values.len() / encoding.statuses.len();
            indices
                .iter()
                .zip(values)
                .enumerate()
                .for_each(|(at, (&atom, value))| dense[at / k * atoms + atom as usize] = value);
            dense
        });
        for (row, dense) in encoding.iter().zip(found.chunks_mut(atoms)) {
            row.indices.iter().zip(row.codes).for_each(|(&atom, &code)| dense[atom as usize] = code);
        }
        assert!(found.iter().zip(&expected).all(|(a, b)| (*a > 0.0) == (*b > 0.0)), "{name} selects other atoms");
        let gap = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
        let gaps =
            [gap(&found, &expected), gap(&resident.decode(&encoding).unwrap(), &read("reconstruction.npy").unwrap())];
        println!("{name}: codes and reconstructions differ by at most {gaps:?}");
        assert!(gaps.iter().all(|&gap| gap <= 1e-5));
        if folder.join("training").exists() {
            let trainers = Model::load(folder.join("training")).unwrap().on(&Cpu::new().unwrap()).unwrap();
            let own = trainers.encode(&read("input.npy").unwrap()).unwrap();
            assert!(own.indices == encoding.indices && gap(&own.codes, &encoding.codes) <= 1e-5, "{name}/training");
        }
    }
}
