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

use manylane::model::{OdeOptions, Simulation, Sweep};
use manylane::ode::OdeMethod;

use self::lanes::LabelledLanes;
use self::run::Integration;
use crate::failure::Result;
use crate::report::Report;
use crate::session::{Dtype, Session};
use crate::sheet::SheetFlags;

#[derive(clap::Subcommand, Debug)]
pub enum Command {
    /// Integrate a system of differential equations for many sets of parameters
    Ode(Arguments),
}

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// The model: its times, parameters, states, events and doses
    #[arg(long, value_name = "M.toml")]
    model: PathBuf,
    /// Evenly spaced values of a parameter, or of a state's start; several sweeps make a grid
    #[arg(long, value_name = "NAME=FROM:TO:COUNT", value_parser = lanes::parse_sweep)]
    sweep: Vec<Sweep>,
    /// A table (text or .xlsx) with one lane in each row, whose columns are parameters, states' starts or labels
    #[arg(long, value_name = "P.csv")]
    parameters: Option<PathBuf>,
    #[command(flatten)]
    sheet: SheetFlags,
    /// How to integrate
    #[arg(long, value_enum, default_value_t = Method::Auto)]
    method: Method,
    /// The relative tolerance [default: 1e-6, or 1e-4 in f32]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// The absolute tolerance of states that have none of their own [default: follows the size of each state]
    #[arg(long, value_name = "A", allow_hyphen_values = true)]
    atol: Option<f64>,
    /// The most steps that a lane may try [default: 100000, plus any that the times force]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// The longest step [default: a hundredth of the span or less, if there are events or a rate uses `t`]
    #[arg(long, value_name = "H")]
    max_step: Option<f64>,
    /// The precision to compute in
    #[arg(long, value_enum, default_value_t)]
    dtype: Dtype,
    /// The folder for t.npy, y.npy, status.npy, steps.npy, event_t.npy, end_t.npy and any lane_labels.csv
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Draw the states of a few lanes against the time
    #[arg(long, value_name = "F.svg")]
    plot: Option<PathBuf>,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Method {
    /// For each lane, the method that suits its stiffness and the tolerance
    Auto,
    /// For problems that are not stiff
    Tsit5,
    /// The same, at an rtol of 1e-7 or less
    Vern9,
    /// For stiff problems that are small or sparse
    Rosenbrock,
    /// For large stiff problems with a dense Jacobian
    Bdf,
}

impl From<Method> for OdeMethod {
    fn from(method: Method) -> Self {
        match method {
            Method::Auto => Self::Auto,
            Method::Tsit5 => Self::Tsit5,
            Method::Vern9 => Self::Vern9,
            Method::Rosenbrock => Self::Rosenbrock,
            Method::Bdf => Self::Bdf,
        }
    }
}

impl Arguments {
    fn options(&self) -> OdeOptions {
        let mut options = OdeOptions::new().method(self.method.into());
        if let Some(rtol) = self.rtol {
            options = options.rtol(rtol);
        }
        if let Some(atol) = self.atol {
            options = options.atol(atol);
        }
        if let Some(count) = self.max_steps {
            options = options.max_steps(count);
        }
        if let Some(length) = self.max_step {
            options = options.max_step(length);
        }
        options
    }
}

impl Command {
    pub fn run(self, session: &Session) -> Result<Report> {
        let Self::Ode(arguments) = &self;
        let model = files::read_model(&arguments.model)?;
        let LabelledLanes { lanes, labels } = lanes::read(&model, arguments)?;
        match arguments.dtype {
            Dtype::F64 => {
                let simulation = Simulation::new(lanes, arguments.options())?;
                session.run(Integration::<f64, f64> { arguments, simulation, labels, time: PhantomData })
            }
            Dtype::F32 => {
                let simulation = Simulation::new(lanes, arguments.options())?;
                if simulation.times_need_f64() {
                    session.run(Integration::<f32, f64> { arguments, simulation, labels, time: PhantomData })
                } else {
                    session.run(Integration::<f32, f32> { arguments, simulation, labels, time: PhantomData })
                }
            }
        }
    }
}
