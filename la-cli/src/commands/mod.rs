//! The commands, in groups.

mod dictionary;
mod fit;
mod integration;
mod names;
mod ode;
mod optional;
mod solver;
mod system;

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    #[command(flatten)]
    System(system::Command),
    #[command(flatten)]
    Solver(solver::Command),
    #[command(flatten)]
    Fit(fit::Command),
    #[command(flatten)]
    Ode(ode::Command),
    #[command(flatten)]
    Dictionary(dictionary::Command),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::System(command) => command.run(session),
            Self::Solver(command) => command.run(session),
            Self::Fit(command) => command.run(session),
            Self::Ode(command) => command.run(session),
            Self::Dictionary(command) => command.run(session),
        }
    }
}
