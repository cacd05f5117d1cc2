//! Vectors and matrices as right-hand sides.
//!
//! The kernels take one right-hand side in each column of a column-major matrix. A row-major matrix
//! of several goes through a copy that the backend transposes.

use la_core::backend::check;
use la_core::matrix::MatrixBase;
use la_core::solver::Matrices;
use la_core::vector::{Data, DataMut, VectorBase};
use la_core::{Buffer, Context, Matrix, MatrixView, MatrixViewMut, Result, Scalar, Vector};

use super::RowMajor;

// `Self: Sized` keeps the public traits usable as `dyn`, as they were released.
pub(super) mod sealed {
    use super::{Context, Matrices, MatrixView, MatrixViewMut, Result, Scalar};

    pub trait Sides<T: Scalar, C: Context> {
        /// The matrices that have one right-hand side in each column, as they are stored.
        fn as_matrices(&self) -> Result<Matrices<'_, T, C>>;

        /// Lets `work` read those matrices in column-major order.
        fn read_columns(&self, work: impl FnOnce(MatrixView<'_, T, C>) -> Result<()>) -> Result<()>
        where
            Self: Sized;
    }

    /// Whether a kernel reads what it is about to overwrite.
    #[derive(Clone, Copy)]
    pub enum OldValues {
        Read,
        Ignored,
    }

    pub trait SidesMut<T: Scalar, C: Context> {
        /// Lets `work` write the matrices in column-major order.
        fn write_columns(
            &mut self,
            old: OldValues,
            work: impl FnOnce(MatrixViewMut<'_, T, C>) -> Result<()>,
        ) -> Result<()>
        where
            Self: Sized;
    }

    pub trait Solutions<T: Scalar, C: Context>: Sized {
        /// Room for `count` solutions of `len` in each lane.
        fn room(context: &C, len: usize, count: usize, lanes: usize) -> Result<Self>;
    }
}

use sealed::OldValues;

/// A vector, which is one right-hand side in each lane, or a matrix or [`RowMajor`], which is one in
/// each column. Views count too.
pub trait RightSides<T: Scalar, C: Context>: sealed::Sides<T, C> {
    /// The kind of the solutions: [`Vector`], [`Matrix`] or [`RowMajor`].
    type Owned: RightSidesMut<T, C> + sealed::Solutions<T, C>;
}

/// [`RightSides`] that can be overwritten.
pub trait RightSidesMut<T: Scalar, C: Context>: sealed::SidesMut<T, C> {}

impl<T: Scalar, C: Context, B: sealed::SidesMut<T, C>> RightSidesMut<T, C> for B {}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RightSides<T, C> for VectorBase<D> {
    type Owned = Vector<T, C>;
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::Sides<T, C> for VectorBase<D> {
    fn as_matrices(&self) -> Result<Matrices<'_, T, C>> {
        self.view().into_matrix(self.len(), 1).map(Matrices::column_major)
    }

    fn read_columns(&self, work: impl FnOnce(MatrixView<'_, T, C>) -> Result<()>) -> Result<()> {
        work(self.view().into_matrix(self.len(), 1)?)
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> sealed::SidesMut<T, C> for VectorBase<D> {
    fn write_columns(&mut self, _: OldValues, work: impl FnOnce(MatrixViewMut<'_, T, C>) -> Result<()>) -> Result<()> {
        let len = self.len();
        work(self.view_mut().into_matrix(len, 1)?)
    }
}

impl<T: Scalar, C: Context> sealed::Solutions<T, C> for Vector<T, C> {
    fn room(context: &C, len: usize, count: usize, lanes: usize) -> Result<Self> {
        Self::scratch(context, check::count("solve", &[len, count])?, lanes)
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RightSides<T, C> for MatrixBase<D> {
    type Owned = Matrix<T, C>;
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::Sides<T, C> for MatrixBase<D> {
    fn as_matrices(&self) -> Result<Matrices<'_, T, C>> {
        Ok(Matrices::column_major(self.view()))
    }

    fn read_columns(&self, work: impl FnOnce(MatrixView<'_, T, C>) -> Result<()>) -> Result<()> {
        work(self.view())
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> sealed::SidesMut<T, C> for MatrixBase<D> {
    fn write_columns(&mut self, _: OldValues, work: impl FnOnce(MatrixViewMut<'_, T, C>) -> Result<()>) -> Result<()> {
        work(self.view_mut())
    }
}

impl<T: Scalar, C: Context> sealed::Solutions<T, C> for Matrix<T, C> {
    fn room(context: &C, len: usize, count: usize, lanes: usize) -> Result<Self> {
        Self::scratch(context, len, count, lanes)
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RightSides<T, C> for RowMajor<D> {
    type Owned = RowMajor<Buffer<T, C>>;
}

/// A single row or column is the same in both orders.
fn is_also_column_major<D: Data>(matrices: &RowMajor<D>) -> bool {
    matrices.rows() <= 1 || matrices.cols() <= 1
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::Sides<T, C> for RowMajor<D> {
    fn as_matrices(&self) -> Result<Matrices<'_, T, C>> {
        Ok(Matrices::row_major(self.transposes.view()))
    }

    fn read_columns(&self, work: impl FnOnce(MatrixView<'_, T, C>) -> Result<()>) -> Result<()> {
        if is_also_column_major(self) {
            return work(self.as_vector().into_matrix(self.rows(), self.cols())?);
        }
        work(self.to_matrix()?.view())
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> sealed::SidesMut<T, C> for RowMajor<D> {
    fn write_columns(
        &mut self,
        old: OldValues,
        work: impl FnOnce(MatrixViewMut<'_, T, C>) -> Result<()>,
    ) -> Result<()> {
        let (rows, cols) = (self.rows(), self.cols());
        if is_also_column_major(self) {
            return work(self.as_vector_mut().into_matrix(rows, cols)?);
        }
        let mut columns = match old {
            OldValues::Read => self.to_matrix()?,
            OldValues::Ignored => Matrix::scratch(self.transposes.context(), rows, cols, self.lanes())?,
        };
        work(columns.view_mut())?;
        self.transposes.transpose_from(&columns)
    }
}

impl<T: Scalar, C: Context> sealed::Solutions<T, C> for RowMajor<Buffer<T, C>> {
    fn room(context: &C, len: usize, count: usize, lanes: usize) -> Result<Self> {
        Self::new(len, count, Vector::room(context, len, count, lanes)?)
    }
}
