//! The vector kernels, and the arguments that they are given.

use crate::backend::{Checked, Operand, Target};
use crate::{Buffer, Context, Result, Scalar};

/// The kernels behind [`Vector`](crate::Vector), and behind elementwise work on matrices.
///
/// Each is called with at least one lane and one element. An override hands the cases that it does
/// not cover to `call.portable()`.
pub trait VectorKernels: Sized {
    /// Computes a function of up to two elements into each element of the target.
    fn elementwise<T: Scalar>(&self, call: Checked<Elementwise<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Copies between positions of each lane.
    fn copy_indexed<T: Scalar>(&self, call: Checked<CopyIndexed<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Reduces each lane to one value.
    fn reduce<T: Scalar>(&self, call: Checked<Reduce<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Reduces each lane, and returns the largest result, or NaN if any is NaN.
    fn reduce_max<T: Scalar>(&self, call: Checked<Terms<'_, T, Self>>) -> Result<T>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Finds the sign changes between two sets of event values.
    fn find_roots<T: Scalar>(&self, call: Checked<FindRoots<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }
}

/// What [`Elementwise`] computes from `x` and `y`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Arithmetic<T> {
    /// This value. Reads nothing.
    Fill(T),
    /// `α·x`. Does not read `y`.
    Scale(T),
    /// `x` over this value. Does not read `y`.
    DivideBy(T),
    /// `α·x + β·y`, with `β` not zero.
    Axpby(T, T),
    /// `x·y`.
    Multiply,
    /// `x / y`.
    Divide,
}

/// `out = formula(x, y)`, element by element. All lanes have the length of `out`'s.
#[derive(Debug)]
#[non_exhaustive]
pub struct Elementwise<'a, T: Scalar, C: Context> {
    /// The result.
    pub out: Target<'a, T, C>,
    /// What to compute.
    pub formula: Arithmetic<T>,
    /// The first operand; `None` stands for `out` itself.
    pub x: Option<Operand<'a, T, C>>,
    /// The second operand; `None` stands for `out` itself.
    pub y: Option<Operand<'a, T, C>>,
    /// One value a lane that replaces the `α` of `Scale` or `Axpby`.
    pub lane_alpha: Option<Operand<'a, T, C>>,
}

/// A sequence of positions within a lane, all in range.
#[derive(Debug)]
pub enum Positions<'a, C: Context> {
    /// `0, step, 2·step, …`
    Every(usize),
    /// The listed ones.
    Listed(&'a Buffer<u64, C>),
}

/// What [`CopyIndexed`] writes.
#[derive(Debug)]
pub enum Source<'a, T: Scalar, C: Context> {
    /// One value everywhere.
    Value(T),
    /// The elements of an operand at some positions.
    Elements(Operand<'a, T, C>, Positions<'a, C>),
}

/// `out[to[i]] = source[i]` for `i` below `count`, in each lane.
///
/// A position occurs twice in `to` only if both times it gets the same value.
#[derive(Debug)]
#[non_exhaustive]
pub struct CopyIndexed<'a, T: Scalar, C: Context> {
    /// The lanes that are written.
    pub out: Target<'a, T, C>,
    /// Where they are written.
    pub to: Positions<'a, C>,
    /// What is written.
    pub source: Source<'a, T, C>,
    /// The number of positions.
    pub count: usize,
}

/// How a lane becomes one value. A NaN in the lane always gives NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Fold<T> {
    /// `Σ x`.
    Sum,
    /// `Σ x·y`.
    Dot,
    /// `(Σ |x|^k)^(1/k)` for this `k ≥ 1`, without needless overflow or underflow.
    Norm(u32),
    /// The largest `|x|`.
    MaxNorm,
    /// The mean of `(x / (|y|·rtol + atol))²`, for this `rtol`.
    ErrorNorm(T),
}

/// A reduction and its operands, all of one length. Those that `fold` does not use repeat `x`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Terms<'a, T: Scalar, C: Context> {
    /// What to compute.
    pub fold: Fold<T>,
    /// The lanes of the operation, into which each operand is broadcast.
    pub lanes: usize,
    /// The first operand.
    pub x: Operand<'a, T, C>,
    /// The second operand.
    pub y: Operand<'a, T, C>,
    /// The absolute tolerances of the error norm.
    pub atol: Operand<'a, T, C>,
}

/// A reduction into one element a lane.
#[derive(Debug)]
#[non_exhaustive]
pub struct Reduce<'a, T: Scalar, C: Context> {
    /// The results.
    pub out: Target<'a, T, C>,
    /// What to reduce.
    pub terms: Terms<'a, T, C>,
}

/// The search that [`Root`](crate::vector::Root) describes, for each lane.
#[derive(Debug)]
#[non_exhaustive]
pub struct FindRoots<'a, T: Scalar, C: Context> {
    /// The event values before the step.
    pub before: Operand<'a, T, C>,
    /// The event values after the step.
    pub after: Operand<'a, T, C>,
    /// Each lane's fraction, or 0 where nothing changes sign.
    pub fractions: &'a mut Buffer<T, C>,
    /// For each lane: the element's index or −1, then 1 if a value after the step is zero, else 0.
    pub marks: &'a mut Buffer<[i64; 2], C>,
}
