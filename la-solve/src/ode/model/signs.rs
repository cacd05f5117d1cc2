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
    /// It can get to zero in a finite time, as the level in a tank does and a decaying state does not.
    pub may_reach_zero: bool,
    /// However small it gets, it may grow back, and keeps its relative error when it does.
    pub may_regrow: bool,
}

/// The part of the graph that one state's rate needs.
struct Rate<'a> {
    function: &'a Function,
    /// In order, so that the last is the rate itself.
    needed: BTreeSet<NodeId>,
}

impl<'a> Rate<'a> {
    fn new(function: &'a Function, state: usize) -> Self {
        let (mut needed, mut pending) = (BTreeSet::new(), vec![function.output_nodes()[state]]);
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(function.nodes()[id].operands());
            }
        }
        Self { function, needed }
    }

    fn state_of(&self, id: NodeId) -> Option<usize> {
        let Node::Argument(argument) = self.function.nodes()[id] else { return None };
        argument.checked_sub(1).filter(|&state| state < self.function.outputs())
    }

    /// The states that it depends on.
    fn states(&self) -> impl Iterator<Item = usize> {
        self.needed.iter().filter_map(|&id| self.state_of(id))
    }

    fn sign(&self, sign_of_state: impl Fn(usize) -> Sign, vanishing: Vanishing) -> Sign {
        let mut signs = BTreeMap::new();
        for &id in &self.needed {
            let sign = match self.function.nodes()[id] {
                Node::Real(bits) => Sign { positive: f64::from_bits(bits) > 0.0, negative: f64::from_bits(bits) < 0.0 },
                Node::Argument(_) => self.state_of(id).map_or(NOT_NEGATIVE, &sign_of_state),
                Node::Apply(op, operands) => sign_of_result(op, operands, operands.map(|id| signs[&id]), vanishing),
                _ => ANY,
            };
            signs.insert(id, sign);
        }
        signs.into_values().next_back().unwrap_or(ANY)
    }
}

/// Takes states out of a set until `belongs`, which is given the set so far, holds for the rest.
fn narrowed(mut set: Vec<bool>, belongs: impl Fn(usize, &[bool]) -> bool) -> Vec<bool> {
    for _ in 0..ROUNDS {
        let before = set.clone();
        for i in (0..set.len()).filter(|&i| before[i]) {
            set[i] = belongs(i, &set);
        }
        if set == before {
            break;
        }
    }
    set
}

/// The states that make each other and have no source beside, as the exposed and the infectious of an epidemic.
/// All their rates vanish when they do, so together they can grow back from a trace.
fn populations(rates: &[Rate<'_>], positive: &[bool]) -> Vec<bool> {
    let usual = |state: usize| if positive[state] { NOT_NEGATIVE } else { ANY };
    let can_grow = |i: usize| positive[i] && rates[i].sign(usual, Vanishing::InProportion) == ANY;
    let without_source = narrowed((0..rates.len()).map(can_grow).collect(), |i, set| {
        rates[i].sign(|state| if set[state] { ZERO } else { usual(state) }, Vanishing::InProportion) == ZERO
    });
    let mut users = vec![Vec::new(); rates.len()];
    for (i, rate) in rates.iter().enumerate() {
        rate.states().for_each(|state| users[state].push(i));
    }
    narrowed(without_source, |i, set| {
        let is_other = |state: usize| state != i && set[state];
        rates[i].states().any(is_other) && users[i].iter().copied().any(is_other)
    })
}

pub(super) fn tendencies(function: &Function) -> Vec<Tendency> {
    let rates: Vec<_> = (0..function.outputs()).map(|state| Rate::new(function, state)).collect();
    let sign_with = |i: usize, own: Sign, positive: &[bool], vanishing| {
        let usual = |state: usize| if positive[state] { NOT_NEGATIVE } else { ANY };
        rates[i].sign(|state| if state == i { own } else { usual(state) }, vanishing)
    };
    let positive = narrowed(vec![true; rates.len()], |i, set| !sign_with(i, ZERO, set, Vanishing::Anyhow).negative);
    let in_population = populations(&rates, &positive);
    let tendency = |i: usize| {
        let sign = |own| sign_with(i, own, &positive, Vanishing::InProportion);
        Tendency {
            stays_positive: positive[i],
            may_reach_zero: sign(ZERO).negative,
            may_regrow: in_population[i] || (sign(ZERO) == ZERO && sign(NOT_NEGATIVE) == ANY),
        }
    };
    (0..rates.len()).map(tendency).collect()
}
