//! `train`: rows in, a checkpoint and its report out.

use std::path::PathBuf;

use la_io::Inputs;
use manylane::sae::{Coder, Model, RowSource, Trained, Training};
use manylane::{Context, Job, Work};

use super::{page, routing_work, rows, shown_on};
use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;
use crate::terminal::progress_bar;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    rows: rows::Arguments,
    /// The atoms in all
    #[arg(long, value_name = "N")]
    atoms: usize,
    /// The atoms or blocks that each row keeps
    #[arg(long)]
    k: usize,
    /// Train orthonormal frames of 1 to 4 atoms instead of a TopK autoencoder
    #[arg(long, value_name = "B")]
    block: Option<usize>,
    /// How frames choose their blocks [default: greedy]
    #[arg(long, value_enum)]
    coder: Option<CoderName>,
    /// Promote frames whose codes lie on a closed curve
    #[arg(long)]
    curved: bool,
    /// The passes over all rows; for frames, after their cold start
    #[arg(long, value_name = "E", default_value_t = 4)]
    epochs: usize,
    /// The rows in a step [default: a 256th of them, from 64 to 8192]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// An autoencoder's peak learning rate [default: from the width and the number of steps]
    #[arg(long, value_name = "R", alias = "lr")]
    learning_rate: Option<f32>,
    /// Leave an autoencoder's dead atoms dead
    #[arg(long)]
    no_revival: bool,
    /// The seed of every random choice
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Go on from the checkpoint in DIR, if there is one
    #[arg(long)]
    resume: bool,
    /// The folder for the checkpoint and report.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum CoderName {
    /// Pick a block, refit the codes, repeat
    Greedy,
    /// Take the k largest gates at once, then refit
    Topk,
}

impl Arguments {
    fn page(&self) -> PathBuf {
        self.out.join("report.html")
    }
}

struct Train<'a> {
    arguments: &'a Arguments,
    rows: &'a dyn RowSource,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    arguments.rows.check_output(&arguments.out)?;
    let rows::Opened { source: rows, files } = arguments.rows.open()?;
    let inputs = Inputs::new(files);
    inputs.check_outputs([arguments.page()])?;
    for file in Model::files(&arguments.out) {
        // If `--out` is a file, training refuses it for that.
        let page = arguments.out.is_dir().then(|| arguments.page());
        inputs.check_outputs([file].into_iter().chain(page))?;
    }
    let trained = session.run(Train { arguments: &arguments, rows: &*rows })?;
    let report = Report::new().field("rows", rows.count()).field("steps", trained.steps);
    let report = report.field("training_fvu", trained.losses.last().map(|loss| loss.1));
    Ok(match arguments.block {
        None => report.field("revived", trained.revived),
        Some(_) => report.field("curved_atoms", trained.model.curves().count()).field("sweeps", trained.sweeps),
    })
}

impl Job for Train<'_> {
    type Output = Result<Trained>;

    fn work(&self) -> Work {
        let Arguments { atoms, k, block, epochs, .. } = *self.arguments;
        // A cold start takes some fifty passes, and each routes once for each block kept.
        routing_work(
            self.rows,
            atoms,
            if block.is_some() { epochs.saturating_add(50).saturating_mul(k) } else { epochs },
        )
    }

    fn run<C: Context>(self, context: &C) -> Result<Trained> {
        let Arguments {
            atoms, k, block, coder, curved, epochs, batch, learning_rate, no_revival, seed, resume, ..
        } = *self.arguments;
        let training = Training::new(atoms, k).curved(curved).epochs(epochs).revive(!no_revival).seed(seed);
        let training = block.into_iter().fold(training, Training::frames);
        let training = batch.into_iter().fold(training, Training::batch);
        let training = learning_rate.into_iter().fold(training, Training::learning_rate);
        let training = match coder {
            Some(CoderName::Greedy) => training.coder(Coder::Greedy),
            Some(CoderName::Topk) => training.coder(Coder::TopK),
            None => training,
        };
        let bar = progress_bar(0, if block.is_some() { "passes" } else { "steps" });
        let training = training.checkpoint(&self.arguments.out).resume(resume);
        let write_page =
            |trained: &Trained| Ok(la_io::write_file(self.arguments.page(), page::html(self.rows.name(), trained))?);
        Ok(training.run_and_then(context, self.rows, shown_on(&bar), write_page)?)
    }
}
