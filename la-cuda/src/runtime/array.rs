//! Device memory.

use std::fmt;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use cudarc::driver::result;
use la_core::backend::check;
use la_core::{Element, Error, Result};

use super::owners::Owner;
use super::{During, Stream};

/// The storage of a [`Cuda`](crate::Cuda) context: a flat array in device memory.
pub struct DeviceArray<E> {
    stream: Arc<Stream>,
    address: u64,
    len: usize,
    /// What keeps borrowed memory valid, or `None` if the memory is from the stream's pool.
    owner: Option<Owner>,
    element: PhantomData<E>,
}

impl<E: Element> DeviceArray<E> {
    /// The alignment in bytes that kernels take for granted in an array's first element. Those of
    /// dictionaries load four `f32` at a time whenever the width is a multiple of 4.
    pub(crate) const ALIGNMENT: u64 = 16;

    pub(crate) fn new(stream: &Arc<Stream>, len: usize) -> Result<Self> {
        let address = match len.checked_mul(size_of::<E>()) {
            None => return Err(Error::allocation::<E>("cuda", len)),
            Some(0) => 0,
            Some(bytes) => stream.allocate(bytes)?,
        };
        Ok(Self { stream: Arc::clone(stream), address, len, owner: None, element: PhantomData })
    }

    /// An array over outside memory. It keeps `owner` until the work that was queued on it has ended.
    ///
    /// # Safety
    /// The memory is as [`Cuda::borrow_address`](crate::Cuda::borrow_address) requires. Unless it is
    /// aligned to [`ALIGNMENT`](Self::ALIGNMENT), the array is only ever copied from.
    pub(crate) unsafe fn borrowing(
        stream: &Arc<Stream>,
        address: u64,
        len: usize,
        owner: Box<dyn Send + Sync>,
    ) -> Self {
        Self { stream: Arc::clone(stream), address, len, owner: Some(AssertUnwindSafe(owner)), element: PhantomData }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn is_on(&self, stream: &Arc<Stream>) -> bool {
        Arc::ptr_eq(&self.stream, stream)
    }

    /// The device address of element `index`. The first has the [alignment](Self::ALIGNMENT), or is null if there is none.
    pub(crate) fn address(&self, index: usize) -> u64 {
        self.address + (index * size_of::<E>()) as u64
    }

    fn checked_address(&self, operation: &'static str, start: usize, count: usize) -> Result<u64> {
        check::span(operation, "element", start, count, self.len)?;
        Ok(self.address(start))
    }

    pub(crate) fn set_zero(&mut self) -> Result<()> {
        if self.address == 0 {
            return Ok(());
        }
        // SAFETY: these are the array's own bytes, and zero is a value of any `Element`.
        unsafe { result::memset_d8_async(self.address, 0, self.len * size_of::<E>(), self.stream.bound()?) }
            .during("zeroing")
    }

    pub(crate) fn read(&self, offset: usize, host: &mut [E]) -> Result<()> {
        let address = self.checked_address("read", offset, host.len())?;
        // SAFETY: the range was just checked.
        unsafe { self.stream.download(address, bytemuck::cast_slice_mut(host)) }
    }

    pub(crate) fn write(&mut self, offset: usize, host: &[E]) -> Result<()> {
        let address = self.checked_address("write", offset, host.len())?;
        // SAFETY: the range was just checked.
        unsafe { self.stream.upload(address, bytemuck::cast_slice(host)) }
    }

    pub(crate) fn copy_from(&mut self, to: usize, source: &Self, from: usize, len: usize) -> Result<()> {
        let (to, from) = (self.checked_address("copy", to, len)?, source.checked_address("copy", from, len)?);
        if !source.is_on(&self.stream) {
            return Err(Error::context_mismatch("copy"));
        }
        match len * size_of::<E>() {
            0 => Ok(()),
            // SAFETY: both ranges were just checked, and belong to different arrays of one stream.
            bytes => unsafe { result::memcpy_dtod_async(to, from, bytes, self.stream.bound()?) }.during("copying"),
        }
    }
}

impl<E> Drop for DeviceArray<E> {
    fn drop(&mut self) {
        if let Some(owner) = self.owner.take() {
            return self.stream.retire(owner);
        }
        if self.address == 0 {
            return;
        }
        // SAFETY: the array owns this allocation.
        let freed = unsafe { self.stream.free(self.address, self.len * size_of::<E>()) };
        // A fault here is sticky, so the next call reports it.
        if let Err(error) = freed {
            log::debug!("{error}");
        }
    }
}

impl<E> fmt::Debug for DeviceArray<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceArray").field("len", &self.len).finish_non_exhaustive()
    }
}
