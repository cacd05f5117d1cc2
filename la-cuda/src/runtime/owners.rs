//! Keeping the owner of borrowed memory alive until the device has finished with it.
//!
//! Dropping a buffer must not wait for the device, and the driver's callbacks may not free memory. So an
//! owner waits in a queue beside an event, and a later call on the context drops it.

use std::panic::AssertUnwindSafe;

use cudarc::driver::sys;
use la_core::Result;

use super::{Event, Stream, lock};

/// Whatever keeps some memory valid. It is only ever dropped, so a panic cannot expose a broken state.
pub(super) type Owner = AssertUnwindSafe<Box<dyn Send + Sync>>;

/// The owner of memory that no array refers to any more.
pub(super) struct Retired {
    /// Follows the last work that may use the memory.
    last_use: Event,
    _owner: Owner,
}

impl Stream {
    /// Drops `owner` once the work queued so far has ended.
    pub(super) fn retire(&self, owner: Owner) {
        // Recording under the lock keeps the queue in the order of the stream.
        let mut retired = lock(&self.retired);
        match self.mark_if_busy() {
            Ok(Some(last_use)) => {
                retired.push_back(Retired { last_use, _owner: owner });
                drop(retired);
            }
            idle_or_failed => {
                drop(retired);
                // Without an event, only waiting is safe. If that fails too, a fault has ended the work.
                if let Err(error) = idle_or_failed.map(drop).or_else(|_| self.synchronize()) {
                    log::debug!("{error}");
                }
                drop(owner);
            }
        }
        self.release_owners();
    }

    /// An event after the queued work, or `None` if there is none.
    fn mark_if_busy(&self) -> Result<Option<Event>> {
        // SAFETY: the stream lives as long as `self`.
        if unsafe { sys::cuStreamQuery(self.bound()?) } == sys::CUresult::CUDA_SUCCESS {
            return Ok(None);
        }
        let event = Event::untimed(self.device())?;
        event.record(self)?;
        Ok(Some(event))
    }

    /// Drops the owners whose memory the device has finished with.
    pub(crate) fn release_owners(&self) {
        // An owner's `Drop` is outside code, which may call this context. It runs with no lock held.
        while let Some(finished) = self.take_finished() {
            drop(finished);
        }
    }

    fn take_finished(&self) -> Option<Retired> {
        lock(&self.retired).pop_front_if(|oldest| self.device().bind().is_ok() && oldest.last_use.has_passed())
    }
}
