//! Lending a buffer's device memory to another stream.

use std::borrow::Borrow;
use std::fmt;

use la_core::backend::check;
use la_core::{Buffer, Element, Result};

use crate::runtime::address;
use crate::{Cuda, CudaStream};

/// A buffer's device memory, on loan to another stream. See [`Cuda::lend`].
///
/// It holds the buffer as a `B`. When it is dropped or [ended](Self::end), the context first waits for
/// what the other stream has queued by then. Without that wait, the context's next allocation could
/// reuse the memory while the other stream still reads it.
#[must_use = "dropping a loan ends it"]
pub struct Loan<'a, B> {
    lender: Cuda,
    /// The stream to wait for, or `None` for every stream of the device.
    borrower: Option<CudaStream<'a>>,
    /// `None` only while the loan is being consumed.
    holder: Option<B>,
    address: u64,
}

const HELD: &str = "a loan holds its buffer until it is consumed";

impl Cuda {
    /// Lends a buffer's memory to `borrower`, a stream on the same GPU. That stream's later work waits
    /// for what this context has queued so far. Nothing is copied, and the host does not wait.
    ///
    /// `holder` is the buffer, a reference to it, an `Arc` of it, or anything else that keeps it alive.
    /// The borrower may write the memory if nothing else uses the buffer meanwhile, and the buffer does
    /// not itself [borrow](Buffer::borrowed) read-only memory.
    ///
    /// ```no_run
    /// use manylane::prelude::*;
    ///
    /// # let other = Cuda::new(0)?;
    /// # let theirs = other.stream();
    /// # fn launch_their_kernel(_: u64) {}
    /// let cuda = Cuda::new(0)?;
    /// let loan = cuda.lend(Vector::constant(&cuda, 3, 1000, 1.0_f32)?.into_buffer(), theirs)?;
    /// launch_their_kernel(loan.address());
    /// let changed = loan.end()?.to_vec()?;
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the buffer belongs to another context, or the device has had a fault.
    pub fn lend<'a, E: Element, B: Borrow<Buffer<E, Self>>>(
        &self,
        holder: B,
        borrower: CudaStream<'a>,
    ) -> Result<Loan<'a, B>> {
        let buffer: &Buffer<E, Self> = holder.borrow();
        check::context("lend", self, buffer.context())?;
        self.signal(borrower)?;
        // The loan may end on another thread, where a per-thread handle would mean another stream.
        let borrower = (!borrower.is_per_thread()).then_some(borrower);
        Ok(Loan { lender: self.clone(), borrower, address: address(buffer), holder: Some(holder) })
    }
}

impl<B> Loan<'_, B> {
    /// The device address of the first element. It is aligned to 16 bytes, or 0 if there are no elements.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// What holds the buffer.
    pub fn holder(&self) -> &B {
        self.holder.as_ref().expect(HELD)
    }

    /// The same loan, for a borrower who may use other streams too, or destroy this one, as a DLPack
    /// consumer may. Ending it makes the host wait until every stream of the GPU has done its queued work.
    pub fn for_any_stream(mut self) -> Loan<'static, B> {
        Loan { lender: self.lender.clone(), borrower: None, holder: self.holder.take(), address: self.address }
    }

    /// Ends the loan, and gives the holder back. The context's later work sees what the borrower wrote.
    ///
    /// # Errors
    /// If the device has had a fault.
    pub fn end(mut self) -> Result<B> {
        self.wait_for_borrower()?;
        Ok(self.holder.take().expect(HELD))
    }

    fn wait_for_borrower(&self) -> Result<()> {
        match self.borrower {
            Some(borrower) if self.lender.wait_for(borrower).is_ok() => Ok(()),
            _ => self.lender.0.device().synchronize(),
        }
    }
}

impl<B> Drop for Loan<'_, B> {
    fn drop(&mut self) {
        // A fault here is sticky, so the next call reports it.
        if self.holder.is_some()
            && let Err(error) = self.wait_for_borrower()
        {
            log::debug!("{error}");
        }
    }
}

impl<B> fmt::Debug for Loan<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loan").field("address", &format_args!("{:#x}", self.address)).finish_non_exhaustive()
    }
}
