//! The arguments of the dense kernels. Each has at least one lane, column and right-hand side.

use super::matrices::Readable;
use super::{DenseShape, Factorization, Outcomes, PivotedLanes};
use crate::backend::{Checked, Operand, Target};
use crate::{Buffer, Context, Result, Scalar};

/// The argument of [`dense_factor`](crate::backend::SolverKernels::dense_factor).
///
/// A lane that fails gets NaN for all its factors. Its `row_order` must still be a permutation.
#[derive(Debug)]
#[non_exhaustive]
pub struct DenseFactor<'a, T: Scalar, C: Context> {
    /// The method, and the size of each matrix.
    pub shape: DenseShape,
    /// The matrices.
    pub matrices: Operand<'a, T, C>,
    /// Whether the entries of `matrices`, and of nothing else, come row after row. They do only for a backend
    /// that [reads them so](crate::backend::SolverKernels::READS_ROW_MAJOR). No bit of a result depends on it.
    pub row_major: bool,
    /// The factors, laid out as [`Method`](super::Method) describes, with no gap between lanes.
    pub factors: Target<'a, T, C>,
    /// For LU, each lane's row order. Otherwise empty.
    pub row_order: &'a mut Buffer<u32, C>,
    /// For QR, the scale of each lane's reflections. Otherwise empty.
    pub reflector_scales: &'a mut Buffer<T, C>,
    /// The second factors of the QR lanes that need pivoting.
    #[doc(hidden)]
    pub pivoted: &'a mut PivotedLanes<T, C>,
    /// How each lane ended.
    pub outcomes: &'a mut Outcomes<C>,
    /// A flag for each lane. Where it is 0 nothing is written.
    pub active: Option<&'a Buffer<i32, C>>,
}

/// The argument of [`dense_substitute`](crate::backend::SolverKernels::dense_substitute).
///
/// A lane takes the outcome of its factors, or else is [`NotFinite`](crate::Status::NotFinite) if
/// any of its solutions is. A lane that fails gets NaN for all its solutions.
#[derive(Debug)]
#[non_exhaustive]
pub struct DenseSubstitute<'a, T: Scalar, C: Context> {
    /// The method, and the size of each matrix.
    pub shape: DenseShape,
    /// The factors. The next three fields have their lanes, and are broadcast with them.
    pub factors: Operand<'a, T, C>,
    /// For LU, each lane's row order.
    pub row_order: &'a Buffer<u32, C>,
    /// For QR, the scale of each lane's reflections.
    pub reflector_scales: &'a Buffer<T, C>,
    /// The second factors of the QR lanes that need pivoting.
    #[doc(hidden)]
    pub pivoted: &'a PivotedLanes<T, C>,
    /// How each lane's factorisation ended.
    pub factor_outcomes: &'a Outcomes<C>,
    /// The number of right-hand sides in each lane.
    pub sides: usize,
    /// The right-hand sides, or `None` if they are in `solutions`.
    pub rhs: Option<Operand<'a, T, C>>,
    /// The solutions.
    pub solutions: Target<'a, T, C>,
    /// How each lane ended, if the caller wants to know.
    pub outcomes: Option<&'a mut Outcomes<C>>,
    /// A flag for each lane. Where it is 0 nothing is written.
    pub active: Option<&'a Buffer<i32, C>>,
}

/// The argument of [`dense_solve`](crate::backend::SolverKernels::dense_solve).
#[derive(Debug)]
#[non_exhaustive]
pub struct DenseSolve<'a, T: Scalar, C: Context> {
    /// The method, and the size of each matrix.
    pub shape: DenseShape,
    /// The matrices.
    pub matrices: Operand<'a, T, C>,
    /// Whether the entries of `matrices`, and of nothing else, come row after row. They do only for a backend
    /// that [reads them so](crate::backend::SolverKernels::READS_ROW_MAJOR). No bit of a result depends on it.
    pub row_major: bool,
    /// The number of right-hand sides in each lane.
    pub sides: usize,
    /// The right-hand sides.
    pub rhs: Operand<'a, T, C>,
    /// The solutions.
    pub solutions: Target<'a, T, C>,
    /// How each lane ended.
    pub outcomes: &'a mut Outcomes<C>,
}

impl<T: Scalar, C: Context> Checked<DenseSolve<'_, T, C>> {
    /// Whether each matrix serves one right-hand side, so that keeping its factors gains nothing.
    pub fn is_one_to_one(&self) -> bool {
        self.sides == 1 && self.matrices.layout.repeat == 1
    }

    /// Solves through the backend's two other kernels, for a shape that it has no fused one for.
    pub fn portable(self) -> Result<()> {
        let DenseSolve { shape, mut matrices, row_major, sides, rhs, solutions, outcomes } = self.into_inner();
        matrices.layout.repeat = 1;
        let mut factorization = Factorization::scratch(matrices.buffer.context(), shape, matrices.layout.lanes)?;
        factorization.factor_readable(Readable { entries: matrices, row_major }, None)?;
        factorization.substitute_operands(sides, Some(rhs), solutions, Some(outcomes), None)
    }
}

/// The argument of [`dense_log_det`](crate::backend::SolverKernels::dense_log_det). The matrices
/// are square. A lane whose factors are NaN gets NaN for both results.
#[derive(Debug)]
#[non_exhaustive]
pub struct DenseLogDet<'a, T: Scalar, C: Context> {
    /// The method, and the size of each matrix.
    pub shape: DenseShape,
    /// The factors.
    pub factors: Operand<'a, T, C>,
    /// For LU, each lane's row order.
    pub row_order: &'a Buffer<u32, C>,
    /// The second factors of the QR lanes that need pivoting.
    #[doc(hidden)]
    pub pivoted: &'a PivotedLanes<T, C>,
    /// The logarithm of the size of each lane's determinant.
    pub logs: &'a mut Buffer<T, C>,
    /// Its sign: 1 or -1.
    pub signs: &'a mut Buffer<T, C>,
}
