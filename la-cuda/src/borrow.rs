//! Buffers over device memory that belongs to someone else.

use la_core::{Access, Buffer, Element, Error, Result};

use crate::{Cuda, DeviceArray};

const OPERATION: &str = "borrow_address";

impl Cuda {
    /// A buffer over `len` elements of this GPU's memory from `address` on, such as a DLPack tensor's.
    ///
    /// Nothing is copied, unless the memory is read-only and not aligned to 16 bytes.
    /// [`Buffer::borrowed`] tells whether it was.
    ///
    /// `owner` is kept until the buffer has let go of the memory and the work queued by then has ended.
    /// Nothing waits for that. If the device is still busy when the buffer is dropped, `owner` is dropped
    /// by a later [`synchronize`](la_core::Context::synchronize), download or borrow on this context,
    /// or when the context closes.
    ///
    /// ```no_run
    /// use manylane::prelude::*;
    /// use manylane::{Access, CudaStream};
    ///
    /// # let (address, tensor, their_handle) = (0, (), 0);
    /// let cuda = Cuda::new(0)?;
    /// // SAFETY: the other library keeps its stream alive.
    /// let theirs = unsafe { CudaStream::from_raw(their_handle) };
    /// cuda.wait_for(theirs)?;
    /// // SAFETY: `tensor` owns 3,000 floats at `address`, and only `theirs` uses them.
    /// let buffer = unsafe { cuda.borrow_address::<f32>(address, 3000, Access::ReadWrite, tensor) }?;
    /// Vector::from_buffer(3, 1000, buffer)?.scale(2.0)?;
    /// cuda.signal(theirs)?;
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Safety
    /// - Until `owner` is dropped, the elements stay allocated and initialised. With
    ///   [`Access::ReadWrite`] they may be written.
    /// - Outside work that writes them, or that reads what this context writes, is ordered against this
    ///   context's work on the buffer. Call [`wait_for`](Self::wait_for) before this function, since it
    ///   may queue a copy, and [`signal`](Self::signal) before the outside work goes on.
    /// - No call that writes this buffer is also given another over the same memory.
    ///
    /// # Errors
    /// If the first or the last byte is not in this GPU's memory, as with a host address or another
    /// GPU's. If writable memory is not aligned to 16 bytes, since writes to a copy would not reach it.
    pub unsafe fn borrow_address<E: Element>(
        &self,
        address: u64,
        len: usize,
        access: Access,
        owner: impl Send + Sync + 'static,
    ) -> Result<Buffer<E, Self>> {
        self.0.release_owners();
        let bytes = len.checked_mul(size_of::<E>());
        if bytes == Some(0) {
            return Buffer::zeros(self, len);
        }
        let last = bytes.and_then(|bytes| address.checked_add(bytes as u64 - 1));
        let last = last.ok_or_else(|| Error::invalid(OPERATION, format!("{len} elements do not fit in memory")))?;
        self.0.device().check_holds(OPERATION, address, last)?;

        let alignment = DeviceArray::<E>::ALIGNMENT;
        let is_aligned = address.is_multiple_of(alignment);
        if !is_aligned && access != Access::ReadOnly {
            let reason = format!("writable memory must be aligned to {alignment} bytes, but is at {address:#x}");
            return Err(Error::invalid(OPERATION, reason));
        }
        // SAFETY: the caller vouches for the memory, and what is not aligned is only copied from.
        let array = unsafe { DeviceArray::borrowing(&self.0, address, len, Box::new(owner)) };
        let buffer = Buffer::from_borrowed_storage(self, array, access)?;
        if is_aligned { Ok(buffer) } else { buffer.try_clone() }
    }
}
