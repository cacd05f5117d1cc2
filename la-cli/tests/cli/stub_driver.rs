//! GPUs and libraries that the machine does not have, played by `stub.c`. It needs a C compiler, as linking does.

use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

struct Machine(Sandbox);

impl Machine {
    /// It has a driver, and an NVRTC in each of some folders.
    fn new() -> Self {
        let sandbox = Sandbox::new();
        for (file, definitions) in [
            ("driver/libcuda.so", ""),
            ("11.8/libnvrtc.so", "-DMAJOR=11 -DMINOR=8 -DNEWEST=90"),
            ("12.1/libnvrtc.so.12", "-DMAJOR=12 -DMINOR=1 -DNEWEST=90"),
            ("12.9/libnvrtc.so.12", "-DMAJOR=12 -DMINOR=9 -DNEWEST=120"),
            ("13.0/libnvrtc.so.13", "-DMAJOR=13 -DMINOR=0 -DNEWEST=120"),
        ] {
            std::fs::create_dir(sandbox.path(file).parent().unwrap()).unwrap();
            let mut compiler = Command::new("cc");
            compiler.args(["-shared", "-fPIC", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/stub.c"), "-o"]);
            Outcome::of(compiler.arg(sandbox.path(file)).args(definitions.split_whitespace())).exits(0);
        }
        Self(sandbox)
    }

    fn run(&self, arguments: &str, (driver, capability): (u32, u32), folders: &[&str]) -> Value {
        let path = std::env::join_paths(["driver"].iter().chain(folders).map(|folder| self.0.path(folder))).unwrap();
        let mut command = self.0.command(arguments);
        command.env("STUB_DRIVER", driver.to_string()).env("STUB_CAPABILITY", capability.to_string());
        Outcome::of(command.env("LD_LIBRARY_PATH", path).env_remove("MANYLANE_CUDA_LIMITS")).exits(0).json()
    }
}

#[test]
fn a_gpu_opens_with_the_first_nvrtc_that_fits_and_without_pools_or_cublas() {
    let machine = Machine::new();
    for (gpu, folders, chosen, target) in [
        ((12040, 75), &["11.8", "13.0", "12.1", "12.9"][..], "12.1", "sm_75"),
        ((13000, 89), &["12.9", "13.0"], "12.9", "sm_89"),
        ((12090, 120), &["12.1", "12.9"], "12.9", "sm_120"),
        // No NVRTC knows this GPU, so the driver is given PTX.
        ((13000, 990), &["12.1"], "12.1", "compute_90"),
    ] {
        let found = &machine.run("devices --json", gpu, folders)["devices"][1];
        assert!(found["usable"] == true && found["nvrtc"] == chosen && found["kernel_target"] == target, "{found}");
        assert!(found["nvrtc_file"].as_str().unwrap().contains(&format!("/{chosen}/libnvrtc")), "{found}");
    }
    for (gpu, reason) in [((12040, 70), "compute capability 7.0, below 7.5"), ((11080, 89), "supports CUDA 11.8")] {
        let found = &machine.run("devices --json", gpu, &["12.1"])["devices"][1];
        assert!(found["usable"] == false && found["reason"].as_str().unwrap().contains(reason), "{found}");
    }
}

/// `devices` lists each of the two GPUs if `Cuda::count` succeeds, and otherwise its one error.
#[test]
fn gpus_are_not_counted_unless_some_nvrtc_fits_the_driver() {
    let machine = Machine::new();
    let devices = |folders| machine.run("devices --json", (12040, 89), folders)["devices"].as_array().unwrap().clone();
    assert_eq!(devices(&["12.1"]).len(), 3);
    match &devices(&["11.8", "13.0"])[1..] {
        [error] => assert!(error["reason"].as_str().unwrap().contains("is 11.8, older than 12.1"), "{error}"),
        // This machine has an NVRTC of its own that fits.
        gpus => assert!(gpus.iter().all(|gpu| gpu["usable"] == true), "{gpus:?}"),
    }
}

/// The sweep would repay an H100, and the stub has no function to run it with.
#[test]
fn auto_leaves_a_slow_gpu_alone() {
    let machine = Machine::new();
    machine.0.write("m.toml", "times = [0, 1]\n[parameters]\nk = 1\n[states]\ny = { start = 0, rate = 'k' }");
    let sweep = "ode --model m.toml --sweep k=1:2:2000000 --backend auto --threads 1 --out o --json";
    assert_eq!(machine.run(sweep, (12040, 89), &["12.1"])["backend"], "cpu");
}
