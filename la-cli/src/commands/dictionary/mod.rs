//! `route`, `train`, `eval` and `export`.

mod route;

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Select each row's best atoms of a dictionary, with the same bits on every backend
    Route(route::Arguments),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::Route(arguments) => route::run(arguments, session),
        }
    }
}
