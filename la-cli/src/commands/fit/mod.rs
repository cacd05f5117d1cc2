//! `fit`: a formula fitted to each group of rows of a CSV file.

mod arguments;
mod data;
mod job;
mod names;
mod output;
#[cfg(test)]
mod tests;

use la_io::{Inputs, OutputDir};
use manylane::model::Fitting;

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;
use arguments::Arguments;
use data::Data;
use job::FitJob;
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
        let model = arguments.model()?;
        let options = arguments.options(&model)?;
        let data = Data::read(&arguments, &model)?;
        let out = arguments.out.as_ref().map(OutputDir::create).transpose()?;
        let fitting =
            Fitting::new(&data.observations, &arguments.start()).options(options).precision(arguments.dtype.into());
        let results = Results::new(&data.observations, session.run(FitJob { fitting: &fitting, data: &data })?);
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
