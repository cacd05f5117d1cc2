//! `eval`: a checkpoint's figures on some rows.

use std::path::PathBuf;

use manylane::sae::{Model, RowSource};
use manylane::{Context, Job, Work};

use super::{check_width, encoding_work, rows, shown_on};
use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;
use crate::terminal::progress_bar;

#[derive(clap::Args, Debug)]
pub struct Arguments {
    #[command(flatten)]
    rows: rows::Arguments,
    /// A checkpoint of manylane, sparsify, SAELens, dictionary_learning or Gemma Scope
    #[arg(long, value_name = "DIR")]
    dictionary: PathBuf,
    /// What a transcoder should give for each row: an array, or a folder of them, with as many rows; repeat it for more
    #[arg(long, value_name = "T")]
    targets: Vec<PathBuf>,
}

struct Evaluate {
    rows: Box<dyn RowSource>,
    targets: Option<Box<dyn RowSource>>,
    model: Model,
}

pub fn run(arguments: Arguments, session: &Session) -> Result<Report> {
    let (rows, model) = (arguments.rows.open()?.source, Model::load(&arguments.dictionary)?);
    check_width(&*rows, model.shape().width)?;
    let targets = rows::open_plain(&arguments.targets)?.map(|opened| opened.source);
    if model.is_transcoder() && targets.is_none() {
        let cause = "it is a transcoder, which does not reconstruct its input: give its --targets";
        return Err(manylane::Error::input(arguments.dictionary.display(), cause).into());
    }
    session.run(Evaluate { rows, targets, model })
}

impl Job for Evaluate {
    type Output = Result<Report>;

    fn work(&self) -> Work {
        encoding_work(&*self.rows, &self.model)
    }

    fn run<C: Context>(self, context: &C) -> Result<Report> {
        let bar = progress_bar(self.rows.count(), "rows");
        let resident = self.model.on(context)?;
        let figures = match &self.targets {
            Some(targets) => resident.evaluate_against(&*self.rows, &**targets, shown_on(&bar)),
            None => resident.evaluate_with_progress(&*self.rows, shown_on(&bar)),
        }?;
        Ok(Report::new()
            .field("rows", self.rows.count())
            .field("failed", figures.failed_rows)
            .field("fvu", figures.fvu)
            .field("dead_fraction", figures.dead_fraction)
            .field("mean_active", figures.mean_active)
            .field("curved_atoms", self.model.curves().count())
            .fail_if(figures.failed_rows > 0))
    }
}
