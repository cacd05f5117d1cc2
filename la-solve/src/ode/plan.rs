//! What is compiled from a system, for each way of solving it.

use la_core::Result;
use la_core::backend::check;
use la_core::program::build::Program;

use super::model::Model;
use super::solver::OdeMethod;
use super::system::{MAX_STATES, Ode};
use super::tolerance::Given;
use super::{OPERATION, bdf, fused, invalid, rosenbrock, tsit5};

/// The most states for the method that factors inside a lane program.
const MAX_ROSENBROCK_STATES: usize = 256;

/// The options that change the programs. The others are uniforms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub method: OdeMethod,
    pub doses: bool,
    pub sensitivities: bool,
    pub atol: Given,
    pub max_step: bool,
}

#[derive(Debug)]
pub(super) enum Plan {
    Fused(Box<Program>),
    Bdf(Box<bdf::Programs>),
}

impl Variant {
    pub fn blocks(&self, ode: &Ode) -> usize {
        if self.sensitivities { 1 + ode.parameters } else { 1 }
    }

    /// Whether steps are kept short enough to see what the error estimate cannot.
    pub fn is_paced(&self, ode: &Ode) -> bool {
        !self.max_step && (ode.rate.uses(0) || !ode.events.is_empty())
    }

    fn check(&self, ode: &Ode) -> Result<()> {
        check::limit(OPERATION, "the number of states and sensitivities", MAX_STATES, ode.states * self.blocks(ode))?;
        let resets = ode.events.iter().any(|event| event.reset.is_some());
        if self.sensitivities && resets && ode.mass.is_some() {
            return Err(invalid("sensitivities cannot be carried through a reset when there is a mass matrix"));
        }
        match self.method {
            OdeMethod::Tsit5 if ode.mass.is_some() => Err(invalid("a mass matrix needs Rosenbrock or BDF")),
            OdeMethod::Rosenbrock => {
                let what = "the number of states for Rosenbrock (BDF takes more)";
                check::limit(OPERATION, what, MAX_ROSENBROCK_STATES, ode.states)
            }
            _ => Ok(()),
        }
    }
}

impl Plan {
    pub fn new(ode: &Ode, variant: Variant) -> Result<Self> {
        variant.check(ode)?;
        let model = Model::new(ode, variant)?;
        Ok(match model.variant.method {
            OdeMethod::Tsit5 => Self::Fused(fused::program(&model, tsit5::attempt)?.into()),
            OdeMethod::Rosenbrock => Self::Fused(fused::program(&model, rosenbrock::attempt)?.into()),
            OdeMethod::Bdf => Self::Bdf(Box::new(bdf::Programs::new(&model)?)),
        })
    }
}
