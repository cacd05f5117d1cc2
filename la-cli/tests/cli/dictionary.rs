//! `route`, `train`, `eval` and `export`.

use crate::sandbox::Sandbox;

fn small_inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_npy("d.npy", &[4, 2], &[1.0_f32, 0.0, 0.0, 1.0, 0.5, 0.5, -2.0, 0.0]);
    sandbox.write_npy("x.npy", &[1, 2, 2], &[3.0_f64, -4.0, 0.0, 0.0]);
    sandbox
}

#[test]
fn route_writes_the_best_atoms_and_their_reconstruction() {
    let sandbox = small_inputs();
    let report =
        sandbox.run("route --rows x.npy --dictionary d.npy --k 2 --reconstruct --out o --json").exits(0).json();
    assert_eq!((&report["backend"], &report["rows"]), (&"cpu".into(), &2.into()));
    assert_eq!(sandbox.integers("o/indices.npy"), [3, 1, 0, 1]);
    assert_eq!(sandbox.array("o/gates.npy"), (vec![2, 2], vec![6.0, 4.0, 0.0, 0.0]));
    assert_eq!(sandbox.array("o/codes.npy"), (vec![2, 2, 1], vec![-6.0, -4.0, 0.0, 0.0]));
    assert_eq!(sandbox.array("o/reconstruction.npy"), (vec![2, 2], vec![12.0, -4.0, 0.0, 0.0]));

    sandbox.run("route --rows x.npy --dictionary d.npy --k 1 --gate signed --out signed").exits(0);
    assert_eq!(sandbox.integers("signed/indices.npy"), [0, 0]);
    sandbox.run("route --rows x.npy --dictionary d.npy --k 9 --block 2 --out blocks").exits(0);
    assert_eq!(sandbox.array("blocks/codes.npy").0, [2, 2, 2]);
    assert_eq!(sandbox.array("blocks/gates.npy").1[1], 5.0);
}

#[test]
fn route_marks_a_row_that_is_not_finite_and_accepts_no_rows() {
    let sandbox = small_inputs();
    sandbox.write_npy("nan.npy", &[2, 2], &[f32::NAN, 1.0, 0.0, 1.0]);
    sandbox.run("route --rows nan.npy --dictionary d.npy --k 1 --out o").exits(1).prints("not finite: 1");
    assert_eq!((sandbox.integers("o/indices.npy"), sandbox.integers("o/status.npy")), (vec![-1, 1], vec![1, 0]));
    sandbox.write_npy::<f32>("none.npy", &[0, 2], &[]);
    sandbox.run("route --rows none.npy --dictionary d.npy --k 3 --out o").exits(0);
    assert_eq!(sandbox.array("o/indices.npy").0, [0, 3]);
}

#[test]
fn route_refuses_bad_input_and_writes_nothing() {
    let sandbox = small_inputs();
    sandbox.write_npy("wide.npy", &[1, 3], &[0.0_f32; 3]);
    sandbox.write_npy("inf.npy", &[2, 2], &[0.0, 1.0, f32::INFINITY, 0.0]);
    for (arguments, cause) in [
        ("--rows wide.npy --dictionary d.npy --k 1", "wide.npy: its rows have 3 columns, but the dictionary's have 2"),
        ("--rows x.npy --dictionary inf.npy --k 1", "inf.npy: dictionary: atom 1 has a value that is not finite"),
        ("--rows x.npy --dictionary d.npy --k 0", "k must be at least 1"),
        ("--rows x.npy --dictionary d.npy --k 1 --block 3", "4 atoms are not a whole number of blocks of 3"),
        ("--rows x.npy --dictionary d.npy --k 1 --block 2 --gate signed", "signed gate"),
    ] {
        sandbox.run(&format!("route {arguments} --out o")).refused(cause);
        assert!(sandbox.listing("o").is_empty());
    }
}

