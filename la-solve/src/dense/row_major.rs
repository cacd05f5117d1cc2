//! Matrices whose entries come row after row, as in C and NumPy.

use std::fmt;

use la_core::matrix::MatrixBase;
use la_core::solver::Matrices;
use la_core::vector::{Data, DataMut, VectorBase};
use la_core::{Context, Matrix, MatrixView, Result, Scalar, VectorView, VectorViewMut};

/// One matrix per lane, stored row after row, for the dense solves.
///
/// It can stand for the matrices of a solve, for the right-hand sides, or for both. Row-major
/// right-hand sides give row-major solutions. Every result has the bits that the same matrices give
/// in column-major order.
///
/// ```
/// use manylane::dense::RowMajor;
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let a = RowMajor::new(2, 2, Vector::borrow_slice(&cpu, 4, 1, &[2.0, 1.0, 0.0, 4.0])?)?;
/// let b = RowMajor::new(2, 3, Vector::borrow_slice(&cpu, 6, 1, &[3.0, 4.0, 5.0, 4.0, 8.0, 12.0])?)?;
/// let solution = dense::solve(dense::Method::Lu, &a, &b)?;
/// assert_eq!(solution.x().as_vector().to_vec()?, [1.0, 1.0, 1.0, 1.0, 2.0, 3.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct RowMajor<D> {
    /// The column-major matrices that have the same entries in the same places.
    pub(super) transposes: MatrixBase<D>,
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> RowMajor<D> {
    /// Each lane of `entries`, which is a vector or a view, as a matrix whose rows follow one another.
    ///
    /// # Errors
    /// If a lane does not have `rows * cols` elements.
    pub fn new(rows: usize, cols: usize, entries: VectorBase<D>) -> Result<Self> {
        Ok(Self { transposes: entries.into_matrix(cols, rows)? })
    }

    /// The rows of each matrix.
    pub fn rows(&self) -> usize {
        self.transposes.cols()
    }

    /// The columns of each matrix.
    pub fn cols(&self) -> usize {
        self.transposes.rows()
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.transposes.lanes()
    }

    /// Each lane's entries as one vector, row after row.
    pub fn as_vector(&self) -> VectorView<'_, T, C> {
        self.transposes.as_vector()
    }

    /// The consuming form of [`as_vector`](Self::as_vector).
    pub fn into_vector(self) -> VectorBase<D> {
        self.transposes.into_vector()
    }

    /// The same matrices in column-major order, as a copy that the backend makes.
    ///
    /// # Errors
    /// If there is no memory for it.
    pub fn to_matrix(&self) -> Result<Matrix<T, C>> {
        self.transposes.transpose()
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> RowMajor<D> {
    /// The mutable form of [`as_vector`](Self::as_vector).
    pub fn as_vector_mut(&mut self) -> VectorViewMut<'_, T, C> {
        self.transposes.as_vector_mut()
    }
}

impl<D: Data> fmt::Debug for RowMajor<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowMajor")
            .field("context", &self.transposes.context().name())
            .field("rows", &self.rows())
            .field("cols", &self.cols())
            .field("lanes", &self.lanes())
            .finish()
    }
}

mod sealed {
    use super::{Context, Matrices, Scalar};

    pub trait IntoMatrices<'a, T: Scalar, C: Context> {
        fn into_matrices(self) -> Matrices<'a, T, C>;
    }
}

/// The matrices of a solve: anything that converts into a [`MatrixView`], or a reference to a [`RowMajor`].
pub trait Coefficients<'a, T: Scalar, C: Context>: sealed::IntoMatrices<'a, T, C> {}

impl<'a, T: Scalar, C: Context, M: sealed::IntoMatrices<'a, T, C>> Coefficients<'a, T, C> for M {}

impl<'a, T: Scalar, C: Context, M: Into<MatrixView<'a, T, C>>> sealed::IntoMatrices<'a, T, C> for M {
    fn into_matrices(self) -> Matrices<'a, T, C> {
        Matrices::column_major(self.into())
    }
}

impl<'a, T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> sealed::IntoMatrices<'a, T, C> for &'a RowMajor<D> {
    fn into_matrices(self) -> Matrices<'a, T, C> {
        Matrices::row_major(self.transposes.view())
    }
}
