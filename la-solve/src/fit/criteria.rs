//! The bounds and the options, which both kinds of fit share.

use la_core::program::build::{Input, Int};
use la_core::program::{Condition, Expr};

use super::ports::PORTS;
use crate::lane::{Unroller, known};

/// A parameter's scale is its column's length, or this share of its last scale if that is more.
/// Remembering keeps a parameter from running off to where it has no effect. Forgetting lets it
/// follow a valley along which its effect shrinks.
pub(super) const SCALE_MEMORY: f64 = 0.7;
/// Where no step helps, a point is stationary if it promises at most this many times the noise.
pub(super) const STALLED_NOISE: f64 = 16.0;

/// Why a parameter takes no part in a step.
pub(super) mod held {
    pub const FREE: f64 = 0.0;
    pub const AT_BOUND: f64 = 1.0;
    /// Other parameters can imitate it.
    pub const DEPENDENT: f64 = 2.0;
    /// It has no effect on the model.
    pub const VANISHED: f64 = 3.0;
    /// It is on a bound, and has no effect there.
    pub const FLAT_AT_BOUND: f64 = 4.0;
}

/// The options of a fit, as a program sees them.
#[derive(Clone, Copy)]
pub(super) struct Criteria {
    pub tolerance: Expr,
    pub max_iterations: Int,
    /// The spacing of the scalar type at 1.
    pub epsilon: Expr,
    /// The relative error of the model's values, which is at least `epsilon`.
    pub precision: Expr,
    /// A little over the smallest number whose square is normal.
    pub floor: Expr,
    /// The number of parameters whose bounds differ.
    pub unknowns: Int,
    pub absolute_sigma: Condition,
    /// The threshold of a robust loss.
    pub threshold: Expr,
}

impl Criteria {
    pub fn new() -> Self {
        Self {
            tolerance: PORTS.tolerance.get(),
            max_iterations: PORTS.max_iterations.get(),
            epsilon: PORTS.epsilon.get(),
            precision: PORTS.precision.get(),
            floor: PORTS.floor.get(),
            unknowns: PORTS.unknowns.get(),
            absolute_sigma: PORTS.absolute_sigma.get(),
            threshold: PORTS.loss_threshold.get(),
        }
    }

    /// The rounding error of a cost, where `magnitude` is the length of the weighted values that
    /// were subtracted to give the residuals. A smaller change of the cost cannot be measured.
    pub fn noise(&self, cost: Expr, magnitude: Expr) -> Expr {
        8.0 * self.precision * (cost + magnitude * cost.sqrt())
    }

    /// Whether a column of the Jacobian with this length is too small to compute with.
    pub fn has_vanished(&self, length: Expr) -> Condition {
        length.le(1024.0 * self.floor)
    }
}

/// The bounds on the parameters, shared by all lanes.
#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Uniforms,
    Array,
}

impl Bounds {
    pub fn new(unroller: Unroller<'_>) -> Self {
        if unroller.is_unrolled() { Self::Uniforms } else { Self::Array }
    }

    fn of(self, j: Int) -> (Expr, Expr) {
        match self {
            Self::Uniforms => (PORTS.lower[known(j)].get(), PORTS.upper[known(j)].get()),
            Self::Array => (PORTS.bounds.get(j * 2), PORTS.bounds.get(j * 2 + 1)),
        }
    }

    pub fn clamp(self, j: Int, value: Expr) -> Expr {
        let (lower, upper) = self.of(j);
        value.clamp(lower, upper)
    }

    pub fn is_fixed(self, j: Int) -> Condition {
        let (lower, upper) = self.of(j);
        lower.eq(upper)
    }

    /// Whether a parameter that is free to move is still where it started.
    pub fn is_stuck(self, j: Int, value: Expr, start: Input) -> Condition {
        !self.is_fixed(j) & value.eq(self.clamp(j, start.get(j)))
    }

    /// Whether the parameter is on a bound, and the sign of `downhill` does not lead away from it.
    pub fn holds(self, j: Int, value: Expr, downhill: Expr) -> Condition {
        let (lower, upper) = self.of(j);
        (value.le(lower) & downhill.le(0.0)) | (value.ge(upper) & downhill.ge(0.0))
    }
}

/// The Euclidean length of a value for each parameter, without squares that underflow.
pub(super) fn length(unroller: Unroller<'_>, floor: Expr, entry: impl Fn(Int) -> Expr) -> Expr {
    let size = unroller.add(floor * floor, 0, unroller.size, |j| entry(j).abs());
    let per_size = size.recip();
    size * unroller.sum(|j| (entry(j) * per_size).powi(2)).sqrt()
}
