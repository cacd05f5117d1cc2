//! `route`, `train`, `eval` and `export`.

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {}

impl Command {
    pub fn run(self, _session: &Session) -> Result<Report> {
        match self {}
    }
}
