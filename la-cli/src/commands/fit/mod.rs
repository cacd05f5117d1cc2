//! `fit`: a formula fitted to each group of rows of a CSV file.

mod arguments;
mod diagnosis;
mod job;
mod model;
mod names;
mod observations;
mod output;
#[cfg(test)]
mod tests;

use la_io::{Inputs, OutputDir};

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;
use arguments::Arguments;
use job::FitJob;
use model::Model;
use observations::Observations;
use output::Results;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Fit a formula to each group of rows of a CSV file
    Fit(Box<Arguments>),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        let Self::Fit(arguments) = self;
        let table = arguments.out.iter().map(|folder| folder.join("fits.csv"));
        Inputs::new([&arguments.data]).check_outputs(table.chain(arguments.plot.clone()))?;
        let mut model = Model::parse(&arguments.model, &arguments.start())?;
        let options = arguments.options(&model)?;
        let sheet = observations::open_sheet(&arguments, &model)?;
        model.settle_e(&sheet)?;
        let observations = Observations::read(sheet, &arguments, &model)?;
        let out = arguments.out.as_ref().map(OutputDir::create).transpose()?;
        let job = FitJob { model: &model, observations: &observations, options, dtype: arguments.dtype };
        let results = Results { fits: session.run(job)?, model: &model, observations: &observations };
        diagnosis::explain_failures(&model, &observations, &results.fits, arguments.fits_counts())?;
        // The lock lasts until the plot is written too, so that both come from one run.
        let lock = out.as_ref().map(OutputDir::lock).transpose()?;
        if let Some((mut out, lock)) = out.zip(lock.as_ref()) {
            out.write("fits.csv", results.csv()?)?;
            out.commit_under(lock, &[])?;
        }
        if let Some(path) = &arguments.plot {
            la_io::write_file(path, results.chart()?.svg())?;
        }
        Ok(results.report(session.wants_json()))
    }
}
