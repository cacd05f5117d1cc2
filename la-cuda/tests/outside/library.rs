//! A stand-in for another GPU library, on the driver alone. A `Cuda` must be in use on the calling thread.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

use cudarc::driver::{result, sys};
use la_core::{Access, Buffer, Result};
use la_cuda::{Cuda, CudaStream};

/// Device memory that is freed with its last clone.
#[derive(Clone)]
pub struct Tensor(Arc<Allocation>);

struct Allocation {
    address: u64,
    len: usize,
}

impl Tensor {
    pub fn new(values: &[f32]) -> Self {
        // SAFETY: the allocation has room for the values.
        let address = unsafe {
            let address = result::malloc_sync(size_of_val(values)).unwrap();
            result::memcpy_htod_sync(address, values).unwrap();
            address
        };
        result::ctx::synchronize().unwrap();
        Self(Arc::new(Allocation { address, len: values.len() }))
    }

    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// The values, once all streams are idle.
    pub fn to_vec(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.0.len];
        result::ctx::synchronize().unwrap();
        // SAFETY: the allocation holds that many floats.
        unsafe { result::memcpy_dtoh_sync(&mut values, self.address()) }.unwrap();
        values
    }

    /// A buffer over the elements from `first` on.
    pub fn lend(&self, cuda: &Cuda, first: usize, access: Access) -> Result<Buffer<f32, Cuda>> {
        // SAFETY: the clone keeps the memory alive, and the tests order their streams.
        unsafe { cuda.borrow_address(self.address() + 4 * first as u64, self.0.len - first, access, self.clone()) }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: this is the last reference to the memory.
        unsafe { result::free_sync(self.address) }.unwrap();
    }
}

/// A stream that synchronises with no other.
pub struct Stream(sys::CUstream);

impl Stream {
    pub fn new() -> Self {
        Self(result::stream::create(result::stream::StreamKind::NonBlocking).unwrap())
    }

    pub fn handle(&self) -> CudaStream<'_> {
        // SAFETY: the stream is in the primary context, and lives as long as the borrow.
        unsafe { CudaStream::from_raw(self.0 as usize) }
    }

    /// Queues the filling of `len` floats.
    ///
    /// # Safety
    /// They stay allocated until it is done.
    pub unsafe fn fill(&self, address: u64, len: usize, value: f32) {
        // SAFETY: by the caller's promise.
        unsafe { sys::cuMemsetD32Async(address, value.to_bits(), len, self.0) }.result().unwrap();
    }

    /// Queues a copy that fills `to`.
    ///
    /// # Safety
    /// As many floats at `from` stay allocated until it is done, and so does `to`.
    pub unsafe fn copy(&self, to: &Tensor, from: u64) {
        // SAFETY: by the caller's promise.
        unsafe { result::memcpy_dtod_async(to.address(), from, 4 * to.0.len, self.0) }.unwrap();
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is not used again. The driver lets its queued work end.
        unsafe { result::stream::destroy(self.0) }.unwrap();
    }
}

/// Queues a call of `work`, which must not use CUDA. The stream's later work waits for it.
pub fn call_from(stream: CudaStream<'_>, work: impl FnOnce() + Send + 'static) {
    type Work = Box<dyn FnOnce() + Send>;

    unsafe extern "C" fn call(work: *mut c_void) {
        // SAFETY: this is the box that was leaked below, and the driver calls once.
        let work = unsafe { Box::from_raw(work.cast::<Work>()) };
        work();
    }

    let work = Box::into_raw(Box::<Work>::new(Box::new(work)));
    // SAFETY: the stream is valid, and `call` takes such a pointer.
    unsafe { result::stream::launch_host_function(stream.as_raw() as sys::CUstream, call, work.cast()) }.unwrap();
}

/// Holds a stream up, so that work on another gets ahead of it unless that work waits.
///
/// Correct ordering passes whatever the delay. The delay only exposes ordering that is missing.
pub fn stall(stream: CudaStream<'_>) {
    call_from(stream, || std::thread::sleep(Duration::from_millis(200)));
}
