//! What the parts of a formula compute.

use std::f64::consts::E;

use crate::program::expr::{Condition, Expr};
use crate::program::trace::LOST;

pub(super) type Binary = fn(Expr, Expr) -> Expr;

/// What keeps the margin of a test off zero, on the side of its outcome.
const LEAST_MARGIN: f64 = 1e-30;

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    Unequal,
}

/// One step of a formula in postfix order.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    Number(f64),
    Name(usize),
    /// One of the caller's own functions.
    Call {
        function: usize,
        arguments: usize,
    },
    Unary(fn(Expr) -> Expr),
    Binary(Binary),
    Compare(Comparison),
    /// The second comparison of `a < x < b`, which goes on from the right side of the first.
    CompareFurther(Comparison),
    And,
    Or,
    Not,
    If,
    /// A number that is positive where a test holds, negative where it fails, and continuous if its sides are.
    Margin,
}

pub(super) const FUNCTIONS: [(&str, Step); 35] = [
    ("exp", Step::Unary(Expr::exp)),
    ("expm1", Step::Unary(Expr::expm1)),
    ("log", Step::Unary(Expr::ln)),
    ("ln", Step::Unary(Expr::ln)),
    ("log2", Step::Unary(Expr::log2)),
    ("log10", Step::Unary(Expr::log10)),
    ("log1p", Step::Unary(Expr::log1p)),
    ("sqrt", Step::Unary(Expr::sqrt)),
    ("sin", Step::Unary(Expr::sin)),
    ("cos", Step::Unary(Expr::cos)),
    ("tan", Step::Unary(Expr::tan)),
    ("asin", Step::Unary(Expr::asin)),
    ("acos", Step::Unary(Expr::acos)),
    ("atan", Step::Unary(Expr::atan)),
    ("sinh", Step::Unary(Expr::sinh)),
    ("cosh", Step::Unary(Expr::cosh)),
    ("tanh", Step::Unary(Expr::tanh)),
    ("asinh", Step::Unary(Expr::asinh)),
    ("acosh", Step::Unary(Expr::acosh)),
    ("atanh", Step::Unary(Expr::atanh)),
    ("abs", Step::Unary(Expr::abs)),
    ("sign", Step::Unary(Expr::sign)),
    ("floor", Step::Unary(Expr::floor)),
    ("ceil", Step::Unary(Expr::ceil)),
    ("erf", Step::Unary(Expr::erf)),
    ("erfc", Step::Unary(Expr::erfc)),
    ("gamma", Step::Unary(Expr::gamma)),
    ("lgamma", Step::Unary(Expr::lgamma)),
    ("pow", Step::Binary(power)),
    ("atan2", Step::Binary(|y, x| y.atan2(x))),
    ("min", Step::Binary(|a, b| a.min(b))),
    ("max", Step::Binary(|a, b| a.max(b))),
    ("if", Step::If),
    ("ifelse", Step::If),
    ("where", Step::If),
];

/// Each symbol comes before any that it starts with.
pub(super) const COMPARISONS: [(&str, Comparison); 6] = [
    ("<=", Comparison::LessOrEqual),
    (">=", Comparison::GreaterOrEqual),
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    (">", Comparison::Greater),
];

/// `e^x` is `exp(x)`, which is faster, and free of the rounding of `e`.
pub(super) fn power(base: Expr, exponent: Expr) -> Expr {
    if base.as_constant() == Some(E) { exponent.exp() } else { base.powf(exponent) }
}

impl Step {
    /// How many arguments it takes as a function.
    pub fn arguments(self) -> usize {
        match self {
            Self::If => 3,
            Self::Binary(_) => 2,
            _ => 1,
        }
    }
}

/// Whether the steps are those of a test that holds over a range.
pub(super) fn is_condition(steps: &[Step]) -> bool {
    match steps.last() {
        Some(Step::Compare(Comparison::Equal)) => false,
        Some(Step::Compare(_) | Step::CompareFurther(_) | Step::And | Step::Or | Step::Not) => true,
        _ => false,
    }
}

/// The steps of a number that crosses zero where a test changes. Steps that are no test stay as they are.
pub(super) fn root(steps: &[Step]) -> Vec<Step> {
    match steps {
        [sides @ .., Step::Compare(Comparison::Equal)] => [sides, &[Step::Binary(|a, b| a - b)]].concat(),
        _ if is_condition(steps) => [steps, &[Step::Margin]].concat(),
        _ => steps.to_vec(),
    }
}

