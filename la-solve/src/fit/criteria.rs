//! The bounds and the tests for stopping, which both kinds of fit share.

use la_core::Status;
use la_core::program::build::{Array, Builder, Int};
use la_core::program::{Condition, Expr};

use super::cells::{LARGEST_UNROLLED, Space, known};

/// The status of a lane that has not stopped.
pub(super) const RUNNING: f64 = -1.0;
/// The gain is the fall in cost over the fall that was predicted. A step needs this to be taken.
pub(super) const LEAST_GAIN: f64 = 1e-4;
/// A parameter's scale is its column's length, or this share of its last scale if that is more.
/// Remembering keeps a parameter from running off to where it has no effect. Forgetting lets it
/// follow a valley along which its effect shrinks.
pub(super) const SCALE_MEMORY: f64 = 0.7;
/// Where no step helps, a point is stationary if it promises at most this many times the noise.
pub(super) const STALLED_NOISE: f64 = 16.0;

pub(super) fn code(status: Status) -> Expr {
    f64::from(status.code()).into()
}

/// Why a parameter takes no part in a step.
pub(super) mod held {
    pub const FREE: f64 = 0.0;
    pub const AT_BOUND: f64 = 1.0;
    /// Other parameters can imitate it.
    pub const DEPENDENT: f64 = 2.0;
    /// It has no effect on the model.
    pub const VANISHED: f64 = 3.0;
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
    pub fn new(b: &Builder) -> Self {
        Self {
            tolerance: b.uniform("tolerance"),
            max_iterations: b.uniform("max iterations"),
            epsilon: b.uniform("epsilon"),
            precision: b.uniform("precision"),
            floor: b.uniform("floor"),
            unknowns: b.uniform("unknowns"),
            absolute_sigma: b.uniform("absolute sigma"),
            threshold: b.uniform("loss threshold"),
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

    /// The status that a lane with this many observations starts with.
    pub fn first_status(&self, observations: Int) -> Expr {
        observations.lt(self.unknowns.max(1)).select(code(Status::TooFewPoints), RUNNING)
    }
}

/// The uniforms that hold each parameter's bounds in an unrolled program, where they take no registers.
pub(super) const BOUND_NAMES: [[&str; 2]; LARGEST_UNROLLED] = [
    ["lower 0", "upper 0"],
    ["lower 1", "upper 1"],
    ["lower 2", "upper 2"],
    ["lower 3", "upper 3"],
    ["lower 4", "upper 4"],
    ["lower 5", "upper 5"],
    ["lower 6", "upper 6"],
    ["lower 7", "upper 7"],
    ["lower 8", "upper 8"],
    ["lower 9", "upper 9"],
];

/// The bounds on the parameters, shared by all lanes.
#[derive(Clone, Copy)]
pub(super) enum Bounds<'b> {
    Uniforms(&'b Builder),
    Array(Array),
}

impl<'b> Bounds<'b> {
    pub fn new(space: Space<'b>) -> Self {
        if space.is_unrolled() { Self::Uniforms(space.b) } else { Self::Array(space.b.input("bounds")) }
    }

    fn of(self, j: Int) -> (Expr, Expr) {
        match self {
            Self::Uniforms(b) => BOUND_NAMES[known(j)].map(|name| b.uniform(name)).into(),
            Self::Array(limits) => (limits.get(j * 2), limits.get(j * 2 + 1)),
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

    /// Whether the parameter is on a bound, and the sign of `downhill` does not lead away from it.
    pub fn holds(self, j: Int, value: Expr, downhill: Expr) -> Condition {
        let (lower, upper) = self.of(j);
        (value.le(lower) & downhill.le(0.0)) | (value.ge(upper) & downhill.ge(0.0))
    }
}

/// The Euclidean length of a value for each parameter, without squares that underflow.
pub(super) fn length(space: Space<'_>, floor: Expr, entry: impl Fn(Int) -> Expr) -> Expr {
    let size = space.add(floor * floor, 0, space.p, |j| entry(j).abs());
    let per_size = size.recip();
    size * space.sum(|j| (entry(j) * per_size).powi(2)).sqrt()
}
