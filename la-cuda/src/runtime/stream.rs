//! A stream, and the pool from which it allocates.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::{DriverError, result, sys};
use la_core::backend::Meter;
use la_core::{Error, Result};

use super::blas::Blas;
use super::owners::Retired;
use super::staging::Staging;
use super::{Device, During, lock};

/// So many freed arrays, of at most so many bytes, are kept for a request of the same size. Even
/// the pool takes a microsecond or two, which a small call would spend before its first launch.
const SPARES: usize = 16;
const LARGEST_SPARE: usize = 16 << 20;

/// All work of one context runs in order on this stream, so buffers need no tracking.
pub(crate) struct Stream {
    pub(crate) meter: Meter,
    pub(super) staging: Mutex<Staging>,
    pub(super) blas: Mutex<Option<Blas>>,
    /// The owners of borrowed memory that queued work may still use, oldest first.
    pub(super) retired: Mutex<VecDeque<Retired>>,
    device: &'static Device,
    pub(super) raw: sys::CUstream,
    /// It is null on a device that has no pools. Freeing then waits for the stream, so spares of any size are kept.
    pool: sys::CUmemoryPool,
    /// Addresses and sizes, oldest first.
    spares: Mutex<VecDeque<(sys::CUdeviceptr, usize)>>,
    allocated: AtomicUsize,
    peak: AtomicUsize,
}

// SAFETY: the driver lets any thread use a stream or a pool; the rest is atomic or locked.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    pub(crate) fn new(device: &'static Device) -> Result<Self> {
        const OPERATION: &str = "creating a stream";
        device.bind()?;
        let mut stream = Self {
            meter: Meter::default(),
            staging: Mutex::default(),
            blas: Mutex::default(),
            retired: Mutex::default(),
            device,
            raw: result::stream::create(result::stream::StreamKind::NonBlocking).during(OPERATION)?,
            pool: std::ptr::null_mut(),
            spares: Mutex::default(),
            allocated: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
        };
        if !device.has_pools {
            return Ok(stream);
        }
        // SAFETY: zero is a value of every field of the properties, and the pointers are to live
        // values of the types that the driver expects.
        unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            properties.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
            properties.location.id = device.info.ordinal as i32;
            stream.pool = result::mem_pool::create(&properties).during(OPERATION)?;
            // The pool keeps what is freed, so that a repeated call maps no memory.
            let mut keep = u64::MAX;
            let attribute = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            result::mem_pool::set_attribute(stream.pool, attribute, (&raw mut keep).cast()).during(OPERATION)?;
        }
        Ok(stream)
    }

    pub(crate) fn device(&self) -> &'static Device {
        self.device
    }

    /// The driver's handle, with the device bound to the calling thread.
    pub(super) fn bound(&self) -> Result<sys::CUstream> {
        self.device.bind()?;
        Ok(self.raw)
    }

    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        unsafe { result::stream::synchronize(self.bound()?) }.during("waiting for the GPU")
    }

    pub(crate) fn peak_bytes(&self) -> usize {
        self.peak.load(Relaxed)
    }

    pub(super) fn allocate(&self, bytes: usize) -> Result<sys::CUdeviceptr> {
        let address = self.take_spare(bytes).map_or_else(|| self.take_from_pool(bytes), Ok)?;
        self.peak.fetch_max(self.allocated.fetch_add(bytes, Relaxed) + bytes, Relaxed);
        Ok(address)
    }

    fn take_spare(&self, bytes: usize) -> Option<sys::CUdeviceptr> {
        let mut spares = lock(&self.spares);
        let at = spares.iter().rposition(|spare| spare.1 == bytes)?;
        Some(spares.remove(at)?.0)
    }

    fn take_from_pool(&self, bytes: usize) -> Result<sys::CUdeviceptr> {
        const EXHAUSTED: DriverError = DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY);
        let exhausted = Error::allocation::<u8>("cuda", bytes);
        if bytes > self.device.info.memory {
            return Err(exhausted);
        }
        let stream = self.bound()?;
        // SAFETY: the pool and the stream live as long as `self`, and the device is bound.
        let attempt = || unsafe {
            if self.pool.is_null() {
                result::malloc_sync(bytes)
            } else {
                result::mem_pool::alloc_async(self.pool, bytes, stream)
            }
        };
        let mut outcome = attempt();
        if outcome == Err(EXHAUSTED) {
            self.release_unused()?;
            outcome = attempt();
        }
        if outcome == Err(EXHAUSTED) {
            self.release_unused()?;
            return Err(exhausted);
        }
        outcome.during("allocating")
    }

    /// Returns all but the newest `kept` spares to the pool.
    fn trim_spares(&self, kept: usize) -> Result<()> {
        let mut spares = lock(&self.spares);
        let excess = spares.len().saturating_sub(kept);
        // SAFETY: a spare is an allocation that nothing else refers to.
        spares.drain(..excess).try_for_each(|(address, _)| unsafe { self.return_to_pool(address) })
    }

    /// # Safety
    /// `address` came from the pool, and is not used again.
    unsafe fn return_to_pool(&self, address: sys::CUdeviceptr) -> Result<()> {
        if self.pool.is_null() {
            self.synchronize()?;
            // SAFETY: by the caller's promise, and no queued work is left.
            return unsafe { result::free_sync(address) }.during("freeing");
        }
        // SAFETY: by the caller's promise.
        unsafe { result::free_async(address, self.bound()?) }.during("freeing")
    }

    fn release_unused(&self) -> Result<()> {
        self.trim_spares(0)?;
        self.synchronize()?;
        if self.pool.is_null() {
            return Ok(());
        }
        // SAFETY: the pool lives as long as `self`.
        unsafe { result::mem_pool::trim_to(self.pool, 0) }.during("releasing memory")
    }

    /// Frees once the work queued so far is done.
    ///
    /// # Safety
    /// `address` and `bytes` are those of one call to [`allocate`](Self::allocate), and are not used again.
    pub(super) unsafe fn free(&self, address: sys::CUdeviceptr, bytes: usize) -> Result<()> {
        self.allocated.fetch_sub(bytes, Relaxed);
        if bytes > LARGEST_SPARE && !self.pool.is_null() {
            // SAFETY: by the caller's promise.
            return unsafe { self.return_to_pool(address) };
        }
        lock(&self.spares).push_back((address, bytes));
        self.trim_spares(SPARES)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Err(error) = self.trim_spares(0).and(self.synchronize()) {
            log::warn!("closing a CUDA context: {error}");
        }
        *lock(&self.blas) = None;
        // SAFETY: every array holds the stream, so none is left, and no work is pending.
        unsafe {
            if !self.pool.is_null() {
                let _ = result::mem_pool::destroy(self.pool);
            }
            let _ = result::stream::destroy(self.raw);
        }
    }
}
