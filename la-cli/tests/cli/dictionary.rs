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
