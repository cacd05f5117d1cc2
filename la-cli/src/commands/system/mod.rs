//! `devices` and `demo`.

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
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::Devices => devices::run(session),
            Self::Demo => demo::run(session),
        }
    }
}
