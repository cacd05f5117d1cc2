//! The part of Levenberg-Marquardt that ordinary and latent fits share: judging a step, and ending a lane.
//!
//! They differ only in how they shorten the next step. An ordinary fit can solve its triangle again for
//! any damping, and so keeps a trust region. A latent fit pays an arrow solve for each, and sets it directly.

use la_core::Status;
use la_core::program::build::{Int, Var};
use la_core::program::{Condition, Expr};

use super::criteria::Criteria;
use crate::lane::SavedState;

/// The status of a lane that has not stopped.
const RUNNING: i64 = -1;
/// A step needs this gain to be taken.
const LEAST_GAIN: f64 = 1e-4;

/// A step that has been tried.
pub(super) struct Trial {
    pub cost_before: Expr,
    pub cost_after: Expr,
    /// The fall in cost that the linear model predicts.
    pub predicted: Expr,
    /// The rounding error of the cost.
    pub noise: Expr,
    /// Whether the gradient shows progress. Near a minimum it still can, when the cost no longer does.
    pub is_closer: Condition,
}

/// How a trial compares with the best point.
#[derive(Clone, Copy)]
pub(super) struct Verdict {
    /// The fall in cost over the predicted fall.
    pub gain: Expr,
    /// Whether both falls are lost in rounding.
    pub unmeasurable: Condition,
}

impl Trial {
    pub fn judge(&self) -> Verdict {
        let Self { cost_before, cost_after, predicted, noise, is_closer } = *self;
        let measured = predicted.gt(0.0).select((cost_before - cost_after) / predicted, 0.0);
        let unmeasurable = predicted.abs().le(noise) & cost_after.le(cost_before + noise);
        Verdict { gain: unmeasurable.select(is_closer.select(1.0, 0.0), measured), unmeasurable }
    }
}

impl Verdict {
    pub fn helps(&self) -> Condition {
        self.gain.gt(LEAST_GAIN)
    }
}

/// A lane's status and its count of steps. The first reason to stop is the one that stays.
#[derive(Clone, Copy)]
pub(super) struct Controller {
    status: Var<Int>,
    pub iterations: Var<Int>,
    max_iterations: Int,
}

impl Controller {
    pub fn new(criteria: &Criteria, observations: Int, saved: &mut SavedState<'_>) -> Self {
        let status = Int::select(observations.lt(criteria.unknowns.max(1)), Status::TooFewPoints, RUNNING);
        Self { status: saved.int(status), iterations: saved.int(0), max_iterations: criteria.max_iterations }
    }

    pub fn status(&self) -> Int {
        self.status.get()
    }

    pub fn is_running(&self) -> Condition {
        self.status().eq(RUNNING)
    }

    pub fn count_iteration(&self) {
        self.iterations.set(self.iterations.get() + 1);
    }

    pub fn stop_if(&self, condition: Condition, status: Status) {
        self.status.set(Int::select(self.is_running() & condition, status, self.status()));
    }

    /// Ends a lane that is stationary, which is a success only if the point determines the parameters.
    pub fn stop_at_rest(&self, is_stationary: Condition, is_undetermined: Condition) {
        self.stop_if(is_stationary & is_undetermined, Status::Undetermined);
        self.stop_if(is_stationary, Status::Success);
    }

    pub fn stop_at_limit(&self) {
        self.stop_if(self.iterations.get().ge(self.max_iterations), Status::IterationLimit);
    }

    /// Lets a lane that has stopped make another attempt.
    pub fn resume(&self) {
        self.status.set(RUNNING);
    }

    /// Ends the lane as an earlier attempt did.
    pub fn revert_to(&self, status: Int) {
        self.status.set(status);
    }
}
