//! Keeping a function finite while the error of a state takes a root or a logarithm out of its domain.

use std::collections::BTreeMap;

use la_core::Result;
use la_core::program::ir::{Node, NodeId};
use la_core::program::{Expr, Function, Use};

use super::graph::has_edge_at_zero;
use crate::lane::depends;

/// A state within a step is taken to be off by at most this many absolute tolerances, and this many relative ones.
const ABSOLUTE_SLACK: f64 = 100.0;
const RELATIVE_SLACK: f64 = 10.0;

/// The same function of the time, the states and the parameters, with each state's absolute tolerance and then
/// the relative one as further arguments. A root, power or logarithm takes its operand for zero where that is
/// negative by no more than the states' errors explain.
///
/// `may_reach_zero` has a flag for each state. One without it is never taken to have dipped below zero.
pub(super) fn guarded(function: &Function, may_reach_zero: &[bool]) -> Result<Function> {
    let (inputs, states) = (function.inputs(), may_reach_zero.len());
    let on_states = depends(function, |argument| (1..=states).contains(&argument));
    let operand_at_risk = |node: &Node| match *node {
        Node::Apply(op, [operand, ..]) if has_edge_at_zero(op) && on_states[operand] => Some(operand),
        _ => None,
    };
    let at_risk: Vec<NodeId> = function.nodes().iter().filter_map(operand_at_risk).collect();
    let operands = Function::trace(inputs, |arguments| {
        let values = function.node_values(arguments);
        at_risk.iter().map(|&id| values[id]).collect::<Vec<_>>()
    })?;
    Function::trace(inputs + states + 1, |all| {
        let (arguments, atol, rtol) = (&all[..inputs], &all[inputs..][..states], all[inputs + states]);
        let slack = |i: usize| {
            let relative = RELATIVE_SLACK * rtol * arguments[1 + i].abs();
            if may_reach_zero[i] { relative + ABSOLUTE_SLACK * atol[i] } else { relative }
        };
        let gradients = operands.linearize(arguments, 1..1 + states).1.into_iter();
        let depths = gradients.map(|gradient| gradient.iter().map(|&(i, slope)| slope.abs() * slack(i)).sum::<Expr>());
        let depths: BTreeMap<NodeId, Expr> = at_risk.iter().copied().zip(depths).collect();
        function.call_replacing(arguments, |Use { op, position, node, value, .. }| match depths.get(&node) {
            Some(&depth) if has_edge_at_zero(op) && position == 0 => {
                (value.lt(0.0) & value.gt(-depth)).select(0.0, value)
            }
            _ => value,
        })
    })
}
