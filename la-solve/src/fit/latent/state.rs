//! What a lane of a latent fit keeps between launches.

use la_core::program::Condition;
use la_core::program::build::{Int, Var};

use crate::fit::controller::Controller;
use crate::fit::criteria::Criteria;
use crate::lane::{LocalArray, SavedState, Unroller};

const FIRST_DAMPING: f64 = 1e-3;
pub(super) const FIRST_GROWTH: f64 = 2.0;

/// The part that the lane's rows read. It comes first.
pub(super) struct Iterate {
    pub parameters: LocalArray,
    /// A value of [`held`](crate::fit::criteria::held) for each parameter.
    pub held: LocalArray,
    /// The ridge of the next solve, relative to the diagonal: the damping, or 0.
    pub ridge: Var,
    /// Whether the rows are still to take the last step.
    pub accepted: Var<Condition>,
}

impl Iterate {
    pub fn new(unroller: Unroller<'_>, saved: &mut SavedState<'_>) -> Self {
        Self {
            parameters: saved.array(unroller.zeros()),
            held: saved.array(unroller.zeros()),
            ridge: saved.real(FIRST_DAMPING),
            accepted: saved.flag(false),
        }
    }
}

pub(super) struct State {
    pub iterate: Iterate,
    pub controller: Controller,
    /// What the ridge of each parameter is relative to.
    pub scale: LocalArray,
    pub cost: Var,
    pub magnitude: Var,
    /// What the covariance is scaled by, if the loss is robust.
    pub robust_scatter: Var,
    pub damping: Var,
    /// What the next failure multiplies `damping` by.
    pub growth: Var,
    /// What the last step removed from the residuals, if its fall in cost could not be measured.
    pub last_remaining: Var,
}

impl State {
    pub fn new(unroller: Unroller<'_>, observations: Int, saved: &mut SavedState<'_>) -> Self {
        Self {
            iterate: Iterate::new(unroller, saved),
            controller: Controller::new(&Criteria::new(), observations, saved),
            scale: saved.array(unroller.zeros()),
            cost: saved.real(0.0),
            magnitude: saved.real(0.0),
            robust_scatter: saved.real(0.0),
            damping: saved.real(FIRST_DAMPING),
            growth: saved.real(FIRST_GROWTH),
            last_remaining: saved.real(f64::INFINITY),
        }
    }
}
