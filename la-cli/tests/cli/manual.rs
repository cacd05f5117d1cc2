//! The shell commands of the manual, run as they are written.

use std::path::Path;
use std::process::Command;

use la_io::{OutputDir, Tensor};

use crate::sandbox::{Outcome, Sandbox};

/// All of a page's code in one language.
fn code(page: &str, language: &str) -> String {
    let text =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../docs/{page}.md"))).unwrap();
    text.split(&format!("```{language}\n")).skip(1).filter_map(|rest| rest.split("```").next()).collect()
}

/// The files that the pages' commands take for granted.
fn inputs() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows: Vec<f32> = (0..4096_u32).map(|at| (at * at % 101) as f32 / 50.0 - 1.0).collect();
    sandbox.write_npy("x.npy", &[256, 16], &rows);
    sandbox.write_npy("heldout.npy", &[64, 16], &rows[..1024]);
    sandbox.write("tokens.json", serde_json::json!(vec!["token"; 256]).to_string());
    let mut folder = OutputDir::create(sandbox.path("")).unwrap();
    folder.write_safetensors("model.safetensors", &[Tensor::new("wte.weight", &[256, 16], &rows)], &[]).unwrap();
    folder.commit().unwrap();
    let models = code("models", "toml");
    let (lorenz, dosing) = models.split_at(models.rfind("times =").unwrap());
    sandbox.write("lorenz.toml", lorenz);
    // The commands ask for sensitivities, which a model with a cascade does not have.
    sandbox.write("dosing.toml", dosing.split_once("[[events]]\ncascade").unwrap().0);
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
    let (script, sandbox) = (code("command", "sh"), inputs());

    let help = sandbox.run("--help").exits(0).stdout;
    let listed =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let (shown, missing): (Vec<_>, Vec<_>) = listed.partition(|name| script.contains(&format!("manylane {name}")));
    assert!(shown.len() > 9 && missing == ["help"], "the page has no example of {missing:?}");
    succeeds(&script, &sandbox);
}

#[test]
fn the_commands_of_the_other_pages_succeed() {
    for page in ["data", "dictionaries", "ode", "routing"] {
        let script = code(page, "sh");
        assert!(script.contains("manylane "), "{page} has no command");
        succeeds(&script, &inputs());
    }
}

fn succeeds(script: &str, sandbox: &Sandbox) {
    let folder = Path::new(env!("CARGO_BIN_EXE_manylane")).parent().unwrap();
    let mut shell = Command::new("bash");
    shell.args(["-euxo", "pipefail", "-c", script]).current_dir(sandbox.path("")).env("HOME", sandbox.path(""));
    shell.env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()));
    Outcome::of(shell.env("CUDA_VISIBLE_DEVICES", "")).exits(0);
}
