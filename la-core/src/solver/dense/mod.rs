//! The factors of a batch of matrices on a context, and the checks before each dense kernel.

mod arguments;
mod matrices;
mod pivoted;
mod portable;
mod shape;

pub use arguments::{DenseFactor, DenseLogDet, DenseSolve, DenseSubstitute};
pub use matrices::Matrices;
use matrices::Readable;
pub use pivoted::{PivotedLanes, PivotedStorage};
pub use shape::{DenseShape, Method};

use super::check_flags;
use crate::backend::{Checked, Operand, Target, check};
use crate::{Buffer, Context, Matrix, MatrixView, MatrixViewMut, Result, Scalar, Status, Vector};

/// How each lane of a dense factorisation or solve ended.
#[derive(Debug)]
pub struct Outcomes<C: Context> {
    status_codes: Buffer<u32, C>,
    failed_pivots: Buffer<i64, C>,
}

impl<C: Context> Outcomes<C> {
    /// Success in each of `lanes` lanes.
    #[doc(hidden)]
    pub fn new(context: &C, lanes: usize) -> Result<Self> {
        Ok(Self { status_codes: Buffer::zeros(context, lanes)?, failed_pivots: Buffer::zeros(context, lanes)? })
    }

    /// The [code](Status::code) of each lane's status.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        &self.status_codes
    }

    /// For each lane that failed, the index of the pivot at fault, or -1 if its factors were good.
    pub fn failed_pivots(&self) -> &Buffer<i64, C> {
        &self.failed_pivots
    }

    /// The arrays of the status codes and of the failed pivots, for a backend to write.
    pub fn storage_mut(&mut self) -> (&mut C::Storage<u32>, &mut C::Storage<i64>) {
        (self.status_codes.storage_mut(), self.failed_pivots.storage_mut())
    }

    /// Reads each lane's status.
    #[doc(hidden)]
    pub fn read_statuses(&self) -> Result<Vec<Status>> {
        Status::from_codes(&self.status_codes.to_vec()?)
    }

    /// Reads the pivot at which each lane failed, if it did.
    #[doc(hidden)]
    pub fn read_failed_pivots(&self) -> Result<Vec<Option<usize>>> {
        let lanes = self.status_codes.to_vec()?.into_iter().zip(self.failed_pivots.to_vec()?);
        Ok(lanes.map(|(code, pivot)| usize::try_from(pivot).ok().filter(|_| code != Status::Success.code())).collect())
    }

    /// Gives each lane the outcome of its factors, when there is nothing to solve with them.
    fn repeat_from(&mut self, factors: &Self, repeat: usize) -> Result<()> {
        let owners = (0..self.status_codes.len()).map(|lane| lane / repeat);
        let (codes, pivots) = (factors.status_codes.to_vec()?, factors.failed_pivots.to_vec()?);
        let (codes, pivots): (Vec<_>, Vec<_>) = owners.map(|owner| (codes[owner], pivots[owner])).unzip();
        self.status_codes.write(0, &codes)?;
        self.failed_pivots.write(0, &pivots)
    }

    fn check(&self, operation: &'static str, context: &C, lanes: usize) -> Result<()> {
        check::context(operation, context, self.status_codes.context())?;
        check::size(operation, "the number of statuses", lanes, self.status_codes.len())?;
        check::size(operation, "the number of failed pivots", lanes, self.failed_pivots.len())
    }
}

/// The memory of a batch of factored matrices.
#[derive(Debug)]
pub struct Factorization<T: Scalar, C: Context> {
    shape: DenseShape,
    factors: Matrix<T, C>,
    /// Kernels index with these unchecked, so only kernels write them.
    row_order: Buffer<u32, C>,
    reflector_scales: Buffer<T, C>,
    pivoted: PivotedLanes<T, C>,
    outcomes: Outcomes<C>,
}

impl<T: Scalar, C: Context> Factorization<T, C> {
    /// Room for the factors of `lanes` matrices, all zero for now.
    pub fn zeros(context: &C, shape: DenseShape, lanes: usize) -> Result<Self> {
        // The fields can be assigned, so the shape may no longer be one that was checked.
        let shape = DenseShape::new(shape.method, shape.rows, shape.cols)?;
        Self::around(shape, Matrix::zeros(context, shape.rows, shape.cols, lanes)?)
    }

