//! The operations of a lane program and what each computes.

use crate::Scalar;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// The scalar type of the launch.
    Real,
    /// A signed 64-bit integer.
    Int,
    /// True or false.
    Bool,
}

/// A pure operation on one, two or three values: `a`, `b` and `c`, in that order.
///
/// Operands and results are reals unless a variant says otherwise. No operation traps.
///
/// Arithmetic is IEEE 754's in the scalar type, to nearest and with subnormals. A backend must round
/// each operation on its own, and never fuse or reorder them: that is why plain arithmetic has the
/// same bits on every backend. The sign and payload of a NaN are unspecified.
///
/// Elementary and special functions work in radians, treat zeros, infinities, NaN and arguments outside
/// their domain as C's functions do, and may differ between backends. The conformance suite allows them
/// a relative error of 16 epsilons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// `−a`: the sign flipped, of a zero too.
    Neg,
    /// `a` with its sign cleared.
    Abs,
    /// The square root, correctly rounded.
    Sqrt,
    /// The largest whole number that is not above `a`.
    Floor,
    /// `eᵃ`.
    Exp,
    /// `eᵃ − 1`, accurate near 0.
    ExpM1,
    /// The natural logarithm.
    Log,
    /// `ln(1 + a)`, accurate near 0.
    Log1p,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// The tangent.
    Tan,
    /// The inverse tangent.
    Atan,
    /// The hyperbolic tangent.
    Tanh,
    /// The logarithm to base 2.
    Log2,
    /// The logarithm to base 10.
    Log10,
    /// The inverse sine.
    Asin,
    /// The inverse cosine.
    Acos,
    /// The hyperbolic sine.
    Sinh,
    /// The hyperbolic cosine.
    Cosh,
    /// The inverse hyperbolic sine.
    Asinh,
    /// The inverse hyperbolic cosine.
    Acosh,
    /// The inverse hyperbolic tangent.
    Atanh,
    /// The error function.
    Erf,
    /// `1 − erf(a)`, accurate for large `a`.
    Erfc,
    /// The gamma function: C's `tgamma`.
    Gamma,
    /// The logarithm of the absolute value of the gamma function: C's `lgamma`.
    LogGamma,
    /// `1/a` to three digits or better, for a positive normal `a`. Any other `a` gives an unspecified value.
    RoughRecip,
    /// `log2(a)` within 0.01 for a positive normal `a`, below −120 for `+0` and above 120 for infinity.
    /// Any other `a` gives an unspecified value.
    RoughLog2,
    /// `2ᵃ` within 0.5%, for `abs(a) < 100`. Any other `a` gives an unspecified value.
    RoughExp2,
    /// `a + b`, correctly rounded.
    Add,
    /// `a − b`, correctly rounded.
    Sub,
    /// `a·b`, correctly rounded.
    Mul,
    /// `a / b`, correctly rounded.
    Div,
    /// `aᵇ`: C's `pow`.
    Pow,
    /// The angle of the point `(b, a)`: C's `atan2(a, b)`.
    Atan2,
    /// `+0` if either operand is zero, even if the other is not finite, and else `a·b`.
    MulOrZero,
    /// `a` if `a < b` or `a` is NaN, else `b`.
    Min,
    /// `a` if `a > b` or `a` is NaN, else `b`.
    Max,
    /// `a·b + c`, rounded once. Hardware without a fused multiply-add may round the product too.
    MulAdd,
    /// `a·b − c`, rounded like [`MulAdd`](Self::MulAdd).
    MulSub,
    /// `c − a·b`, rounded like [`MulAdd`](Self::MulAdd).
    NegMulAdd,
    /// The truth value `a < b`. False if either is NaN.
    Less,
    /// The truth value `a ≤ b`. False if either is NaN.
    LessEqual,
    /// The truth value `a = b`. False if either is NaN, and true for zeros of either sign.
    Equal,
    /// The real `b` if the truth value `a` is true, and else the real `c`. The other has no effect, even if NaN.
    Select,
    /// `a + b` of integers, wrapping.
    IntAdd,
    /// `a − b` of integers, wrapping.
    IntSub,
    /// `a·b` of integers, wrapping.
    IntMul,
    /// `a / b` of integers, rounded towards zero, if `b` is positive. Else 0.
    IntDiv,
    /// The truth value `a < b`, of integers.
    IntLess,
    /// The truth value `a = b`, of integers.
    IntEqual,
    /// The integer `b` if the truth value `a` is true, and else the integer `c`.
    IntSelect,
    /// The real nearest to the integer `a`, with ties to even.
    ToReal,
    /// The real `a` as an integer, rounded towards zero and saturating. 0 for NaN.
    ToInt,
    /// Whether both truth values are true.
    And,
    /// Whether either truth value is true.
    Or,
    /// Whether the truth value `a` is false.
    Not,
}

/// A value of any [`Type`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Number<T> {
    /// A real.
    Real(T),
    /// An integer.
    Int(i64),
    /// A truth value.
    Bool(bool),
}

impl<T: Scalar> Number<T> {
    /// The real held, or NaN.
    pub(super) fn real(self) -> T {
        match self {
            Self::Real(value) => value,
            _ => T::nan(),
        }
    }

