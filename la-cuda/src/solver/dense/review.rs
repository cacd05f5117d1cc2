//! The launch that follows every factorisation, and settles the lanes that it left in doubt, and
//! the launch that solves with the pivoted factors of QR that this may leave.

use la_core::solver::{DenseShape, Method, rounding};
use la_core::{Buffer, Result, Scalar};

use super::family::{self, Family, method_code};
use super::{BLOCKS_PER_MULTIPROCESSOR, Job, WARP, pivoted_qr_len, staged_bytes};
use crate::Cuda;
use crate::runtime::{Grid, Source, address};

/// The launch has about this many threads for each multiprocessor, so that it is over at once if no lane is in doubt.
const THREADS_PER_MULTIPROCESSOR: usize = 1024;

/// Blocks that cannot work in shared memory borrow at most this much between them, unless one needs more.
const MOST_SPILLED_BYTES: usize = 64 << 20;

/// The reviews of LU and Cholesky are compiled without QR's pivoting, which would take their registers.
pub(super) fn source<T: Scalar>(method: Method) -> Source {
    family::file::<T>("dense/review.cu", include_str!("review.cu"))
        .header("balance.cuh", include_str!("balance.cuh"))
        .header("block.cuh", include_str!("block.cuh"))
        .header("pivoted_qr.cuh", include_str!("pivoted_qr.cuh"))
        .header("scaled_rows.cuh", include_str!("scaled_rows.cuh"))
        .define("BALANCING_GAIN", rounding::BALANCING_GAIN)
        .define("PIVOTING_GAIN", rounding::PIVOTING_GAIN)
        .define("FOR_QR", u8::from(method == Method::Qr))
}

/// A launch whose blocks each look through a share of the lanes, and work on the few that are marked.
struct Sweep<T: Scalar> {
    grid: Grid,
    share: u64,
    /// The scalars that each block works in.
    memory_len: u64,
    /// That memory for all blocks, or nothing if it fits in shared memory.
    spill: Buffer<T, Cuda>,
}

impl<T: Scalar> Sweep<T> {
    fn new(cuda: &Cuda, job: &Job, threads: usize, memory_len: usize) -> Result<Self> {
        let (lanes, staged) = (job.lanes as usize, staged_bytes::<T>(cuda, memory_len));
        let mut blocks =
            (THREADS_PER_MULTIPROCESSOR / threads).min(BLOCKS_PER_MULTIPROCESSOR) * cuda.info().multiprocessors;
        if staged.is_none() {
            blocks = (MOST_SPILLED_BYTES / (memory_len * size_of::<T>())).clamp(1, blocks);
        }
        let share = lanes.div_ceil(blocks);
        Ok(Self {
            grid: Grid::new(lanes.div_ceil(share), threads).shared(staged.unwrap_or(0)),
            share: share as u64,
            memory_len: memory_len as u64,
            spill: Buffer::scratch(cuda, if staged.is_some() { 0 } else { lanes.div_ceil(share) * memory_len })?,
        })
    }
}

/// Reviews the lanes that `dense_factor` or `dense_solve` marked while it did `job`.
pub(super) fn launch<T: Scalar>(cuda: &Cuda, shape: DenseShape, row_major: bool, job: &Job) -> Result<()> {
    let DenseShape { method, rows, cols, .. } = shape;
    let memory_len = if method == Method::Qr {
        // Pivoted factors, a matrix, a column and two rows: see `Review::qr` in `review.cu`. This covers the other case.
        pivoted_qr_len(shape) + rows * cols + rows + 2 * cols
    } else {
        // The matrix, `cols + 1` columns for the pivots' vectors, and three more: see `Review`.
        (rows + cols + 4) * cols
    };
    let Sweep { grid, share, memory_len, spill } =
        Sweep::<T>::new(cuda, job, Family::Any.factoring_threads(shape), memory_len)?;
    let kernel = cuda.kernel(&family::reading(source::<T>(method), row_major), "dense_review")?;
    // SAFETY: la-core has checked the job's arrays against the shape. Each block has `memory_len` values
    // of shared memory or of `spill`, which is freed in stream order.
    unsafe { kernel.launch(grid, &[job, &method_code(method), &share, &address(&spill), &memory_len]) }
}

/// Solves the lanes of `job` that have pivoted factors, which `dense_substitute` skips.
pub(super) fn substitute_pivoted<T: Scalar>(cuda: &Cuda, shape: DenseShape, job: &Job) -> Result<()> {
    let Sweep { grid, share, memory_len, spill } = Sweep::<T>::new(cuda, job, WARP, shape.rows)?;
    let kernel = cuda.kernel(&source::<T>(shape.method), "dense_substitute_pivoted")?;
    // SAFETY: as in `launch`. Only the review sets a lane's flag, once it has written that lane's factors.
    unsafe { kernel.launch(grid, &[job, &share, &address(&spill), &memory_len]) }
}
