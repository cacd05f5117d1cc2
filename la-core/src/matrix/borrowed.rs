//! Matrices over a caller's slice, and a matrix's own entries as a slice.

use super::{Matrix, MatrixBase};
use crate::backend::check;
use crate::vector::{Data, DataMut};
use crate::{Borrowed, BorrowedMut, Buffer, Context, Result, Scalar, Vector};

impl<T: Scalar, C: Context> Matrix<T, C> {
    /// Matrices that read `values` where they are: lane after lane, each column after column. See
    /// [`Buffer::borrow_slice`].
    ///
    /// # Errors
    /// If there are not `rows * cols * lanes` values, or a copy is needed and fails.
    pub fn borrow_slice<'a>(
        context: &C,
        rows: usize,
        cols: usize,
        lanes: usize,
        values: &'a [T],
    ) -> Result<MatrixBase<Borrowed<'a, T, C>>> {
        let len = check::count("borrow_slice", &[rows, cols])?;
        Vector::borrow_slice(context, len, lanes, values)?.into_matrix(rows, cols)
    }

    /// Matrices that read and write `values` where they are. See [`Buffer::borrow_slice_mut`].
    ///
    /// # Errors
    /// If there are not `rows * cols * lanes` values, or a copy is needed and fails.
    pub fn borrow_slice_mut<'a>(
        context: &C,
        rows: usize,
        cols: usize,
        lanes: usize,
        values: &'a mut [T],
    ) -> Result<MatrixBase<BorrowedMut<'a, T, C>>> {
        let len = check::count("borrow_slice_mut", &[rows, cols])?;
        Vector::borrow_slice_mut(context, len, lanes, values)?.into_matrix(rows, cols)
    }

    /// The buffer that holds the entries: lane after lane, each column after column.
    pub fn as_buffer(&self) -> &Buffer<T, C> {
        self.entries.as_buffer()
    }
}

impl<T: Scalar, C: Context> MatrixBase<BorrowedMut<'_, T, C>> {
    /// Ends the borrow, with the results in the slice.
    ///
    /// # Errors
    /// As [`BorrowedMut::finish`].
    pub fn finish(self) -> Result<()> {
        self.entries.finish()
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// The entries themselves, in the order of [`to_vec`](Self::to_vec), if they are in host memory with
    /// no gaps. Nothing is copied.
    pub fn as_slice(&self) -> Option<&[T]> {
        self.entries.as_slice()
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// The mutable form of [`as_slice`](Self::as_slice). It is also `None` for borrowed memory that is read-only.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        self.entries.as_mut_slice()
    }
}
