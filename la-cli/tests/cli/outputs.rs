//! Ctrl-C and a full disk leave no half-written output.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use libc::{SIGABRT, SIGHUP, SIGINT, SIGTERM};

use crate::headers;
use crate::sandbox::{Outcome, Sandbox};

/// Each file of `out`, hidden ones too, with its bytes.
fn contents(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let read = |name: String| (name.clone(), std::fs::read(sandbox.path("out").join(name)).unwrap());
    sandbox.listing("out").into_iter().map(read).collect()
}

/// Zeros for `lanes` lanes of `route`, `solve` and `arrow`, and small inputs for the other commands.
fn inputs(lanes: u64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_sparse("zeros.npy", &headers::npy(&[lanes, 32, 32]), lanes * 4096);
    let (header, bytes) = headers::safetensors(&[
        ("offsets", &[lanes + 1]),
        ("h_tt", &[0, 1, 1]),
        ("h_tb", &[0, 1, 32]),
        ("g_t", &[0, 1]),
        ("h_bb", &[lanes, 32, 32]),
        ("g_b", &[lanes, 32]),
    ]);
    sandbox.write_sparse("systems", &header, bytes);
    let values: Vec<f32> = (0..2048_u32).map(|at| (at * at % 101) as f32).collect();
    sandbox.write_npy("x.npy", &[64, 32], &values);
    sandbox.write_npy("b.npy", &[32], &values[..32]);
    sandbox
        .write("m.toml", "times = [0, 100]\n[states]\nx = { start = 1, rate = 'v' }\nv = { start = 0, rate = '-x' }");
    sandbox.write("f.csv", (0..200).fold("g,y\n".to_owned(), |text, group| format!("{text}{group},1.5\n{group},2\n")));
    sandbox
}

const ROUTE: &str = "route --rows zeros.npy --dictionary x.npy --k 2 --out out";
const SOLVE: &str = "solve --matrix zeros.npy --rhs b.npy --out out";
const ARROW: &str = "arrow --systems systems --ridge-beta 1 --out out";
const TRAIN: &str = "train --rows x.npy --atoms 32 --k 2 --out out";

/// A limit on the size of files makes a write fail part of the way, as a full disk does.
#[track_caller]
fn fill_disk(sandbox: &Sandbox, arguments: &str) {
    let before = contents(sandbox);
    sandbox.run_limited(&["-f 1"], arguments).exits(4).says("cannot write").says("out/");
    assert!(contents(sandbox) == before, "{arguments} left {:?}", sandbox.listing("out"));
}

#[test]
fn a_full_disk_keeps_every_old_file_and_adds_none() {
    let sandbox = inputs(16);
    sandbox.run("train --rows x.npy --atoms 32 --k 2 --out model").exits(0);
    for arguments in [
        ROUTE,
        "route --rows x.npy --dictionary model --reconstruct --out out",
        SOLVE,
        ARROW,
        "ode --model m.toml --sweep x=1:2:100 --out out",
        "ode --model m.toml --out elsewhere --plot out/plot.svg",
        "fit --data f.csv --model y=a --start a=0 --by g --out out",
        "fit --data f.csv --model y=a --start a=0 --plot out/plot.svg",
        "export --dictionary model --format npy --out out",
        "export --dictionary model --format sparsify --out out",
        "export --dictionary model --format saelens --out out",
    ] {
        fill_disk(&sandbox, arguments);
        assert!(matches!(sandbox.run(arguments).exit, Some(0 | 1)), "{arguments}");
        sandbox.listing("out").iter().for_each(|name| sandbox.write(&format!("out/{name}"), "old"));
        fill_disk(&sandbox, arguments);
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
    }
}

#[test]
fn a_full_disk_keeps_the_last_checkpoint_and_its_report() {
    let sandbox = inputs(1);
    fill_disk(&sandbox, TRAIN);
    sandbox.run(TRAIN).exits(0);
    fill_disk(&sandbox, &format!("{TRAIN} --resume --epochs 8"));

    // Here the checkpoint fits, and only the report does not.
    sandbox.write_npy("tiny.npy", &[2, 1], &[1.0_f32, 2.0]);
    let report = sandbox.text("out/report.html");
    sandbox.run_limited(&["-f 2"], "train --rows tiny.npy --atoms 1 --k 1 --out out").exits(4).says("out/report.html");
    assert!(sandbox.text("out/report.html") == report && sandbox.listing("out").len() == 4);
    sandbox.run("eval --rows tiny.npy --dictionary out").exits(0);
}

/// Sends `signal` to a long run once `out` holds a file whose name ends with `awaited`.
fn interrupt(sandbox: &Sandbox, arguments: &str, awaited: &str, signal: i32) -> Outcome {
    let mut command = sandbox.command(&format!("{arguments} --backend cpu --threads 1"));
    // A background job starts with SIGINT ignored, and `nohup` with SIGHUP, which the command would respect.
    // SAFETY: `signal` may be called between fork and exec, and the default action installs no code.
    unsafe {
        command.pre_exec(move || {
            libc::signal(signal, libc::SIG_DFL);
            Ok(())
        })
    };
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !sandbox.listing("out").iter().any(|name| name.ends_with(awaited)) {
        assert!(child.try_wait().unwrap().is_none(), "{arguments} ended before it wrote anything");
        std::thread::sleep(Duration::from_millis(2));
    }
    if signal == SIGABRT {
        // It stands for a failed allocation, which would not strike in the middle of making a file.
        std::thread::sleep(Duration::from_millis(200));
    }
    // SAFETY: the child has not been waited for, so the number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    Outcome::from(child.wait_with_output().unwrap())
}

#[test]
fn a_signal_keeps_every_old_file_and_adds_none() {
    let sandbox = inputs(1 << 20);
    sandbox.write("out/status.npy", "old");
    for (arguments, signal, exit) in [
        (ROUTE, SIGINT, 130),
        (SOLVE, SIGINT, 130),
        (ARROW, SIGINT, 130),
        ("ode --model m.toml --sweep x=1:2:4e6 --out out --plot out/plot.svg", SIGINT, 130),
        (SOLVE, SIGTERM, 130),
        (SOLVE, SIGHUP, 130),
        (SOLVE, SIGABRT, 4),
    ] {
        interrupt(&sandbox, arguments, ".partial", signal).exits(exit);
        assert_eq!(contents(&sandbox), [("status.npy".to_owned(), b"old".to_vec())], "{arguments}");
    }
}

#[test]
fn ctrl_c_in_training_leaves_a_whole_checkpoint() {
    let sandbox = inputs(1);
    interrupt(&sandbox, &format!("{TRAIN} --epochs 100000000"), "config.json", SIGINT).exits(130);
    assert!(sandbox.listing("out").iter().all(|name| !name.starts_with('.')));
    assert!(sandbox.run("eval --rows x.npy --dictionary out --json").exits(0).json()["fvu"].is_number());
}
