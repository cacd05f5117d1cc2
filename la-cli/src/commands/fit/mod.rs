//! `fit`: equations fitted to each group of rows of a table, or along the last axis of arrays.

mod arguments;
mod arrays;
mod chart;
mod data;
mod job;
mod maps;
mod output;
mod sheets;
#[cfg(test)]
mod tests;

use std::path::Path;

use la_io::OutputDir;
use manylane::model::Fitting;

use super::optional;
use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;
use arguments::Arguments;
use data::Data;
use job::FitJob;
use output::Results;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Fit a formula, or differential equations, to each group of rows of a table or each pixel of a stack
    Fit(Box<Arguments>),
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        let Self::Fit(arguments) = self;
        match &arguments.data {
            Some(path) => fit_table(&arguments, path, session),
            None => arrays::run(&arguments, session),
        }
    }
}

fn fit_table(arguments: &Arguments, path: &Path, session: &Session) -> Result<Report> {
    let names = [sheets::FITS, sheets::ESTIMATES, sheets::FITTED];
    let written = &names[..if arguments.brief { 1 } else { names.len() }];
    let outputs = arguments.out.iter().flat_map(|folder| written.iter().map(|name| folder.join(name)));
    arguments.inputs().check_outputs(outputs.chain(arguments.plot.clone()))?;
    let (model, ode) = arguments.model()?;
    let settings = arguments.settings(&model)?;
    let data = Data::read(arguments, path, &model, ode.as_ref())?;
    let fitting = Fitting::new(&data.observations, settings)?;
    let out = arguments.out.as_ref().map(OutputDir::create).transpose()?.map(|out| out.sparing(arguments.inputs()));
    let done = session.run(FitJob { arguments, fitting: &fitting, data: &data })?;
    let results = Results::new(&data.observations, done.fits);
    // The lock lasts until the plot is written too, so that both come from one run.
    let lock = out.as_ref().map(OutputDir::lock).transpose()?;
    if let Some((mut out, lock)) = out.zip(lock.as_ref()) {
        out.write(sheets::FITS, sheets::fits(&results)?)?;
        if let Some(predictions) = &done.predictions {
            out.write(sheets::ESTIMATES, sheets::estimates(&results)?)?;
            out.write(sheets::FITTED, sheets::fitted(&results, &data.lines, predictions)?)?;
        }
        let extras =
            [(sheets::ESTIMATES, &sheets::ESTIMATE_HEADINGS[..]), (sheets::FITTED, &sheets::FITTED_HEADINGS[..9])];
        let is_stale = |(name, headings): &(&str, &[&str])| {
            optional::is_stale(&out, name, |path| optional::has_headings(path, headings))
        };
        let stale: Vec<&str> = extras.into_iter().filter(is_stale).map(|(name, _)| name).collect();
        out.commit_under(lock, &stale)?;
    }
    if let Some((path, svg)) = arguments.plot.as_ref().zip(done.plot) {
        crate::plot::write(path, &svg)?;
    }
    Ok(results.report(session.wants_json()))
}
