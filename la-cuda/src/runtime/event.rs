//! Marks in a stream.

use std::time::Duration;

use cudarc::driver::{result, sys};
use la_core::Result;

use super::libraries::driver_library;
use super::search::function;
use super::{Device, During, Stream};

pub(crate) struct Event(sys::CUevent);

impl Event {
    pub(crate) fn timed(device: &Device) -> Result<Self> {
        Self::new(device, sys::CUevent_flags::CU_EVENT_DEFAULT)
    }

    pub(super) fn untimed(device: &Device) -> Result<Self> {
        Self::new(device, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    fn new(device: &Device, flags: sys::CUevent_flags) -> Result<Self> {
        device.bind()?;
        result::event::create(flags).map(Self).during("creating an event")
    }

    pub(crate) fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: both handles are alive.
        unsafe { result::event::record(self.0, stream.bound()?) }.during("recording an event")
    }

    /// Whether the work queued before the last `record` is known to have ended. The device must be bound.
    pub(super) fn has_passed(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { result::event::query(self.0) }.is_ok()
    }

    /// Makes work that is queued on `later` from now on wait for what is queued on `earlier` so far.
    ///
    /// # Safety
    /// Both are live streams, or the driver's names for default streams.
    pub(super) unsafe fn order(device: &Device, earlier: sys::CUstream, later: sys::CUstream) -> Result<()> {
        const OPERATION: &str = "ordering two streams";
        let event = Self::untimed(device)?;
        // SAFETY: making the event bound the device, and the caller vouches for the streams. The wait
        // does not need the event to live on.
        unsafe {
            result::event::record(event.0, earlier).during(OPERATION)?;
            result::stream::wait_event(later, event.0, sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT).during(OPERATION)
        }
    }

    /// Waits for the work queued before the last `record`, if there was one.
    pub(super) fn wait(&self) -> Result<()> {
        // SAFETY: the event is alive.
        unsafe { result::event::synchronize(self.0) }.during("waiting for the GPU")
    }

    pub(crate) fn since(&self, start: &Self) -> Result<Duration> {
        // cudarc would ask for the `_v2` symbol, which drivers before CUDA 12.8 lack.
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
        const OPERATION: &str = "reading the GPU's clock";
        self.wait()?;
        let mut milliseconds = 0.0;
        // SAFETY: the driver is loaded, `Elapsed` is this symbol's signature, and both events are alive.
        unsafe {
            let elapsed = function::<Elapsed>(driver_library()?, "cuEventElapsedTime")
                .map_err(|error| la_core::Error::device(OPERATION, format!("the driver {error}")))?;
            elapsed(&mut milliseconds, start.0, self.0).during(OPERATION)?;
        }
        Ok(Duration::from_secs_f32(milliseconds.max(0.0) / 1e3))
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is alive, and the driver defers this until it has passed.
        let _ = unsafe { result::event::destroy(self.0) };
    }
}
