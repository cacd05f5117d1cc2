//! The kernels of arrow systems and dense factorisations.
//!
//! This is the layer that backends implement. la-solve's `arrow` and `dense` are the way to use it.

mod arrow;
mod dense;
mod reference;
#[doc(hidden)]
pub mod rounding;

pub use arrow::{ArrowInputs, ArrowOutputs, ArrowPlace, ArrowShape, ArrowStep};
pub use dense::{DenseFactor, DenseLogDet, DenseShape, DenseSolve, DenseSubstitute, Method, Outcomes};
#[doc(hidden)]
pub use {arrow::ArrowSystems, dense::Factorization, dense::Matrices, dense::PivotedLanes, dense::PivotedStorage};

use crate::backend::{Checked, check};
use crate::{Buffer, Context, Result, Scalar};

/// The kernels of arrow systems and dense factorisations. Every method has a portable body.
///
/// A lane's result must depend on that lane's input alone, not on its place or its neighbours.
pub trait SolverKernels: Sized {
    /// Whether [`dense_factor`](Self::dense_factor) and [`dense_solve`](Self::dense_solve) heed the
    /// `row_major` of their arguments. If not, row-major matrices are transposed before they get them.
    const READS_ROW_MAJOR: bool = false;

    /// How many scalars the backend needs for each lane's pivoted QR factors, if it keeps them in its own memory.
    #[doc(hidden)]
    fn pivoted_qr_len(_shape: DenseShape) -> usize {
        0
    }

    /// Solves a batch of arrow systems.
    fn arrow_step<T: Scalar>(&self, call: Checked<ArrowStep<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Factors a matrix in each lane.
    fn dense_factor<T: Scalar>(&self, call: Checked<DenseFactor<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Solves with the factors that [`dense_factor`](Self::dense_factor) wrote.
    fn dense_substitute<T: Scalar>(&self, call: Checked<DenseSubstitute<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Factors and solves without keeping the factors, with the same bits as the two kernels give.
    fn dense_solve<T: Scalar>(&self, call: Checked<DenseSolve<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Finds each lane's determinant from its factors.
    fn dense_log_det<T: Scalar>(&self, call: Checked<DenseLogDet<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }
}

/// Checks that there is one flag for each lane.
fn check_flags<C: Context>(
    operation: &'static str,
    context: &C,
    lanes: usize,
    active: Option<&Buffer<i32, C>>,
) -> Result<()> {
    active.map_or(Ok(()), |flags| {
        check::context(operation, context, flags.context())?;
        check::size(operation, "the number of flags", lanes, flags.len())
    })
}

/// The lanes that a portable body works on.
fn active_lanes<C: Context>(lanes: usize, active: Option<&Buffer<i32, C>>) -> Result<impl Iterator<Item = usize>> {
    let flags = active.map(|flags| flags.host(0..lanes)).transpose()?;
    Ok((0..lanes).filter(move |&lane| flags.as_ref().is_none_or(|flags| flags[lane] != 0)))
}
