//! The ways of solving a system that need programs of their own.

use la_core::Result;
use la_core::backend::check;

use super::system::{MAX_STATES, System};
use super::{OPERATION, invalid};

/// The most states for the method that factors inside a lane program.
const MAX_ROSENBROCK_STATES: usize = 256;

/// How to integrate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OdeMethod {
    /// Tsitouras's explicit Runge-Kutta method of order 5, for problems that are not stiff.
    #[default]
    Tsit5,
    /// The Rosenbrock method Rodas5P, of order 5, for stiff problems of up to about 10 states.
    Rosenbrock,
    /// Backward differences of orders 1 to 5, for larger stiff problems.
    Bdf,
}

/// Which absolute tolerances the user gave.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Given {
    /// One for all states.
    Shared,
    PerState,
    /// Only those of the states marked, which may be none.
    Only(Vec<bool>),
}

impl Given {
    /// Whether some tolerance follows the lane's scale.
    pub fn is_scaled(&self) -> bool {
        matches!(self, Self::Only(_))
    }
}

/// The options that change the programs. The others are uniforms.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub method: OdeMethod,
    pub doses: bool,
    pub sensitivities: bool,
    pub atol: Given,
    pub max_step: bool,
}

impl Variant {
    pub fn blocks(&self, system: &System) -> usize {
        if self.sensitivities { 1 + system.parameters } else { 1 }
    }

    /// Whether steps are kept short enough to see what the error estimate cannot.
    pub fn is_paced(&self, system: &System) -> bool {
        !self.max_step && (system.rate.uses(0) || !system.events.is_empty())
    }

    pub fn check(&self, system: &System) -> Result<()> {
        check::limit(
            OPERATION,
            "the number of states and sensitivities",
            MAX_STATES,
            system.states * self.blocks(system),
        )?;
        let resets = system.events.iter().any(|event| event.reset.is_some());
        if self.sensitivities && resets && system.mass.is_some() {
            return Err(invalid("sensitivities cannot be carried through a reset when there is a mass matrix"));
        }
        match self.method {
            OdeMethod::Tsit5 if system.mass.is_some() => Err(invalid("a mass matrix needs Rosenbrock or BDF")),
            OdeMethod::Rosenbrock => {
                let what = "the number of states for Rosenbrock (BDF takes more)";
                check::limit(OPERATION, what, MAX_ROSENBROCK_STATES, system.states)
            }
            _ => Ok(()),
        }
    }
}