/// The outcome of a test. A test of NaN neither holds nor fails, so that the NaN is not lost.
#[derive(Clone, Copy, Debug)]
pub(super) struct Truth {
    holds: Condition,
    fails: Condition,
    /// How far the sides are from changing the outcome: not negative if it holds, not positive if it fails.
    margin: Expr,
}

impl Truth {
    fn of(a: Expr, comparison: Comparison, b: Expr) -> Self {
        match comparison {
            Comparison::Less => Self::less(a, b),
            Comparison::LessOrEqual => Self::less(b, a).opposite(),
            Comparison::Greater => Self::less(b, a),
            Comparison::GreaterOrEqual => Self::less(a, b).opposite(),
            Comparison::Equal => Self::equal(a, b),
            Comparison::Unequal => Self::equal(a, b).opposite(),
        }
    }

    fn less(a: Expr, b: Expr) -> Self {
        Self { holds: a.lt(b), fails: b.le(a), margin: b - a }
    }

    fn equal(a: Expr, b: Expr) -> Self {
        Self { holds: a.eq(b), fails: a.lt(b) | b.lt(a), margin: -(a - b).abs() }
    }

    fn opposite(self) -> Self {
        Self { holds: self.fails, fails: self.holds, margin: -self.margin }
    }

    fn and(self, other: Self) -> Self {
        Self { holds: self.holds & other.holds, fails: self.fails | other.fails, margin: self.margin.min(other.margin) }
    }

    fn or(self, other: Self) -> Self {
        self.opposite().and(other.opposite()).opposite()
    }

    fn choose(self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        self.holds.select(then, self.fails.select(otherwise, f64::NAN))
    }
}

#[derive(Clone, Copy)]
enum Term {
    Number(Expr),
    Test(Truth),
    /// A comparison, which another may continue.
    Comparison {
        truth: Truth,
        right: Expr,
    },
}

impl Term {
    fn number(self) -> Expr {
        match self {
            Self::Number(value) => value,
            Self::Test(truth) | Self::Comparison { truth, .. } => truth.choose(1.0, 0.0),
        }
    }

    fn truth(self) -> Truth {
        match self {
            Self::Number(value) => Truth::equal(value, 0.0.into()).opposite(),
            Self::Test(truth) | Self::Comparison { truth, .. } => truth,
        }
    }
}

/// Records the steps, with these values for the names. `call` records the caller's own functions.
pub(super) fn evaluate(steps: &[Step], names: &[Expr], call: &mut dyn FnMut(usize, &[Expr]) -> Expr) -> Expr {
    let mut stack = Vec::new();
    for step in steps {
        let mut pop = || stack.pop().unwrap_or(Term::Number(Expr(LOST)));
        let term = match *step {
            Step::Number(value) => Term::Number(value.into()),
            Step::Name(index) => Term::Number(names[index]),
            Step::Call { function, arguments } => {
                let mut values: Vec<Expr> = (0..arguments).map(|_| pop().number()).collect();
                values.reverse();
                Term::Number(call(function, &values))
            }
            Step::Unary(apply) => Term::Number(apply(pop().number())),
            Step::Binary(apply) => {
                let right = pop().number();
                Term::Number(apply(pop().number(), right))
            }
            Step::Compare(comparison) => {
                let right = pop().number();
                Term::Comparison { truth: Truth::of(pop().number(), comparison, right), right }
            }
            Step::CompareFurther(comparison) => {
                let right = pop().number();
                let Term::Comparison { truth, right: middle } = pop() else {
                    unreachable!("the parser continues only a comparison")
                };
                Term::Comparison { truth: truth.and(Truth::of(middle, comparison, right)), right }
            }
            Step::And => Term::Test(pop().truth().and(pop().truth())),
            Step::Or => Term::Test(pop().truth().or(pop().truth())),
            Step::Not => Term::Test(pop().truth().opposite()),
            Step::Margin => {
                let truth = pop().truth();
                // One side of an `and` or an `or` may be NaN where the other decides.
                let margin = truth.margin.is_nan().select(0.0, truth.margin);
                Term::Number(margin + truth.choose(LEAST_MARGIN, -LEAST_MARGIN))
            }
            Step::If => {
                let (otherwise, then) = (pop().number(), pop().number());
                Term::Number(pop().truth().choose(then, otherwise))
            }
        };
        stack.push(term);
    }
    stack.pop().map_or(Expr(LOST), Term::number)
}
