//! What a function's graph shows about its inputs: which enter linearly, and where it has poles.

use std::ops::Range;

use la_core::Result;
use la_core::program::Function;
use la_core::program::ir::{Node, NodeId, Op};

use crate::lane::depends;

/// How many inputs are tried as the first member of a set of linear ones.
const MAX_SEEDS: usize = 8;

/// How a value depends on a set of inputs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Degree {
    Constant,
    /// A sum of the inputs, each times a factor that depends on none of them.
    Linear,
    /// Such a sum plus a term that depends on none of them.
    Affine,
    Nonlinear,
}

impl Degree {
    fn plus(self, other: Self) -> Self {
        if self == other { self } else { self.max(other).max(Self::Affine) }
    }

    fn times(self, other: Self) -> Self {
        if self.min(other) == Self::Constant { self.max(other) } else { Self::Nonlinear }
    }
}

/// Inputs among `candidates` in which the outputs are linear all at once, in ascending order.
///
/// `a*(1 + b*x)` is linear in `a` and in `b`, but not in both. Of such choices, one that can
/// scale the whole function is preferred, and then a larger one.
pub(super) fn linear_inputs(function: &Function, candidates: Range<usize>) -> Vec<usize> {
    let is_linear = |set: &[usize]| degree(function, set) != Degree::Nonlinear;
    let alone: Vec<usize> = candidates.filter(|&input| is_linear(&[input])).collect();
    let grown_from = |seed: usize| {
        let mut set = vec![seed];
        for &input in alone.iter().filter(|&&input| input != seed) {
            set.push(input);
            if !is_linear(&set) {
                set.pop();
            }
        }
        set.sort_unstable();
        set
    };
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for &seed in &alone {
        if sets.len() < MAX_SEEDS && !sets.iter().any(|set| set.contains(&seed)) {
            sets.push(grown_from(seed));
        }
    }
    let merit = |set: &Vec<usize>| (degree(function, set) == Degree::Linear, set.len());
    sets.into_iter().rev().max_by_key(merit).unwrap_or_default()
}

fn degree(function: &Function, inputs: &[usize]) -> Degree {
    let mut degrees: Vec<Degree> = Vec::with_capacity(function.nodes().len());
    for node in function.nodes().iter() {
        degrees.push(match *node {
            Node::Argument(input) if inputs.contains(&input) => Degree::Linear,
            Node::Apply(op, operands) => match (op, operands.map(|id| degrees[id])) {
                (_, [Degree::Constant, Degree::Constant, Degree::Constant]) => Degree::Constant,
                (Op::Neg, [a, ..]) | (Op::Div, [a, Degree::Constant, _]) => a,
                (Op::Add | Op::Sub, [a, b, _]) | (Op::Select, [Degree::Constant, a, b]) => a.plus(b),
                (Op::Mul, [a, b, _]) => a.times(b),
                (Op::MulAdd, [a, b, c]) => a.times(b).plus(c),
                _ => Degree::Nonlinear,
            },
            _ => Degree::Constant,
        });
    }
    function.output_nodes().iter().map(|&id| degrees[id]).max().unwrap_or(Degree::Constant)
}

/// Each factor of a denominator that depends on one of the inputs `by` and can change its sign,
/// as a function of all the inputs.
pub(super) fn denominators(function: &Function, by: Range<usize>) -> Result<Vec<Function>> {
    let count = function.nodes().len();
    let (varies, mut never_negative) = (depends(function, |input| by.contains(&input)), vec![false; count]);
    for (id, node) in function.nodes().iter().enumerate() {
        never_negative[id] = match *node {
            Node::Real(bits) => f64::from_bits(bits) >= 0.0,
            Node::Apply(Op::Exp | Op::Abs | Op::Sqrt, _) => true,
            // A negative base has a power only at whole exponents, which a step does not keep to.
            Node::Apply(Op::Pow, [base, exponent, _]) => never_negative[base] || varies[exponent],
            Node::Apply(Op::Mul, [a, b, _]) if a == b => true,
            Node::Apply(Op::Add | Op::Mul | Op::Div, [a, b, _]) => never_negative[a] && never_negative[b],
            _ => false,
        };
    }

    // Users come after their operands, so one sweep backwards splits every product.
    let mut divides = vec![false; count];
    let mut factors: Vec<NodeId> = Vec::new();
    for (id, node) in function.nodes().iter().enumerate().rev() {
        if let Node::Apply(Op::Div, [_, denominator, _]) = *node {
            divides[denominator] = true;
        }
        match *node {
            _ if !(divides[id] && varies[id]) => {}
            Node::Apply(Op::Mul, [a, b, _]) => (divides[a], divides[b]) = (true, true),
            Node::Apply(Op::Neg | Op::Abs | Op::Div, [a, ..]) => divides[a] = true,
            _ if never_negative[id] => {}
            _ => factors.push(id),
        }
    }
    factors.into_iter().map(|id| Function::trace(function.inputs(), |x| [function.node_values(x)[id]])).collect()
}

#[cfg(test)]
mod tests {
    use la_core::program::Formula;

    use super::*;

    fn model(text: &str) -> Function {
        Formula::parse(text).unwrap().function(&["x", "a", "b", "c"]).unwrap()
    }

    #[test]
    fn linear_inputs_are_linear_together() {
        for (text, expected) in [
            ("a + (b - a)/(1 + (x/c)^2)", vec![1, 2]),
            ("a*b*x/(1 + b*x) - c", vec![1, 3]),
            ("a*b*c*x", vec![1]),
            ("c*(1 + a*x + b*x^2)", vec![3]),
            ("exp(a*x) + max(b, x) + c^2", vec![]),
        ] {
            assert_eq!(linear_inputs(&model(text), 1..4), expected, "{text}");
        }
    }

    #[test]
    fn denominators_are_split_into_the_factors_that_can_change_sign() {
        for (text, expected) in [
            ("a*x/(b + x)", vec![5.5]),
            ("a/(2*c*(x - b)^2)", vec![-4.5, 7.0]),
            ("a/(1 + exp(b*x)) + c/x + 1/(1 + b^2)", vec![]),
            ("a/(1 + (x/b)^c)", vec![5.0]),
        ] {
            let factors = denominators(&model(text), 1..4).unwrap();
            let mut values: Vec<f64> = factors.iter().map(|f| f.evaluate(&[0.5, 3.0, 5.0, 7.0]).unwrap()[0]).collect();
            values.sort_by(f64::total_cmp);
            assert_eq!(values, expected, "{text}");
        }
    }
}
