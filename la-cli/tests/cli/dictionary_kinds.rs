//! The kinds that `train` makes, its log and report, and `features`.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// 512 rows that each have two of eight columns, and targets that are twice their first five.
fn inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |at: usize| {
        let mut row = [0.0_f32; 8];
        row[at % 8] = 1.0 + (at * at % 101) as f32 / 100.0;
        row[(at + 1 + at / 8 % 7) % 8] = 1.0;
        row
    };
    sandbox.write_npy("x.npy", &[512, 8], &(0..512).flat_map(row).collect::<Vec<_>>());
    let target = |at| row(at).into_iter().take(5).map(|value| 2.0 * value);
    sandbox.write_npy("t.npy", &[512, 5], &(0..512).flat_map(target).collect::<Vec<_>>());
    sandbox
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn each_kind_ends_its_log_with_what_eval_finds() {
    let sandbox = inputs();
    for (options, targets) in [
        ("--kind batchtopk", ""),
        ("--kind matryoshka --widths 4,8", ""),
        ("--heldout-targets t.npy", "--targets t.npy"),
        ("--skip --kind batchtopk --heldout-targets t.npy", "--targets t.npy"),
        ("--block 1", ""),
    ] {
        let train = format!(
            "train --rows x.npy --atoms 16 --k 2 --epochs 40 --heldout x.npy --log m/log.jsonl --out m {options} {targets}"
        );
        let report = sandbox.run(&format!("{train} --json")).exits(0).json();
        let fvu =
            number(&sandbox.run(&format!("eval --rows x.npy --dictionary m {targets} --json")).exits(0).json()["fvu"]);
        let log: Vec<Value> = sandbox.text("m/log.jsonl").lines().map(|line| line.parse().unwrap()).collect();
        let last = log.last().unwrap();
        assert!(last["step"] == report["steps"] && last["heldout_fvu"] == report["heldout_fvu"], "{options}");
        assert!(fvu < 0.3 && (number(&last["heldout_fvu"]) - fvu).abs() < 1e-3, "{options}: {fvu} and {last}");
        assert!(
            log.is_sorted_by_key(|entry| entry["step"].as_u64()) && sandbox.text("m/report.html").contains("held out")
        );
    }
}

#[test]
fn fine_tuning_keeps_the_kind_and_the_metadata() {
    let sandbox = inputs();
    sandbox.run(r#"train --rows x.npy --atoms 16 --k 2 --widths 4 --metadata {"hook_name":"h"} --out m"#).exits(0);
    sandbox.run("export --dictionary m --format saelens --out lens").exits(0);
    sandbox.run("train --rows x.npy --init lens --k 2 --epochs 40 --out tuned").exits(0);
    sandbox.run("export --dictionary tuned --format saelens --out again").exits(0);
    let [before, after] = ["lens", "again"].map(|folder| {
        let fvu =
            number(&sandbox.run(&format!("eval --rows x.npy --dictionary {folder} --json")).exits(0).json()["fvu"]);
        (fvu, sandbox.text(&format!("{folder}/cfg.json")).parse::<Value>().unwrap()["metadata"].clone())
    });
    assert!(after.0 < before.0 && after.1 == before.1 && after.1["hook_name"] == "h", "{before:?} {after:?}");
    assert_eq!(after.1["training_architecture_details"]["matryoshka_widths"], serde_json::json!([4, 16]));

    sandbox.run("train --rows x.npy --atoms 8 --k 2 --block 2 --out frames").exits(0);
    assert_eq!(
        sandbox.run("train --rows x.npy --init frames --epochs 3 --out more --json").exits(0).json()["steps"],
        3
    );
    for (options, cause) in [
        ("--init lens", "give --k"),
        ("--init lens --k 2 --atoms 9", "the initial model has 16 atoms"),
        ("--init lens --k 2 --targets t.npy", "takes no targets"),
        ("--atoms 8 --k 2 --skip", "needs targets"),
        ("--atoms 8 --k 2 --kind batchtopk --block 2", "frames have no other kind"),
        ("--atoms 8 --k 2 --widths 9", "widths must ascend"),
        ("--atoms 8 --k 2 --metadata [1]", "must be a JSON object"),
        ("--atoms 8 --k 2 --heldout t.npy", "its rows have 5 columns"),
        ("--atoms 8 --k 2 --targets t.npy --heldout x.npy", "each row needs a target"),
    ] {
        sandbox.run(&format!("train --rows x.npy --out refused {options}")).refused(cause);
        assert!(sandbox.listing("refused").is_empty(), "{options}");
    }
    sandbox.run("train --rows x.npy --init tuned --k 2 --out tuned").exits(2);
}

#[test]
fn features_shows_each_top_row_as_text() {
    let sandbox = inputs();
    let texts: Vec<String> = (0..512).map(|row| format!("<i>{row}")).collect();
    sandbox.write("lines.txt", texts.join("\r\n"));
    sandbox.write("tokens.json", serde_json::json!(texts.chunks(64).collect::<Vec<_>>()).to_string());
    sandbox.run("train --rows x.npy --atoms 12 --k 2 --text lines.txt --out m").exits(0);
    sandbox.run("features --rows x.npy --dictionary m --top 3 --text tokens.json --context 1 --out f").exits(0);
    sandbox.run("route --rows x.npy --dictionary m --out o").exits(0);

    let (atoms, codes) = (sandbox.integers("o/indices.npy"), sandbox.array("o/codes.npy").1);
    let mut own: Vec<usize> = (0..1024).filter(|&at| atoms[at] == atoms[0] && codes[at] > 0.0).collect();
    own.sort_by(|&a, &b| codes[b].total_cmp(&codes[a]));
    let (feature, best) = (atoms[0] as usize, own[0] / 2);
    assert_eq!(sandbox.array("f/frequency.npy").1[feature], own.len() as f64 / 512.0);
    assert_eq!(sandbox.integers("f/top_rows.npy")[3 * feature..][..3], [0, 1, 2].map(|at| own[at] as i64 / 2));
    assert_eq!(sandbox.array("f/top_codes.npy").1[3 * feature], codes[own[0]]);
    assert!(sandbox.text("m/report.html").contains(&format!("<mark>&lt;i&gt;{best}</mark></td>")));
    let page = sandbox.text("f/features.html");
    assert!(page.contains(&format!("<mark>&lt;i&gt;{best}</mark>&lt;i&gt;{}<", best + 1)) && !page.contains("<i>"));

    sandbox.write("short.txt", "one\n");
    sandbox
        .run("features --rows x.npy --dictionary m --text short.txt --out f")
        .refused("has 1 texts, but there are 512");
    sandbox.run("features --rows x.npy --dictionary m --show 12 --out f").refused("the features end at 11");
}

#[test]
fn the_report_draws_curves_and_says_why_a_frame_stayed_flat() {
    let sandbox = Sandbox::new();
    let point = |row: usize| {
        let (sine, cosine) = (2.399_963 * (row / 2) as f64).sin_cos();
        let (y, x) = (std::f64::consts::TAU / 3.0 * (row / 2) as f64).sin_cos();
        if row.is_multiple_of(2) { [cosine, sine, 0.0, 0.0] } else { [0.0, 0.0, x + 0.02 * cosine, y + 0.02 * sine] }
    };
    sandbox.write_npy("x.npy", &[600, 4], &(0..600).flat_map(point).collect::<Vec<_>>());
    sandbox.run("train --rows x.npy --atoms 4 --k 1 --block 2 --curved --out m").exits(0);
    let page = sandbox.text("m/report.html");
    assert!(page.contains("1 of 1 curves") && page.contains("three clusters or fewer"));
}
