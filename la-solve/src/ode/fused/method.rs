//! What a method that needs only the present state is given, and what it returns.

use la_core::program::Expr;

use crate::ode::driver::Equations;

/// Where a step starts.
pub(in crate::ode) struct Start<'a> {
    /// The time at a fraction of the step.
    pub time: &'a dyn Fn(f64) -> Expr,
    /// The change of the time over the step.
    pub h: Expr,
    pub y: &'a [Expr],
    pub slope: &'a [Expr],
}

/// One step, before it is judged.
pub(in crate::ode) struct Attempt<'a> {
    pub y: Vec<Expr>,
    pub error: Vec<Expr>,
    /// The slope at the end, for a method that starts its next step from it.
    pub slope: Vec<Expr>,
    /// The state at a fraction of the step.
    pub interpolant: Box<dyn Fn(Expr) -> Vec<Expr>>,
    /// Estimates the interpolant's error at a fraction of the step, if `error` does not cover that.
    pub interpolation_error: Option<Box<dyn Fn(f64) -> Vec<Expr> + 'a>>,
}

pub(in crate::ode) type Method = for<'a> fn(&'a Equations<'_>, &'a Start<'_>) -> Attempt<'a>;
