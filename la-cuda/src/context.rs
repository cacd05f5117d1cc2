//! The context: one stream on one device.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use la_core::backend::Meter;
use la_core::{Context, Element, Result};

use crate::runtime::{Device, DeviceArray, DeviceInfo, Event, Nvrtc, Stream};

/// One NVIDIA GPU, with a stream and a memory pool of its own.
///
/// Calls queue their work and return; reading a result waits for it. Threads may share a context.
///
/// ```
/// use manylane::prelude::*;
///
/// match Cuda::new(0) {
///     Ok(cuda) => println!("{} with {} bytes free", cuda.info().name, cuda.free_memory()?),
///     Err(missing) => println!("{missing}"),
/// }
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone)]
pub struct Cuda(pub(crate) Arc<Stream>);

impl Cuda {
    /// Opens the device with this ordinal.
    ///
    /// The error is [`Unavailable`](la_core::Error::Unavailable), naming what is missing, if there is
    /// no driver, device or NVRTC, or they do not fit each other.
    pub fn new(ordinal: usize) -> Result<Self> {
        Ok(Self(Arc::new(Stream::new(Device::open(ordinal)?)?)))
    }

    /// The number of visible devices, or the error that [`new`](Self::new) would give for all of them.
    pub fn count() -> Result<usize> {
        let (count, driver) = Device::survey()?;
        Nvrtc::check_for(driver)?;
        Ok(count)
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        &self.0.device().info
    }

    /// The bytes of device memory that no process or context holds.
    pub fn free_memory(&self) -> Result<usize> {
        self.0.device().free_memory()
    }

    /// The most bytes that this context has had allocated at once, since it was opened.
    pub fn peak_memory(&self) -> usize {
        self.0.peak_bytes()
    }

    /// Runs `work`, and measures on the device's clock how long the work that it queues takes.
    ///
    /// What other threads queue on this context meanwhile counts too.
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> Result<(R, Duration)> {
        let (start, stop) = (Event::timed(self.0.device())?, Event::timed(self.0.device())?);
        start.record(&self.0)?;
        let output = work();
        stop.record(&self.0)?;
        Ok((output, stop.since(&start)?))
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Cuda").field(self.info()).finish()
    }
}

impl Context for Cuda {
    type Storage<E: Element> = DeviceArray<E>;

    fn name(&self) -> &'static str {
        "cuda"
    }

    fn meter(&self) -> &Meter {
        &self.0.meter
    }

    fn allocate<E: Element>(&self, len: usize) -> Result<DeviceArray<E>> {
        let mut array = self.allocate_scratch(len)?;
        array.set_zero()?;
        Ok(array)
    }

    fn allocate_scratch<E: Element>(&self, len: usize) -> Result<DeviceArray<E>> {
        DeviceArray::new(&self.0, len)
    }

    fn storage_len<E: Element>(storage: &DeviceArray<E>) -> usize {
        storage.len()
    }

    fn read<E: Element>(&self, storage: &DeviceArray<E>, offset: usize, host: &mut [E]) -> Result<()> {
        storage.read(offset, host)?;
        self.0.release_owners();
        Ok(())
    }

    fn write<E: Element>(&self, storage: &mut DeviceArray<E>, offset: usize, host: &[E]) -> Result<()> {
        storage.write(offset, host)
    }

    fn copy<E: Element>(
        &self,
        destination: &mut DeviceArray<E>,
        to: usize,
        source: &DeviceArray<E>,
        from: usize,
        len: usize,
    ) -> Result<()> {
        destination.copy_from(to, source, from, len)
    }

    fn owns<E: Element>(&self, storage: &DeviceArray<E>) -> bool {
        storage.is_on(&self.0)
    }

    fn synchronize(&self) -> Result<()> {
        self.0.synchronize()?;
        self.0.release_owners();
        Ok(())
    }
}
