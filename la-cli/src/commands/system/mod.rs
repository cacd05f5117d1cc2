//! `devices`, `demo` and `completions`.

mod completions;
mod demo;
mod devices;
mod showcase;

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// List the backends: what each is, or why it cannot run
    Devices,
    /// Run each solver on built-in data, check the answers and print the times
    Demo,
    /// Print a script that completes commands and flags in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::Devices => devices::run(session),
            Self::Demo => demo::run(session),
            Self::Completions { shell } => Ok(completions::run(shell)),
        }
    }
}
