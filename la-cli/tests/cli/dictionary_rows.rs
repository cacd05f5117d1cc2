//! Rows from several files, and rows less a mean.

use std::f32::consts::TAU;

use crate::sandbox::Sandbox;

fn noise(at: usize) -> f32 {
    (at * at % 1009) as f32 / 504.0 - 1.0
}

/// The bytes of a folder's files, but for the report, which names the rows.
fn contents(sandbox: &Sandbox, folder: &str) -> Vec<Vec<u8>> {
    let names = sandbox.listing(folder).into_iter().filter(|name| name != "report.html");
    let contents: Vec<_> =
        names.map(|name| std::fs::read(sandbox.path(&format!("{folder}/{name}"))).unwrap()).collect();
    assert!(contents.len() > 1);
    contents
}

#[test]
fn shards_give_the_bytes_of_their_concatenation() {
    let (sandbox, mut first) = (Sandbox::new(), 0);
    let values: Vec<f32> = (0..4 * 700).map(noise).collect();
    sandbox.write_npy("whole.npy", &[700, 4], &values);
    // More shards than stay open, and some of them empty.
    for shard in 0..200 {
        let rows = shard % 5;
        sandbox.write_npy(&format!("shards/{shard:03}.npy"), &[rows, 4], &values[4 * first..][..4 * rows]);
        first += rows;
    }
    sandbox.write("shards/._000.npy", "not an array");
    sandbox.write("shards/notes.txt", "not an array");
    sandbox.write_npy("rest.npy", &[10, 30, 4], &values[4 * first..]);

    for (at, command) in
        ["train --atoms 8 --k 2", "train --atoms 4 --block 2 --k 1", "route --dictionary a0"].iter().enumerate()
    {
        sandbox.run(&format!("{command} --rows whole.npy --out a{at}")).exits(0);
        sandbox.run(&format!("{command} --rows shards --rows rest.npy --out b{at}")).exits(0);
        assert_eq!(contents(&sandbox, &format!("a{at}")), contents(&sandbox, &format!("b{at}")), "{command}");
    }
    let fvu = |rows| {
        sandbox.run(&format!("eval --dictionary a0 --rows {rows} --json")).exits(0).json()["fvu"].as_f64().unwrap()
    };
    assert_eq!(fvu("whole.npy"), fvu("shards --rows rest.npy"));
}

#[test]
fn bad_shards_and_labels_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("mixed/a.npy", &[2, 2], &[1.0_f32; 4]);
    sandbox.write_npy("mixed/b.npy", &[1, 4], &[1.0_f32; 4]);
    sandbox.write_npy("own/codes.npy", &[2, 2], &[1.0_f32; 4]);
    sandbox.write_npy("three.npy", &[3], &[1_i64, 2, 3]);
    sandbox.write_npy("cube.npy", &[2, 3, 2], &[1.0_f32; 12]);
    sandbox.write_npy("turned.npy", &[3, 2], &[1_i64; 6]);
    sandbox.write("empty/notes.txt", "");
    for (rows, cause) in [
        ("mixed", "b.npy: its rows have 4 columns, but mixed/a.npy has 2"),
        ("empty", "empty: it is a folder with no .npy"),
        ("own/codes.npy", "would be replaced"),
        ("./own", "every array in it is read as rows"),
        ("cube.npy --centre turned.npy", "has shape [3, 2], but the rows have [2, 3, 2]"),
        ("cube.npy --centre sequnce", "--centre takes `sequence`, `position` or"),
        ("mixed/a.npy --centre sequence", "needs (batch, sequence, p)"),
        ("mixed/a.npy --centre three.npy", "2 rows, but 3 labels"),
    ] {
        sandbox.run(&format!("route --rows {rows} --dictionary mixed/a.npy --k 1 --out own")).refused(cause);
        assert_eq!(sandbox.listing("own"), ["codes.npy"]);
    }
}

#[test]
fn each_choice_of_mean_is_taken_off_and_a_bad_row_spoils_none() {
    let sandbox = Sandbox::new();
    sandbox.write_npy("one.npy", &[1, 1], &[1.0_f32]);
    sandbox.write_npy("x.npy", &[2, 3, 1], &[1.0_f32, 2.0, 6.0, 11.0, 20.0, f32::NAN]);
    sandbox.write_npy("labels.npy", &[2, 3], &[-5_i64, 9, 9, -5, -5, 9]);
    for (by, expected) in [
        ("sequence", [-2.0, -1.0, 3.0, -4.5, 4.5]),
        ("position", [-5.0, -9.0, 0.0, 5.0, 9.0]),
        ("labels.npy", [-29.0 / 3.0, -2.0, 2.0, 1.0 / 3.0, 28.0 / 3.0]),
    ] {
        sandbox.run(&format!("route --rows x.npy --centre {by} --dictionary one.npy --k 1 --out o")).exits(1);
        let codes = sandbox.array("o/codes.npy").1;
        assert!(codes.iter().zip(expected).all(|(code, value)| (code - value).abs() < 1e-5), "{by}: {codes:?}");
        assert_eq!(sandbox.integers("o/status.npy"), [0, 0, 0, 0, 0, 1]);
    }
}

#[test]
fn a_ring_of_seven_is_found_in_order_once_the_prompts_are_taken_off() {
    let sandbox = Sandbox::new();
    let value = |at: usize| {
        let (prompt, day, column) = (at / 42, at / 6 % 7, at % 6);
        let (sine, cosine) = (TAU * day as f32 / 7.0).sin_cos();
        [cosine, sine, 0.0, 0.0, 0.0, 0.0][column] * (1.0 + 0.1 * noise(37 * day))
            + 0.05 * noise(at)
            + 5.0 * noise(6 * prompt + column + 40)
    };
    sandbox.write_npy("x.npy", &[100, 7, 6], &(0..4200).map(value).collect::<Vec<_>>());
    let train = "train --rows x.npy --atoms 2 --block 2 --k 1 --curved --json";
    assert_eq!(sandbox.run(&format!("{train} --out raw")).exits(0).json()["curved_atoms"], 0);
    assert_eq!(sandbox.run(&format!("{train} --centre sequence --out days")).exits(0).json()["curved_atoms"], 1);

    sandbox.run("route --rows x.npy --centre sequence --dictionary days --out o").exits(0);
    let angles = sandbox.array("o/angles.npy").1;
    let step = f64::from(TAU / 7.0);
    let follows = |sign: f64| angles.windows(2).all(|pair| (pair[1] - pair[0] - sign * step).cos() > 0.95);
    assert!(angles.len() == 700 && (follows(1.0) || follows(-1.0)));
}
