//! The solver kernels.

mod ahead;
mod arrow;
mod dense;
mod scratch;
mod shuffle;
mod single;

use la_core::backend::{Checked, SolverKernels};
use la_core::solver::{ArrowStep, DenseFactor, DenseLogDet, DenseSolve, DenseSubstitute};
use la_core::{Result, Scalar};
use pulp::Simd;

use crate::Cpu;
use crate::per_scalar::per_scalar;
use crate::simd::{Pack, Real};

impl SolverKernels for Cpu {
    const READS_ROW_MAJOR: bool = true;

    fn arrow_step<T: Scalar>(&self, call: Checked<ArrowStep<'_, T, Self>>) -> Result<()> {
        per_scalar!(arrow::step as fn(&Cpu, ArrowStep<'_, T, Cpu>) -> Result<()>)?(self, call.into_inner())
    }

    fn dense_factor<T: Scalar>(&self, call: Checked<DenseFactor<'_, T, Self>>) -> Result<()> {
        per_scalar!(dense::factor as fn(&Cpu, DenseFactor<'_, T, Cpu>) -> Result<()>)?(self, call.into_inner())
    }

    fn dense_substitute<T: Scalar>(&self, call: Checked<DenseSubstitute<'_, T, Self>>) -> Result<()> {
        per_scalar!(dense::substitute as fn(&Cpu, DenseSubstitute<'_, T, Cpu>) -> Result<()>)?(self, call.into_inner())
    }

    fn dense_solve<T: Scalar>(&self, call: Checked<DenseSolve<'_, T, Self>>) -> Result<()> {
        if !call.is_one_to_one() {
            return call.portable();
        }
        per_scalar!(dense::solve as fn(&Cpu, DenseSolve<'_, T, Cpu>) -> Result<()>)?(self, call.into_inner())
    }

    fn dense_log_det<T: Scalar>(&self, call: Checked<DenseLogDet<'_, T, Self>>) -> Result<()> {
        per_scalar!(dense::log_det as fn(&Cpu, DenseLogDet<'_, T, Cpu>))?(self, call.into_inner());
        Ok(())
    }
}

/// Splits off the first `len` elements of `rest`, or all if there are fewer.
#[inline(always)]
fn take<'a, E>(rest: &mut &'a mut [E], len: usize) -> &'a mut [E] {
    let all = std::mem::take(rest);
    let (front, back) = all.split_at_mut(len.min(all.len()));
    *rest = back;
    front
}

/// `x / divisor` from the divisor's reciprocal. The correction makes a representable quotient
/// exact, so that a repeated row cancels to an exact zero.
#[inline(always)]
fn quotient<T: Real, S: Simd>(x: Pack<T, S>, divisor: Pack<T, S>, reciprocal: Pack<T, S>) -> Pack<T, S> {
    if Pack::<T, S>::WIDTH == 1 {
        // The correction needs a fused multiply-add, which this level lacks.
        return x / divisor;
    }
    let estimate = x * reciprocal;
    (-estimate).mul_add(divisor, x).mul_add(reciprocal, estimate)
}
