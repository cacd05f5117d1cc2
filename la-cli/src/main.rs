//! The `manylane` command: files in, a call into the library, files out.

// Until every command group is in place, some shared helpers have no caller.
#![allow(dead_code, unused_imports)]

mod commands;
mod failure;
mod plot;
mod report;
mod session;
mod sheet;
mod terminal;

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
    leave_cleanly_on_signal_or_panic();
    terminal::show_library_warnings();
    let exit = run(arguments).unwrap_or_else(|failure| {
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

fn leave_cleanly_on_signal_or_panic() {
    fn leave(exit: Exit) -> ! {
        la_io::discard_unfinished();
        std::process::exit(exit as i32)
    }
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("no message");
        terminal::error(format!("a fault in manylane itself, at {place}: {cause}"));
        leave(Exit::Fault)
    }));
    // This is refused where the caller has chosen to ignore a signal, as `nohup` does. The worst
    // that an interruption can then leave is a hidden file.
    let _ = ctrlc::try_set_handler(|| leave(Exit::Interrupted));
}
