//! Matrices that are factored once and solved with many times.

use la_core::backend::check;
use la_core::solver::{DenseShape, Factorization};
use la_core::{Buffer, Context, Matrix, Result, Scalar, Status, Vector};

use super::sides::sealed::{OldValues, SidesMut as _};
use super::{Coefficients, DenseSolution, Method, RightSides, RightSidesMut};

/// The factors of one matrix in each lane.
///
/// Refactoring, and solving in place or into an earlier solution, read nothing back. They allocate
/// nothing either, except to transpose a [`RowMajor`](super::RowMajor) of several right-hand sides, and host
/// memory for lanes of QR whose rows differ so much in size that they need pivoting.
/// A lane whose factorisation failed holds NaN, and so does whatever it solves.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let factors = Factors::new(dense::Method::Cholesky, &Matrix::from_slice(&cpu, 2, 2, 1, &[4.0, 2.0, 2.0, 10.0])?)?;
/// assert_eq!(factors.packed().to_vec()?, [2.0, 1.0, 0.0, 3.0]);
///
/// let mut b = Vector::from_slice(&cpu, 2, 2, &[6.0, 12.0, 4.0, 2.0])?;
/// factors.solve_in_place(&mut b)?;
/// assert_eq!(b.to_vec()?, [1.0, 1.0, 1.0, 0.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct Factors<T: Scalar, C: Context> {
    inner: Factorization<T, C>,
}

/// Each lane's determinant, as `sign · exp(log)`. Both are NaN in a lane that failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct LogDet<T: Scalar, C: Context> {
    /// The logarithm of the determinant's size: one element in each lane.
    pub log: Vector<T, C>,
    /// 1 or -1: one element in each lane.
    pub sign: Vector<T, C>,
}

impl<T: Scalar, C: Context> Factors<T, C> {
    /// Factors every lane of `a`.
    pub fn new<'a>(method: Method, a: impl Coefficients<'a, T, C>) -> Result<Self> {
        Ok(Self { inner: Factorization::of(method, a.into_matrices())? })
    }

    /// Room for factors. Until a lane is [refactored](Self::refactor), its solutions are NaN, and its
    /// status here means nothing.
    pub fn empty(context: &C, method: Method, rows: usize, cols: usize, lanes: usize) -> Result<Self> {
        Ok(Self { inner: Factorization::zeros(context, DenseShape::new(method, rows, cols)?, lanes)? })
    }

    /// Replaces the factors with those of `a`, which has the same size and broadcasts into them.
    pub fn refactor<'a>(&mut self, a: impl Coefficients<'a, T, C>) -> Result<()> {
        self.inner.factor(a.into_matrices(), None)
    }

    /// [`refactor`](Self::refactor) in the lanes whose flag is not 0. The others keep their factors.
    pub fn refactor_where<'a>(&mut self, a: impl Coefficients<'a, T, C>, active: &Buffer<i32, C>) -> Result<()> {
        self.inner.factor(a.into_matrices(), Some(active))
    }

    /// Solves for `b`, a vector or a matrix. Its lanes and those of the factors broadcast.
    pub fn solve<B: RightSides<T, C>>(&self, b: &B) -> Result<DenseSolution<B::Owned, C>> {
        let sides = b.as_matrices()?;
        let lanes = check::result_lanes([self.lanes(), sides.lanes()]);
        let mut solution = DenseSolution::scratch(&sides, self.packed().cols(), lanes)?;
        self.solve_into(b, &mut solution)?;
        Ok(solution)
    }

    /// [`solve`](Self::solve), into the memory of an earlier solution.
    pub fn solve_into<B: RightSides<T, C>>(&self, b: &B, solution: &mut DenseSolution<B::Owned, C>) -> Result<()> {
        let DenseSolution { x, outcomes } = solution;
        b.read_columns(|b| {
            x.write_columns(OldValues::Ignored, |x| self.inner.substitute(Some(b), x, Some(outcomes), None))
        })
    }

    /// Replaces `b` with its solutions, or with NaN in a lane that fails. The matrices must be square.
    pub fn solve_in_place(&self, b: &mut impl RightSidesMut<T, C>) -> Result<()> {
        b.write_columns(OldValues::Read, |b| self.inner.substitute(None, b, None, None))
    }

    /// [`solve_in_place`](Self::solve_in_place) in the lanes of `b` whose flag is not 0.
    pub fn solve_in_place_where(&self, b: &mut impl RightSidesMut<T, C>, active: &Buffer<i32, C>) -> Result<()> {
        b.write_columns(OldValues::Read, |b| self.inner.substitute(None, b, None, Some(active)))
    }

    /// Each lane's determinant. The matrices must be square.
    pub fn log_det(&self) -> Result<LogDet<T, C>> {
        self.inner.log_det().map(|(log, sign)| LogDet { log, sign })
    }

    /// How the matrices are factored.
    pub fn method(&self) -> Method {
        self.inner.shape().method
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.packed().lanes()
    }

    /// The factors, laid out as their [`Method`] describes.
    pub fn packed(&self) -> &Matrix<T, C> {
        self.inner.factors()
    }

    /// For LU, which row of its matrix each row of a lane's `LU` is. Otherwise empty.
    pub fn row_order(&self) -> &Buffer<u32, C> {
        self.inner.row_order()
    }

    /// For QR, the scale of each reflection of each lane. Otherwise empty.
    pub fn reflector_scales(&self) -> &Buffer<T, C> {
        self.inner.reflector_scales()
    }

    /// Reads how each lane's latest factorisation ended.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        self.inner.outcomes().read_statuses()
    }

    /// Reads the pivot at which each lane failed, if it did.
    pub fn failed_pivots(&self) -> Result<Vec<Option<usize>>> {
        self.inner.outcomes().read_failed_pivots()
    }

    /// The [code](Status::code) of each lane's status, for other kernels to read.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        self.inner.outcomes().status_codes()
    }
}
