//! What the expression graph of a rate or an event function shows about it.

use la_core::Result;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Expr, Function};

use crate::lane::depends;

/// A function of the time, the states and the parameters, with what each of its values depends on.
pub(super) struct Graph<'a> {
    pub function: &'a Function,
    pub on_time: Vec<bool>,
    /// Whether the value depends on a state that moves between jumps.
    pub on_motion: Vec<bool>,
}

impl<'a> Graph<'a> {
    /// `moving` has a flag for each state.
    pub fn new(function: &'a Function, moving: &[bool]) -> Self {
        let is_moving = |argument: usize| argument.checked_sub(1).and_then(|i| moving.get(i)) == Some(&true);
        Self { function, on_time: depends(function, |argument| argument == 0), on_motion: depends(function, is_moving) }
    }

    /// Whether the value changes with the time alone, so that its course is known in advance.
    pub fn is_timed(&self, id: NodeId) -> bool {
        self.on_time[id] && !self.on_motion[id]
    }

    /// Whether one of the operations that `wanted` picks has this operand changing along a solution.
    fn has(&self, operand: usize, wanted: impl Fn(Op) -> bool) -> bool {
        let varies = |id: NodeId| self.on_time[id] || self.on_motion[id];
        let is_found =
            |node: &Node| matches!(*node, Node::Apply(op, operands) if wanted(op) && varies(operands[operand]));
        self.function.nodes().iter().any(is_found)
    }

    /// Whether a derivative can be infinite where the function is finite, as that of `sqrt(y)` is.
    pub fn is_steep(&self) -> bool {
        self.has(0, |op| has_edge_at_zero(op) || matches!(op, Op::Asin | Op::Acos | Op::Acosh))
    }

    /// The fastest that the angle of a sine or a cosine of the time turns, as a function of the time and the
    /// parameters. `None` if there is no such angle.
    pub fn angular_speed(&self, states: usize) -> Result<Option<Function>> {
        let (function, on_states) =
            (self.function, depends(self.function, |argument| (1..=states).contains(&argument)));
        let timed_angle = |node: &Node| match *node {
            Node::Apply(Op::Sin | Op::Cos, [angle, ..]) if self.on_time[angle] && !on_states[angle] => Some(angle),
            _ => None,
        };
        let ids: Vec<NodeId> = function.nodes().iter().filter_map(timed_angle).collect();
        if ids.is_empty() {
            return Ok(None);
        }
        let angles = Function::trace(function.inputs() - states, |x| {
            let values = function.node_values(&[&x[..1], &vec![0.0.into(); states], &x[1..]].concat());
            ids.iter().map(|&id| values[id]).collect::<Vec<_>>()
        })?;
        let speeds = angles.jacobian(0..1)?;
        Function::trace(speeds.inputs(), |x| speeds.call(x).into_iter().map(Expr::abs).reduce(Expr::max)).map(Some)
    }

    /// For each state, whether the function takes a logarithm of it, or a constant power below a half.
    /// Those are far from zero when the state is a mere trace.
    pub fn magnified_states(&self, states: usize) -> Vec<bool> {
        let nodes = self.function.nodes();
        let (mut is_within, mut magnified) = (vec![false; nodes.len()], vec![false; states]);
        for (id, node) in nodes.iter().enumerate().rev() {
            match *node {
                Node::Apply(Op::Log | Op::Log2 | Op::Log10, [operand, ..]) => is_within[operand] = true,
                Node::Apply(Op::Pow, [base, exponent, _]) if let Node::Real(bits) = nodes[exponent] => {
                    is_within[base] |= f64::from_bits(bits) < 0.5;
                }
                Node::Apply(Op::Mul | Op::Div, [a, b, _]) if is_within[id] => {
                    (is_within[a], is_within[b]) = (true, true)
                }
                Node::Argument(argument) if (1..=states).contains(&argument) => magnified[argument - 1] = is_within[id],
                _ => {}
            }
        }
        magnified
    }

    /// Whether a moving state goes into anything but sums, products and sines, so that the function could level off
    /// within any distance of zero.
    pub fn may_saturate(&self) -> bool {
        let levels_off = |node: &Node| match *node {
            Node::Apply(Op::Add | Op::Sub | Op::Neg | Op::Mul | Op::Sin | Op::Cos, _) => false,
            Node::Apply(Op::Div, [_, divisor, _]) => self.on_motion[divisor],
            _ => node.operands().iter().any(|&operand| self.on_motion[operand]),
        };
        self.function.nodes().iter().any(levels_off)
    }

    /// Whether it divides by something that changes along a solution.
    pub fn has_poles(&self) -> bool {
        self.has(1, |op| op == Op::Div)
    }
}

/// Whether the operation gives NaN once its first operand is below zero.
pub(super) fn has_edge_at_zero(op: Op) -> bool {
    matches!(op, Op::Sqrt | Op::Pow | Op::Log | Op::Log2 | Op::Log10)
}
