//! Products, and the column updates that integrators need.

use super::kernels::{MAX_HOST_WEIGHTS, MAX_MIXED_COLUMNS, MixColumns, Orders, Product, UpdateDifferences, Weights};
use super::{Matrix, MatrixBase, MatrixView};
use crate::backend::{Checked, Layout, Operand, check};
use crate::vector::{Data, DataMut, VectorBase};
use crate::{Buffer, Context, Result, Scalar, Vector, VectorView};

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// `self = α·a·x + β·self`. With `β = 0`, `self` is not read.
    ///
    /// To weight some columns differently in each lane, pass [`columns`](MatrixBase::columns) as `a`.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let shared = Matrix::from_slice(&cpu, 2, 2, 1, &[1.0, 2.0, 3.0, 4.0])?;
    /// let mut y = Vector::zeros(&cpu, 2, 2)?;
    /// y.gemv(1.0, &shared, &Vector::from_slice(&cpu, 2, 2, &[1.0, 0.0, 1.0, 1.0])?, 0.0)?;
    /// assert_eq!(y.to_vec()?, [1.0, 2.0, 4.0, 6.0]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn gemv<'a, 'b>(
        &mut self,
        alpha: T,
        a: impl Into<MatrixView<'a, T, C>>,
        x: impl Into<VectorView<'b, T, C>>,
        beta: T,
    ) -> Result<()> {
        let a = a.into();
        let x = self.accept("gemv", x.into(), a.cols)?;
        self.as_column().product("gemv", alpha, a, Weights::Lanes(x), beta)
    }

    /// [`gemv`](Self::gemv) with weights on the host, one for each column of `a`, shared by all lanes.
    ///
    /// Up to 64 weights travel with the launch, so nothing is allocated.
    pub fn combine_columns<'a>(
        &mut self,
        alpha: T,
        a: impl Into<MatrixView<'a, T, C>>,
        weights: &[T],
        beta: T,
    ) -> Result<()> {
        let a = a.into();
        check::size("combine_columns", "the number of weights", a.cols, weights.len())?;
        self.as_column().product("combine_columns", alpha, a, Weights::Host(weights), beta)
    }

    fn as_column(&mut self) -> MatrixBase<&mut Buffer<T, C>> {
        MatrixBase { rows: self.len(), cols: 1, entries: self.view_mut() }
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// `self·b`, with an error where the operator would panic.
    pub fn try_mul<'a>(&self, b: impl Into<MatrixView<'a, T, C>>) -> Result<Matrix<T, C>> {
        let b = b.into();
        let mut out =
            Matrix::scratch(self.context(), self.rows, b.cols, check::result_lanes([self.lanes(), b.lanes()]))?;
        out.gemm(T::one(), self, b, T::zero())?;
        Ok(out)
    }

    /// `self·x`, with an error where the operator would panic.
    pub fn try_mul_vector<'a>(&self, x: impl Into<VectorView<'a, T, C>>) -> Result<Vector<T, C>> {
        let x = x.into();
        let mut out = Vector::scratch(self.context(), self.rows, check::result_lanes([self.lanes(), x.lanes()]))?;
        out.gemv(T::one(), self, x, T::zero())?;
        Ok(out)
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// `self = α·a·b + β·self`. With `β = 0`, `self` is not read.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let shear = Matrix::from_slice(&cpu, 2, 2, 1, &[1.0, 0.0, 3.0, 1.0])?;
    /// let mut sum = Matrix::identity(&cpu, 2, 1)?;
    /// sum.gemm(1.0, &shear, &shear, 1.0)?;
    /// assert_eq!(sum.to_vec()?, [2.0, 0.0, 6.0, 2.0]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn gemm<'a, 'b>(
        &mut self,
        alpha: T,
        a: impl Into<MatrixView<'a, T, C>>,
        b: impl Into<MatrixView<'b, T, C>>,
        beta: T,
    ) -> Result<()> {
        let a = a.into();
        let b = self.accept_weights("gemm", b.into(), a.cols)?;
        self.product("gemm", alpha, a, b, beta)
    }

    /// `self += α·x·weightsᵀ`, with one weight on the host for each column, shared by all lanes.
    pub fn add_outer<'a>(&mut self, alpha: T, x: impl Into<VectorView<'a, T, C>>, weights: &[T]) -> Result<()> {
        let x = x.into();
        check::size("add_outer", "the number of weights", self.cols, weights.len())?;
        self.product("add_outer", alpha, x.into_matrix(x.len(), 1)?, Weights::Host(weights), T::one())
    }

    /// `self = self·r`, for a square `r` on the host: column-major, and shared by all lanes.
    ///
    /// Call it on [`columns_mut`](Self::columns_mut) to mix only some columns. Up to 8 columns are
    /// mixed in place, in one pass; more take a temporary copy.
    pub fn mix_columns(&mut self, r: &[T]) -> Result<()> {
        let count = check::count("mix_columns", &[self.cols, self.cols])?;
        check::size("mix_columns", "the number of weights", count, r.len())?;
        self.mix(Weights::Host(r))
    }

    /// [`mix_columns`](Self::mix_columns) with matrices `r` on the context.
    pub fn mix_columns_per_lane<'a>(&mut self, r: impl Into<MatrixView<'a, T, C>>) -> Result<()> {
        self.mix(self.accept_weights("mix_columns", r.into(), self.cols)?)
    }

    /// Updates a table of backward differences of order `q`, in one pass:
    /// `self[:, q+2] = d − self[:, q+1]`, then `self[:, i] += self[:, i+1]` for `i = q+1, …, 0`.
    pub fn update_differences<'a>(&mut self, q: usize, d: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        check::index("update_differences", "column", q.saturating_add(2), self.cols)?;
        self.differences(Orders::Shared(q), d.into())
    }

    /// [`update_differences`](Self::update_differences) with one order per lane.
    ///
    /// A lane whose order is negative, or too high for the table, is left as it is.
    pub fn update_differences_per_lane<'a>(
        &mut self,
        q: &Buffer<i32, C>,
        d: impl Into<VectorView<'a, T, C>>,
    ) -> Result<()> {
        check::index("update_differences", "column", 2, self.cols)?;
        let orders = Operand { buffer: q, layout: Layout::dense(1, q.len()) };
        self.differences(Orders::Lanes(orders.broadcast("update_differences", self.context(), self.lanes())?), d.into())
    }

    fn accept_weights<'a>(
        &self,
        operation: &'static str,
        b: MatrixView<'a, T, C>,
        depth: usize,
    ) -> Result<Weights<'a, T, C>> {
        b.check_size(operation, depth, self.cols)?;
        self.entries.accept(operation, b.entries, b.entries.len()).map(Weights::Lanes)
    }

    /// Runs the product. The caller has checked `b`.
    fn product(
        &mut self,
        operation: &'static str,
        alpha: T,
        a: MatrixView<'_, T, C>,
        b: Weights<'_, T, C>,
        beta: T,
    ) -> Result<()> {
        let (rows, cols, depth, source) = (self.rows, self.cols, a.cols, a.entries);
        check::size(operation, "the left factor's number of rows", rows, a.rows)?;
        let a = self.entries.accept(operation, source, source.len())?;
        if self.is_empty() || depth == 0 {
            return if beta == T::zero() { self.fill(beta) } else { self.scale(beta) };
        }
        let uploaded;
        let b = match b {
            Weights::Host(values) if values.len() > MAX_HOST_WEIGHTS => {
                uploaded = Vector::from_slice(self.context(), values.len(), 1, values)?;
                Weights::Lanes(self.entries.accept(operation, uploaded.view(), values.len())?)
            }
            b => b,
        };
        let out = self.entries.target()?;
        source.context().product(Checked::new(Product { out, a, b, alpha, beta, rows, cols, depth }))
    }

    fn mix(&mut self, r: Weights<'_, T, C>) -> Result<()> {
        let (rows, cols) = (self.rows, self.cols);
        if self.is_empty() {
            return Ok(());
        }
        if cols > MAX_MIXED_COLUMNS {
            return self.product("mix_columns", T::one(), self.to_matrix()?.view(), r, T::zero());
        }
        let context = self.context().clone();
        context.mix_columns(Checked::new(MixColumns { a: self.entries.target()?, r, rows, cols }))
    }

    fn differences(&mut self, orders: Orders<'_, C>, source: VectorView<'_, T, C>) -> Result<()> {
        let (d, cols) = (self.entries.accept("update_differences", source, self.rows)?, self.cols);
        if self.is_empty() {
            return Ok(());
        }
        source.context().update_differences(Checked::new(UpdateDifferences {
            table: self.entries.target()?,
            d,
            orders,
            cols,
        }))
    }
}
