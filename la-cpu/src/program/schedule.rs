//! Feeds workers through tiles, on one thread of a launch.
//!
//! With a main loop there are three tiles. The prologue runs on a full tile of new workers, which
//! wait there until a slot of the running tile falls free. Finished workers collect in a third
//! tile for the epilogue. So every part runs at full width, however uneven the workers are.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use la_core::program::build::Slices;
use la_core::program::ir::{Cell, Number};
use pulp::Arch;

use super::access::Extent;
use super::bytecode::{Bytecode, Register};
use super::execute::execute;
use super::tile::{Real, Tile};

/// Rounds of the main loop between two looks at progress and cancellation.
const ROUNDS_PER_POLL: usize = 64;

/// One launch, shared by its threads.
pub(super) struct Job<'a, T> {
    pub arch: Arch,
    pub code: &'a Bytecode,
    pub shared: Vec<Number<T>>,
    pub extents: Vec<Extent>,
    /// The address of each bound array, and how it is divided.
    pub bound: Vec<Option<(usize, Slices)>>,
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
        // SAFETY: `admit` gives each worker the addresses of its own slices, and they move with it.
        let run = |tile: &mut Tile<'_, T>, part| unsafe { execute(self.arch, tile, part, &self.extents) };
        let Some(flag) = self.code.interface.running else {
            while self.admit(&mut fresh, &mut claimed, shares) {
                run(&mut fresh, 0);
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
                        run(&mut leaving, 2);
                        leaving.resize(0);
                    }
                }
                if more && fresh.count() == 0 {
                    more = self.admit(&mut fresh, &mut claimed, shares);
                    if more {
                        run(&mut fresh, 0);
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
            run(&mut running, 1);
        }
        if leaving.count() > 0 {
            run(&mut leaving, 2);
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
        let by_lane = Slices::counting(1, 0);
        let by_item = Slices::counting(0, 1);
        for (register, slices) in [(interface.lane, by_lane), (interface.item, by_item)] {
            if let Some(register) = register {
                positions(&mut tile.row(register)[..count], first, job.items, &slices, 0, 1);
            }
        }
        for (array, &register) in interface.arrays.iter().enumerate() {
            let Extent { cell, len, .. } = job.extents[array];
            let Some((address, slices)) = &job.bound[array] else {
                for row in 0..len {
                    let at = register.at + (row * job.code.stride) as u32;
                    tile.row::<u64>(Register { at, step: 1 })[..count].fill(0);
                }
                continue;
            };
            let size = match cell {
                Cell::Real => size_of::<T>(),
                Cell::I32 | Cell::U32 => 4,
                Cell::I64 => 8,
            };
            let step = positions(&mut tile.row(register)[..count], first, job.items, slices, *address, size);
            tile.consecutive[array] = step == Some(1);
        }
    }
}

/// Sets each slot to `origin + size·start` for consecutive workers' slices. Returns the distance
/// from one start to the next, if it is constant.
#[inline(always)]
fn positions(
    slots: &mut [u64],
    first: usize,
    items: usize,
    slices: &Slices,
    origin: usize,
    size: usize,
) -> Option<usize> {
    let (lane, mut item) = (first / items, first % items);
    let step = match slices.repeat {
        1 if items == 1 => Some(slices.lane_stride),
        1 if slices.lane_stride == items * slices.item_stride => Some(slices.item_stride),
        _ => (item + slots.len() <= items).then_some(slices.item_stride),
    };
    if let Some(step) = step {
        count_up(slots, origin + size * slices.start(lane, item), size * step);
        return Some(step);
    }
    let (mut lane_start, mut phase) = (slices.start(lane, 0), lane % slices.repeat);
    for slot in slots {
        *slot = (origin + size * (lane_start + item * slices.item_stride)) as u64;
        item += 1;
        if item == items {
            (item, phase) = (0, phase + 1);
            if phase == slices.repeat {
                (phase, lane_start) = (0, lane_start + slices.lane_stride);
            }
        }
    }
    None
}
