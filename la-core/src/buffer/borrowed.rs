//! Buffers over a slice, which last no longer than the borrow of it.
//!
//! Neither type hands out its buffer by value or as `&mut Buffer`, since it could then be moved
//! somewhere that outlives the slice. Kernels are the exception: see `HostBorrowing::in_place`.

use std::marker::PhantomData;
use std::ops::Deref;
use std::ptr::NonNull;

use super::{Access, Buffer};
use crate::vector::{Data, sealed};
use crate::{Context, Element, Result, Scalar};

/// A [`Buffer`] that reads a slice, from [`Buffer::borrow_slice`]. It cannot be written:
///
/// ```compile_fail,E0599
/// use manylane::prelude::*;
///
/// let mut x = Vector::borrow_slice(&Cpu::new()?, 2, 1, &[1.0, 2.0])?;
/// x.fill(0.0)?;
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct Borrowed<'a, E: Element, C: Context> {
    buffer: Buffer<E, C>,
    slice: PhantomData<&'a [E]>,
}

/// A [`Buffer`] that reads and writes a slice, from [`Buffer::borrow_slice_mut`].
///
/// The slice has the results once this is [finished](Self::finish) or dropped, and cannot be used before:
///
/// ```compile_fail,E0503
/// use manylane::prelude::*;
///
/// let mut values = [1.0, 2.0];
/// let mut x = Vector::borrow_slice_mut(&Cpu::new()?, 2, 1, &mut values)?;
/// x.fill(0.0)?;
/// let too_early = values[0];
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct BorrowedMut<'a, E: Element, C: Context> {
    buffer: Buffer<E, C>,
    /// The slice, until the results are in it. It is not a reference, because `buffer` may point to it too.
    unfinished: Option<NonNull<[E]>>,
    slice: PhantomData<&'a mut [E]>,
}

// SAFETY: `unfinished` stands for a `&mut [E]`, and both elements and buffers are `Send` and `Sync`.
unsafe impl<E: Element, C: Context> Send for BorrowedMut<'_, E, C> {}
// SAFETY: as above.
unsafe impl<E: Element, C: Context> Sync for BorrowedMut<'_, E, C> {}

impl<E: Element, C: Context> Buffer<E, C> {
    /// A buffer that reads `values` where they are. A context that cannot work in outside host memory,
    /// such as a GPU, takes a copy.
    ///
    /// # Errors
    /// If a copy is needed, and fails.
    pub fn borrow_slice<'a>(context: &C, values: &'a [E]) -> Result<Borrowed<'a, E, C>> {
        // SAFETY: the buffer can be reached only through the `Borrowed`, which holds the borrow of `values`.
        let buffer = unsafe { Self::over_host(context, NonNull::from(values), Access::ReadOnly, None) }?;
        Ok(Borrowed { buffer, slice: PhantomData })
    }

    /// A buffer that reads and writes `values` where they are. A context that cannot work in outside
    /// host memory takes a copy, and copies it back when the result is finished or dropped.
    ///
    /// # Errors
    /// If a copy is needed, and fails.
    pub fn borrow_slice_mut<'a>(context: &C, values: &'a mut [E]) -> Result<BorrowedMut<'a, E, C>> {
        let elements = NonNull::from(values);
        // SAFETY: the buffer can be reached only through the `BorrowedMut`, which holds the borrow of `values`.
        let buffer = unsafe { Self::over_host(context, elements, Access::ReadWrite, None) }?;
        Ok(BorrowedMut { buffer, unfinished: Some(elements), slice: PhantomData })
    }
}

impl<E: Element, C: Context> BorrowedMut<'_, E, C> {
    /// As [`Buffer::write`].
    ///
    /// # Errors
    /// If the elements lie past the end.
    pub fn write(&mut self, offset: usize, host: &[E]) -> Result<()> {
        self.buffer.write(offset, host)
    }

    /// As [`Buffer::copy_from`].
    ///
    /// # Errors
    /// If the elements lie past the end of either buffer, or the contexts differ.
    pub fn copy_from(&mut self, to: usize, source: &Buffer<E, C>, from: usize, len: usize) -> Result<()> {
        self.buffer.copy_from(to, source, from, len)
    }

    /// Ends the borrow, with the results in the slice. Dropping does the same, but cannot report a fault.
    ///
    /// # Errors
    /// If the results had to be copied back, and that or earlier work on the device failed.
    pub fn finish(mut self) -> Result<()> {
        self.copy_back()
    }

    fn copy_back(&mut self) -> Result<()> {
        match self.unfinished.take() {
            // SAFETY: the slice is still borrowed, and a buffer that borrows nothing does not point to it.
            Some(mut slice) if self.buffer.borrowed().is_none() => self.buffer.read(0, unsafe { slice.as_mut() }),
            _ => Ok(()),
        }
    }
}

impl<E: Element, C: Context> Drop for BorrowedMut<'_, E, C> {
    fn drop(&mut self) {
        // `finish` is for callers who want to hear of a fault.
        let _ = self.copy_back();
    }
}

macro_rules! readable {
    ($borrowed:ident) => {
        impl<E: Element, C: Context> Deref for $borrowed<'_, E, C> {
            type Target = Buffer<E, C>;

            fn deref(&self) -> &Buffer<E, C> {
                &self.buffer
            }
        }

        impl<T: Scalar, C: Context> sealed::Read<Buffer<T, C>> for $borrowed<'_, T, C> {
            fn buffer(&self) -> &Buffer<T, C> {
                &self.buffer
            }
        }

        impl<T: Scalar, C: Context> Data for $borrowed<'_, T, C> {
            type Scalar = T;
            type Context = C;
        }
    };
}

readable!(Borrowed);
readable!(BorrowedMut);

impl<T: Scalar, C: Context> sealed::Write for BorrowedMut<'_, T, C> {
    fn buffer_mut(&mut self, _: sealed::Inside) -> &mut Buffer<T, C> {
        &mut self.buffer
    }
}
