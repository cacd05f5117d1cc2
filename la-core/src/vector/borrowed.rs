//! Vectors over a caller's slice, and a vector's own elements as a slice.

use super::transfer::check_count;
use super::{Data, DataMut, Vector, VectorBase};
use crate::backend::Layout;
use crate::{Borrowed, BorrowedMut, Buffer, Context, Result, Scalar};

impl<T: Scalar, C: Context> Vector<T, C> {
    /// Vectors that read `values` where they are, lane after lane. See [`Buffer::borrow_slice`].
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let (cpu, values, mut sums) = (Cpu::new()?, [1.0, 2.0, 4.0, 3.0], [0.0; 2]);
    /// let x = Vector::borrow_slice(&cpu, 2, 2, &values)?;
    /// let mut out = Vector::borrow_slice_mut(&cpu, 1, 2, &mut sums)?;
    /// x.sum().write_to(&mut out)?;
    /// out.finish()?;
    /// assert_eq!(sums, [3.0, 7.0]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are not `len * lanes` values, or a copy is needed and fails.
    pub fn borrow_slice<'a>(
        context: &C,
        len: usize,
        lanes: usize,
        values: &'a [T],
    ) -> Result<VectorBase<Borrowed<'a, T, C>>> {
        check_count("borrow_slice", len, lanes, values.len())?;
        Ok(VectorBase { data: Buffer::borrow_slice(context, values)?, layout: Layout::dense(len, lanes) })
    }

    /// Vectors that read and write `values` where they are. See [`Buffer::borrow_slice_mut`].
    ///
    /// # Errors
    /// If there are not `len * lanes` values, or a copy is needed and fails.
    pub fn borrow_slice_mut<'a>(
        context: &C,
        len: usize,
        lanes: usize,
        values: &'a mut [T],
    ) -> Result<VectorBase<BorrowedMut<'a, T, C>>> {
        check_count("borrow_slice_mut", len, lanes, values.len())?;
        Ok(VectorBase { data: Buffer::borrow_slice_mut(context, values)?, layout: Layout::dense(len, lanes) })
    }

    /// The buffer that holds the elements, lane after lane.
    pub fn as_buffer(&self) -> &Buffer<T, C> {
        &self.data
    }
}

impl<T: Scalar, C: Context> VectorBase<BorrowedMut<'_, T, C>> {
    /// Ends the borrow, with the results in the slice.
    ///
    /// # Errors
    /// As [`BorrowedMut::finish`].
    pub fn finish(self) -> Result<()> {
        self.data.finish()
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> VectorBase<D> {
    /// The elements themselves, lane after lane, if they are in host memory with no gaps. Nothing is copied.
    pub fn as_slice(&self) -> Option<&[T]> {
        self.data.buffer().as_slice().filter(|_| self.layout.is_contiguous())?.get(self.layout.span())
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// The mutable form of [`as_slice`](Self::as_slice). It is also `None` for borrowed memory that is read-only.
    pub fn as_mut_slice(&mut self) -> Option<&mut [T]> {
        let layout = self.layout;
        self.buffer_mut().as_mut_slice().filter(|_| layout.is_contiguous())?.get_mut(layout.span())
    }
}
