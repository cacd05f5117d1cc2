//! States that dip below zero by no more than their tolerance.
//!
//! Such a dip is an error of the method, but a root or a logarithm of it is NaN, and kinetics that
//! are stable above zero can run away below it.

use la_core::Result;
use la_core::program::{Condition, Expr, Function};

use super::equations::{Equations, any};
use super::graph::{depends, has_edge_at_zero};

/// How many absolute tolerances below zero a state may be, within a step, and count as zero.
const DEPTH_WITHIN_A_STEP: f64 = 100.0;
/// The same for the state that a step ends in.
const DEPTH_AFTER_A_STEP: f64 = 10.0;
/// A state that has dipped is put back above zero by this share of its depth. Zero itself would
/// be the end of a population.
const REBOUND: f64 = 0.1;

/// The same function of the time, the states and the parameters, with one absolute tolerance for
/// each state as further arguments. A root, power or logarithm of a value that is negative only
/// because states have dipped takes the value that it has with those states at zero.
pub(super) fn guarded(function: &Function, states: usize) -> Result<Function> {
    let inputs = function.inputs();
    let on_states = depends(function, |argument| (1..=states).contains(&argument));
    Function::trace(inputs + states, |arguments| {
        let (arguments, atol) = arguments.split_at(inputs);
        let mut raised = arguments.to_vec();
        for (y, atol) in raised[1..].iter_mut().zip(atol) {
            *y = (y.lt(0.0) & y.gt(-DEPTH_WITHIN_A_STEP * atol)).select(0.0, *y);
        }
        let at_zero = function.node_values(&raised, |_, _, operand| operand);
        let values = function.node_values(arguments, |op, id, operand| {
            if has_edge_at_zero(op) && on_states[id] { operand.lt(0.0).select(at_zero[id], operand) } else { operand }
        });
        function.output_nodes().iter().map(|&id| values[id]).collect::<Vec<_>>()
    })
}

/// The end of a step, with the states that dipped in it put back.
pub(super) struct Lifted {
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
