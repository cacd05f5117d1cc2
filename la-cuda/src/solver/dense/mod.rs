//! Dense solves.

mod family;
mod review;

use family::{Family, THREADS, method_code, reading};
use la_core::backend::{Checked, Operand, Target};
use la_core::solver::{
    DenseFactor, DenseLogDet, DenseShape, DenseSolve, DenseSubstitute, Outcomes, PivotedLanes, rounding,
};
use la_core::{Buffer, Result, Scalar};

use super::{WARP, address};
use crate::Cuda;
use crate::runtime::{Divisor, Grid, Lanes};

/// Shared memory that is left for a kernel's own variables.
const RESERVED_SHARED_BYTES: usize = 1024;

/// Right-hand sides are shared out until there are about this many blocks for each multiprocessor.
const BLOCKS_PER_MULTIPROCESSOR: usize = 16;

/// `Dense` of `dense.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Job {
    lanes: u64,
    rows: u64,
    cols: u64,
    right_sides: u64,
    side_groups: u64,
    matrices: Lanes,
    rhs: Lanes,
    sharing: Divisor,
    active: u64,
    order: u64,
    reflector_scales: u64,
    factor_statuses: u64,
    factor_pivots: u64,
    result: u64,
    result_stride: u64,
    statuses: u64,
    failed_pivots: u64,
    screen_limit: f64,
    pivoted_flags: u64,
    pivoted_factors: u64,
}

impl Job {
    fn reading<T: Scalar>(shape: DenseShape, matrices: &Operand<'_, T, Cuda>) -> Self {
        let layout = matrices.layout();
        Self {
            lanes: (layout.lanes * layout.repeat) as u64,
            rows: shape.rows as u64,
            cols: shape.cols as u64,
            right_sides: 1,
            side_groups: 1,
            matrices: Lanes::of(matrices),
            sharing: Divisor::new(layout.repeat),
            screen_limit: rounding::screen_limit::<T>(shape.method).widen(),
            ..Self::default()
        }
    }

    fn writing<T: Scalar>(self, result: &Target<'_, T, Cuda>, outcomes: Option<&Outcomes<Cuda>>) -> Self {
        let result = Lanes::of_target(result);
        Self {
            result: result.address,
            result_stride: result.stride,
            statuses: outcomes.map_or(0, |outcomes| address(outcomes.status_codes())),
            failed_pivots: outcomes.map_or(0, |outcomes| address(outcomes.failed_pivots())),
            ..self
        }
    }

    fn with_pivoted<T: Scalar>(self, pivoted: &PivotedLanes<T, Cuda>) -> Self {
        pivoted.on_device.as_ref().map_or(self, |storage| Self {
            pivoted_flags: address(&storage.flags),
            pivoted_factors: address(&storage.factors),
            ..self
        })
    }
}

/// The scalars in `PivotedFactors` of `dense.cuh`.
pub(super) fn pivoted_qr_len(shape: DenseShape) -> usize {
    shape.rows.saturating_add(2).saturating_mul(shape.cols).saturating_add(shape.rows)
}

/// The bytes of `len` scalars, if they fit in a block's shared memory.
fn staged_bytes<T>(cuda: &Cuda, len: usize) -> Option<usize> {
    Some(len * size_of::<T>()).filter(|bytes| bytes + RESERVED_SHARED_BYTES <= cuda.info().shared_memory_per_block)
}

pub(super) fn factor<T: Scalar>(cuda: &Cuda, call: Checked<DenseFactor<'_, T, Cuda>>) -> Result<()> {
    let (shape, family, lanes) = (call.shape, Family::of(call.shape), call.factors.layout().lanes);
    let job = Job {
        active: call.active.map_or(0, address),
        order: address(call.row_order),
        reflector_scales: address(call.reflector_scales),
        ..Job::reading(shape, &call.matrices).writing(&call.factors, Some(call.outcomes))
    };
    let source = reading(family.source::<T>(shape, false), call.row_major);
    let (kernel, threads) = (cuda.kernel(&source, "dense_factor")?, family.factoring_threads(shape));
    if family != Family::Any {
        // SAFETY: the kernel takes the job, whose arrays la-core has checked against the shape.
        unsafe { kernel.launch(Grid::covering(lanes * threads, THREADS), &[&job]) }?;
    } else {
        // A lane that has no room for the screen's probe goes straight to the review.
        let screened = staged_bytes::<T>(cuda, shape.cols);
        let staged = staged_bytes::<T>(cuda, (shape.rows + 1) * shape.cols);
        let grid = Grid::new(lanes, threads).shared(staged.or(screened).unwrap_or(0));
        let (screened, staged) = (i32::from(screened.is_some()), i32::from(staged.is_some()));
        // SAFETY: as above, and a block is told to screen or to stage its matrix only if it has the memory.
        unsafe { kernel.launch(grid, &[&job, &method_code(shape.method), &screened, &staged]) }?;
    }
    // Only the review sees the flags of pivoted lanes. The kernels above would skip those lanes.
    review::launch::<T>(cuda, shape, call.row_major, &job.with_pivoted(call.pivoted))
}