/// 600 rows, each on the unit circle of one of two planes.
fn write_circles(sandbox: &Sandbox, name: &str) -> Vec<f64> {
    let point = |row: usize| {
        let (sine, cosine) = (2.399_963 * (row / 2) as f64).sin_cos();
        if row.is_multiple_of(2) { [cosine, sine, 0.0, 0.0] } else { [0.0, 0.0, cosine, sine] }
    };
    let rows: Vec<f64> = (0..600).flat_map(point).collect();
    sandbox.write_npy(name, &[600, 4], &rows);
    rows
}

#[test]
fn a_trained_autoencoder_routes_evaluates_and_exports() {
    let sandbox = Sandbox::new();
    let rows = write_circles(&sandbox, "<b>.npy");
    sandbox.run("train --rows <b>.npy --atoms 12 --k 3 --epochs 20 --out m").exits(0);
    let page = sandbox.text("m/report.html");
    assert!(page.matches("<svg").count() == 2 && page.contains("&lt;b&gt;.npy"));

    sandbox.run("route --rows <b>.npy --dictionary m --reconstruct --out o").exits(0);
    let error: f64 = rows.iter().zip(sandbox.array("o/reconstruction.npy").1).map(|(x, y)| (x - y).powi(2)).sum();
    let active = sandbox.array("o/codes.npy").1.iter().filter(|&&code| code > 0.0).count();
    let figures = sandbox.run("eval --rows <b>.npy --dictionary m --json").exits(0).json();
    assert!(error < 60.0 && (figures["fvu"].as_f64().unwrap() * 600.0 / error - 1.0).abs() < 1e-3, "{figures}");
    assert_eq!((&figures["mean_active"], &figures["curved_atoms"]), (&(active as f64 / 600.0).into(), &0.into()));

    for format in ["sparsify", "saelens"] {
        sandbox.run(&format!("export --dictionary m --format {format} --out {format}")).exits(0);
        sandbox.run(&format!("route --rows <b>.npy --dictionary {format} --k 3 --out again")).exits(0);
        assert_eq!(sandbox.array("again/codes.npy"), sandbox.array("o/codes.npy"));
    }
    sandbox.run("export --dictionary m --format npy --out o").exits(0);
    assert_eq!(sandbox.array("o/decoder.npy").0, [12, 4]);
    sandbox.run("route --rows <b>.npy --dictionary m --k 2 --out o").refused("--k differs from the checkpoint's");
    sandbox.write_npy("narrow.npy", &[1, 3], &[0.0_f32; 3]);
    sandbox.run("eval --rows narrow.npy --dictionary m").refused("narrow.npy: its rows have 3 columns");
}

#[test]
fn curved_atoms_give_angles_and_cannot_be_exported_to_peers() {
    let sandbox = Sandbox::new();
    write_circles(&sandbox, "x.npy");
    sandbox.run("train --rows x.npy --atoms 4 --block 2 --k 1 --curved --out m").exits(0);
    let figures = sandbox.run("eval --rows x.npy --dictionary m --json").exits(0).json();
    assert!(figures["curved_atoms"] == 2 && figures["fvu"].as_f64().unwrap() < 1e-4, "{figures}");
    sandbox.run("route --rows x.npy --dictionary m --out o").exits(0);
    let (shape, angles) = sandbox.array("o/angles.npy");
    assert!(shape == [600, 1] && ((angles[2] - angles[0]).cos() - 2.399_963_f64.cos()).abs() < 0.02);
    sandbox.run("export --dictionary m --format saelens --out e").refused("cannot express frames");
    sandbox.run("train --rows x.npy --atoms 4 --k 1 --curved --out m").refused("curved atoms need blocks");
    sandbox.run("train --rows x.npy --atoms 2000000000 --block 1 --k 1 --out m").refused("the limit of 131072");
}

