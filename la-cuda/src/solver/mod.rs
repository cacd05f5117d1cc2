//! The solver kernels.

mod arrow;
mod dense;

use la_core::backend::{Checked, SolverKernels};
use la_core::solver::{ArrowStep, DenseFactor, DenseLogDet, DenseShape, DenseSolve, DenseSubstitute, rounding};
use la_core::{Result, Scalar, Status};

use crate::Cuda;
use crate::runtime::{Source, address};

const WARP: usize = 32;

impl SolverKernels for Cuda {
    const READS_ROW_MAJOR: bool = true;

    fn pivoted_qr_len(shape: DenseShape) -> usize {
        dense::pivoted_qr_len(shape)
    }

    fn arrow_step<T: Scalar>(&self, call: Checked<ArrowStep<'_, T, Self>>) -> Result<()> {
        arrow::step(self, call)
    }

    fn dense_factor<T: Scalar>(&self, call: Checked<DenseFactor<'_, T, Self>>) -> Result<()> {
        dense::factor(self, call)
    }

    fn dense_substitute<T: Scalar>(&self, call: Checked<DenseSubstitute<'_, T, Self>>) -> Result<()> {
        dense::substitute(self, call)
    }

    fn dense_solve<T: Scalar>(&self, call: Checked<DenseSolve<'_, T, Self>>) -> Result<()> {
        dense::solve(self, call)
    }

    fn dense_log_det<T: Scalar>(&self, call: Checked<DenseLogDet<'_, T, Self>>) -> Result<()> {
        dense::log_det(self, call)
    }
}

/// A file of this module, with the headers that all of them include.
fn source<T: Scalar>(name: &'static str, text: &'static str) -> Source {
    Source::new(name, text)
        .header("pivot.cuh", include_str!("pivot.cuh"))
        .header("team.cuh", include_str!("team.cuh"))
        .header("rounding.cuh", include_str!("rounding.cuh"))
        // Only the products that are written as `fma` are fused, so that all kernels round alike.
        .option("--fmad=false")
        .define("STATUS_SUCCESS", Status::Success.code())
        .define("STATUS_NOT_FINITE", Status::NotFinite.code())
        .define("STATUS_SINGULAR", Status::Singular.code())
        .define("STATUS_NOT_POSITIVE_DEFINITE", Status::NotPositiveDefinite.code())
        .define("STATUS_BORDER_NOT_POSITIVE_DEFINITE", Status::BorderNotPositiveDefinite.code())
        .define("TOLERANCE_EPSILONS", rounding::TOLERANCE_EPSILONS)
        .scalar::<T>()
}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<Source> {
    [arrow::variants::<f32>(), arrow::variants::<f64>(), dense::variants::<f32>(), dense::variants::<f64>()].concat()
}
