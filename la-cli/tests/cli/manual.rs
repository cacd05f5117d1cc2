//! The shell commands of `docs/command.md`, run as they are written.

use std::path::Path;
use std::process::Command;

use crate::sandbox::{Outcome, Sandbox};

/// The files that the page's commands take for granted.
fn inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: Vec<f32> = (0..4096_u32).map(|at| (at * at % 101) as f32 / 50.0 - 1.0).collect();
    sandbox.write_npy("x.npy", &[256, 16], &rows);
    for (name, shape, values) in [
        ("a", &[2, 2, 2][..], &[2.0, 1.0, 1.0, 3.0, 1.0, 0.0, 0.0, 1.0][..]),
        ("b", &[2, 2], &[3.0, 4.0, 1.0, 2.0]),
        ("offsets", &[2], &[0.0, 1.0]),
        ("h_tt", &[1, 1, 1], &[2.0]),
        ("h_tb", &[1, 1, 1], &[1.0]),
        ("g_t", &[1, 1], &[1.0]),
        ("h_bb", &[1, 1, 1], &[2.0]),
        ("g_b", &[1, 1], &[1.0]),
    ] {
        sandbox.write_npy::<f64>(&format!("{name}.npy"), shape, values);
    }
    sandbox.write_npz("problems.npz", &["a.npy", "b.npy"]);
    sandbox.write_npz("systems.npz", &["offsets.npy", "h_tt.npy", "h_tb.npy", "g_t.npy", "h_bb.npy", "g_b.npy"]);
    sandbox.write("wells.csv", "well,t,y\nA,1,3.9\nA,2,6.4\nA,4,8.6\nA,8,9.8\nB,1,1.1\nB,2,1.9\nB,4,3.2\nB,8,4.3\n");
    sandbox.write("decay.toml", "times = [0, 1, 2]\n[parameters]\nk = 1\n[states]\ny = { start = 1, rate = '-k*y' }");
    sandbox
}

#[test]
fn the_page_shows_every_command_and_each_succeeds() {
    let page = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/command.md")).unwrap();
    let script: String = page.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let sandbox = inputs();

    let help = sandbox.run("--help").exits(0).stdout;
    let listed =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let (shown, missing): (Vec<_>, Vec<_>) = listed.partition(|name| script.contains(&format!("manylane {name}")));
    assert!(shown.len() > 9 && missing == ["help"], "the page has no example of {missing:?}");

    let folder = Path::new(env!("CARGO_BIN_EXE_manylane")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", &script]).current_dir(sandbox.path("")).env("HOME", sandbox.path(""));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    Outcome::of(shell.env("CUDA_VISIBLE_DEVICES", "")).exits(0);
}
