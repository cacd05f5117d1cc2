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

/// A limit on the size of files makes writes fail part of the way, as a full disk does.
#[cfg(unix)]
#[test]
fn a_failed_write_exits_with_4_and_keeps_the_old_file() {
    let sandbox = many_fits();
    run_limited(&sandbox, "-f 8", FIT).exits(4).says("cannot write out/fits.csv");
    assert_eq!((sandbox.listing("out"), sandbox.text("out/fits.csv")), (vec!["fits.csv".to_owned()], "old".to_owned()));
}

/// A `.npy` header for rows of 64 `f32`s.
#[cfg(unix)]
fn npy_header(rows: u64) -> Vec<u8> {
    let text = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, 64), }}\n");
    [b"\x93NUMPY\x01\x00", &(text.len() as u16).to_le_bytes()[..], text.as_bytes()].concat()
}

#[cfg(unix)]
const ROUTE: &str = "route --rows x.npy --dictionary d.npy --k 1 --backend cpu --threads 1 --out out";

#[cfg(target_os = "linux")]
#[test]
fn a_header_that_claims_a_terabyte_is_refused_within_a_gigabyte() {
    let sandbox = Sandbox::new();
    sandbox.write("x.npy", npy_header(1 << 32));
    sandbox.write_npy("d.npy", &[1, 64], &[1.0f32; 64]);
    run_limited(&sandbox, "-v 1000000", ROUTE).refused("1099511627776 bytes, but 0 follow");
}

#[cfg(unix)]
#[test]
fn an_interruption_leaves_no_file() {
    let sandbox = Sandbox::new();
    // A sparse file, with far more rows than are routed before the signal comes.
    let (rows, header) = (1 << 24, npy_header(1 << 24));
    sandbox.write("x.npy", &header);
    let file = std::fs::File::options().write(true).open(sandbox.path("x.npy")).unwrap();
    file.set_len(header.len() as u64 + rows * 256).unwrap();
    sandbox.write_npy("d.npy", &[64, 64], &[1.0f32; 4096]);
    let mut child = sandbox.command(ROUTE).spawn().unwrap();
    while sandbox.listing("out").is_empty() {
        assert!(child.try_wait().unwrap().is_none(), "it ended before it wrote anything");
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    // Unlike SIGINT, which takes the same path, this signal is not ignored in a background job.
    // SAFETY: the child has not been waited for, so the number is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, libc::SIGTERM) }, 0);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(sandbox.listing("out"), [""; 0]);
}

/// Runs the binary under a limit of the shell's `ulimit`.
#[cfg(unix)]
fn run_limited(sandbox: &Sandbox, limit: &str, arguments: &str) -> Outcome {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", &format!("ulimit {limit}; exec \"$0\" {arguments}"), env!("CARGO_BIN_EXE_manylane")]);
    Outcome::of(shell.current_dir(sandbox.path("")))
}
