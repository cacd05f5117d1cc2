//! Feeds workers through tiles, on one thread of a launch.
//!
//! With a main loop there are three tiles. The prologue runs on a full tile of new workers, which
//! wait there until a slot of the running tile falls free. Finished workers collect in a third
//! tile for the epilogue. So every part runs at full width, however uneven the workers are.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use la_core::backend::Slices;
use la_core::program::ir::Number;
use pulp::Arch;

use super::access::Extent;
use super::bytecode::{Bytecode, Cell, Part, Register};
use super::execute::execute;
use super::native::Native;
use super::tile::{Real, Tile};
use crate::simd::prefetch_bytes;

/// Rounds of the main loop between two looks at progress and cancellation.
const ROUNDS_PER_POLL: usize = 64;
/// Slices of up to this many bytes are drawn into the cache while their workers wait for a slot. Otherwise
/// the whole running tile would wait for each newcomer's first reads.
const LONGEST_PREFETCHED: usize = 2048;

/// A buffer that a launch has bound.
pub(super) struct BoundArray {
    pub address: usize,
    pub slices: Slices,
}

/// One launch, shared by its threads.
pub(super) struct Job<'a, T> {
    pub arch: Arch,
    pub code: &'a Bytecode,
    /// The machine code that `code` belongs to, if any.
    pub native: Option<&'a Native>,
    pub shared: Vec<Number<T>>,
    pub extents: Vec<Extent>,
    /// For each array, its buffer, or `None` for scratch.
    pub bound: Vec<Option<BoundArray>>,
    pub workers: usize,
    pub items: usize,
    /// Workers that a thread claims at a time.
    pub share: usize,
    pub finished: AtomicUsize,
    pub cancelled: AtomicBool,
}

impl<T: Real> Job<'_, T> {
    /// Runs each share of workers that `shares` gives the start of.
    ///
    /// # Safety
    /// Every worker's slice of each bound array is valid for the whole call, and those of
    /// outputs are writable and overlap nothing else. No other call is given the same share.
    pub unsafe fn work(&self, shares: &mut dyn Iterator<Item = usize>) {
        let mut fresh = Tile::new(self.code, &self.shared);
        let mut claimed = 0..0;
        let mut frame = self.native.map(|native| (native, native.frame(&self.extents)));
        // SAFETY: `admit` gives each worker the addresses of its own slices, and they move with it.
        // Machine code is made for the instructions of `arch`.
        let mut run = |tile: &mut Tile<'_, T>, part: Part| unsafe {
            let rows = tile.registers::<1>().as_ptr();
            let mut interpret = |instructions| execute(self.arch, tile, instructions, &self.extents);
            match &mut frame {
                Some((native, frame)) => native.run(part, rows, frame, &mut interpret),
                None => interpret(self.code.parts.of(part)),
            }
        };
        let Some(flag) = self.code.interface.running else {
            while self.admit(&mut fresh, &mut claimed, shares) {
                run(&mut fresh, Part::Prologue);
            }
            return;
        };
        let mut running = Tile::new(self.code, &self.shared);
        let mut leaving = Tile::new(self.code, &self.shared);
        let (mut more, mut done) = (true, 0);
        for round in 1_usize.. {
            let mut slot = 0;
            loop {
                let count = running.count();
                let flags = &running.row(flag)[slot..count];
                slot += flags.iter().position(|&flag| !T::holds(flag)).unwrap_or(flags.len());
                if slot == self.code.width.min(self.share) {
                    break;
                }
                if slot < count {
                    leaving.push_finished(&mut running, slot);
                    done += 1;
                    if leaving.count() == self.code.width {
                        run(&mut leaving, Part::Epilogue);
                        leaving.resize(0);
                    }
                }
                if more && fresh.count() == 0 {
                    more = self.admit(&mut fresh, &mut claimed, shares);
                    if more {
                        run(&mut fresh, Part::Prologue);
                    }
                }
                if fresh.count() > 0 {
                    running.take_last(slot, &mut fresh);
                } else if slot < count {
                    running.swap_remove(slot);
                } else {
                    break;
                }
            }
            if running.count() == 0 || (round % ROUNDS_PER_POLL == 0 && !self.report(std::mem::take(&mut done))) {
                break;
            }
            run(&mut running, Part::Round);
        }
        if leaving.count() > 0 {
            run(&mut leaving, Part::Epilogue);
        }
    }

    /// Counts finished workers, and says whether to go on.
    fn report(&self, newly_finished: usize) -> bool {
        self.finished.fetch_add(newly_finished, Ordering::Relaxed);
        !self.cancelled.load(Ordering::Relaxed)
    }

    /// Fills a tile with the next workers, if there are any.
    fn admit(
        &self,
        tile: &mut Tile<'_, T>,
        claimed: &mut Range<usize>,
        shares: &mut dyn Iterator<Item = usize>,
    ) -> bool {
        if claimed.start == claimed.end {
            let without_loop = self.code.interface.running.is_none();
            let finished = if without_loop && claimed.end > 0 { (claimed.end - 1) % self.share + 1 } else { 0 };
            if !self.report(finished) {
                return false;
            }
            let Some(first) = shares.next() else { return false };
            *claimed = first..self.workers.min(first + self.share);
        }
        let count = claimed.len().min(self.code.width);
        self.arch.dispatch(Identify { job: self, tile, first: claimed.start, count });
        claimed.start += count;
        true
    }
}

