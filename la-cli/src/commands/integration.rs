//! What `ode` and `fit --ode` share: the model file, and the flags that say how to integrate it.

use std::fs::File;
use std::path::Path;

use manylane::model::{Error, OdeModel, OdeOptions};
use manylane::ode::OdeMethod;

use crate::failure::{Failure, Result};

pub fn read_model(path: &Path) -> Result<OdeModel> {
    let file = File::open(path).map_err(|cause| Failure::input(cause).at(path.display()))?;
    OdeModel::read(file).map_err(|error| match error {
        Error::Text { line: Some(line), cause, .. } => {
            Failure::input(cause).at(format!("{}, line {line}", path.display()))
        }
        other => Failure::from(other).at(path.display()),
    })
}

#[derive(clap::Args, Debug)]
pub struct IntegrationFlags {
    /// How to integrate
    #[arg(long, value_enum, default_value_t = Method::Auto)]
    method: Method,
    /// The relative tolerance [default: 1e-6, or 1e-4 in f32; a hundredth or a tenth of that in a fit]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// The absolute tolerance of states that have none of their own [default: follows the size of each state]
    #[arg(long, value_name = "A", allow_hyphen_values = true)]
    atol: Option<f64>,
    /// The most steps that a lane may try [default: 100000, or 20000 in a fit, plus any that the times force]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// The longest step [default: a hundredth of the span or less, if there are events or a rate uses `t`]
    #[arg(long, value_name = "H")]
    max_step: Option<f64>,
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

impl IntegrationFlags {
    pub fn options(&self) -> OdeOptions {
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
