//! States that dip below zero by no more than their tolerance.
//!
//! Such a dip is an error of the method, but kinetics that are stable above zero can run away below it.

use la_core::program::{Condition, Expr};

use super::equations::Equations;
use crate::lane::algebra::any;

/// How many tolerances below zero a step may leave a state that is then put back.
const DEPTH_AFTER_A_STEP: f64 = 10.0;
/// A state that has dipped is put back above zero by this share of its depth. Zero itself would
/// be the end of a population.
const REBOUND: f64 = 0.1;

/// The end of a step, with the states that dipped in it put back.
pub(in crate::ode) struct Lifted {
    pub y: Vec<Expr>,
    /// Which states were changed.
    pub changed: Vec<Condition>,
}

/// Where a step ends.
pub(super) struct Arrival<'a> {
    pub t: Expr,
    /// 1 or −1, as the time rises or falls.
    pub direction: Expr,
    pub y: &'a [Expr],
}

/// Calls `replace` in the lanes where a state has just crossed zero, though its rate there points
/// the other way. `departure` gives the state that the step started from.
pub(super) fn lift(
    equations: &Equations<'_>,
    arrival: &Arrival<'_>,
    departure: impl FnOnce() -> Vec<Expr>,
    replace: impl FnOnce(&Lifted),
) {
    let (b, n, y, watched) = (equations.b, equations.n, arrival.y, &equations.model.may_dip);
    let Some(lowest) = (0..n).filter(|&i| watched[i]).map(|i| y[i]).reduce(Expr::min) else { return };
    b.when(lowest.lt(0.0), || {
        // The error test is on a root mean square, so one state may have √n times its tolerance.
        let depth = DEPTH_AFTER_A_STEP.max(2.0 * (y.len() as f64).sqrt());
        let (from, atol) = (departure(), equations.atol());
        let has_dipped = |i: usize| {
            // BDF rebuilds the last state from differences, so a zero may come back slightly negative.
            let is_new = from[i].gt(1e-3 * y[i]);
            let is_shallow = y[i].gt(-depth * (atol[i] + equations.rtol * from[i]));
            Condition::from(watched[i]) & y[i].lt(0.0) & is_new & is_shallow
        };
        let dipped: Vec<_> = (0..n).map(has_dipped).collect();
        b.when(any(dipped.iter().copied()), || {
            let at_zero: Vec<_> = dipped.iter().zip(y).map(|(dipped, y)| dipped.select(0.0, y)).collect();
            let slope = equations.free_slope(&equations.state_rate(arrival.t, &at_zero));
            let changed: Vec<_> = (0..n).map(|i| dipped[i] & (arrival.direction * slope[i]).ge(0.0)).collect();
            let mut lifted = y.to_vec();
            for i in 0..n {
                lifted[i] = changed[i].select(REBOUND * (-y[i]).min(from[i].max(0.0)), y[i]);
            }
            replace(&Lifted { y: lifted, changed });
        });
    });
}
