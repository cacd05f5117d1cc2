//! Compiles a lane program to a kernel that runs one worker in each thread.

mod parking;
mod runs;
mod source;

use std::ops::RangeInclusive;

use la_core::{Buffer, Result, ScalarKind};

pub(super) use self::source::{Generated, Target, generate};
use super::Job;
use crate::runtime::{Argument, Divisor, Grid, Kernel, Source};
use crate::{Cuda, DeviceInfo};

const ENTRY: &str = "lane_program";
const BLOCK: usize = 128;
/// Spreads a few workers over all the multiprocessors.
const SMALL_BLOCK: usize = 32;
/// Registers of a thread. Three blocks fit a multiprocessor at up to 168.
const NEARLY_THREE_BLOCKS: RangeInclusive<i32> = 169..=200;
/// What parked variables may take. The rest serves as the cache for spilled registers.
const PERCENT_OF_SHARED_MEMORY: usize = 71;
/// Bounds on the workers of one launch, when they need a workspace, and on that workspace.
const LARGEST_WINDOW: usize = 1 << 22;
const WORKSPACE_WORDS: usize = 1 << 27;
/// The statements that a worker may run in one launch, roughly.
const STATEMENTS_PER_LAUNCH: usize = 1 << 21;
/// Rounds that a half-idle warp goes on for before its workers are set aside and packed.
const SPARSE_ROUNDS: usize = 24;
/// With fewer workers than this the device has room to spare, so packing gains nothing.
const LEAST_WORTH_PACKING: usize = 1 << 15;

/// `Window` in `prelude.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Window {
    first: u64,
    count: u64,
    items: Divisor,
    pitch: u64,
    workspace: u64,
    resumed: u64,
    waiting: u64,
    waiting_count: u64,
    budget: i32,
    sparse_cost: i32,
}

/// The shared memory that a worker may take on this device.
pub(super) fn most_shared_bytes(cuda: &Cuda) -> usize {
    cuda.info().shared_memory_per_block * PERCENT_OF_SHARED_MEMORY / 100 / BLOCK
}

/// The compiler cannot tell which branches are rare, and keeps their values in registers too. Where that
/// narrowly costs a multiprocessor its third block, spilling a few of them is faster.
fn kernel<'a>(cuda: &'a Cuda, source: &Source) -> Result<Kernel<'a>> {
    let kernel = cuda.kernel(source, ENTRY)?;
    if NEARLY_THREE_BLOCKS.contains(&kernel.registers()?) {
        return cuda.kernel(&source.clone().define("LEAST_BLOCKS", 3), ENTRY);
    }
    Ok(kernel)
}

/// The workers of one launch. An H100 takes about half a second over the largest window if all use their whole budget.
/// Under a watchdog, which allows two seconds, a launch is cut to half of that time.
fn most_workers(device: &DeviceInfo, precision: ScalarKind) -> usize {
    let in_time = LARGEST_WINDOW as f64 / 2.0 / device.slowdown(precision);
    if device.has_watchdog { (in_time as usize).max(BLOCK) } else { usize::MAX }
}

/// Runs the job's workers from `start` on.
pub(super) fn run(job: &mut Job<'_>, generated: &Generated, start: usize) -> Result<()> {
    let (cuda, workers) = (job.cuda, job.workers - start);
    let Generated { ref source, words, has_main_loop, shared_bytes, round_size } = *generated;
    let kernel = kernel(cuda, source)?;
    let pitch = WORKSPACE_WORDS.checked_div(words).map_or(workers, |fitting| workers.min(fitting).min(LARGEST_WINDOW));
    let pitch = pitch.min(most_workers(cuda.info(), job.precision));
    let workspace = Buffer::<u64, _>::scratch(cuda, words * pitch)?;
    let queues = Buffer::<u32, _>::scratch(cuda, if has_main_loop { 2 * pitch } else { 0 })?;
    let mut waiting_count = Buffer::<u32, _>::scratch(cuda, usize::from(has_main_loop))?;
    let budget = (STATEMENTS_PER_LAUNCH / round_size.max(1)).clamp(2 * SPARSE_ROUNDS, 4096);
    for first in (start..job.workers).step_by(pitch) {
        let end = job.workers.min(first + pitch);
        let (mut count, mut resumed) = (end - first, 0);
        for waiting in [0, pitch].into_iter().cycle() {
            let window = Window {
                first: first as u64,
                count: count as u64,
                items: Divisor::new(job.items),
                pitch: pitch as u64,
                workspace: workspace.storage().address(0),
                resumed,
                waiting: queues.storage().address(waiting),
                waiting_count: waiting_count.storage().address(0),
                budget: budget as i32,
                sparse_cost: if count < LEAST_WORTH_PACKING { 1 } else { (budget / SPARSE_ROUNDS) as i32 },
            };
            let arguments = [&[&window as &dyn Argument], job.arguments].concat();
            let block = if count < BLOCK * cuda.info().multiprocessors { SMALL_BLOCK } else { BLOCK };
            waiting_count.storage_mut().set_zero()?;
            // SAFETY: the generator declares these parameters in this order. la-core checked each
            // slice, the kernel checks each index, and the workspace and queues hold a window.
            unsafe { kernel.launch(Grid::covering(count, block).shared(block * shared_bytes), &arguments)? };
            let mut left = [0];
            if has_main_loop {
                waiting_count.storage().read(0, &mut left)?;
            }
            (count, resumed) = (left[0] as usize, window.waiting);
            (job.report)(end - count)?;
            if count == 0 {
                break;
            }
        }
    }
    Ok(())
}
