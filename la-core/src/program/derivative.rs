//! Sparse forward differentiation of one operation.
//!
//! The chain rule multiplies zero by infinity in two ways where the function itself is finite:
//!
//! - A function is infinitely steep at a point that does not move: `sqrt(max(x − x0, 0))` before `x0`.
//! - A function is flat at an infinite argument: `exp(slope·ln(x))` at `x = 0`.
//!
//! In both the derivative is zero. The graph tells which products can meet either case, and only
//! those pay for the test.

use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};
use std::rc::Rc;

use super::expr::{Condition, Expr};
use super::ir::Op;
use super::special::digamma;
use super::trace::{self, Value};

/// A divisor within this factor of overflow counts as infinite.
const OVERFLOW_MARGIN: f64 = 1e6;

/// The derivatives of a value that are not always zero: each variable's number with the derivative by it, in rising order.
pub type Gradient = Vec<(usize, Expr)>;

/// A gradient, as a factor times entries that it shares with the values it was computed from.
///
/// A chain of functions of one value only changes the factor, which saves a product for each column.
#[derive(Clone)]
pub(super) struct Tangent {
    factor: Expr,
    entries: Rc<Gradient>,
    /// Whether the factor may be zero where an entry is not finite.
    flattened: bool,
    /// Whether the gradient may be infinite where the value is finite.
    steep: bool,
}

/// A value, with what differentiation knows of it.
#[derive(Clone)]
pub(super) struct Dual {
    pub value: Expr,
    tangent: Tangent,
    /// Whether finite inputs of ordinary size can make it infinite.
    unbounded: bool,
    /// Whether a `min` or a `max` went into it.
    clamped: bool,
}

/// `a·b`, but zero if either is zero, whatever the other is.
fn times_or_zero(a: Expr, b: Expr) -> Expr {
    match a.as_constant().or(b.as_constant()) {
        Some(0.0) => 0.0.into(),
        Some(constant) if constant.is_finite() => a * b,
        _ => Expr(trace::apply(Op::MulOrZero, &[a.0, b.0])),
    }
}

impl Tangent {
    fn new(entries: Gradient) -> Self {
        Self { factor: 1.0.into(), entries: Rc::new(entries), flattened: false, steep: false }
    }

    fn is_zero(&self) -> bool {
        self.entries.is_empty()
    }

    fn factor_times(&self, other: Expr) -> Expr {
        if self.flattened || self.steep { times_or_zero(self.factor, other) } else { self.factor * other }
    }

    fn gradient(&self) -> Gradient {
        self.entries.iter().map(|&(column, entry)| (column, self.factor_times(entry))).collect()
    }

    fn scaled(&self, slope: impl Into<Expr>) -> Self {
        if self.is_zero() { self.clone() } else { Self { factor: self.factor_times(slope.into()), ..self.clone() } }
    }

    fn plus(&self, other: &Self) -> Self {
        let steep = self.steep || other.steep;
        match (self.is_zero(), other.is_zero()) {
            (_, true) => self.clone(),
            (true, _) => other.clone(),
            _ if Rc::ptr_eq(&self.entries, &other.entries) => {
                let flattened = self.flattened || other.flattened;
                Self { factor: self.factor + other.factor, entries: self.entries.clone(), flattened, steep }
            }
            _ => self.merged(other, |x, y| x.into_iter().chain(y).sum()),
        }
    }

    fn chosen(condition: Condition, then: &Self, otherwise: &Self) -> Self {
        let zero = Expr::from(0.0);
        then.merged(otherwise, |x, y| condition.select(x.unwrap_or(zero), y.unwrap_or(zero)))
    }

    /// Joins the entries of each column that either side has.
    fn merged(&self, other: &Self, join: impl Fn(Option<Expr>, Option<Expr>) -> Expr) -> Self {
        let (mut left, mut right) = (self.gradient().into_iter().peekable(), other.gradient().into_iter().peekable());
        let mut entries = Gradient::new();
        while let Some(column) = left.peek().into_iter().chain(right.peek()).map(|entry| entry.0).min() {
            let x = left.next_if(|entry| entry.0 == column).map(|entry| entry.1);
            let y = right.next_if(|entry| entry.0 == column).map(|entry| entry.1);
            entries.push((column, join(x, y)));
        }
        Self { steep: self.steep || other.steep, ..Self::new(entries) }
    }
}

impl Dual {
    /// An input or a constant.
    pub fn new(value: Value, gradient: Gradient) -> Self {
        Self { value: Expr(value), tangent: Tangent::new(gradient), unbounded: false, clamped: false }
    }

    pub fn gradient(&self) -> Gradient {
        self.tangent.gradient()
    }

