//! Arithmetic on matrices, entry by entry.

use super::{Matrix, MatrixBase, MatrixView};
use crate::backend::Arithmetic;
use crate::vector::{Data, DataMut};
use crate::{Context, Result, Scalar, VectorView};

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// Sets every entry to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.entries.fill(value)
    }

    /// `self = x`.
    pub fn copy_from<'a>(&mut self, x: impl Into<MatrixView<'a, T, C>>) -> Result<()> {
        self.entries.copy_from(self.alike("copy_from", x.into())?)
    }

    /// `self = α·self`.
    pub fn scale(&mut self, alpha: T) -> Result<()> {
        self.entries.scale(alpha)
    }

    /// `self = self / divisor`.
    pub fn divide(&mut self, divisor: T) -> Result<()> {
        self.entries.divide(divisor)
    }

    /// `self = α·x + β·self`. With `β = 0`, `self` is not read.
    pub fn axpby<'a>(&mut self, alpha: T, x: impl Into<MatrixView<'a, T, C>>, beta: T) -> Result<()> {
        self.entries.axpby(alpha, self.alike("axpby", x.into())?, beta)
    }

    /// [`axpby`](Self::axpby) with one `α` per lane, given as vectors of length 1.
    pub fn axpby_per_lane<'a, 'b>(
        &mut self,
        alpha: impl Into<VectorView<'a, T, C>>,
        x: impl Into<MatrixView<'b, T, C>>,
        beta: T,
    ) -> Result<()> {
        self.entries.axpby_per_lane(alpha, self.alike("axpby_per_lane", x.into())?, beta)
    }

    /// `self = α·x + β·y`. With `β = 0`, `y` is not read.
    pub fn assign_axpby<'a, 'b>(
        &mut self,
        alpha: T,
        x: impl Into<MatrixView<'a, T, C>>,
        beta: T,
        y: impl Into<MatrixView<'b, T, C>>,
    ) -> Result<()> {
        let (x, y) = (self.alike("assign_axpby", x.into())?, self.alike("assign_axpby", y.into())?);
        self.entries.assign_axpby(alpha, x, beta, y)
    }

    /// `self += x`, with an error where the operator would panic.
    pub fn try_add_assign<'a>(&mut self, x: impl Into<MatrixView<'a, T, C>>) -> Result<()> {
        self.entries.try_add_assign(self.alike("add", x.into())?)
    }

    /// `self -= x`, with an error where the operator would panic.
    pub fn try_sub_assign<'a>(&mut self, x: impl Into<MatrixView<'a, T, C>>) -> Result<()> {
        self.entries.try_sub_assign(self.alike("subtract", x.into())?)
    }

    /// The entries of `x`, which must have the size of `self`.
    fn alike<'a>(&self, operation: &'static str, x: MatrixView<'a, T, C>) -> Result<VectorView<'a, T, C>> {
        x.check_size(operation, self.rows, self.cols)?;
        Ok(x.entries)
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// `self + y`, with an error where the operator would panic.
    pub fn try_add<'a>(&self, y: impl Into<MatrixView<'a, T, C>>) -> Result<Matrix<T, C>> {
        self.view().add_or_reuse(y.into())
    }

    /// `self - y`, with an error where the operator would panic.
    pub fn try_sub<'a>(&self, y: impl Into<MatrixView<'a, T, C>>) -> Result<Matrix<T, C>> {
        self.view().sub_or_reuse(y.into())
    }

    /// `α·self`, as a new matrix.
    pub fn scaled(&self, alpha: T) -> Result<Matrix<T, C>> {
        Ok(self.with(self.entries.scaled(alpha)?))
    }

    pub(crate) fn add_or_reuse(self, y: MatrixBase<impl Data<Scalar = T, Context = C>>) -> Result<Matrix<T, C>> {
        y.check_size("add", self.rows, self.cols)?;
        self.entries.add_or_reuse(y.entries)?.into_matrix(self.rows, self.cols)
    }

    pub(crate) fn sub_or_reuse(self, y: MatrixBase<impl Data<Scalar = T, Context = C>>) -> Result<Matrix<T, C>> {
        y.check_size("subtract", self.rows, self.cols)?;
        self.entries.sub_or_reuse(y.entries)?.into_matrix(self.rows, self.cols)
    }

    pub(crate) fn map_or_reuse(self, formula: Arithmetic<T>) -> Result<Matrix<T, C>> {
        self.entries.map_or_reuse(formula)?.into_matrix(self.rows, self.cols)
    }
}
