//! Vectors and matrices as right-hand sides.

use la_core::matrix::MatrixBase;
use la_core::vector::{Data, DataMut, VectorBase};
use la_core::{Context, Matrix, MatrixView, MatrixViewMut, Result, Scalar, Vector};

pub(super) mod sealed {
    use super::{Context, MatrixView, MatrixViewMut, Result, Scalar};

    pub trait Sides<T: Scalar, C: Context> {
        /// One right-hand side in each column.
        fn columns(&self) -> Result<MatrixView<'_, T, C>>;
    }

    pub trait SidesMut<T: Scalar, C: Context> {
        fn columns_mut(&mut self) -> Result<MatrixViewMut<'_, T, C>>;
    }

    pub trait FromColumns<T: Scalar, C: Context> {
        fn from_columns(columns: la_core::Matrix<T, C>) -> Self;
    }
}

/// A vector, which is one right-hand side in each lane, or a matrix, which is one in each column.
/// Views count too.
pub trait RightSides<T: Scalar, C: Context>: sealed::Sides<T, C> {
    /// The kind of the solutions: [`Vector`] or [`Matrix`].
    type Owned: RightSidesMut<T, C> + sealed::FromColumns<T, C>;
}

/// [`RightSides`] that can be overwritten.
pub trait RightSidesMut<T: Scalar, C: Context>: sealed::SidesMut<T, C> {}

impl<T: Scalar, C: Context, B: sealed::SidesMut<T, C>> RightSidesMut<T, C> for B {}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RightSides<T, C> for VectorBase<D> {
    type Owned = Vector<T, C>;
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RightSides<T, C> for MatrixBase<D> {
    type Owned = Matrix<T, C>;
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::Sides<T, C> for VectorBase<D> {
    fn columns(&self) -> Result<MatrixView<'_, T, C>> {
        self.view().into_matrix(self.len(), 1)
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::Sides<T, C> for MatrixBase<D> {
    fn columns(&self) -> Result<MatrixView<'_, T, C>> {
        Ok(self.view())
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> sealed::SidesMut<T, C> for VectorBase<D> {
    fn columns_mut(&mut self) -> Result<MatrixViewMut<'_, T, C>> {
        let len = self.len();
        self.view_mut().into_matrix(len, 1)
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> sealed::SidesMut<T, C> for MatrixBase<D> {
    fn columns_mut(&mut self) -> Result<MatrixViewMut<'_, T, C>> {
        Ok(self.view_mut())
    }
}

impl<T: Scalar, C: Context> sealed::FromColumns<T, C> for Vector<T, C> {
    fn from_columns(columns: Matrix<T, C>) -> Self {
        columns.into_vector()
    }
}

impl<T: Scalar, C: Context> sealed::FromColumns<T, C> for Matrix<T, C> {
    fn from_columns(columns: Self) -> Self {
        columns
    }
}
