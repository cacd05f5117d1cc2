//! `route`, `train`, `eval`, `features` and `export`.

mod eval;
mod export;
mod feature_page;
mod features;
mod page;
mod route;
mod route_files;
mod route_stale;
mod rows;
mod text;
mod train;

use std::ops::ControlFlow;

use indicatif::ProgressBar;
use manylane::sae::{self, Model, RowSource};
use manylane::{Progress, Work};

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Select each row's best atoms of a dictionary, with the same bits on every backend
    Route(route::Arguments),
    /// Train an autoencoder, a transcoder, orthonormal frames or curved atoms on rows
    Train(Box<train::Arguments>),
    /// Measure how well a checkpoint explains rows
    Eval(eval::Arguments),
    /// Find how often each feature of a checkpoint fires, and on which rows most
    Features(features::Arguments),
    /// Write a checkpoint in another program's format
    Export(export::Arguments),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        match self {
            Self::Route(arguments) => route::run(arguments, session),
            Self::Train(arguments) => train::run(*arguments, session),
            Self::Eval(arguments) => eval::run(arguments, session),
            Self::Features(arguments) => features::run(arguments, session),
            Self::Export(arguments) => export::run(&arguments),
        }
    }
}

/// The size of `passes` routings of `rows` through `atoms` atoms.
fn routing_work(rows: &dyn RowSource, atoms: usize, passes: usize) -> Work {
    Work::routing(rows.count(), rows.width(), atoms).repeated(passes as f64)
}

/// The size of encoding `rows`. Frames route twice for each block that they keep.
fn encoding_work(rows: &dyn RowSource, model: &Model) -> Work {
    let passes = model.k().filter(|_| model.gate() == sae::Gate::Norm).map_or(1, |k| 2 * k);
    routing_work(rows, model.shape().atoms(), passes)
}

fn check_width(rows: &dyn RowSource, width: usize) -> Result<()> {
    if rows.width() == width {
        return Ok(());
    }
    let cause = format!("its rows have {} columns, but the dictionary's have {width}", rows.width());
    Err(manylane::Error::input(rows.name(), cause).into())
}

fn shown_on(bar: &ProgressBar) -> impl FnMut(Progress) -> ControlFlow<()> {
    |progress| {
        bar.set_length(progress.total);
        bar.set_position(progress.done);
        ControlFlow::Continue(())
    }
}
