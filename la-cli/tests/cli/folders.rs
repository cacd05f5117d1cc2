//! What a run may replace or remove in its folder, and two runs that share one.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};

use crate::sandbox::{Outcome, Sandbox};

const TABLE: &str = "x,y\n1,2\n2,4\n3,6.1\n";
const FIT: &str = "fit --model y=a*x --start a=1";
const TRAIN: &str = "train --rows rows.npy --atoms 8 --k 2 --backend cpu --threads 1";

fn with_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    let values: Vec<f32> = (0..256_u32).map(|at| (at * at % 101) as f32 / 50.0 - 1.0).collect();
    sandbox.write_npy("rows.npy", &[64, 4], &values);
    sandbox.write_npy("square.npy", &[4, 4], &values[..16]);
    sandbox
}

fn copy(sandbox: &Sandbox, from: &str, to: &str) {
    sandbox.write(to, fs::read(sandbox.path(from)).unwrap());
}

#[test]
fn output_replaces_input() {
    let sandbox = Sandbox::new();
    sandbox.write("fits.csv", TABLE);
    sandbox.write("hard/other", "");
    sandbox.write("soft/other", "");
    fs::hard_link(sandbox.path("fits.csv"), sandbox.path("hard/fits.csv")).unwrap();
    symlink("../fits.csv", sandbox.path("soft/fits.csv")).unwrap();
    symlink(".", sandbox.path("here")).unwrap();
    let absolute = format!("--data fits.csv --out '{}'", sandbox.path("").display());
    for files in [
        "--data fits.csv --out .",
        &absolute,
        "--data fits.csv --out here",
        "--data fits.csv --out hard",
        "--data fits.csv --out soft",
        "--data soft/fits.csv --out .",
        "--data fits.csv --out new/deeper/../..",
        "--data fits.csv --out new --plot hard/../fits.csv",
    ] {
        sandbox.run(&format!("{FIT} {files}")).refused("fits.csv: this input would be replaced");
        assert_eq!(sandbox.text("fits.csv"), TABLE);
        assert_eq!(sandbox.listing(""), ["fits.csv", "hard", "here", "soft"]);
    }
    sandbox.write("copy/fits.csv", TABLE);
    sandbox.run(&format!("{FIT} --data fits.csv --out copy")).exits(0);
}

#[test]
fn no_output_replaces_another() {
    let sandbox = with_rows();
    sandbox.write("d.csv", TABLE);
    sandbox.write("m.toml", "times = [0, 1]\n[states]\ny = { start = 1, rate = '-y' }");
    symlink("o", sandbox.path("folder")).unwrap();
    for (command, name) in [(format!("{FIT} --data d.csv"), "fits.csv"), ("ode --model m.toml".into(), "status.npy")] {
        symlink(format!("o/{name}"), sandbox.path(name)).unwrap();
        let absolute = sandbox.path("o/{}").display().to_string();
        for plot in ["o/{}", "./new/../o/{}", "folder/{}", "{}", &absolute, "o", "o/{}/plot.svg"] {
            let plot = plot.replace("{}", name);
            sandbox.run(&format!("{command} --out o --plot '{plot}'")).refused("would take the place of the output");
            assert!(sandbox.listing("o").is_empty(), "{plot}");
        }
        sandbox.run(&format!("{command} --out o --plot o/{name}.svg")).exits(0);
        fs::remove_dir_all(sandbox.path("o")).unwrap();
    }

    sandbox.run(&format!("{TRAIN} --out o")).exits(0);
    fs::remove_file(sandbox.path("o/report.html")).unwrap();
    symlink("config.json", sandbox.path("o/report.html")).unwrap();
    sandbox.run(&format!("{TRAIN} --out o")).refused("would take the place of the output");
}

