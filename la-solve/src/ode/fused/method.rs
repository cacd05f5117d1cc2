//! What a method that needs only the present state is given, and what it returns.

use la_core::program::{Condition, Expr};

use crate::ode::driver::Equations;

/// Where a step starts.
pub(in crate::ode) struct Start<'a> {
    pub equations: &'a Equations<'a>,
    /// The time at a fraction of the step.
    pub time: &'a dyn Fn(f64) -> Expr,
    /// The change of the time over the step.
    pub h: Expr,
    pub y: &'a [Expr],
    pub slope: &'a [Expr],
    /// Whether anything will be read from the step's interpolant.
    pub is_interpolated: Condition,
}

impl Start<'_> {
    /// The mean square of `values`, in units of the tolerance over a step that ends in the state `to`.
    pub fn norm(&self, values: &[Expr], to: &[Expr]) -> Expr {
        self.equations.error_norm(values, self.y, to, &self.equations.atol())
    }
}

/// One step, before it is judged.
pub(in crate::ode) struct Attempt {
    pub y: Vec<Expr>,
    pub error: Vec<Expr>,
    /// The mean square error in units of the tolerance, or NaN if the step cannot be used.
    pub norm: Expr,
    /// The slope at the end, for a method that starts its next step from it.
    pub slope: Vec<Expr>,
    /// The state at a fraction of the step.
    pub interpolant: Box<dyn Fn(Expr) -> Vec<Expr>>,
    pub symptom: Symptom,
}

/// What a step shows of whether its method suits the lane.
pub(in crate::ode) enum Symptom {
    None,
    /// Whether a fixed pivot was poor.
    PoorPivot(Condition),
    /// The differences between an explicit step's last two stages, which are both at its end. The slopes'
    /// over the states' is the rate of the fastest mode.
    LastStages(Box<dyn Fn() -> Differences>),
}

pub(in crate::ode) struct Differences {
    pub states: Vec<Expr>,
    pub slopes: Vec<Expr>,
}

#[derive(Clone, Copy)]
pub(in crate::ode) struct Method {
    pub attempt: fn(&Start<'_>) -> Attempt,
    /// The power of the step that its estimate of the error grows as.
    pub error_order: f64,
}
