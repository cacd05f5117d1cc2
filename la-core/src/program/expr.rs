//! Symbolic reals and truth values.

use std::iter::{Product, Sum};
use std::ops;

use super::ir::{Number, Op};
use super::trace::{Value, apply};

/// A symbolic real: what a traced closure computes with.
///
/// Arithmetic on it records an operation. It mixes freely with `f64` literals, and stands for an
/// `f32` or an `f64` according to the data that the result is run on. A value belongs to the
/// closure that it was given to; using it in another makes that trace return an error.
#[derive(Clone, Copy, Debug)]
pub struct Expr(pub(super) Value);

/// A symbolic truth value, from a comparison of [`Expr`]s. Combine with `&`, `|` and `!`.
#[derive(Clone, Copy, Debug)]
pub struct Condition(pub(super) Value);

/// Whole powers up to this size are multiplied out.
const LARGEST_EXPANDED_POWER: f64 = 8.0;

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self) -> Self {
            Self(apply(Op::$op, &[self.0]))
        }
    )*};
}

impl Expr {
    unary! {
        /// The absolute value. Its derivative at 0 is 0.
        abs => Abs,
        /// The square root.
        sqrt => Sqrt,
        /// The largest whole number that is not greater.
        floor => Floor,
        /// `e` to this power.
        exp => Exp,
        /// `exp(x) − 1`, accurate near 0.
        exp_m1 => ExpM1,
        /// The natural logarithm.
        ln => Log,
        /// `ln(1 + x)`, accurate near 0.
        ln_1p => Log1p,
        /// The sine, in radians.
        sin => Sin,
        /// The cosine, in radians.
        cos => Cos,
        /// The tangent, in radians.
        tan => Tan,
        /// The inverse tangent, in radians.
        atan => Atan,
        /// The hyperbolic tangent.
        tanh => Tanh,
        /// The logarithm to base 2.
        log2 => Log2,
        /// The logarithm to base 10.
        log10 => Log10,
        /// The inverse sine, in radians.
        asin => Asin,
        /// The inverse cosine, in radians.
        acos => Acos,
        /// The hyperbolic sine.
        sinh => Sinh,
        /// The hyperbolic cosine.
        cosh => Cosh,
        /// The inverse hyperbolic sine.
        asinh => Asinh,
        /// The inverse hyperbolic cosine.
        acosh => Acosh,
        /// The inverse hyperbolic tangent.
        atanh => Atanh,
        /// The error function.
        erf => Erf,
        /// `1 − erf(x)`, accurate for large `x`.
        erfc => Erfc,
        /// The gamma function.
        gamma => Gamma,
        /// The logarithm of the size of the gamma function.
        lgamma => LogGamma,
        /// [`exp_m1`](Self::exp_m1), as a formula spells it.
        expm1 => ExpM1,
        /// [`ln_1p`](Self::ln_1p), as a formula spells it.
        log1p => Log1p,
    }

    /// The smallest whole number that is not less.
    #[must_use]
    pub fn ceil(self) -> Self {
        -(-self).floor()
    }

    /// 1 if the value is positive and −1 if it is negative. Zero and NaN stay as they are.
    #[must_use]
    pub fn sign(self) -> Self {
        // The floor of zero or NaN is itself, and has no derivative.
        self.gt(0.0).select(1.0, self.lt(0.0).select(-1.0, self.floor()))
    }

    /// The angle of the point `(x, self)`, in radians from −π to π.
    #[must_use]
    pub fn atan2(self, x: impl Into<Self>) -> Self {
        Self(apply(Op::Atan2, &[self.0, x.into().0]))
    }

