//! Batches of dense matrices, owned or borrowed.

mod arithmetic;
mod borrowed;
mod entries;
pub(crate) mod kernels;
mod portable;
mod product;
mod transfer;
mod view;

use std::fmt;

pub use entries::Entries;

use crate::backend::check;
use crate::vector::{Data, VectorBase};
use crate::{Buffer, Context, Result, Scalar};

/// One matrix per lane, all of one size. Use it as [`Matrix`], [`MatrixView`] or [`MatrixViewMut`].
///
/// Lanes broadcast as those of a [`VectorBase`] do. Host transfers are column-major.
#[derive(Clone, Copy)]
pub struct MatrixBase<D> {
    /// Each lane's entries, column after column.
    pub(crate) entries: VectorBase<D>,
    rows: usize,
    cols: usize,
}

/// A batch of matrices that owns its entries.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let turn = Matrix::from_slice(x.context(), 2, 2, 1, &[0.0, 1.0, -1.0, 0.0])?;
/// assert_eq!((&turn * &x).to_vec()?, [-2.0, 1.0, -3.0, 4.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
pub type Matrix<T, C> = MatrixBase<Buffer<T, C>>;

/// A shared view of a batch of matrices. Any `&` matrix or view converts into one.
pub type MatrixView<'a, T, C> = MatrixBase<&'a Buffer<T, C>>;

/// A mutable view of a batch of matrices. Any `&mut` matrix or view converts into one.
pub type MatrixViewMut<'a, T, C> = MatrixBase<&'a mut Buffer<T, C>>;

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// The context that holds the entries.
    pub fn context(&self) -> &C {
        self.entries.context()
    }

    /// The rows of each matrix.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The columns of each matrix.
    pub fn cols(&self) -> usize {
        self.cols
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.entries.lanes()
    }

    /// Whether there are no entries at all.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn check_size(&self, operation: &'static str, rows: usize, cols: usize) -> Result<()> {
        check::size(operation, "a matrix's number of rows", rows, self.rows)?;
        check::size(operation, "a matrix's number of columns", cols, self.cols)
    }
}

impl<D> MatrixBase<D> {
    /// Matrices of this one's size with other entries.
    fn with<E>(&self, entries: VectorBase<E>) -> MatrixBase<E> {
        MatrixBase { entries, rows: self.rows, cols: self.cols }
    }
}

impl<D: Data> fmt::Debug for MatrixBase<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Matrix")
            .field("context", &self.context().name())
            .field("rows", &self.rows)
            .field("cols", &self.cols)
            .field("lanes", &self.lanes())
            .finish()
    }
}