#[test]
fn a_threshold_model_writes_flat_arrays_with_offsets() {
    let sandbox = small_inputs();
    sandbox.write_npy("W_enc.npy", &[2, 2], &[1.0_f32, 0.0, 0.0, -1.0]);
    sandbox.write_npy("W_dec.npy", &[2, 2], &[1.0_f32, 0.0, 0.0, 1.0]);
    ["b_enc.npy", "b_dec.npy", "threshold.npy"]
        .into_iter()
        .for_each(|name| sandbox.write_npy(name, &[2], &[0.5_f32; 2]));
    sandbox.write_npz("params.npz", &["W_enc.npy", "W_dec.npy", "b_enc.npy", "b_dec.npy", "threshold.npy"]);
    sandbox.run("route --rows x.npy --dictionary params.npz --reconstruct --out o").exits(0);
    assert_eq!((sandbox.integers("o/offsets.npy"), sandbox.integers("o/indices.npy")), (vec![0, 2, 2], vec![1, 0]));
    assert_eq!(sandbox.array("o/codes.npy"), (vec![2, 1], vec![4.5, 3.5]));
    assert_eq!(sandbox.array("o/reconstruction.npy").1, [4.0, 5.0, 0.5, 0.5]);
}

#[test]
fn half_precision_saelens() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("x.npy", &[1, 2], &[4.0_f32, 1.0]);
    // The bits of 0.5, 1 and 2 in each type.
    for (stored, [half, one, two], names) in [
        ("F16", [0x3800_u16, 0x3c00, 0x4000], ["float16", "torch.float16"]),
        ("BF16", [0x3f00, 0x3f80, 0x4000], ["bfloat16", "torch.bfloat16"]),
    ] {
        let header = serde_json::json!({
            "W_enc": {"dtype": stored, "shape": [2, 3], "data_offsets": [0, 12]},
            "W_dec": {"dtype": stored, "shape": [3, 2], "data_offsets": [12, 24]},
            "b_enc": {"dtype": stored, "shape": [3], "data_offsets": [24, 30]},
            "b_dec": {"dtype": stored, "shape": [2], "data_offsets": [30, 34]},
        });
        let header = header.to_string().into_bytes();
        let values = [one, 0, half, 0, two, half, one, half, 0, half, two, two, 0, 0, 0, 0, 0].map(u16::to_le_bytes);
        let file = [&(header.len() as u64).to_le_bytes()[..], &header, values.as_flattened()].concat();
        sandbox.write("lens/sae_weights.safetensors", file);
        for name in names {
            let config = serde_json::json!({"d_in": 2, "d_sae": 3, "architecture": "topk", "k": 1, "dtype": name});
            sandbox.write("lens/cfg.json", config.to_string());
            sandbox.run("route --rows x.npy --dictionary lens --reconstruct --out o").exits(0);
            assert_eq!(sandbox.integers("o/indices.npy"), [0]);
            assert_eq!(sandbox.array("o/reconstruction.npy").1, [4.0, 2.0]);
        }
    }
}

#[test]
fn a_transcoder_gives_rows_of_its_own_width_and_needs_targets() {
    let sandbox = Sandbox::new();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/../la-sae/tests/fixtures/version-2-skip-transcoder");
    manylane::sae::Model::load(fixture).unwrap().save(sandbox.path("t")).unwrap();
    sandbox.write_npy("x.npy", &[2, 2], &[3.0_f32, 1.0, 0.0, 0.0]);
    sandbox.write_npy("y.npy", &[2, 1], &[145.0_f32, 8.0]);
    sandbox.run("route --rows x.npy --dictionary t --reconstruct --out o").exits(0);
    assert_eq!(sandbox.array("o/reconstruction.npy"), (vec![2, 1], vec![145.0, 8.0]));
    sandbox.run("eval --rows x.npy --dictionary t").refused("--targets");
    assert_eq!(sandbox.run("eval --rows x.npy --dictionary t --targets y.npy --json").exits(0).json()["fvu"], 0.0);
}
