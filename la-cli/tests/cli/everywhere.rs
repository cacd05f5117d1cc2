//! What all commands have in common.

use crate::sandbox::Sandbox;

#[test]
fn bad_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.run("--backend tpu").refused("auto, cpu, cuda");
    sandbox.run("--threads 0").refused("--threads");
    sandbox.run("--help").exits(0).prints("Exit status");
}
