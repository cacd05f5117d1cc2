//! The times at which a rate or an event function switches, as `t > 5` and `floor(t/24)` do.
//!
//! They depend on no moving state, so a lane finds the next one in advance, ends a step there and
//! starts afresh. The stretch between two switches is a *phase*.

use std::f64::consts::FRAC_2_PI;

use la_core::Result;
use la_core::program::build::Var;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Condition, Expr, Function};

use super::equations::{Equations, any, entry};
use super::graph::Graph;
use super::memory::Memory;
use super::pace::LOOKS;
use super::system::Crossing;
use super::timeline::Timeline;

/// Enough to halve a look's length down to the square of the rounding unit.
const BISECTIONS: i32 = 110;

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
            let values = function.node_values(arguments, |_, _, operand| operand);
            tested.iter().filter(|&&id| !linear[id]).map(|&id| values[id]).collect::<Vec<_>>()
        })?;
        let slopes = curved.linearize(arguments, 0..1).1.into_iter().filter_map(|gradient| entry(&gradient, 0));
        signals.extend(slopes.map(|slope| Signal::of_test(slope.lt(0.0), slope)));
        Ok(signals)
    }

    fn signals(&self, arguments: &[Expr]) -> Result<Vec<Signal>> {
        let function = self.graph.function;
        let values = function.node_values(arguments, |_, _, operand| operand);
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
pub(super) struct Signals {
    levels: Function,
    causes: Function,
}

impl Signals {
    /// `None` if nothing switches. All sources have the same inputs.
    pub fn new(sources: &[Source<'_>]) -> Result<Option<Self>> {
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

/// A lane's present phase.
pub(super) struct Phase<'a> {
    equations: &'a Equations<'a>,
    signals: &'a Signals,
    /// The last position in the phase, and the first one after it. Both are infinite in the last phase.
    pub last: Var,
    pub next: Var,
}

impl<'a> Phase<'a> {
    pub fn new(equations: &'a Equations<'a>, signals: &'a Signals, memory: &Memory<'_>) -> Self {
        Self { equations, signals, last: memory.real(), next: memory.real() }
    }

    /// Whether a jump of the states can move a switch.
    pub fn follows_states(&self) -> bool {
        (1..=self.equations.n).any(|argument| self.signals.levels.uses(argument))
    }

    fn arguments(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        [&[t], &y[..self.equations.n], &self.equations.parameters].concat()
    }

    /// Whether each signal differs between two times. Two NaNs do not differ.
    fn changes(&self, from: Expr, to: Expr, y: &[Expr]) -> Vec<Condition> {
        let levels = |t| self.signals.levels.call(&self.arguments(t, y));
        levels(from).into_iter().zip(levels(to)).map(|(a, b)| a.ne(b) & !(a.is_nan() & b.is_nan())).collect()
    }

    /// Finds the end of the phase that the position `from` is in: by looking ahead, then by bisection.
    pub fn enter(&self, timeline: &Timeline<'_>, from: Expr, y: &[Expr]) {
        let (b, epsilon) = (self.equations.b, self.equations.epsilon);
        let (low, high) = (b.var(from), b.var(f64::INFINITY));
        let is_bracketed = || high.get().lt(f64::INFINITY);
        let middle = || low.get() + 0.5 * (high.get() - low.get());
        let is_open = || {
            let can_halve = low.get().lt(middle()) & middle().lt(high.get());
            let is_wide = (high.get() - low.get()).gt(epsilon * epsilon * timeline.span());
            (!is_bracketed() & low.get().lt(timeline.last)) | (can_halve & is_wide)
        };
        b.repeat_while(2 * LOOKS + BISECTIONS, is_open, |_| {
            let ahead = (low.get() + timeline.span() / f64::from(LOOKS)).min(timeline.last);
            let probe = is_bracketed().select(middle(), ahead);
            let has_changed = any(self.changes(timeline.direction * from, timeline.direction * probe, y));
            low.set(has_changed.select(low.get(), probe));
            high.set(has_changed.select(probe, high.get()));
        });
        self.last.set(is_bracketed().select(low.get(), f64::INFINITY));
        self.next.set(high.get());
    }

    /// The derivative of the time of the next switch by each parameter.
    pub fn delays(&self, direction: Expr, y: &[Expr]) -> Vec<Expr> {
        let (before, after) = (direction * self.last.get(), direction * self.next.get());
        let (n, count) = (self.equations.n, self.equations.parameters.len());
        // Column `count` is the derivative by the time.
        let (_, gradients) = self.signals.causes.chain(&self.arguments(before, y), |k| match k {
            0 => vec![(count, 1.0.into())],
            _ if k <= n => (0..count).map(|j| (j, y[(1 + j) * n + k - 1])).collect(),
            _ => vec![(k - 1 - n, 1.0.into())],
        });
        // Where one signal's switch makes others change, it comes before them.
        let mut delays = vec![Expr::from(0.0); count];
        for (gradient, has_changed) in gradients.iter().zip(self.changes(before, after, y)).rev() {
            let Some(speed) = entry(gradient, count) else { continue };
            for (j, delay) in delays.iter_mut().enumerate() {
                let own = entry(gradient, j).map_or(0.0.into(), |shift| -shift / speed);
                *delay = (has_changed & own.is_finite()).select(own, *delay);
            }
        }
        delays
    }
}
