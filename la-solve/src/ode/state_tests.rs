//! Tests of moving states in a rate, such as the one in `if(y > 5, a, b)`.
//!
//! A lane holds each test's outcome, its *mode*, for as long as it steps, so that the rate is smooth within a step.
//! The place where the outcome changes is located as an event's root is. A mode is 1 or 0, or NaN while the rate is to
//! make the test itself.

use std::collections::HashSet;

use la_core::Result;
use la_core::program::ir::{Node, NodeId, Op};
use la_core::program::{Condition, Expr, Function, Use};

use crate::lane::depends;

/// In a rate with more tests than this, all are left to error control.
const MOST_LOCATED: usize = 256;
/// Keeps a root off zero, on the side of its test's outcome.
const LEAST_MARGIN: f64 = 1e-30;

/// A root function that is positive exactly where a test `holds`, and otherwise follows its signed `distance`.
pub(super) fn root_of_test(holds: Condition, distance: Expr) -> Expr {
    distance.is_finite().select(distance, 0.0) + holds.select(LEAST_MARGIN, -LEAST_MARGIN)
}

/// The test `less < greater`, between two nodes of the rate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Test {
    less: NodeId,
    greater: NodeId,
}

impl Test {
    /// The test that a node makes, or whose opposite it makes.
    fn of(node: Node) -> Option<Self> {
        match node {
            Node::Apply(Op::Less, [less, greater, _]) | Node::Apply(Op::LessEqual, [greater, less, _]) => {
                Some(Self { less, greater })
            }
            _ => None,
        }
    }

    /// Positive where it holds and else negative, given the values of the nodes.
    fn root(self, values: &[Expr]) -> Expr {
        let (less, greater) = (values[self.less], values[self.greater]);
        root_of_test(less.lt(greater), greater - less)
    }
}

/// The roots of the comparisons of moving states in an event's function, if that combines several.
///
/// A test such as `x > 3 and x < 3.01` can come and go within a step, while each of its parts changes only once.
pub(super) fn parts_of_test(function: &Function, moving: &[bool]) -> Result<Vec<Function>> {
    if StateTests::of(function, &depends(function, |_| true)).len() < 2 {
        return Ok(Vec::new());
    }
    let is_moving = |argument: usize| argument.checked_sub(1).and_then(|i| moving.get(i)) == Some(&true);
    let root = |test: Test| Function::trace(function.inputs(), |all| [test.root(&function.node_values(all))]);
    StateTests::of(function, &depends(function, is_moving)).0.into_iter().map(root).collect()
}

#[derive(Clone, Debug, Default)]
pub(super) struct StateTests(Vec<Test>);

impl StateTests {
    /// `on_motion` says which nodes of the rate depend on a moving state.
    pub fn of(rate: &Function, on_motion: &[bool]) -> Self {
        let nodes = rate.nodes();
        let is_infinite = |id: NodeId| matches!(nodes[id], Node::Real(bits) if f64::from_bits(bits).is_infinite());
        // Two values are unequal if either is less, but that holds on both sides of where they meet.
        let mut seen = HashSet::new();
        for node in nodes {
            if let Node::Apply(Op::Equal, [a, b, _]) = *node {
                seen.extend([Test { less: a, greater: b }, Test { less: b, greater: a }]);
            }
        }
        let is_wanted = |test: &Test| {
            let sides = [test.less, test.greater];
            sides.iter().any(|&side| on_motion[side]) && !sides.into_iter().any(is_infinite) && seen.insert(*test)
        };
        let tests: Vec<_> = nodes.iter().copied().filter_map(Test::of).filter(is_wanted).collect();
        Self(if tests.len() <= MOST_LOCATED { tests } else { Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The same function with the modes as further arguments, which it ignores.
    pub fn padded(&self, function: &Function) -> Result<Function> {
        if self.0.is_empty() {
            return Ok(function.clone());
        }
        Function::trace(function.inputs() + self.len(), |all| function.call(&all[..function.inputs()]))
    }

    /// The rate with the modes as further arguments, which stand for the tests.
    ///
    /// A branch may have no value beyond its test's boundary. The other one then gives the rate.
    pub fn held(&self, rate: &Function) -> Result<Function> {
        if self.0.is_empty() {
            return Ok(rate.clone());
        }
        Function::trace(rate.inputs() + self.len(), |all| {
            let (arguments, modes) = all.split_at(rate.inputs());
            // Operands are offered in the order of their nodes.
            let (mut tests, mut mode) = (rate.nodes().iter().copied().filter_map(Test::of), None);
            let held = rate.call_replacing(arguments, |Use { op, position, value, .. }| {
                if !matches!(op, Op::Less | Op::LessEqual) {
                    return value;
                }
                if position == 0 {
                    mode = tests.next().and_then(|test| self.0.iter().position(|&own| own == test)).map(|k| modes[k]);
                }
                let Some(mode) = mode else { return value };
                let is_greater_side = (op == Op::Less) == (position == 1);
                (mode.is_nan() | value.is_nan()).select(value, if is_greater_side { mode } else { 0.5.into() })
            });
            let outputs = held.into_iter().zip(rate.call(arguments));
            outputs.map(|(held, live)| held.is_finite().select(held, live)).collect::<Vec<_>>()
        })
    }

    /// For each test, a function like [`held`](Self::held) that is positive where the test holds and else negative.
    /// It is constant while the mode is NaN.
    pub fn roots(&self, rate: &Function) -> Result<Vec<Function>> {
        let root = |(k, test): (usize, &Test)| {
            Function::trace(rate.inputs() + self.len(), |all| {
                let root = test.root(&rate.node_values(&all[..rate.inputs()]));
                [all[rate.inputs() + k].is_nan().select(1.0, root)]
            })
        };
        self.0.iter().enumerate().map(root).collect()
    }
}
