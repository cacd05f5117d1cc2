//! Whether a point is near enough to a minimum to be an answer.
//!
//! A fit ends when its next step is a small share of a standard error, or is lost in rounding. But with a
//! large offset in the data or in a parameter, rounding can be as large as all that was to be fitted. So
//! what it hides must also be small beside the noise, or in data without noise, beside their spread.

use la_core::program::build::{Builder, Int};
use la_core::program::{Condition, Expr};

use super::criteria::{Criteria, STALLED_NOISE};
use super::problem::LaneRows;

/// Rounding may hide a step of this many standard errors without that step being tried.
const HIDDEN_STEP: f64 = 0.02;
/// Where rounding makes steps fail, a fit succeeds only within this many standard errors of the minimum.
const CLOSE_ENOUGH: f64 = 0.5;
/// The share of their spread that stands for the noise of data that have less.
const LEAST_SIGMA: f64 = 1e-3;
/// A fit whose residuals are all rounding needs that to be below this share of the spread.
const MOST_BLUR: f64 = 0.01;
/// How many rows are looked at to estimate the spread.
const SPREAD_SAMPLES: usize = 32;

/// What is known of a point.
pub(super) struct Standing {
    /// The length of the part of the residuals that a Gauss-Newton step would remove, which is that
    /// step's length in standard errors times sigma.
    pub remaining: Expr,
    pub cost: Expr,
    /// The length of the weighted values that were subtracted to give the residuals.
    pub magnitude: Expr,
    /// Observations less unknowns.
    pub freedom: Expr,
}

pub(super) struct Closeness {
    /// Whether the next step is as short as was asked, or the residuals are nothing but rounding, and tiny beside the spread.
    pub within_tolerance: Condition,
    /// Whether no further step is worth trying.
    pub stationary: Condition,
    /// Whether the point is an answer if rounding keeps it from getting better.
    pub close_enough: Condition,
    /// The change in the model that is both lost in rounding and too small to matter.
    pub resolution: Expr,
}

impl Closeness {
    /// `spread` gives the [`spread`] of the data. It runs only in lanes where that can decide.
    pub fn of(b: &Builder, criteria: &Criteria, standing: Standing, spread: impl FnOnce() -> Expr) -> Self {
        let Standing { remaining, cost, magnitude, freedom } = standing;
        let (sigma, rounding) = ((cost / freedom.max(1.0)).sqrt(), criteria.epsilon * magnitude);
        let is_noise = remaining.powi(2).le(STALLED_NOISE * criteria.noise(cost, magnitude));
        let hidden = remaining.le(rounding) & remaining.gt(HIDDEN_STEP * sigma);
        let all_rounding = cost.lt(rounding.powi(2));
        let needs_yardstick = all_rounding | hidden | (is_noise & remaining.gt(CLOSE_ENOUGH * sigma));
        let (yardstick, blurred) = (b.var(sigma), b.var_bool(false));
        let is_exact = b.var_bool(cost.le((STALLED_NOISE * rounding).powi(2)));
        b.when(needs_yardstick | is_exact.get(), || {
            // Data that are all the same have nothing to lose to an offset.
            let spread = spread();
            let spread = spread.gt(0.0).select(spread, magnitude);
            let least_sigma = (32.0 * criteria.precision).max(LEAST_SIGMA) * spread;
            yardstick.set(needs_yardstick.select(sigma.max(least_sigma), sigma));
            blurred.set(all_rounding & rounding.gt(MOST_BLUR * spread));
            is_exact.set(is_exact.get() & cost.le((MOST_BLUR * spread).powi(2)));
        });
        let resolution = rounding.min(HIDDEN_STEP * yardstick.get());
        Self {
            within_tolerance: remaining.le(criteria.tolerance * sigma) | is_exact.get(),
            stationary: remaining.le((criteria.tolerance * sigma).max(resolution)) & !blurred.get(),
            close_enough: remaining.le(CLOSE_ENOUGH * yardstick.get()) & !blurred.get(),
            resolution,
        }
    }
}

/// Roughly the length of the part of the weighted data that varies, in a lane.
/// `departure_squared` gives the square of a row's weighted difference from the first.
pub(super) fn spread(b: &Builder, rows: LaneRows, departure_squared: impl FnOnce(Int) -> Expr) -> Expr {
    let LaneRows { first, count } = rows;
    let (stride, squares) = ((count + (SPREAD_SAMPLES - 1)) / SPREAD_SAMPLES, b.var(0.0));
    b.for_range(1, count / stride, |sample| squares.set(squares.get() + departure_squared(first + sample * stride)));
    (squares.get() * stride.to_real()).sqrt()
}
