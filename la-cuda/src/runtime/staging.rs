//! Transfers through rings of pinned host buffers.
//!
//! A thread fills or drains one buffer of its ring while the device copies another, and an upload
//! returns without waiting for earlier kernels. One thread cannot keep the bus busy, so a large
//! transfer is cut into a part for each of several.

use std::ptr::NonNull;
use std::sync::{LazyLock, Mutex};
use std::thread;

use cudarc::driver::{result, sys};
use la_core::{Element, Error, Result};

use super::{During, Event, Stream, lock};
use crate::Cuda;

const SLOTS: usize = 4;
const SLOT_BYTES: usize = 1 << 20;
const MAX_THREADS: usize = 8;
/// The least that repays starting a thread.
const BYTES_PER_THREAD: usize = 2 << 20;

pub(super) type Staging = [Ring; MAX_THREADS];

#[derive(Default)]
pub(super) struct Ring {
    slots: Vec<Slot>,
    next: usize,
}

struct Slot {
    memory: NonNull<u8>,
    /// Follows the last queued use of `memory`.
    used: Event,
}

// SAFETY: the slot owns its memory, and the driver lets any thread use an event.
unsafe impl Send for Slot {}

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

impl Ring {
    /// Slot `index`, counted round the ring. Slots are made when first needed, in order.
    fn slot(&mut self, stream: &Stream, index: usize) -> Result<&mut Slot> {
        while self.slots.len() <= index % SLOTS {
            self.slots.push(Slot::new(stream)?);
        }
        Ok(&mut self.slots[index % SLOTS])
    }

    /// # Safety
    /// As for [`Stream::upload`].
    unsafe fn upload(&mut self, stream: &Stream, address: sys::CUdeviceptr, host: &[u8]) -> Result<()> {
        let raw = stream.bound()?;
        for (piece, address) in host.chunks(SLOT_BYTES).zip((address..).step_by(SLOT_BYTES)) {
            let index = self.next;
            self.next = (index + 1) % SLOTS;
            let slot = self.slot(stream, index)?;
            let pinned = &mut slot.idle()?[..piece.len()];
            pinned.copy_from_slice(piece);
            // SAFETY: the destination is in range, and the event guards the pinned source.
            unsafe { result::memcpy_htod_async(address, pinned, raw) }.during("uploading")?;
            slot.used.record(stream)?;
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Stream::upload`].
    unsafe fn download(&mut self, stream: &Stream, address: sys::CUdeviceptr, host: &mut [u8]) -> Result<()> {
        let (raw, total, mut queued) = (stream.bound()?, host.len(), 0);
        for (index, piece) in host.chunks_mut(SLOT_BYTES).enumerate() {
            while queued < total.div_ceil(SLOT_BYTES).min(index + SLOTS) {
                let (slot, start) = (self.slot(stream, queued)?, queued * SLOT_BYTES);
                let (pinned, bytes) = (slot.memory.as_ptr().cast(), SLOT_BYTES.min(total - start));
                // SAFETY: the source is in range; the stream orders this after the slot's earlier
                // uses, and the event guards it from the host.
                unsafe { sys::cuMemcpyDtoHAsync_v2(pinned, address + start as u64, bytes, raw) }
                    .during("downloading")?;
                slot.used.record(stream)?;
                queued += 1;
            }
            piece.copy_from_slice(&self.slot(stream, index)?.idle()?[..piece.len()]);
        }
        Ok(())
    }
}

/// The length of the parts of a transfer, which makes at most [`MAX_THREADS`] of them.
fn part_len(bytes: usize) -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
    bytes.div_ceil((bytes / BYTES_PER_THREAD).clamp(1, *THREADS)).max(1).next_multiple_of(4096)
}

impl Stream {
    /// # Safety
    /// `host.len()` bytes from `address` on belong to a live allocation of this stream.
    pub(super) unsafe fn upload(&self, address: sys::CUdeviceptr, host: &[u8]) -> Result<()> {
        let len = part_len(host.len());
        // SAFETY: each part lies within the caller's range.
        self.each_part(host.chunks(len), |ring, index, part| unsafe {
            ring.upload(self, address + (index * len) as u64, part)
        })
    }

    /// # Safety
    /// As for [`upload`](Self::upload).
    pub(super) unsafe fn download(&self, address: sys::CUdeviceptr, host: &mut [u8]) -> Result<()> {
        let len = part_len(host.len());
        // SAFETY: each part lies within the caller's range.
        self.each_part(host.chunks_mut(len), |ring, index, part| unsafe {
            ring.download(self, address + (index * len) as u64, part)
        })
    }

    /// Gives each part a ring and a thread. A pool's thread would not do: while it waited here with
    /// the lock, it could take up another task that wants the lock.
    fn each_part<P>(
        &self,
        parts: impl ExactSizeIterator<Item = P> + Send,
        transfer: impl Fn(&mut Ring, usize, P) -> Result<()> + Sync,
    ) -> Result<()> {
        let (mut rings, count) = (lock(&self.staging), parts.len());
        let queue = Mutex::new(rings.iter_mut().zip(parts).enumerate());
        let work = || {
            std::iter::from_fn(|| lock(&queue).next()).try_for_each(|(index, (ring, part))| transfer(ring, index, part))
        };
        thread::scope(|scope| {
            // If a thread does not start, the others take its part.
            let helpers: Vec<_> = (1..count).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
            helpers.into_iter().fold(work(), |outcome, helper| {
                outcome.and(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })
    }
}

impl Cuda {
    /// Returns the one value that the kernels queued by `launch` store at the address it is given.
    ///
    /// The address is pinned host memory, which saves a copy. `launch` must make no transfer.
    pub(crate) fn read_back<E: Element>(&self, launch: impl FnOnce(u64) -> Result<()>) -> Result<E> {
        let mut rings = lock(&self.0.staging);
        let slot = rings[0].slot(&self.0, 0)?;
        let launched = launch(slot.memory.as_ptr() as u64);
        slot.used.record(&self.0)?;
        launched?;
        Ok(bytemuck::pod_read_unaligned(&slot.idle()?[..size_of::<E>()]))
    }
}
