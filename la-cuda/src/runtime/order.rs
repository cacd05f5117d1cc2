//! Ordering a context's work against another stream's.

use std::marker::PhantomData;

use cudarc::driver::sys;
use la_core::Result;

use super::Event;
use crate::Cuda;

/// The handle of a CUDA stream that is valid for `'a`: a context's [own](Cuda::stream), or another library's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CudaStream<'a> {
    handle: usize,
    stream: PhantomData<&'a ()>,
}

impl CudaStream<'_> {
    /// `CU_STREAM_PER_THREAD`.
    const PER_THREAD: usize = 2;

    /// The stream with this `CUstream` or `cudaStream_t`, which is also the number that DLPack passes.
    ///
    /// 0 and 1 are the legacy default stream, and 2 is the calling thread's default stream.
    ///
    /// # Safety
    /// `handle` is one of those three, or a stream that is not destroyed while the result or a
    /// [`Loan`](crate::Loan) to it is in use. The stream belongs to its device's primary context, as
    /// those of the CUDA runtime, PyTorch, CuPy and JAX do.
    pub unsafe fn from_raw(handle: usize) -> Self {
        Self { handle, stream: PhantomData }
    }

    /// The `CUstream`, as a number.
    pub fn as_raw(self) -> usize {
        self.handle
    }

    /// Whether the handle means another stream on each thread.
    pub(crate) fn is_per_thread(self) -> bool {
        self.handle == Self::PER_THREAD
    }

    fn driver_handle(self) -> sys::CUstream {
        std::ptr::with_exposed_provenance_mut(self.handle)
    }
}

impl Cuda {
    /// The stream on which this context queues all its work. It does not synchronise with the default stream.
    pub fn stream(&self) -> CudaStream<'_> {
        CudaStream { handle: self.0.raw.expose_provenance(), stream: PhantomData }
    }

    /// Makes this context's later work wait for what is queued on `other` so far. The host does not wait.
    ///
    /// # Errors
    /// If `other` is on another device, or the device has had a fault.
    pub fn wait_for(&self, other: CudaStream<'_>) -> Result<()> {
        // SAFETY: a `CudaStream` is valid, and ours lives as long as `self`.
        unsafe { Event::order(self.0.device(), other.driver_handle(), self.0.raw) }
    }

    /// Makes the later work of `other` wait for what this context has queued so far. The host does not wait.
    ///
    /// # Errors
    /// If the device has had a fault.
    pub fn signal(&self, other: CudaStream<'_>) -> Result<()> {
        // SAFETY: a `CudaStream` is valid, and ours lives as long as `self`.
        unsafe { Event::order(self.0.device(), self.0.raw, other.driver_handle()) }
    }
}