#[test]
fn no_command_replaces_its_input() {
    let sandbox = with_rows();
    sandbox.write("m.toml", "times = [0, 1]\n[states]\ny = { start = 1, rate = '-y' }");
    sandbox.write("p.csv", "y\n2\n");
    for (name, shape) in [("h_tt", &[1, 1, 1][..]), ("h_tb", &[1, 1, 1]), ("h_bb", &[1, 1, 1]), ("g_t", &[1, 1])] {
        sandbox.write_npy(&format!("{name}.npy"), shape, &[1.0]);
    }
    copy(&sandbox, "g_t.npy", "g_b.npy");
    sandbox.write_npy("offsets.npy", &[2], &[0, 1]);
    sandbox.write_npz("s.npz", &["offsets.npy", "h_tt.npy", "h_tb.npy", "g_t.npy", "h_bb.npy", "g_b.npy"]);
    sandbox.write_npz("square.npz", &["square.npy"]);
    for (source, name, arguments) in [
        ("square.npy", "x.npy", "solve --matrix square.npy --rhs {}"),
        ("square.npz", "status.npy", "solve --matrix {}:square --rhs square.npy"),
        ("s.npz", "log_det.npy", "arrow --systems {}"),
        ("m.toml", "y.npy", "ode --model {}"),
        ("m.toml", "m.toml", "ode --model {} --plot {}"),
        ("p.csv", "p.csv", "ode --model m.toml --parameters {} --plot {}"),
        ("rows.npy", "codes.npy", "route --rows {} --dictionary square.npy --k 1"),
        ("square.npy", "reconstruction.npy", "route --rows rows.npy --dictionary {} --k 1 --reconstruct"),
        ("rows.npy", "report.html", "train --rows {} --atoms 4 --k 1"),
        ("square.npz", "decoder.npy", "export --dictionary {} --format npy"),
    ] {
        let input = format!("o/{name}");
        copy(&sandbox, source, &input);
        sandbox.run(&format!("{} --out o", arguments.replace("{}", &input))).refused("this input would be replaced");
        assert_eq!(sandbox.listing("o"), [name], "{arguments}");
        assert_eq!(fs::read(sandbox.path(&input)).unwrap(), fs::read(sandbox.path(source)).unwrap());
        fs::remove_file(sandbox.path(&input)).unwrap();
    }
}

#[test]
fn the_files_of_a_checkpoint_are_inputs_too() {
    let sandbox = with_rows();
    sandbox.run(&format!("{TRAIN} --out m")).exits(0);
    sandbox.run(&format!("{TRAIN} --out m --resume --epochs 6")).exits(0);
    let weights = sandbox.listing("m").pop().unwrap();
    sandbox.run(&format!("train --rows m/{weights}:decoder --atoms 4 --k 1 --out m")).refused("would be replaced");
    sandbox.run("export --dictionary m --format saelens --out lens").exits(0);
    sandbox.run("export --dictionary lens --format saelens --out lens/.").refused("would be replaced");
    for _ in 0..2 {
        sandbox.run("export --dictionary m --format npy --out m").exits(0);
        sandbox.run("route --rows rows.npy --dictionary m --out m").exits(0);
    }
}

const ROUTE: &str = "route --rows rows.npy --dictionary square.npy --k 2 --out o";
const ROUTED: [&str; 4] = ["codes.npy", "gates.npy", "indices.npy", "status.npy"];

#[test]
fn a_rerun_removes_what_only_the_earlier_run_wrote() {
    let sandbox = with_rows();
    for name in ["W_enc", "W_dec"] {
        copy(&sandbox, "square.npy", &format!("{name}.npy"));
    }
    ["b_enc.npy", "b_dec.npy", "threshold.npy"].iter().for_each(|name| sandbox.write_npy(name, &[4], &[0.1_f32; 4]));
    sandbox.write_npz("params.npz", &["W_enc.npy", "W_dec.npy", "b_enc.npy", "b_dec.npy", "threshold.npy"]);
    let circle: Vec<f64> = (0..300).flat_map(|row| [f64::from(row).cos(), f64::from(row).sin(), 0.0, 0.0]).collect();
    sandbox.write_npy("circle.npy", &[300, 4], &circle);
    sandbox.run("train --rows circle.npy --atoms 2 --block 2 --k 1 --curved --out curved").exits(0);
    for (dictionary, optional) in [("params.npz", "offsets.npy"), ("curved", "angles.npy")] {
        sandbox.run(&format!("route --rows circle.npy --dictionary {dictionary} --reconstruct --out o")).exits(0);
        assert!(sandbox.listing("o").len() == 6 && sandbox.path("o").join(optional).exists());
        sandbox.run(&ROUTE.replace("--k 2", "--k 0")).exits(2);
        assert_eq!(sandbox.listing("o").len(), 6);
        assert_eq!(sandbox.run(ROUTE).exits(0).stderr, "");
        assert_eq!(sandbox.listing("o"), ROUTED);
    }
}

