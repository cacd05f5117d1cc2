//! The `manylane` command: files in, a call into the library, files out.

mod commands;
mod failure;
#[cfg(test)]
#[path = "../../la-model/tests/model/fuzz.rs"]
mod fuzz;
mod interruption;
mod plot;
mod report;
mod session;
mod sheet;
mod terminal;
mod wording;

use std::process::ExitCode;

use clap::Parser;

use failure::{Exit, Result};
use session::{CommonFlags, Session};

/// Many small numerical problems at once, on the CPU or a GPU
#[derive(Parser, Debug)]
#[command(name = "manylane", version, after_help = failure::EXIT_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    common: CommonFlags,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    interruption::leave_cleanly();
    terminal::show_library_warnings();
    let outcome = run(arguments);
    interruption::yield_to_leaving();
    let exit = outcome.unwrap_or_else(|failure| {
        terminal::error(&failure);
        failure.exit()
    });
    ExitCode::from(exit as u8)
}

fn run(Arguments { command, common }: Arguments) -> Result<Exit> {
    let session = Session::new(common)?;
    let report = command.run(&session)?;
    report.print(&session)
}