    /// The integer held, or 0.
    pub(super) fn int(self) -> i64 {
        match self {
            Self::Int(value) => value,
            _ => 0,
        }
    }

    /// Whether this is the truth value `true`.
    pub(super) fn is_true(self) -> bool {
        matches!(self, Self::Bool(true))
    }
}

impl Op {
    /// How many operands it takes.
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            MulAdd | MulSub | NegMulAdd | Select | IntSelect => 3,
            Add | Sub | Mul | Div | Pow | Atan2 | MulOrZero | Min | Max | Less | LessEqual | Equal => 2,
            IntAdd | IntSub | IntMul | IntDiv | IntLess | IntEqual | And | Or => 2,
            _ => 1,
        }
    }

    /// The type of its result.
    pub fn result(self) -> Type {
        use Op::*;
        match self {
            Less | LessEqual | Equal | IntLess | IntEqual | And | Or | Not => Type::Bool,
            IntAdd | IntSub | IntMul | IntDiv | IntSelect | ToInt => Type::Int,
            _ => Type::Real,
        }
    }

    pub(super) fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | MulOrZero | Equal | IntAdd | IntMul | IntEqual | And | Or)
    }

    /// The result that the portable body computes.
    ///
    /// Operands past the arity are ignored. One of the wrong type counts as NaN, 0 or false.
    ///
    /// ```
    /// use manylane::program::ir::{Number, Op};
    ///
    /// assert_eq!(Op::IntDiv.apply::<f64>([-7, 2, 0].map(Number::Int)), Number::Int(-3));
    /// ```
    pub fn apply<T: Scalar>(self, [a, b, c]: [Number<T>; 3]) -> Number<T> {
        use Number::{Bool, Int, Real};
        let (x, y, z) = (a.real(), b.real(), c.real());
        let (i, j) = (a.int(), b.int());
        let in_f64 = |function: fn(f64) -> f64| Real(T::of(function(x.widen())));
        match self {
            Self::Neg => Real(-x),
            Self::Abs => Real(x.abs()),
            Self::Sqrt => Real(x.sqrt()),
            Self::Floor => Real(x.floor()),
            Self::Exp => Real(x.exp()),
            Self::ExpM1 => Real(x.exp_m1()),
            Self::Log => Real(x.ln()),
            Self::Log1p => Real(x.ln_1p()),
            Self::Sin => Real(x.sin()),
            Self::Cos => Real(x.cos()),
            Self::Tan => Real(x.tan()),
            Self::Atan => Real(x.atan()),
            Self::Tanh => Real(x.tanh()),
            Self::Log2 => Real(x.log2()),
            Self::Log10 => Real(x.log10()),
            Self::Asin => Real(x.asin()),
            Self::Acos => Real(x.acos()),
            Self::Sinh => Real(x.sinh()),
            Self::Cosh => Real(x.cosh()),
            Self::Asinh => in_f64(libm::asinh),
            // libm leaves large negative arguments unchecked.
            Self::Acosh if x < T::one() => Real(T::nan()),
            Self::Acosh => in_f64(libm::acosh),
            Self::Atanh => in_f64(libm::atanh),
            Self::Erf => in_f64(libm::erf),
            Self::Erfc => in_f64(libm::erfc),
            Self::Gamma => in_f64(libm::tgamma),
            Self::LogGamma => in_f64(libm::lgamma),
            Self::RoughRecip => Real(x.recip()),
            Self::RoughLog2 => Real(x.log2()),
            Self::RoughExp2 => Real(x.exp2()),
            Self::Add => Real(x + y),
            Self::Sub => Real(x - y),
            Self::Mul => Real(x * y),
            Self::Div => Real(x / y),
            Self::Pow => Real(x.powf(y)),
            Self::Atan2 => Real(x.atan2(y)),
            Self::MulOrZero => Real(if x.is_zero() || y.is_zero() { T::zero() } else { x * y }),
            Self::Min => Real(if x < y || x.is_nan() { x } else { y }),
            Self::Max => Real(if x > y || x.is_nan() { x } else { y }),
            Self::MulAdd => Real(x.mul_add(y, z)),
            Self::MulSub => Real(x.mul_add(y, -z)),
            Self::NegMulAdd => Real((-x).mul_add(y, z)),
            Self::Less => Bool(x < y),
            Self::LessEqual => Bool(x <= y),
            Self::Equal => Bool(x == y),
            Self::Select | Self::IntSelect if a.is_true() => b,
            Self::Select | Self::IntSelect => c,
            Self::IntAdd => Int(i.wrapping_add(j)),
            Self::IntSub => Int(i.wrapping_sub(j)),
            Self::IntMul => Int(i.wrapping_mul(j)),
            Self::IntDiv => Int(if j > 0 { i / j } else { 0 }),
            Self::IntLess => Bool(i < j),
            Self::IntEqual => Bool(i == j),
            Self::ToReal => Real(T::from(i).unwrap_or_else(T::nan)),
            Self::ToInt => Int(x.widen() as i64),
            Self::And => Bool(a.is_true() && b.is_true()),
            Self::Or => Bool(a.is_true() || b.is_true()),
            Self::Not => Bool(!a.is_true()),
        }
    }
}