    /// [`powf`](Self::powf), as a formula spells it.
    #[must_use]
    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        self.powf(exponent)
    }

    /// The value, if it is known while tracing.
    pub fn as_constant(self) -> Option<f64> {
        match self.0 {
            Value::Constant(number) => Some(number.real()),
            Value::Node { .. } => None,
        }
    }

    /// `1 / x`.
    #[must_use]
    pub fn recip(self) -> Self {
        1.0 / self
    }

    /// A whole power, by repeated multiplication.
    #[must_use]
    pub fn powi(self, exponent: i32) -> Self {
        let (mut result, mut square) = (Self::from(1.0), self);
        let mut remaining = exponent.unsigned_abs();
        while remaining > 0 {
            if remaining & 1 == 1 {
                result *= square;
            }
            remaining >>= 1;
            square *= square;
        }
        if exponent < 0 { result.recip() } else { result }
    }

    /// Any power. A constant whole exponent from −8 to 8 means [`powi`](Self::powi).
    #[must_use]
    pub fn powf(self, exponent: impl Into<Self>) -> Self {
        let exponent = exponent.into();
        match exponent.as_constant() {
            Some(p) if p.fract() == 0.0 && p.abs() <= LARGEST_EXPANDED_POWER => self.powi(p as i32),
            _ => Self(apply(Op::Pow, &[self.0, exponent.0])),
        }
    }

    /// The smaller value, or NaN if either is NaN.
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        Self(apply(Op::Min, &[self.0, other.into().0]))
    }

    /// The larger value, or NaN if either is NaN.
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        Self(apply(Op::Max, &[self.0, other.into().0]))
    }

    /// The nearest value from `low` to `high`. NaN stays NaN.
    #[must_use]
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// `self·factor + term`, rounded once where the hardware has that instruction.
    #[must_use]
    pub fn mul_add(self, factor: impl Into<Self>, term: impl Into<Self>) -> Self {
        Self(apply(Op::MulAdd, &[self.0, factor.into().0, term.into().0]))
    }

    /// `self < other`. Like every comparison but [`ne`](Self::ne), false if either is NaN.
    pub fn lt(self, other: impl Into<Self>) -> Condition {
        Condition(apply(Op::Less, &[self.0, other.into().0]))
    }

    /// `self <= other`.
    pub fn le(self, other: impl Into<Self>) -> Condition {
        Condition(apply(Op::LessEqual, &[self.0, other.into().0]))
    }

    /// `self > other`.
    pub fn gt(self, other: impl Into<Self>) -> Condition {
        other.into().lt(self)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Into<Self>) -> Condition {
        other.into().le(self)
    }

    /// `self == other`.
    pub fn eq(self, other: impl Into<Self>) -> Condition {
        Condition(apply(Op::Equal, &[self.0, other.into().0]))
    }

    /// `self != other`.
    pub fn ne(self, other: impl Into<Self>) -> Condition {
        !self.eq(other)
    }

    /// Whether the value is NaN.
    pub fn is_nan(self) -> Condition {
        self.ne(self)
    }

    /// Whether the value is neither infinite nor NaN.
    pub fn is_finite(self) -> Condition {
        self.abs().lt(f64::INFINITY)
    }
}

impl Condition {
    /// `then` where this holds and `otherwise` elsewhere. A NaN in the one not chosen does no
    /// harm, to the value or to its derivatives.
    pub fn select(self, then: impl Into<Expr>, otherwise: impl Into<Expr>) -> Expr {
        Expr(apply(Op::Select, &[self.0, then.into().0, otherwise.into().0]))
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self(Value::Constant(Number::Real(value)))
    }
}

impl From<f32> for Expr {
    fn from(value: f32) -> Self {
        f64::from(value).into()
    }
}

impl From<&Expr> for Expr {
    fn from(value: &Expr) -> Self {
        *value
    }
}

impl From<bool> for Condition {
    fn from(value: bool) -> Self {
        Self(Value::Constant(Number::Bool(value)))
    }
}

/// Implements a binary operator and its assigning form for a symbolic type.
macro_rules! binary {
    ($symbol:ident: $($trait:ident $method:ident $assign_trait:ident $assign:ident => $op:ident,)*) => {$(
        impl<R: Into<$symbol>> std::ops::$trait<R> for $symbol {
            type Output = Self;
            fn $method(self, other: R) -> Self {
                Self(apply(Op::$op, &[self.0, other.into().0]))
            }
        }

        impl<R: Into<$symbol>> std::ops::$assign_trait<R> for $symbol {
            fn $assign(&mut self, other: R) {
                *self = std::ops::$trait::$method(*self, other);
            }
        }
    )*};
}
pub(super) use binary;

binary! { Expr:
    Add add AddAssign add_assign => Add,
    Sub sub SubAssign sub_assign => Sub,
    Mul mul MulAssign mul_assign => Mul,
    Div div DivAssign div_assign => Div,
}

binary! { Condition:
    BitAnd bitand BitAndAssign bitand_assign => And,
    BitOr bitor BitOrAssign bitor_assign => Or,
}

macro_rules! on_the_left {
    ($($trait:ident $method:ident),*) => {$(
        impl ops::$trait<Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: Expr) -> Expr {
                ops::$trait::$method(Expr::from(self), other)
            }
        }

        impl ops::$trait<&Expr> for f64 {
            type Output = Expr;
            fn $method(self, other: &Expr) -> Expr {
                ops::$trait::$method(self, *other)
            }
        }

        impl<R: Into<Expr>> ops::$trait<R> for &Expr {
            type Output = Expr;
            fn $method(self, other: R) -> Expr {
                ops::$trait::$method(*self, other)
            }
        }
    )*};
}
on_the_left!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        Self(apply(Op::Neg, &[self.0]))
    }
}

impl ops::Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -*self
    }
}

impl ops::Not for Condition {
    type Output = Self;
    fn not(self) -> Self {
        Self(apply(Op::Not, &[self.0]))
    }
}

impl<E: Into<Expr>> Sum<E> for Expr {
    fn sum<I: Iterator<Item = E>>(terms: I) -> Self {
        terms.map(Into::into).reduce(ops::Add::add).unwrap_or(0.0.into())
    }
}

impl<E: Into<Expr>> Product<E> for Expr {
    fn product<I: Iterator<Item = E>>(factors: I) -> Self {
        factors.fold(1.0.into(), ops::Mul::mul)
    }
}