    /// The result `value` of an operation.
    pub fn apply(op: Op, value: Value, operands: [&Self; 3]) -> Self {
        let mut result = Self::new(value, Gradient::new());
        if operands.iter().any(|operand| !operand.tangent.is_zero()) {
            result.tangent = tangent(op, Expr(value), operands).unwrap_or(result.tangent);
        }
        result.clamped = matches!(op, Op::Min | Op::Max) || operands.iter().any(|operand| operand.clamped);
        result.unbounded = match op {
            Op::Div if operands[1].value.as_constant().is_none() => true,
            Op::Exp | Op::ExpM1 | Op::Sinh | Op::Cosh | Op::Pow | Op::Gamma | Op::LogGamma => true,
            Op::Log | Op::Log1p | Op::Log2 | Op::Log10 | Op::Atanh => true,
            Op::Sin | Op::Cos | Op::Tanh | Op::Atan | Op::Atan2 | Op::Erf | Op::Erfc => false,
            _ => operands.iter().any(|operand| operand.unbounded),
        };
        result
    }

    /// The tangent after a function that is flat at an infinite argument.
    fn flattened(&self, slope: Expr) -> Tangent {
        Tangent { flattened: self.tangent.flattened || self.unbounded, ..self.tangent.clone() }.scaled(slope)
    }

    /// The tangent after a function that is infinitely steep at the edge of its domain.
    fn steepened(&self, slope: Expr) -> Tangent {
        // A value that is clamped to that edge is flat on one side, which gives a finite derivative.
        let slope = if self.clamped { slope.abs().eq(f64::INFINITY).select(0.0, slope) } else { slope };
        Tangent { steep: true, ..self.tangent.clone() }.scaled(slope)
    }
}

/// The tangent of `value = op(x, y, z)`, or `None` if it is piecewise constant or not a real.
fn tangent(op: Op, value: Expr, [x, y, z]: [&Dual; 3]) -> Option<Tangent> {
    let (a, b, da, db) = (x.value, y.value, &x.tangent, &y.tangent);
    let product = || da.scaled(b).plus(&db.scaled(a));
    let bell = || FRAC_2_SQRT_PI * (-(a * a)).exp();
    Some(match op {
        Op::Neg => da.scaled(-1.0),
        Op::Abs => da.scaled(a.sign()),
        Op::Sqrt => x.steepened(0.5 / value),
        Op::Exp => x.flattened(value),
        Op::ExpM1 => x.flattened(a.exp()),
        Op::Log => da.scaled(a.recip()),
        Op::Log1p => da.scaled((a + 1.0).recip()),
        Op::Log2 => da.scaled(LOG2_E / a),
        Op::Log10 => da.scaled(LOG10_E / a),
        Op::Sin => da.scaled(a.cos()),
        Op::Cos => da.scaled(-a.sin()),
        Op::Tan => da.scaled(1.0 + value * value),
        Op::Asin => x.steepened(((1.0 - a) * (1.0 + a)).sqrt().recip()),
        Op::Acos => x.steepened(-((1.0 - a) * (1.0 + a)).sqrt().recip()),
        Op::Atan => x.flattened((1.0 + a * a).recip()),
        Op::Sinh => da.scaled(a.cosh()),
        Op::Cosh => da.scaled(a.sinh()),
        Op::Tanh => x.flattened(1.0 - value * value),
        Op::Asinh => da.scaled((1.0 + a * a).sqrt().recip()),
        Op::Acosh => x.steepened(((a - 1.0) * (a + 1.0)).sqrt().recip()),
        Op::Atanh => da.scaled(((1.0 - a) * (1.0 + a)).recip()),
        Op::Erf => x.flattened(bell()),
        Op::Erfc => x.flattened(-bell()),
        Op::Gamma => da.scaled(value * digamma(a)),
        Op::LogGamma => da.scaled(digamma(a)),
        Op::Add => da.plus(db),
        Op::Sub => da.plus(&db.scaled(-1.0)),
        Op::Mul => product(),
        Op::MulOrZero => {
            let guarded = |tangent: &Tangent| Tangent { steep: true, ..tangent.clone() };
            guarded(da).scaled(b).plus(&guarded(db).scaled(a))
        }
        Op::MulAdd => product().plus(&z.tangent),
        Op::Div if y.unbounded => {
            // The derivative of a divisor may overflow before the divisor does. The quotient is flat by then,
            // unless the dividend is huge too.
            let is_flat = !(b * OVERFLOW_MARGIN).is_finite() & (a * a).is_finite();
            let slope = is_flat.select(0.0, -value);
            da.plus(&y.flattened(slope)).scaled(b.recip())
        }
        Op::Div => da.plus(&db.scaled(-value)).scaled(b.recip()),
        Op::Atan2 => {
            let inverse_square = (a * a + b * b).recip();
            x.flattened(times_or_zero(b, inverse_square)).plus(&y.flattened(-times_or_zero(a, inverse_square)))
        }
        Op::Pow => {
            let slope = times_or_zero(b, a.powf(b - 1.0));
            let is_smooth = b.as_constant().is_some_and(|exponent| exponent >= 1.0);
            let by_base = if is_smooth { da.scaled(slope) } else { x.steepened(slope) };
            by_base.plus(&y.flattened(times_or_zero(value, a.ln())))
        }
        Op::Min => Tangent::chosen(a.lt(b) | a.is_nan(), da, db),
        Op::Max => Tangent::chosen(a.gt(b) | a.is_nan(), da, db),
        Op::Select => Tangent::chosen(Condition(a.0), db, &z.tangent),
        _ => return None,
    })
}