/// Gives consecutive workers their slots: their indices, their slices and zeroed scratch.
struct Identify<'a, 'b, 'c, T> {
    job: &'a Job<'b, T>,
    tile: &'a mut Tile<'c, T>,
    first: usize,
    count: usize,
}

#[inline(always)]
fn count_up(slots: &mut [u64], start: usize, step: usize) {
    let mut value = start as u64;
    for slot in slots {
        *slot = value;
        value = value.wrapping_add(step as u64);
    }
}

impl<T: Real> pulp::WithSimd for Identify<'_, '_, '_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: pulp::Simd>(self, _: S) {
        let Self { job, tile, first, count } = self;
        let interface = &job.code.interface;
        tile.resize(count);
        tile.row(interface.faulted).fill(T::mask(false));
        let by_lane = Numbering { origin: 0, repeat: 1, lane_step: 1, item_step: 0 };
        let by_item = Numbering { origin: 0, repeat: 1, lane_step: 0, item_step: 1 };
        for (register, numbering) in [(interface.lane, by_lane), (interface.item, by_item)] {
            if let Some(register) = register {
                numbering.fill(&mut tile.row(register)[..count], first, job.items);
            }
        }
        for (array, &register) in interface.arrays.iter().enumerate() {
            let Extent { cell, len, .. } = job.extents[array];
            let Some(BoundArray { address, slices }) = &job.bound[array] else {
                for row in 0..len {
                    tile.row::<u64>(Register::divergent(register.at as usize + row * job.code.stride))[..count].fill(0);
                }
                continue;
            };
            let size = match cell {
                Cell::Real | Cell::MaskWord => size_of::<T>(),
                Cell::MaskByte => 1,
                Cell::I32 | Cell::U32 => 4,
                Cell::I64 => 8,
            };
            let addresses = Numbering {
                origin: address + size * slices.offset,
                repeat: slices.repeat,
                lane_step: size.wrapping_mul(slices.lane_stride),
                item_step: size.wrapping_mul(slices.item_stride),
            };
            let step = addresses.fill(&mut tile.row(register)[..count], first, job.items);
            tile.consecutive[array] = step == Some(size);
            if interface.running.is_some() && step == Some(size * len) && size * len <= LONGEST_PREFETCHED {
                let start = tile.row::<u64>(register)[0] as *const u8;
                prefetch_bytes(start, count * size * len);
            }
        }
    }
}

/// A number for each worker, such as the address of its slice: `origin + (lane / repeat)·lane_step + item·item_step`.
#[derive(Clone, Copy)]
struct Numbering {
    origin: usize,
    repeat: usize,
    lane_step: usize,
    item_step: usize,
}

impl Numbering {
    /// Gives `slots` the numbers of consecutive workers from `first`, with `items` workers to a lane.
    /// Returns the step from one number to the next, if it is constant.
    #[inline(always)]
    fn fill(self, slots: &mut [u64], first: usize, items: usize) -> Option<usize> {
        let Self { origin, repeat, lane_step, item_step } = self;
        let (lane, mut item) = (first / items, first % items);
        let mut lane_start = origin + if repeat == 1 { lane } else { lane / repeat } * lane_step;
        let step = match repeat {
            1 if items == 1 => Some(lane_step),
            1 if lane_step == items * item_step => Some(item_step),
            _ => (item + slots.len() <= items).then_some(item_step),
        };
        if let Some(step) = step {
            count_up(slots, lane_start + item * item_step, step);
            return Some(step);
        }
        let mut repeated = lane % repeat;
        for slot in slots {
            *slot = (lane_start + item * item_step) as u64;
            item += 1;
            if item == items {
                (item, repeated) = (0, repeated + 1);
                if repeated == repeat {
                    (repeated, lane_start) = (0, lane_start.wrapping_add(lane_step));
                }
            }
        }
        None
    }
}
