//! `ode`: integrates a model file for every point of a sweep.

mod chart;
mod files;
mod labels;
mod lanes;
mod run;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::path::PathBuf;

use manylane::Scalar;
use manylane::model::{Error, Lanes, Simulation, Sweep};

use self::lanes::LabelledLanes;
use self::run::Integration;
use super::integration::{self, IntegrationFlags};
use super::names;
use crate::failure::{Failure, Result};
use crate::plot::Axes;
use crate::report::Report;
use crate::session::{Dtype, Session};
use crate::sheet::DecimalMark;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Integrate a system of differential equations for many sets of parameters
    Ode(Box<Arguments>),
}

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// The model: its times, parameters, states, events and doses
    #[arg(long, value_name = "M.toml")]
    model: PathBuf,
    /// Values of a parameter or of a state's start, spaced evenly or with `:log` by a ratio; several sweeps make a grid
    #[arg(long, value_name = "NAME=FROM:TO:COUNT[:log]", value_parser = lanes::parse_sweep)]
    sweep: Vec<Sweep>,
    /// A table (text or .xlsx) with one lane in each row, whose columns are parameters, states' starts or labels
    #[arg(long, value_name = "P.csv")]
    parameters: Option<PathBuf>,
    /// The decimal mark of the table, if its numbers leave that open (as 1,234 does)
    #[arg(long, value_enum)]
    decimal: Option<DecimalMark>,
    /// Also write the derivatives of the outputs by these parameters, or by the starts of these states
    #[arg(long, value_name = "A,B")]
    sensitivities: Vec<String>,
    #[command(flatten)]
    integration: IntegrationFlags,
    /// The precision to compute in
    #[arg(long, value_enum, default_value_t)]
    dtype: Dtype,
    /// The folder for t.npy, y.npy, status.npy and the rest, whose axes names.json labels
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Draw each output against the time: a few lanes as lines, and more as percentile bands
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
    /// Which axes of the plot are logarithmic
    #[arg(long, value_enum, default_value_t, requires = "plot")]
    plot_axes: Axes,
}

impl Arguments {
    fn simulation<'a, T: Scalar>(&self, lanes: Lanes<'a>) -> Result<Simulation<'a, T>> {
        let simulation = Simulation::new(lanes, self.integration.options()).map_err(|error| match error {
            Error::Text { .. } => Failure::from(error).at(self.model.display()),
            other => other.into(),
        })?;
        simulation
            .sensitivities(&names::all_listed(&self.sensitivities))
            .map_err(|error| Failure::from(error).at("--sensitivities"))
    }
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        let Self::Ode(arguments) = &self;
        let model = integration::read_model(&arguments.model)?;
        let LabelledLanes { lanes, labels } = lanes::read(&model, arguments)?;
        match arguments.dtype {
            Dtype::F64 => {
                let simulation = arguments.simulation(lanes)?;
                session.run(Integration::<f64, f64> { arguments, model: &model, simulation, labels, time: PhantomData })
            }
            Dtype::F32 => {
                let simulation = arguments.simulation(lanes)?;
                if simulation.times_need_f64() {
                    session.run(Integration::<f32, f64> {
                        arguments,
                        model: &model,
                        simulation,
                        labels,
                        time: PhantomData,
                    })
                } else {
                    session.run(Integration::<f32, f32> {
                        arguments,
                        model: &model,
                        simulation,
                        labels,
                        time: PhantomData,
                    })
                }
            }
        }
    }
}
