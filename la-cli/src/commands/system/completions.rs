//! `manylane completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::report::Report;

pub fn run(shell: Shell) -> Report {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "manylane", &mut script);
    Report::new().verbatim("script", String::from_utf8_lossy(&script).into_owned())
}
