//! `devices`, `demo` and `completions`.

use crate::sandbox::{Outcome, Sandbox};

fn without_a_gpu(arguments: &str) -> Outcome {
    Outcome::of(Sandbox::new().command(arguments).env("CUDA_VISIBLE_DEVICES", ""))
}

#[test]
fn devices_says_why_cuda_cannot_run() {
    let report = without_a_gpu("devices --json --threads 3").exits(0).json();
    let (cpu, cuda) = (&report["devices"][0], &report["devices"][1]);
    assert_eq!((&cpu["usable"], &cpu["threads"]), (&true.into(), &3.into()));
    assert_eq!(cuda["usable"], false);
    assert!(cuda["reason"].as_str().unwrap().contains("driver"), "{cuda}");
    without_a_gpu("devices").exits(0).prints("driver");
    without_a_gpu("devices --backend cuda").exits(3).says("driver");
}

#[test]
fn completions_name_the_commands_and_their_flags_for_each_shell() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script =
            without_a_gpu(&format!("completions {shell}")).exits(0).prints("route").prints("ridge-beta").stdout;
        assert_eq!(without_a_gpu(&format!("completions {shell} --json")).exits(0).json()["script"], script);
    }
    without_a_gpu("completions csh").refused("bash");
}

#[cfg(unix)]
#[test]
fn bash_completes_the_value_of_a_flag() {
    let script = without_a_gpu("completions bash").exits(0).stdout;
    let press_tab =
        "COMP_WORDS=(manylane ode --method r); COMP_CWORD=3; _manylane manylane r --method; echo ${COMPREPLY[@]}";
    let outcome = Outcome::of(std::process::Command::new("bash").args(["-c", &format!("{script}\n{press_tab}")]));
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), ("rosenbrock\n", ""));
}

#[test]
fn the_demo_falls_back_on_the_cpu_and_checks_every_solver() {
    // With one thread the work repays a GPU, so `auto` looks for one.
    let outcome = without_a_gpu("demo --json --threads 1").exits(0);
    assert_eq!(outcome.stderr.matches("running on the CPU").count(), 1, "{}", outcome.stderr);
    let report = outcome.json();
    assert_eq!((&report["backend"], &report["bytes_moved"]), (&"cpu".into(), &0.into()));
    let demos = report["demos"].as_array().unwrap();
    assert!(demos.len() >= 6 && demos.iter().all(|demo| demo["ok"] == true), "{report}");
}
