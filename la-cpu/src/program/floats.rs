//! What the commonest [elementary functions](super::math) ask of a number, so that one definition
//! serves both the interpreter and the generator of machine code.

use std::ops::{Add, Mul, Sub};

/// Numbers of the type `T`, or something that stands for them. The last five methods treat their bits as an integer.
pub(super) trait Floats<T>: Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// A constant that can be combined with `self`.
    fn constant(self, value: T) -> Self;
    /// `self·factor + term`, rounded once.
    fn multiply_add(self, factor: Self, term: Self) -> Self;
    /// NaN stays NaN.
    fn limited(self, low: T, high: T) -> Self;
    fn add_bits(self, other: Self) -> Self;
    fn subtract_bits(self, other: Self) -> Self;
    fn and_bits(self, other: Self) -> Self;
    fn shift_left(self, count: u8) -> Self;
    fn shift_right(self, count: u8) -> Self;
}

macro_rules! floats {
    ($($real:ty),*) => {$(
        impl Floats<$real> for $real {
            #[inline(always)]
            fn constant(self, value: Self) -> Self {
                value
            }
            #[inline(always)]
            fn multiply_add(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
            #[inline(always)]
            fn limited(self, low: Self, high: Self) -> Self {
                self.clamp(low, high)
            }
            #[inline(always)]
            fn add_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits().wrapping_add(other.to_bits()))
            }
            #[inline(always)]
            fn subtract_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits().wrapping_sub(other.to_bits()))
            }
            #[inline(always)]
            fn and_bits(self, other: Self) -> Self {
                Self::from_bits(self.to_bits() & other.to_bits())
            }
            #[inline(always)]
            fn shift_left(self, count: u8) -> Self {
                Self::from_bits(self.to_bits() << count)
            }
            #[inline(always)]
            fn shift_right(self, count: u8) -> Self {
                Self::from_bits(self.to_bits() >> count)
            }
        }
    )*};
}
floats!(f32, f64);