    /// The factors of `matrices`.
    pub fn of(method: Method, matrices: Matrices<'_, T, C>) -> Result<Self> {
        let shape = matrices.shape(method)?;
        let mut factorization = Self::scratch(matrices.context(), shape, matrices.lanes())?;
        factorization.factor(matrices, None)?;
        Ok(factorization)
    }

    fn scratch(context: &C, shape: DenseShape, lanes: usize) -> Result<Self> {
        Self::around(shape, Matrix::scratch(context, shape.rows, shape.cols, lanes)?)
    }

    fn around(shape: DenseShape, factors: Matrix<T, C>) -> Result<Self> {
        let (context, lanes) = (factors.context(), factors.lanes());
        Ok(Self {
            shape,
            row_order: Buffer::zeros(context, shape.order_len() * lanes)?,
            reflector_scales: Buffer::zeros(context, shape.reflections() * lanes)?,
            pivoted: PivotedLanes::new(context, shape, lanes)?,
            outcomes: Outcomes::new(context, lanes)?,
            factors,
        })
    }

    /// The method, and the size of each matrix.
    pub fn shape(&self) -> DenseShape {
        self.shape
    }

    /// The factors, laid out as [`Method`] describes.
    pub fn factors(&self) -> &Matrix<T, C> {
        &self.factors
    }

    /// For LU, which row of its matrix each row of a lane's `LU` is. Otherwise empty.
    pub fn row_order(&self) -> &Buffer<u32, C> {
        &self.row_order
    }

    /// For QR, the scale of each reflection of each lane. Otherwise empty.
    pub fn reflector_scales(&self) -> &Buffer<T, C> {
        &self.reflector_scales
    }

    /// How each lane's latest factorisation ended.
    pub fn outcomes(&self) -> &Outcomes<C> {
        &self.outcomes
    }

    /// Factors `matrices` into every lane, or into those whose flag in `active` is not 0.
    pub fn factor(&mut self, matrices: Matrices<'_, T, C>, active: Option<&Buffer<i32, C>>) -> Result<()> {
        check::size(self.shape.operation(), "a matrix's number of rows", self.shape.rows, matrices.rows())?;
        check::size(self.shape.operation(), "a matrix's number of columns", self.shape.cols, matrices.cols())?;
        self.factor_readable(matrices.readable(&mut None)?, active)
    }

    fn factor_readable(&mut self, matrices: Readable<'_, T, C>, active: Option<&Buffer<i32, C>>) -> Result<()> {
        let Self { shape, factors, row_order, reflector_scales, pivoted, outcomes } = self;
        let (operation, context, lanes) = (shape.operation(), factors.context().clone(), factors.lanes());
        let (row_major, matrices) = (matrices.row_major, matrices.entries.broadcast(operation, &context, lanes)?);
        check_flags(operation, &context, lanes, active)?;
        if factors.is_empty() {
            return Ok(());
        }
        let (shape, factors) = (*shape, factors.entries.target()?);
        pivoted.forget(active)?;
        context.dense_factor(Checked::new(DenseFactor {
            shape,
            matrices,
            row_major,
            factors,
            row_order,
            reflector_scales,
            pivoted,
            outcomes,
            active,
        }))
    }

    /// Solves for `rhs`, or in place if there is none, in the lanes of `solutions` that are active.
    pub fn substitute(
        &self,
        rhs: Option<MatrixView<'_, T, C>>,
        solutions: MatrixViewMut<'_, T, C>,
        outcomes: Option<&mut Outcomes<C>>,
        active: Option<&Buffer<i32, C>>,
    ) -> Result<()> {
        check_sides(self.shape, rhs.as_ref().unwrap_or(&solutions.view()), &solutions)?;
        let rhs = rhs.map(|rhs| rhs.entries.into_operand());
        self.substitute_operands(solutions.cols(), rhs, solutions.entries.into_target()?, outcomes, active)
    }

