//! The types that a backend stores and computes with.

use std::fmt::{Debug, Display, LowerExp};
use std::iter::Sum;

use num_traits::{Float, FloatConst, NumAssign};

/// Plain data that a [`Buffer`](crate::Buffer) can hold: any `Pod` type of bytemuck 1.
pub trait Element: bytemuck::Pod + Debug + Send + Sync {}

impl<E: bytemuck::Pod + Debug + Send + Sync> Element for E {}

/// Which [`Scalar`] a generic function was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScalarKind {
    /// IEEE binary32.
    F32,
    /// IEEE binary64.
    F64,
}

mod sealed {
    pub trait Sealed {}
}

/// A floating-point type that solvers compute in: `f32` or `f64`.
///
/// It has the arithmetic of `num_traits::Float` 0.2.
pub trait Scalar:
    Element + Float + FloatConst + NumAssign + Sum + Default + Display + LowerExp + sealed::Sealed
{
    /// This type as a value.
    const KIND: ScalarKind;

    /// The nearest value to `value`.
    fn of(value: f64) -> Self;

    /// This value as an `f64`, exactly.
    fn widen(self) -> f64;

    /// The larger of two values, or NaN if either is NaN.
    #[inline(always)]
    fn max_or_nan(self, other: Self) -> Self {
        if other > self || other.is_nan() { other } else { self }
    }
}

macro_rules! scalar {
    ($type:ty, $kind:ident) => {
        impl sealed::Sealed for $type {}

        impl Scalar for $type {
            const KIND: ScalarKind = ScalarKind::$kind;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $type
            }

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }
        }
    };
}

scalar!(f32, F32);
scalar!(f64, F64);
