//! Which values of a function depend on which of its arguments.

use la_core::program::Function;
use la_core::program::ir::Node;

/// For each value of a function, whether it depends on one of the arguments that `chosen` picks.
pub(crate) fn depends(function: &Function, chosen: impl Fn(usize) -> bool) -> Vec<bool> {
    let mut flags = Vec::with_capacity(function.nodes().len());
    for node in function.nodes() {
        flags.push(match *node {
            Node::Argument(argument) => chosen(argument),
            _ => node.operands().iter().any(|&operand| flags[operand]),
        });
    }
    flags
}
