//! The launch that follows every factorisation, and settles the lanes that it left in doubt.

use la_core::solver::{DenseShape, rounding};
use la_core::{Buffer, Result, Scalar};

use super::family::{self, Family, method_code};
use super::{BLOCKS_PER_MULTIPROCESSOR, Job, staged_bytes};
use crate::Cuda;
use crate::runtime::{Grid, Source, address};

/// The launch has about this many threads for each multiprocessor, so that it is over at once if no lane is in doubt.
const THREADS_PER_MULTIPROCESSOR: usize = 1024;

/// Blocks that cannot work in shared memory borrow at most this much between them, unless one needs more.
const MOST_SPILLED_BYTES: usize = 64 << 20;

pub(super) fn source<T: Scalar>() -> Source {
    family::file::<T>("dense/review.cu", include_str!("review.cu"))
        .header("balance.cuh", include_str!("balance.cuh"))
        .header("block.cuh", include_str!("block.cuh"))
        .define("BALANCING_GAIN", rounding::BALANCING_GAIN)
}

/// Reviews the lanes that `dense_factor` or `dense_solve` marked while it did `job`.
pub(super) fn launch<T: Scalar>(cuda: &Cuda, shape: DenseShape, row_major: bool, job: &Job) -> Result<()> {
    let (lanes, threads) = (job.lanes as usize, Family::Any.factoring_threads(shape));
    // The matrix, `cols + 1` columns for the pivots' vectors, and three more: see `Review` in `review.cu`.
    let memory_len = (shape.rows + shape.cols + 4) * shape.cols;
    let staged = staged_bytes::<T>(cuda, memory_len);
    let mut blocks =
        (THREADS_PER_MULTIPROCESSOR / threads).min(BLOCKS_PER_MULTIPROCESSOR) * cuda.info().multiprocessors;
    if staged.is_none() {
        blocks = (MOST_SPILLED_BYTES / (memory_len * size_of::<T>())).clamp(1, blocks);
    }
    let share = lanes.div_ceil(blocks);
    let grid = Grid::new(lanes.div_ceil(share), threads).shared(staged.unwrap_or(0));
    let spill = Buffer::<T, _>::scratch(cuda, if staged.is_some() { 0 } else { lanes.div_ceil(share) * memory_len })?;
    let kernel = cuda.kernel(&family::reading(source::<T>(), row_major), "dense_review")?;
    // SAFETY: la-core has checked the job's arrays against the shape. Each block has `memory_len` values
    // of shared memory or of `spill`, which is freed in stream order.
    unsafe {
        kernel.launch(grid, &[job, &method_code(shape.method), &(share as u64), &address(&spill), &(memory_len as u64)])
    }
}
