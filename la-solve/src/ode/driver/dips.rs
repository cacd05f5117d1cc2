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

/// How far below zero the states that cross it are taken.
#[derive(Clone, Copy, PartialEq)]
enum Depth {
    /// No further than the error of a step explains.
    Shallow,
    Deep,
}

/// Calls `react` in the lanes where a state may have just crossed zero to this depth, though its rate there points
/// the other way. It is told which states have, and the state that the step started from, which `departure` gives.
fn on_false_crossing(
    equations: &Equations<'_>,
    arrival: &Arrival<'_>,
    departure: impl FnOnce() -> Vec<Expr>,
    depth: Depth,
    react: impl FnOnce(Vec<Condition>, &[Expr]),
) {
    let (b, n, y, watched) = (equations.b, equations.n, arrival.y, &equations.model.may_dip);
    b.when(any((0..n).filter(|&i| watched[i]).map(|i| y[i].lt(0.0))), || {
        // The error test is on a root mean square, so one state may have √n times its tolerance.
        let tolerances = DEPTH_AFTER_A_STEP.max(2.0 * (y.len() as f64).sqrt());
        let (from, atol) = (departure(), equations.atol());
        let has_crossed = |i: usize| {
            // BDF rebuilds the last state from differences, so a zero may come back slightly negative.
            let is_new = from[i].gt(1e-3 * y[i]);
            let is_shallow = y[i].gt(-tolerances * (atol[i] + equations.rtol * from[i]));
            Condition::from(watched[i])
                & y[i].lt(0.0)
                & is_new
                & if depth == Depth::Shallow { is_shallow } else { !is_shallow }
        };
        let crossed: Vec<_> = (0..n).map(has_crossed).collect();
        b.when(any(crossed.iter().copied()), || {
            let at_zero: Vec<_> = crossed.iter().zip(y).map(|(crossed, y)| crossed.select(0.0, y)).collect();
            let slope = equations.free_slope(&equations.state_rate(arrival.t, &at_zero));
            react((0..n).map(|i| crossed[i] & (arrival.direction * slope[i]).ge(0.0)).collect(), &from);
        });
    });
}

/// Calls `replace` in the lanes where a state has dipped.
pub(super) fn lift(
    equations: &Equations<'_>,
    arrival: &Arrival<'_>,
    departure: impl FnOnce() -> Vec<Expr>,
    replace: impl FnOnce(&Lifted),
) {
    on_false_crossing(equations, arrival, departure, Depth::Shallow, |changed, from| {
        let mut y = arrival.y.to_vec();
        for i in 0..equations.n {
            y[i] = changed[i].select(REBOUND * (-y[i]).min(from[i].max(0.0)), y[i]);
        }
        replace(&Lifted { y, changed });
    });
}

/// Whether a step has leapt across zero, where the equations would have stopped it.
///
/// The rate `−s/(K + s)` is the same on both sides of a narrow gap that holds both zero and its pole, so
/// the error test sees nothing. Nor does it when a constraint such as `h − K/h = b` changes to its negative root.
pub(super) fn has_leapt(
    equations: &Equations<'_>,
    arrival: &Arrival<'_>,
    departure: impl Fn() -> Vec<Expr>,
) -> Condition {
    let (b, model, y) = (equations.b, equations.model, arrival.y);
    if !model.has_poles {
        return false.into();
    }
    let leapt = b.var_bool(false);
    on_false_crossing(equations, arrival, &departure, Depth::Deep, |crossed, _| leapt.set(any(crossed)));

    let from = departure();
    let has_crossed = |i: usize| Condition::from(model.system.is_algebraic(i)) & (from[i].sign() * y[i]).lt(0.0);
    b.when(any((0..equations.n).map(has_crossed)), || {
        let at_zero: Vec<_> = (0..equations.n).map(|i| has_crossed(i).select(0.0, y[i])).collect();
        let is_infinite = |rate: Expr| rate.abs().eq(f64::INFINITY);
        leapt.set(leapt.get() | any(equations.state_rate(arrival.t, &at_zero).into_iter().map(is_infinite)));
    });
    leapt.get()
}
