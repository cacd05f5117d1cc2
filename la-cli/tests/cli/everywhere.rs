//! What all commands have in common.

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn bad_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.run("--backend tpu").refused("auto, cpu, cuda");
    sandbox.run("--threads 0").refused("--threads");
    sandbox.run("--help").exits(0).prints("Exit status");
}

/// A sandbox in which [`FIT`] writes about 100 kB, over an older `out/fits.csv`.
fn many_fits() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: String = (0..3000).map(|group| format!("{group},1.5\n{group},2.25\n")).collect();
    sandbox.write("f.csv", format!("g,y\n{rows}"));
    sandbox.write("out/fits.csv", "old");
    sandbox
}

const FIT: &str = "fit --data f.csv --model y=a --start a=0 --by g --json --out out";

#[test]
fn the_thread_count_changes_no_byte() {
    let sandbox = many_fits();
    let [one, three] = [1, 3].map(|threads| sandbox.run(&format!("--threads {threads} {FIT}")).exits(0));
    assert_eq!(one.stdout, three.stdout);
    assert_eq!(one.stderr, "", "no progress bar without a terminal");
}

#[test]
fn a_missing_backend_exits_with_3() {
    let sandbox = many_fits();
    let mut command = sandbox.command(&format!("{FIT} --backend cuda"));
    Outcome::of(command.env("CUDA_VISIBLE_DEVICES", "")).exits(3).says("cuda is not available");
    assert_eq!(sandbox.text("out/fits.csv"), "old");
}

#[test]
fn a_closed_pipe_is_no_fault() {
    let sandbox = many_fits();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(Outcome::of(sandbox.command(FIT).stdout(writer)).exits(0).stderr, "");
    assert_eq!(sandbox.text("out/fits.csv").lines().count(), 3001);
}

#[test]
fn a_file_in_place_of_the_output_folder_is_refused() {
    let sandbox = many_fits();
    sandbox.run(&format!("{FIT}/fits.csv")).refused("needs a folder");
    assert_eq!(sandbox.text("out/fits.csv"), "old");
}
