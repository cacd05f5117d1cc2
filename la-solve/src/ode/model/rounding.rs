//! A running analysis of the rounding error in a rate.

use la_core::Result;
use la_core::program::ir::{Node, Op};
use la_core::program::{Expr, Function};

use crate::lane::depends;

/// A function of the same arguments that bounds, in rounding units, how much each output wavers
/// as the time and the first `states` arguments after it change. What is constant does not waver.
pub(super) fn bound(function: &Function, states: usize) -> Result<Function> {
    let varies = depends(function, |argument| argument <= states);
    Function::trace(function.inputs(), |arguments| {
        let values = function.node_values(arguments);
        let mut errors: Vec<Expr> = Vec::with_capacity(values.len());
        let or_zero = |error: Expr| error.is_finite().select(error, 0.0);
        for (id, node) in function.nodes().iter().enumerate() {
            let inherited = match *node {
                _ if !varies[id] => None,
                Node::Apply(op, [a, b, c]) => {
                    let through = |operand: usize, slope: Expr| varies[operand].then(|| errors[operand] * slope.abs());
                    let sum = |left: Option<Expr>, right: Option<Expr>| left.into_iter().chain(right).sum::<Expr>();
                    match op {
                        Op::Less | Op::LessEqual | Op::Equal | Op::And | Op::Or | Op::Not | Op::Floor => None,
                        Op::Add | Op::Sub => Some(errors[a] + errors[b]),
                        Op::Min | Op::Max => Some(errors[a].max(errors[b])),
                        Op::Select => Some(or_zero(errors[b]).max(or_zero(errors[c]))),
                        Op::Mul => Some(sum(through(a, values[b]), through(b, values[a]))),
                        Op::Div => Some(sum(through(a, 1.0.into()), through(b, values[id])) / values[b].abs()),
                        Op::Exp => Some(errors[a] * values[id]),
                        Op::Log | Op::Log2 | Op::Log10 => Some(or_zero(errors[a] / values[a].abs())),
                        Op::Neg | Op::Abs | Op::Sin | Op::Cos => Some(errors[a]),
                        // The others keep a relative error about as it is.
                        _ => Some(or_zero(errors[a] * (values[id] / values[a]).abs())),
                    }
                }
                _ => Some(0.0.into()),
            };
            errors.push(inherited.map_or(0.0.into(), |inherited| inherited + values[id].abs()));
        }
        function.output_nodes().iter().map(|&id| errors[id]).collect::<Vec<_>>()
    })
}