    fn substitute_operands(
        &self,
        sides: usize,
        rhs: Option<Operand<'_, T, C>>,
        solutions: Target<'_, T, C>,
        outcomes: Option<&mut Outcomes<C>>,
        active: Option<&Buffer<i32, C>>,
    ) -> Result<()> {
        let (operation, context, lanes) = (self.shape.operation(), self.factors.context(), solutions.layout.lanes);
        check::context(operation, context, solutions.buffer.context())?;
        check_flags(operation, context, lanes, active)?;
        outcomes.as_ref().map_or(Ok(()), |outcomes| outcomes.check(operation, context, lanes))?;
        let call = DenseSubstitute {
            shape: self.shape,
            factors: self.factors.entries.operand().broadcast(operation, context, lanes)?,
            row_order: &self.row_order,
            reflector_scales: &self.reflector_scales,
            pivoted: &self.pivoted,
            factor_outcomes: &self.outcomes,
            sides,
            rhs: rhs.map(|rhs| rhs.broadcast(operation, context, lanes)).transpose()?,
            solutions,
            outcomes,
            active,
        };
        if lanes > 0 && call.solutions.layout.len > 0 {
            return self.pivoted.substitute(context, call);
        }
        let DenseSubstitute { factors, outcomes, .. } = call;
        outcomes.map_or(Ok(()), |outcomes| outcomes.repeat_from(&self.outcomes, factors.layout.repeat))
    }

    /// The logarithm of the size of each lane's determinant, and its sign, as vectors of length 1.
    pub fn log_det(&self) -> Result<(Vector<T, C>, Vector<T, C>)> {
        let (shape, context, lanes) = (self.shape, self.factors.context(), self.factors.lanes());
        check::size("log_det", "the number of rows", shape.cols, shape.rows)?;
        if self.factors.is_empty() {
            return Ok((Vector::zeros(context, 1, lanes)?, Vector::constant(context, 1, lanes, T::one())?));
        }
        let (mut logs, mut signs) = (Buffer::scratch(context, lanes)?, Buffer::scratch(context, lanes)?);
        let (factors, row_order) = (self.factors.entries.operand(), &self.row_order);
        context.dense_log_det(Checked::new(DenseLogDet {
            shape,
            factors,
            row_order,
            pivoted: &self.pivoted,
            logs: &mut logs,
            signs: &mut signs,
        }))?;
        self.pivoted.replace_log_dets(&mut logs, &mut signs)?;
        Ok((Vector::from_buffer(1, lanes, logs)?, Vector::from_buffer(1, lanes, signs)?))
    }

    /// Factors `matrices` and solves for `rhs` without keeping the factors.
    pub fn solve_once(
        method: Method,
        matrices: Matrices<'_, T, C>,
        rhs: MatrixView<'_, T, C>,
        solutions: MatrixViewMut<'_, T, C>,
        outcomes: &mut Outcomes<C>,
    ) -> Result<()> {
        let shape = matrices.shape(method)?;
        check_sides(shape, &rhs, &solutions)?;
        let (operation, context, lanes) = (shape.operation(), solutions.context().clone(), solutions.lanes());
        outcomes.check(operation, &context, lanes)?;
        let (empty, mut copy) = (solutions.is_empty(), None);
        let Readable { entries, row_major } = matrices.readable(&mut copy)?;
        let call = Checked::new(DenseSolve {
            shape,
            matrices: entries.broadcast(operation, &context, lanes)?,
            row_major,
            sides: rhs.cols(),
            rhs: rhs.entries.into_operand().broadcast(operation, &context, lanes)?,
            solutions: solutions.entries.into_target()?,
            outcomes,
        });
        if empty { call.portable() } else { context.dense_solve(call) }
    }
}

fn check_sides<T: Scalar, C: Context>(
    shape: DenseShape,
    rhs: &MatrixView<'_, T, C>,
    solutions: &MatrixViewMut<'_, T, C>,
) -> Result<()> {
    check::size(shape.operation(), "the length of a right-hand side", shape.rows, rhs.rows())?;
    check::size(shape.operation(), "the length of a solution", shape.cols, solutions.rows())?;
    check::size(shape.operation(), "the number of solutions in a lane", rhs.cols(), solutions.cols())
}