pub(super) fn substitute<T: Scalar>(cuda: &Cuda, call: Checked<DenseSubstitute<'_, T, Cuda>>) -> Result<()> {
    let (shape, family, lanes) = (call.shape, Family::of(call.shape), call.solutions.layout().lanes);
    let threads = family.solving_threads(shape);
    let blocks = if family == Family::Any { lanes } else { (lanes * threads).div_ceil(THREADS) };
    let side_groups = (BLOCKS_PER_MULTIPROCESSOR * cuda.info().multiprocessors / blocks).clamp(1, call.sides);
    let job = Job {
        right_sides: call.sides as u64,
        side_groups: side_groups as u64,
        rhs: Lanes::of(&call.rhs.unwrap_or(call.solutions.as_operand())),
        active: call.active.map_or(0, address),
        order: address(call.row_order),
        reflector_scales: address(call.reflector_scales),
        factor_statuses: address(call.factor_outcomes.status_codes()),
        factor_pivots: address(call.factor_outcomes.failed_pivots()),
        ..Job::reading(shape, &call.factors)
            .writing(&call.solutions, call.outcomes.as_deref())
            .with_pivoted(call.pivoted)
    };
    let kernel = cuda.kernel(&family.source::<T>(shape, false), "dense_substitute")?;
    if family == Family::Any {
        let staged = staged_bytes::<T>(cuda, shape.rows);
        let spill =
            Buffer::<T, _>::scratch(cuda, if staged.is_some() { 0 } else { blocks * side_groups * shape.rows })?;
        let grid = Grid::new(blocks * side_groups, threads).shared(staged.unwrap_or(0));
        // SAFETY: la-core has checked the job's arrays against the shape, and only kernels write
        // the row order. Each block has a column of shared memory or of `spill`, which is freed in
        // stream order.
        unsafe { kernel.launch(grid, &[&job, &method_code(shape.method), &address(&spill)]) }?;
    } else {
        // SAFETY: la-core has checked the job's arrays, and only kernels write the row order.
        unsafe { kernel.launch(Grid::new(blocks * side_groups, THREADS), &[&job]) }?;
    }
    if call.pivoted.on_device.is_some() {
        review::substitute_pivoted::<T>(cuda, shape, &job)?;
    }
    if call.sides == 1 {
        return Ok(());
    }
    let settle = cuda.kernel(&Family::Any.source::<T>(shape, false), "dense_settle")?;
    // SAFETY: it takes the same job.
    unsafe { settle.launch(Grid::covering(lanes * WARP, 256), &[&job]) }
}

pub(super) fn solve<T: Scalar>(cuda: &Cuda, call: Checked<DenseSolve<'_, T, Cuda>>) -> Result<()> {
    let (shape, family) = (call.shape, Family::fused(call.shape));
    if family == Family::Any || !call.is_one_to_one() {
        return call.portable();
    }
    let job = Job {
        rhs: Lanes::of(&call.rhs),
        ..Job::reading(shape, &call.matrices).writing(&call.solutions, Some(call.outcomes))
    };
    let grid = Grid::covering(call.solutions.layout().lanes * family.factoring_threads(shape), THREADS);
    let source = reading(family.source::<T>(shape, true), call.row_major);
    // SAFETY: the kernel takes the job, whose arrays la-core has checked against the shape.
    unsafe { cuda.kernel(&source, "dense_solve")?.launch(grid, &[&job]) }?;
    review::launch::<T>(cuda, shape, call.row_major, &job)
}

pub(super) fn log_det<T: Scalar>(cuda: &Cuda, call: Checked<DenseLogDet<'_, T, Cuda>>) -> Result<()> {
    let job = Job {
        order: address(call.row_order),
        result: address(call.logs),
        ..Job::reading(call.shape, &call.factors).with_pivoted(call.pivoted)
    };
    let kernel = cuda.kernel(&Family::Any.source::<T>(call.shape, false), "dense_log_det")?;
    // SAFETY: the results have an element for each lane, and only kernels write the row order.
    unsafe {
        kernel.launch(
            Grid::covering(call.logs.len(), 128),
            &[&job, &method_code(call.shape.method), &address(call.signs)],
        )
    }
}

#[cfg(test)]
pub(super) fn variants<T: Scalar>() -> Vec<crate::runtime::Source> {
    use la_core::solver::Method::{Cholesky, Lu, Qr};

    let sizes = [(Lu, 1, 1), (Lu, 5, 5), (Cholesky, 3, 3), (Qr, 6, 2), (Lu, 12, 12), (Cholesky, 24, 24), (Lu, 40, 40)];
    let sizes = [&sizes[..], &[(Qr, 64, 3), (Qr, 40, 33), (Qr, 16, 16), (Qr, 32, 32)]].concat();
    let shapes: Vec<_> =
        sizes.iter().map(|&(method, rows, cols)| DenseShape::new(method, rows, cols).unwrap()).collect();
    let specialised = shapes.iter().flat_map(|&shape| {
        [Family::fused(shape).source::<T>(shape, true), Family::of(shape).source::<T>(shape, false)]
    });
    let general = [Family::Any.source::<T>(shapes[0], false), review::source::<T>(Lu), review::source::<T>(Qr)];
    // One of each file: `small.cu`, `medium.cu` and `qr.cu`, then the general ones.
    let fused = [3, 4, 7].map(|index| Family::fused(shapes[index]).source::<T>(shapes[index], true));
    let row_major = fused.into_iter().chain(general.clone()).map(|source| reading(source, true));
    specialised.chain(general).chain(row_major).collect()
}
