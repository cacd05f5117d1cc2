//! The matrix kernels, and the arguments that they are given. Matrices are column-major.

use crate::backend::{Checked, Operand, Target};
use crate::{Context, Result, Scalar};

/// The most values that [`Weights::Host`] holds. la-core uploads larger sets.
pub const MAX_HOST_WEIGHTS: usize = 64;

/// The most columns that [`MixColumns`] mixes. la-core turns wider mixes into products.
pub const MAX_MIXED_COLUMNS: usize = 8;

/// The kernels behind [`Matrix`](crate::Matrix).
///
/// Each is called with at least one lane, and no size of zero. An override hands the cases that it
/// does not cover to `call.portable()`.
pub trait MatrixKernels: Sized {
    /// Multiplies matrices, or a matrix by a vector.
    fn product<T: Scalar>(&self, call: Checked<Product<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Multiplies a few columns from the right, in place.
    fn mix_columns<T: Scalar>(&self, call: Checked<MixColumns<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Transposes each lane.
    fn transpose<T: Scalar>(&self, call: Checked<Transpose<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Updates a table of backward differences.
    fn update_differences<T: Scalar>(&self, call: Checked<UpdateDifferences<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }
}

/// The right-hand factor of a product.
#[derive(Debug)]
pub enum Weights<'a, T: Scalar, C: Context> {
    /// One small matrix on the host, shared by all lanes.
    Host(&'a [T]),
    /// Matrices on the context.
    Lanes(Operand<'a, T, C>),
}

/// `out = α·a·b + β·out`. With `β = 0`, `out` is not read; `a` and `b` are read whatever `α` is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Product<'a, T: Scalar, C: Context> {
    /// The result, `rows × cols`.
    pub out: Target<'a, T, C>,
    /// The left factor, `rows × depth`.
    pub a: Operand<'a, T, C>,
    /// The right factor, `depth × cols`.
    pub b: Weights<'a, T, C>,
    /// The weight of the product.
    pub alpha: T,
    /// The weight of the old result.
    pub beta: T,
    /// The rows of the result.
    pub rows: usize,
    /// The columns of the result.
    pub cols: usize,
    /// The length of each sum.
    pub depth: usize,
}

/// `a = a·r`.
#[derive(Debug)]
#[non_exhaustive]
pub struct MixColumns<'a, T: Scalar, C: Context> {
    /// The matrices, `rows × cols`.
    pub a: Target<'a, T, C>,
    /// The right factor, `cols × cols`.
    pub r: Weights<'a, T, C>,
    /// The rows of `a`.
    pub rows: usize,
    /// The columns of `a`: at most [`MAX_MIXED_COLUMNS`].
    pub cols: usize,
}

/// `out = aᵀ`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Transpose<'a, T: Scalar, C: Context> {
    /// The result, `cols × rows`.
    pub out: Target<'a, T, C>,
    /// The source, `rows × cols`.
    pub a: Operand<'a, T, C>,
    /// The rows of `a`.
    pub rows: usize,
    /// The columns of `a`.
    pub cols: usize,
}

/// The order `q` of each lane's difference table.
#[derive(Debug)]
pub enum Orders<'a, C: Context> {
    /// One order for all lanes, which fits the table.
    Shared(usize),
    /// One order a lane. A lane whose order is negative, or does not fit its table, is left alone.
    Lanes(Operand<'a, i32, C>),
}

/// `table[:, q+2] = d − table[:, q+1]`, then `table[:, i] += table[:, i+1]` for `i = q+1, …, 0`.
#[derive(Debug)]
#[non_exhaustive]
pub struct UpdateDifferences<'a, T: Scalar, C: Context> {
    /// The tables, with as many rows as `d` is long.
    pub table: Target<'a, T, C>,
    /// The newest difference.
    pub d: Operand<'a, T, C>,
    /// The order `q`.
    pub orders: Orders<'a, C>,
    /// The columns of the table: at least 3. An order fits if `q + 2 < cols`.
    pub cols: usize,
}