#[test]
fn a_rerun_keeps_inputs_and_the_files_of_others() {
    let sandbox = with_rows();
    sandbox.run(&format!("{ROUTE} --reconstruct")).exits(0);
    sandbox.run(&ROUTE.replace("rows.npy", "o/reconstruction.npy")).exits(0).says("reconstruction.npy: it does not");

    // The first has the right shape under NumPy's header, and the others have the wrong shapes under ours.
    let text = "{'descr': '<f4', 'fortran_order': False, 'shape': (64, 4), }\n";
    sandbox.write(
        "o/reconstruction.npy",
        [b"\x93NUMPY\x01\x00", &[text.len() as u8, 0][..], text.as_bytes(), &[0; 1024]].concat(),
    );
    assert_eq!(sandbox.array("o/reconstruction.npy").0, [64, 4]);
    sandbox.write_npy("o/offsets.npy", &[65], &[0_i64; 65]);
    sandbox.write_npy("o/angles.npy", &[64], &[0.0_f32; 64]);
    sandbox.write("o/weights-20240101.safetensors", "a copy named after its day");
    sandbox.run("solve --matrix square.npy --rhs square.npy --out o");
    sandbox.run(&format!("{TRAIN} --out o")).exits(0);
    let before = sandbox.listing("o");
    assert_eq!(before.len(), 14, "{before:?}");
    sandbox.run(ROUTE).exits(0).says("offsets.npy").says("angles.npy");
    sandbox.run(&format!("{TRAIN} --out o")).exits(0);
    assert_eq!(sandbox.listing("o"), before);
}

fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    sandbox.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn racing_runs_leave_the_files_of_one() {
    let sandbox = with_rows();
    let files = |folder: &str| -> Vec<_> {
        let read = |name: String| (fs::read(sandbox.path(folder).join(&name)).unwrap(), name);
        sandbox.listing(folder).into_iter().map(read).collect()
    };
    let route = "route --rows rows.npy --dictionary square.npy --backend cpu --threads 1";
    for rivals in [
        [format!("{TRAIN} --seed 1"), format!("{TRAIN} --seed 2")],
        [format!("{route} --k 1"), format!("{route} --k 2 --reconstruct")],
    ] {
        let alone = rivals.each_ref().map(|arguments| {
            sandbox.run(&format!("{arguments} --out o")).exits(0);
            let alone = files("o");
            fs::remove_dir_all(sandbox.path("o")).unwrap();
            alone
        });
        for _ in 0..25 {
            let children = rivals.each_ref().map(|arguments| start(&sandbox, &format!("{arguments} --out o")));
            for outcome in children.map(|child| Outcome::from(child.wait_with_output().unwrap())) {
                if outcome.exit != Some(0) {
                    outcome.refused("another run is training into it");
                }
            }
            assert!(alone.contains(&files("o")), "{rivals:?} left {:?}", sandbox.listing("o"));
        }
        fs::remove_dir_all(sandbox.path("o")).unwrap();
    }
}

#[test]
fn a_folder_in_training_is_free_once_its_run_is_killed() {
    let sandbox = with_rows();
    let mut first = start(&sandbox, &format!("{TRAIN} --epochs 100000000 --out o"));
    while !sandbox.path("o/config.json").exists() {
        assert!(first.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    let (rival, other_command) = (sandbox.run(&format!("{TRAIN} --out o")), sandbox.run(ROUTE));
    first.kill().unwrap();
    first.wait().unwrap();
    rival.refused("o: another run is training into it");
    other_command.exits(0);
    sandbox.run(&format!("{TRAIN} --out o")).exits(0);
    assert!(!sandbox.listing("o").iter().any(|name| name.ends_with(".lock")));
}
