//! The times at which a rate or an event function switches, as `t > 5` and `floor(t/24)` do.
//!
//! They depend on no moving state, so a lane finds the next one in advance, ends a step there and
//! starts afresh. The stretch between two switches is a *phase*.

use std::f64::consts::FRAC_2_PI;

use la_core::Result;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Condition, Expr, Function};

use super::graph::Graph;
use crate::lane::algebra::entry;
use crate::ode::system::Crossing;

/// A function of the time that is constant within a phase.
#[derive(Clone, Copy)]
struct Signal {
    level: Expr,
    /// A smooth function that crosses zero, or a whole number, where the level changes.
    cause: Expr,
}

impl Signal {
    fn of_test(test: Condition, cause: Expr) -> Self {
        Self { level: test.select(1.0, 0.0), cause }
    }
}

/// A function whose switches are wanted, and how it fires if it is an event's.
pub(super) struct Source<'a> {
    pub graph: Graph<'a>,
    pub crossing: Option<Crossing>,
}

impl Source<'_> {
    /// For each value, whether it is linear in the time between the switches of the values before it.
    fn piecewise_linear(&self) -> Vec<bool> {
        let on_time = &self.graph.on_time;
        let mut linear: Vec<bool> = Vec::new();
        for (node, &varies) in self.graph.function.nodes().iter().zip(on_time) {
            linear.push(match *node {
                Node::Apply(op, [a, b, c]) if varies => match op {
                    Op::Floor | Op::Less | Op::LessEqual => true,
                    Op::Neg | Op::Abs | Op::Add | Op::Sub | Op::Min | Op::Max => linear[a] && linear[b],
                    Op::Select => linear[b] && linear[c],
                    Op::Mul => linear[a] && linear[b] && !(on_time[a] && on_time[b]),
                    Op::Div => linear[a] && !on_time[b],
                    _ => false,
                },
                _ => true,
            });
        }
        linear
    }

    /// A function can cross a level and come back between two looks. So the turning points of a
    /// function under test, and the quarter turns of a sine within it, end a phase too.
    fn turning_points(&self, arguments: &[Expr], values: &[Expr], tested: &[NodeId]) -> Result<Vec<Signal>> {
        let (function, linear) = (self.graph.function, self.piecewise_linear());
        let mut is_within = vec![false; values.len()];
        tested.iter().for_each(|&id| is_within[id] = true);
        let mut signals = Vec::new();
        for (id, node) in function.nodes().iter().enumerate().rev() {
            if is_within[id] && self.graph.on_time[id] {
                node.operands().iter().for_each(|&operand| is_within[operand] = true);
                if let Node::Apply(Op::Sin | Op::Cos | Op::Tan, [angle, ..]) = *node {
                    let quarter_turns = values[angle] * FRAC_2_PI;
                    signals.push(Signal { level: quarter_turns.floor(), cause: quarter_turns });
                }
            }
        }
        let curved = Function::trace(function.inputs(), |arguments| {
            let values = function.node_values(arguments);
            tested.iter().filter(|&&id| !linear[id]).map(|&id| values[id]).collect::<Vec<_>>()
        })?;
        let slopes = curved.linearize(arguments, 0..1).1.into_iter().filter_map(|gradient| entry(&gradient, 0));
        signals.extend(slopes.map(|slope| Signal::of_test(slope.lt(0.0), slope)));
        Ok(signals)
    }

    fn signals(&self, arguments: &[Expr]) -> Result<Vec<Signal>> {
        let function = self.graph.function;
        let values = function.node_values(arguments);
        let (mut signals, mut tested) = (Vec::new(), Vec::new());
        for (id, node) in function.nodes().iter().enumerate().filter(|&(id, _)| self.graph.is_timed(id)) {
            let Node::Apply(op, [left, right, _]) = *node else { continue };
            let (a, b) = (values[left], values[right]);
            signals.push(match op {
                Op::Less | Op::Min | Op::Max => Signal::of_test(a.lt(b), a - b),
                Op::LessEqual => Signal::of_test(b.lt(a), a - b),
                Op::Abs => Signal::of_test(a.lt(0.0), a),
                Op::Floor => Signal { level: values[id], cause: a },
                _ => continue,
            });
            tested.extend(node.operands());
        }
        let root = function.output_nodes()[0];
        if let Some(crossing) = self.crossing.filter(|_| self.graph.is_timed(root)) {
            let g = values[root];
            signals.extend((crossing != Crossing::Falling).then(|| Signal::of_test(g.lt(0.0), g)));
            signals.extend((crossing != Crossing::Rising).then(|| Signal::of_test(g.gt(0.0), g)));
            tested.push(root);
        }
        if !signals.is_empty() {
            signals.extend(self.turning_points(arguments, &values, &tested)?);
        }
        Ok(signals)
    }
}

/// The signals of a system, as functions of the time, the states and the parameters.
pub(in crate::ode) struct Signals {
    pub levels: Function,
    pub causes: Function,
}

impl Signals {
    /// `None` if nothing switches. All sources have the same inputs.
    pub(super) fn new(sources: &[Source<'_>]) -> Result<Option<Self>> {
        let (inputs, mut fault) = (sources[0].graph.function.inputs(), None);
        let both = Function::trace(inputs, |arguments| {
            let signals = sources.iter().map(|source| source.signals(arguments)).collect::<Result<Vec<_>>>();
            let signals = signals.map_err(|error| fault = Some(error)).unwrap_or_default().concat();
            signals.into_iter().flat_map(|signal| [signal.level, signal.cause])
        })?;
        if let Some(error) = fault {
            return Err(error);
        }
        if both.outputs() == 0 {
            return Ok(None);
        }
        let every_other = |first| Function::trace(inputs, |x| both.call(x).into_iter().skip(first).step_by(2));
        Ok(Some(Self { levels: every_other(0)?, causes: every_other(1)? }))
    }
}
