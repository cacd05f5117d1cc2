//! Transfers through a ring of pinned host buffers.
//!
//! The host fills or drains one buffer while the device copies another, and an upload returns
//! without waiting for earlier kernels.

use std::ptr::NonNull;

use cudarc::driver::{result, sys};
use la_core::{Element, Error, Result};

use super::{During, Event, Stream, lock};
use crate::Cuda;

const SLOTS: usize = 4;
const SLOT_BYTES: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Staging {
    slots: Vec<Slot>,
    next: usize,
}

struct Slot {
    memory: NonNull<u8>,
    /// Follows the last queued use of `memory`.
    used: Event,
}

impl Slot {
    fn new(stream: &Stream) -> Result<Self> {
        let used = Event::untimed(stream.device())?;
        // SAFETY: the device is bound, and the fresh allocation holds `SLOT_BYTES`.
        let memory = unsafe {
            let memory = result::malloc_host(SLOT_BYTES, sys::CU_MEMHOSTALLOC_DEVICEMAP).ok();
            let memory = memory.and_then(|memory| NonNull::new(memory.cast::<u8>()));
            memory.inspect(|memory| memory.write_bytes(0, SLOT_BYTES))
        };
        Ok(Self { memory: memory.ok_or(Error::allocation::<u8>("pinned host", SLOT_BYTES))?, used })
    }

    /// The memory, once the device has finished with it.
    fn idle(&mut self) -> Result<&mut [u8]> {
        self.used.wait()?;
        // SAFETY: the slot owns these initialised bytes, and no queued work touches them.
        Ok(unsafe { std::slice::from_raw_parts_mut(self.memory.as_ptr(), SLOT_BYTES) })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: the memory came from `malloc_host`, and the stream was drained before this.
        let _ = unsafe { result::free_host(self.memory.as_ptr().cast()) };
    }
}

impl Staging {
    /// Slot `index`, counted round the ring. Slots are made when first needed, in order.
    fn slot(&mut self, stream: &Stream, index: usize) -> Result<&mut Slot> {
        while self.slots.len() <= index % SLOTS {
            self.slots.push(Slot::new(stream)?);
        }
        Ok(&mut self.slots[index % SLOTS])
    }
}

impl Stream {
    /// # Safety
    /// `host.len()` bytes from `address` on belong to a live allocation of this stream.
    pub(super) unsafe fn upload(&self, address: sys::CUdeviceptr, host: &[u8]) -> Result<()> {
        let (mut staging, stream) = (lock(&self.staging), self.bound()?);
        for (piece, address) in host.chunks(SLOT_BYTES).zip((address..).step_by(SLOT_BYTES)) {
            let index = staging.next;
            staging.next = (index + 1) % SLOTS;
            let slot = staging.slot(self, index)?;
            let pinned = &mut slot.idle()?[..piece.len()];
            pinned.copy_from_slice(piece);
            // SAFETY: the destination is in range, and the event guards the pinned source.
            unsafe { result::memcpy_htod_async(address, pinned, stream) }.during("uploading")?;
            slot.used.record(self)?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(super) unsafe fn download(&self, address: sys::CUdeviceptr, host: &mut [u8]) -> Result<()> {
        let (mut staging, stream) = (lock(&self.staging), self.bound()?);
        let (total, mut queued) = (host.len(), 0);
        for (index, piece) in host.chunks_mut(SLOT_BYTES).enumerate() {
            while queued < total.div_ceil(SLOT_BYTES).min(index + SLOTS) {
                let (slot, start) = (staging.slot(self, queued)?, queued * SLOT_BYTES);
                let (pinned, bytes) = (slot.memory.as_ptr().cast(), SLOT_BYTES.min(total - start));
                // SAFETY: the source is in range; the stream orders this after the slot's earlier
                // uses, and the event guards it from the host.
                unsafe { sys::cuMemcpyDtoHAsync_v2(pinned, address + start as u64, bytes, stream) }
                    .during("downloading")?;
                slot.used.record(self)?;
                queued += 1;
            }
            piece.copy_from_slice(&staging.slot(self, index)?.idle()?[..piece.len()]);
        }
        Ok(())
    }
}

impl Cuda {
    /// Returns the one value that the kernels queued by `launch` store at the address it is given.
    ///
    /// The address is pinned host memory, which saves a copy. `launch` must make no transfer.
    pub(crate) fn read_back<E: Element>(&self, launch: impl FnOnce(u64) -> Result<()>) -> Result<E> {
        let mut staging = lock(&self.0.staging);
        let slot = staging.slot(&self.0, 0)?;
        let launched = launch(slot.memory.as_ptr() as u64);
        slot.used.record(&self.0)?;
        launched?;
        Ok(bytemuck::pod_read_unaligned(&slot.idle()?[..size_of::<E>()]))
    }
}
