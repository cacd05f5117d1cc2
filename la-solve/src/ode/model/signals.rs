//! The times at which a rate or an event function switches, as `t > 5` and `floor(t/24)` do.
//!
//! They depend on no moving state, so a lane finds the next one in advance, ends a step there and
//! starts afresh. The stretch between two switches is a *phase*.

use std::f64::consts::FRAC_2_PI;

use la_core::Result;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Condition, Expr, Function};

use super::graph::Graph;
use crate::ode::system::Crossing;

/// The highest derivative of a polynomial whose sign is watched.
const MAX_ORDER: usize = 5;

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
    /// For each value, its degree in the time between the switches of the values before it, if it is a polynomial.
    fn degrees(&self) -> Vec<Option<usize>> {
        let on_time = &self.graph.on_time;
        let mut degrees: Vec<Option<usize>> = Vec::new();
        for (node, &varies) in self.graph.function.nodes().iter().zip(on_time) {
            let both = |a: NodeId, b: NodeId| degrees[a].zip(degrees[b]);
            degrees.push(match *node {
                Node::Apply(op, [a, b, c]) if varies => match op {
                    Op::Floor | Op::Less | Op::LessEqual => Some(0),
                    Op::Neg | Op::Abs | Op::Add | Op::Sub | Op::Min | Op::Max => both(a, b).map(|(a, b)| a.max(b)),
                    Op::Select => both(b, c).map(|(b, c)| b.max(c)),
                    Op::Mul => both(a, b).map(|(a, b)| a.saturating_add(b)),
                    Op::Div if degrees[b] == Some(0) => degrees[a],
                    _ => None,
                },
                _ => Some(usize::from(varies)),
            });
        }
        degrees
    }

    /// A function can cross a level and come back between two looks. So the turning points of a function under
    /// test end a phase too, as do those of an exponent within it, and the quarter turns of a sine within it.
    fn turning_points(&self, arguments: &[Expr], values: &[Expr], tested: &[NodeId]) -> Result<Vec<Signal>> {
        let (function, degrees) = (self.graph.function, self.degrees());
        let mut is_within = vec![false; values.len()];
        tested.iter().for_each(|&id| is_within[id] = true);
        let (mut signals, mut watched) = (Vec::new(), tested.to_vec());
        for (id, node) in function.nodes().iter().enumerate().rev() {
            if is_within[id] && self.graph.on_time[id] {
                node.operands().iter().for_each(|&operand| is_within[operand] = true);
                match *node {
                    Node::Apply(Op::Sin | Op::Cos | Op::Tan, [angle, ..]) => {
                        let quarter_turns = values[angle] * FRAC_2_PI;
                        signals.push(Signal { level: quarter_turns.floor(), cause: quarter_turns });
                    }
                    // The slope of a narrow bell underflows to zero on both sides of it.
                    Node::Apply(Op::Exp, [exponent, ..]) => watched.push(exponent),
                    _ => {}
                }
            }
        }
        for id in watched {
            // A polynomial's slope can itself change sign twice between two looks, and so on down to a line.
            let orders = degrees[id].map_or(1, |degree| degree.saturating_sub(1).min(MAX_ORDER));
            if orders == 0 {
                continue;
            }
            let mut derivative = Function::trace(function.inputs(), |x| [function.node_values(x)[id]])?;
            for _ in 0..orders {
                derivative = derivative.jacobian(0..1)?;
                let slope = derivative.call(arguments)[0];
                signals.push(Signal::of_test(slope.lt(0.0), slope));
            }
        }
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
            signals
                .extend(matches!(crossing, Crossing::Any | Crossing::Falling).then(|| Signal::of_test(g.gt(0.0), g)));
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
