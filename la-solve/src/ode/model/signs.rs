//! The signs that the form of the rates gives the states, if no parameter is negative.
//!
//! This only chooses which states get extra care. No result rests on a sign being guessed rightly.

use std::collections::{BTreeMap, BTreeSet};

use la_core::program::Function;
use la_core::program::ir::{Node, NodeId, Op};

/// Each round rules out more states. Stopping early only leaves too many of them.
const ROUNDS: usize = 8;

/// The signs that a value can have.
#[derive(Clone, Copy, PartialEq)]
struct Sign {
    positive: bool,
    negative: bool,
}

const ZERO: Sign = Sign { positive: false, negative: false };
const NOT_NEGATIVE: Sign = Sign { positive: true, negative: false };
const ANY: Sign = Sign { positive: true, negative: true };

impl Sign {
    fn negated(self) -> Self {
        Self { positive: self.negative, negative: self.positive }
    }

    fn or(self, other: Self) -> Self {
        Self { positive: self.positive || other.positive, negative: self.negative || other.negative }
    }

    fn times(self, other: Self) -> Self {
        let when = |possible: bool, sign: Self| if possible { sign } else { ZERO };
        when(self.positive, other).or(when(self.negative, other.negated()))
    }

    fn size(self) -> Self {
        Self { positive: self != ZERO, negative: false }
    }

    fn larger(self, other: Self) -> Self {
        Self { positive: self.positive || other.positive, negative: self.negative && other.negative }
    }
}

/// How a rate must vanish with its state to count as zero there.
#[derive(Clone, Copy, PartialEq)]
enum Vanishing {
    Anyhow,
    /// No more slowly than the state does, which rules out its square root.
    InProportion,
}

fn sign_of_result(op: Op, operands: [NodeId; 3], [a, b, c]: [Sign; 3], vanishing: Vanishing) -> Sign {
    match op {
        Op::Neg => a.negated(),
        Op::Add => a.or(b),
        Op::Sub => a.or(b.negated()),
        Op::Mul if operands[0] == operands[1] => a.size(),
        Op::Div if b == ZERO => ANY,
        Op::Mul | Op::Div | Op::MulOrZero => a.times(b),
        Op::MulAdd => a.times(b).or(c),
        Op::Sqrt | Op::Pow if vanishing == Vanishing::InProportion => NOT_NEGATIVE,
        Op::Abs | Op::Sqrt | Op::Pow => a.size(),
        Op::Exp | Op::Cosh | Op::Erfc => NOT_NEGATIVE,
        Op::ExpM1 | Op::Log1p | Op::Tanh | Op::Atan | Op::Sinh | Op::Asinh | Op::Erf | Op::Floor => a,
        Op::Max => a.larger(b),
        Op::Min => a.negated().larger(b.negated()).negated(),
        Op::Select => b.or(c),
        _ => ANY,
    }
}

/// What is known of one state.
#[derive(Clone, Copy)]
pub(super) struct Tendency {
    /// Its rate is not negative where it is zero, as with a concentration.
    pub stays_positive: bool,
    /// Its rate is in proportion to it, and of either sign, as with a population. However small it
    /// gets, it may grow back, and keeps its relative error when it does.
    pub may_regrow: bool,
}

/// The sign of the rate of `state`, with the state itself of the sign `own`.
fn sign_of_rate(rate: &Function, state: usize, own: Sign, positive: &[bool], vanishing: Vanishing) -> Sign {
    let (nodes, output) = (rate.nodes(), rate.output_nodes()[state]);
    let (mut needed, mut pending) = (BTreeSet::new(), vec![output]);
    while let Some(id) = pending.pop() {
        if needed.insert(id) {
            pending.extend(nodes[id].operands());
        }
    }
    let mut signs = BTreeMap::new();
    for id in needed {
        let sign = match nodes[id] {
            Node::Real(bits) => Sign { positive: f64::from_bits(bits) > 0.0, negative: f64::from_bits(bits) < 0.0 },
            Node::Argument(argument) if argument == 1 + state => own,
            Node::Argument(argument) if argument > 0 && positive.get(argument - 1) == Some(&false) => ANY,
            Node::Argument(_) => NOT_NEGATIVE,
            Node::Apply(op, operands) => sign_of_result(op, operands, operands.map(|id| signs[&id]), vanishing),
            _ => ANY,
        };
        signs.insert(id, sign);
    }
    signs[&output]
}

pub(super) fn tendencies(rate: &Function) -> Vec<Tendency> {
    let states = 0..rate.outputs();
    let mut positive = vec![true; states.len()];
    for _ in 0..ROUNDS {
        let before = positive.clone();
        for i in states.clone().filter(|&i| before[i]) {
            positive[i] = !sign_of_rate(rate, i, ZERO, &positive, Vanishing::Anyhow).negative;
        }
        if positive == before {
            break;
        }
    }
    let tendency = |i| {
        let sign = |own| sign_of_rate(rate, i, own, &positive, Vanishing::InProportion);
        Tendency { stays_positive: positive[i], may_regrow: sign(ZERO) == ZERO && sign(NOT_NEGATIVE) == ANY }
    };
    states.map(tendency).collect()
}
