//! The operations of a lane program and what each computes.

use num_traits::Float;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// The scalar type of the launch.
    Real,
    /// A 64-bit integer that wraps.
    Int,
    /// True or false.
    Bool,
}

/// A pure operation on one, two or three values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "most variants are the function of that name")]
pub enum Op {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Exp,
    ExpM1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Atan,
    Tanh,
    Log2,
    Log10,
    Asin,
    Acos,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Erf,
    Erfc,
    Gamma,
    /// The logarithm of the size of `Gamma`.
    LogGamma,
    /// `1/a` to three digits, for a positive normal `a`.
    RoughRecip,
    /// `log2(a)` within 0.01 for a positive normal `a`; below −120 for zero.
    RoughLog2,
    /// `2^a` within 0.5% for `abs(a) < 100`.
    RoughExp2,
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    /// The angle of the point `(b, a)`.
    Atan2,
    /// 0 if either operand is zero, even if the other is not finite, and else `a·b`.
    MulOrZero,
    /// `a` if `a < b` or `a` is NaN, else `b`.
    Min,
    /// `a` if `a > b` or `a` is NaN, else `b`.
    Max,
    /// `a·b + c`, rounded once where the hardware can.
    MulAdd,
    /// `a·b − c`, likewise.
    MulSub,
    /// `c − a·b`, likewise.
    NegMulAdd,
    Less,
    LessEqual,
    Equal,
    Select,
    IntAdd,
    IntSub,
    IntMul,
    /// Rounds towards zero; 0 unless the divisor is positive.
    IntDiv,
    IntLess,
    IntEqual,
    IntSelect,
    ToReal,
    /// Rounds towards zero and saturates; 0 for NaN.
    ToInt,
    And,
    Or,
    Not,
}

/// A value of any [`Type`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number<T> {
    /// A real.
    Real(T),
    /// An integer.
    Int(i64),
    /// A truth value.
    Bool(bool),
}

impl<T: Float> Number<T> {
    /// The real held, or NaN.
    pub fn real(self) -> T {
        match self {
            Self::Real(value) => value,
            _ => T::nan(),
        }
    }

    /// The integer held, or 0.
    pub fn int(self) -> i64 {
        match self {
            Self::Int(value) => value,
            _ => 0,
        }
    }

    /// Whether this is the truth value `true`.
    pub fn is_true(self) -> bool {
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

    /// The reference result. Operands past the arity are ignored.
    pub fn apply<T: Float>(self, [a, b, c]: [Number<T>; 3]) -> Number<T> {
        use Number::{Bool, Int, Real};
        let (x, y, z) = (a.real(), b.real(), c.real());
        let (i, j) = (a.int(), b.int());
        let in_f64 = |function: fn(f64) -> f64| Real(x.to_f64().map(function).and_then(T::from).unwrap_or_else(T::nan));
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
            Self::ToInt => Int(x.to_f64().map_or(0, |wide| wide as i64)),
            Self::And => Bool(a.is_true() && b.is_true()),
            Self::Or => Bool(a.is_true() || b.is_true()),
            Self::Not => Bool(!a.is_true()),
        }
    }
}
