//! Step sizes.

use la_core::program::Expr;
use la_core::program::build::{rough_exp2, rough_log2};

use super::equations::{ConsistentState, Equations};
use crate::lane::algebra::axpy;
use crate::ode::variant::Given;

/// `log2` of the safety factor 0.9, and of the largest cut and growth of one step.
const LOG_SAFETY: f64 = -0.152;
const LOG_CUT: f64 = -2.32;
pub(in crate::ode) const LOG_GROWTH: f64 = 3.32;

/// `log2` of a mean square error. One that is not finite counts as huge.
pub(in crate::ode) fn log_error(mean_square: Expr) -> Expr {
    mean_square.lt(1e30).select(rough_log2(mean_square), 100.0)
}

/// `log2` of the factor on the step that would bring an error of this order to the tolerance.
pub(in crate::ode) fn log_ideal_factor(log_error: Expr, order: impl Into<Expr>) -> Expr {
    log_error * (-0.5 / order.into())
}

/// The same for a proportional-integral controller, which also weighs the last accepted error.
pub(in crate::ode) fn log_smooth_factor(log_error: Expr, log_previous: Expr, order: f64) -> Expr {
    0.85 * log_ideal_factor(log_error, order) - 0.2 * log_ideal_factor(log_previous, order)
}

/// The factor to apply: made safe, and kept between the largest cut and `2^log_ceiling`.
pub(in crate::ode) fn limited(log_factor: Expr, log_ceiling: impl Into<Expr>) -> Expr {
    rough_exp2((log_factor + LOG_SAFETY).clamp(LOG_CUT, log_ceiling))
}

/// Where a lane starts afresh.
pub(super) struct Outset<'a> {
    /// The time at a clock, which reads zero there.
    pub time: &'a dyn Fn(Expr) -> Expr,
    pub direction: Expr,
    /// How far the lane has to go.
    pub span: Expr,
}

/// A first step for an error of this order, from the sizes of the state, its slope and the
/// change of the rate over a short explicit step (Hairer, Nørsett and Wanner, section II.4).
pub(super) fn first_step(equations: &Equations<'_>, fresh: &ConsistentState, outset: &Outset<'_>, order: f64) -> Expr {
    let Outset { time, direction, span } = *outset;
    let mut atol = equations.atol();
    // A state that is still zero will have a size of its own once it has moved.
    if let Given::Only(given) = &equations.model.variant.atol {
        let scaled = || (0..fresh.y.len()).filter(|k| !given[k % given.len()]);
        let loosest = scaled().map(|k| atol[k]).fold(0.0.into(), Expr::max);
        scaled().for_each(|k| atol[k] = fresh.y[k].eq(0.0).select(loosest, atol[k]));
    }
    let size = |x: &[Expr]| equations.largest(x, &fresh.y, &atol);
    let (state, slope) = (size(&fresh.y), size(&fresh.slope));
    let probe = state.min(slope).lt(1e-5).select(1e-6, 0.01 * state / slope).min(span);
    let mut roughness = slope;
    // With a mass matrix the rate is not in the state's units.
    if equations.model.system.mass.is_none() {
        let ahead = equations.rate(time(probe), &axpy(direction * probe, &fresh.slope, &fresh.y));
        roughness = roughness.max(size(&axpy(-1.0, &fresh.slope, &ahead)) / probe);
    }
    let accurate = rough_exp2(((rough_log2(roughness) + 6.64) * (-1.0 / order)).clamp(-99.0, 99.0));
    roughness.is_finite().select(accurate.min(100.0 * probe), probe)
}
