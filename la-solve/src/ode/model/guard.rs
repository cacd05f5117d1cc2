//! Keeping a function finite while a state dips below zero by no more than its tolerance.

use la_core::Result;
use la_core::program::{Function, Use};

use super::graph::{depends, has_edge_at_zero};

/// How many absolute tolerances below zero a state may be, within a step, and count as zero.
const DEPTH_WITHIN_A_STEP: f64 = 100.0;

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
        let at_zero = function.node_values(&raised);
        function.call_replacing(arguments, |Use { op, position, node, value, .. }| {
            let is_guarded = has_edge_at_zero(op) && position == 0 && on_states[node];
            if is_guarded { value.lt(0.0).select(at_zero[node], value) } else { value }
        })
    })
}
