//! Symbolic integers, and the approximate functions that step controllers use.

use std::ops::{Neg, Rem};

use crate::Status;
use crate::program::expr::binary;
use crate::program::ir::{Number, Op};
use crate::program::trace::{Value, apply};
use crate::program::{Condition, Expr};

/// A symbolic 64-bit integer, for indices, counts and status codes.
///
/// Arithmetic wraps. Division rounds towards zero, and gives 0 unless the divisor is positive.
#[derive(Clone, Copy, Debug)]
pub struct Int(pub(in crate::program) Value);

binary! { Int:
    Add add AddAssign add_assign => IntAdd,
    Sub sub SubAssign sub_assign => IntSub,
    Mul mul MulAssign mul_assign => IntMul,
    Div div DivAssign div_assign => IntDiv,
}

impl<R: Into<Int>> Rem<R> for Int {
    type Output = Self;

    fn rem(self, divisor: R) -> Self {
        let divisor = divisor.into();
        self - self / divisor * divisor
    }
}

impl Neg for Int {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from(0) - self
    }
}

impl From<i64> for Int {
    fn from(value: i64) -> Self {
        Self(Value::Constant(Number::Int(value)))
    }
}

impl From<i32> for Int {
    fn from(value: i32) -> Self {
        i64::from(value).into()
    }
}

impl From<usize> for Int {
    fn from(value: usize) -> Self {
        i64::try_from(value).unwrap_or(i64::MAX).into()
    }
}

impl From<Status> for Int {
    fn from(status: Status) -> Self {
        i64::from(status.code()).into()
    }
}

impl Int {
    /// `then` where `condition` holds and `otherwise` elsewhere.
    pub fn select(condition: Condition, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self(apply(Op::IntSelect, &[condition.0, then.into().0, otherwise.into().0]))
    }

    /// `real` rounded towards zero; 0 for NaN.
    pub fn truncating(real: Expr) -> Self {
        Self(apply(Op::ToInt, &[real.0]))
    }

    /// Its value, if that is known while tracing.
    pub fn as_constant(self) -> Option<i64> {
        match self.0 {
            Value::Constant(value) => Some(value.int()),
            Value::Node { .. } => None,
        }
    }

    /// The nearest real.
    pub fn to_real(self) -> Expr {
        Expr(apply(Op::ToReal, &[self.0]))
    }

    /// `self < other`.
    pub fn lt(self, other: impl Into<Self>) -> Condition {
        Condition(apply(Op::IntLess, &[self.0, other.into().0]))
    }

    /// `self > other`.
    pub fn gt(self, other: impl Into<Self>) -> Condition {
        other.into().lt(self)
    }

    /// `self <= other`.
    pub fn le(self, other: impl Into<Self>) -> Condition {
        !self.gt(other)
    }

    /// `self >= other`.
    pub fn ge(self, other: impl Into<Self>) -> Condition {
        !self.lt(other)
    }

    /// `self == other`.
    pub fn eq(self, other: impl Into<Self>) -> Condition {
        Condition(apply(Op::IntEqual, &[self.0, other.into().0]))
    }

    /// `self != other`.
    pub fn ne(self, other: impl Into<Self>) -> Condition {
        !self.eq(other)
    }

    /// The smaller value.
    #[must_use]
    pub fn min(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::select(self.lt(other), self, other)
    }

    /// The larger value.
    #[must_use]
    pub fn max(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::select(self.lt(other), other, self)
    }
}

/// `1/x` to three digits, for a positive normal `x`. Anything else gives an unspecified value.
pub fn rough_recip(x: Expr) -> Expr {
    Expr(apply(Op::RoughRecip, &[x.0]))
}

/// `log2(x)` within 0.01 for a positive normal `x`, below −120 for zero and above 120 for
/// infinity. NaN gives an unspecified value.
pub fn rough_log2(x: Expr) -> Expr {
    Expr(apply(Op::RoughLog2, &[x.0]))
}

/// `2^x` within 0.5%, for `abs(x) < 100`.
pub fn rough_exp2(x: Expr) -> Expr {
    Expr(apply(Op::RoughExp2, &[x.0]))
}
