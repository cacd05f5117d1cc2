//! The ways of solving a system that need programs of their own.

use la_core::Result;
use la_core::backend::check;

use super::system::{Event, MAX_STATES, System};
use super::{OPERATION, invalid};

/// The most states for the method that factors inside a lane program, unless the system is sparse.
pub(super) const MAX_DENSE_ROSENBROCK_STATES: usize = 256;

/// How to integrate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OdeMethod {
    /// Tsitouras's explicit Runge-Kutta method of order 5, for problems that are not stiff.
    #[default]
    Tsit5,
    /// The Rosenbrock method Rodas5P, of order 5, for stiff problems that are small or sparse.
    Rosenbrock,
    /// Backward differences of orders 1 to 5, for large stiff problems with a dense Jacobian.
    Bdf,
    /// Verner's explicit Runge-Kutta method of order 9, for problems that are not stiff, at an `rtol` of `1e-7` or less.
    Vern9,
    /// One of the others for each lane: an explicit one that suits the tolerance, unless the lane proves stiff.
    Auto,
}

impl OdeMethod {
    /// Those that a lane can be solved by.
    pub(super) const CONCRETE: [Self; 4] = [Self::Tsit5, Self::Rosenbrock, Self::Bdf, Self::Vern9];

    pub(super) fn position(self) -> usize {
        Self::CONCRETE.iter().position(|&method| method == self).expect("`Auto` has no program of its own")
    }

    pub(super) fn is_explicit(self) -> bool {
        matches!(self, Self::Tsit5 | Self::Vern9)
    }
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
    /// Whether lanes can be handed on to another variant: stiff ones by an explicit method, and those with
    /// poor pivots by a stiff method, which then has fixed ones.
    pub hands_on: bool,
    pub doses: bool,
    /// The parameter of each block of sensitivities.
    pub sensitivities: Vec<usize>,
    /// Whether the derivatives of the start, and those of the doses, are given. Else they are zero.
    pub start_moves: bool,
    pub doses_move: bool,
    pub atol: Given,
    pub max_step: bool,
    pub logs_events: bool,
}

impl Variant {
    pub fn blocks(&self) -> usize {
        1 + self.sensitivities.len()
    }

    /// Whether steps are kept short enough to see what the error estimate cannot.
    pub fn is_paced(&self, system: &System) -> bool {
        // A trigger that follows no moving state changes only at a jump, or at a switch that is found in advance.
        let follows_motion = |event: &Event| (0..system.states).any(|i| system.is_moving(i) && event.root.uses(1 + i));
        let has_crossings = system.events.iter().any(|event| event.trigger.is_none() || follows_motion(event));
        !self.max_step && (system.rate.uses(0) || has_crossings || system.tests.len() > 0)
    }

    pub fn check(&self, system: &System) -> Result<()> {
        check::limit(OPERATION, "the number of states and sensitivities", MAX_STATES, system.states * self.blocks())?;
        let resets = system.events.iter().any(|event| event.reset.is_some());
        if self.blocks() > 1 && resets && system.mass.is_some() {
            return Err(invalid("sensitivities cannot be carried through a reset when there is a mass matrix"));
        }
        if self.blocks() > 1 && system.events.iter().any(|event| event.trigger.is_some()) {
            return Err(invalid("sensitivities cannot be carried through an event that cascades, as those of SBML do"));
        }
        match self.method {
            method if method.is_explicit() && system.mass.is_some() => {
                Err(invalid("a mass matrix needs Rosenbrock or BDF"))
            }
            OdeMethod::Rosenbrock if !self.hands_on => {
                let what = "the number of states for Rosenbrock with a dense Jacobian (BDF takes more)";
                check::limit(OPERATION, what, MAX_DENSE_ROSENBROCK_STATES, system.states)
            }
            _ => Ok(()),
        }
    }
}
