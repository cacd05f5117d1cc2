//! Dense solves: lanes across the SIMD slots while a tile of them fits in the cache, and one lane
//! at a time above that.

mod each;
mod group;
mod interleaved;
mod pivoted;
mod review;
mod tile;
mod transpose;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use la_core::backend::{Layout, Operand, Target};
use la_core::solver::rounding::{Failure, PivotedQr};
use la_core::solver::{DenseFactor, DenseLogDet, DenseShape, DenseSolve, DenseSubstitute, Outcomes};
use la_core::{Buffer, Result, Status};

use super::scratch::Scratch;
use super::shuffle::MAX_WIDTH;
use super::take;
use crate::Cpu;
use crate::memory::{self, HostBuffer};
use crate::simd::Real;

/// Lanes are interleaved up to this many entries in a matrix.
const INTERLEAVED_LIMIT: usize = 64 * 64;

/// Lanes are handed out in runs of about this much work.
const RUN_WORK: usize = 1 << 16;

/// Lanes that are read.
#[derive(Clone, Copy)]
struct Source<'a, T> {
    array: &'a [T],
    layout: Layout,
    /// Whether each lane is a matrix whose entries come row after row. Only matrices to be factored can be.
    row_major: bool,
}

impl<'a, T: Real> Source<'a, T> {
    fn new(operand: Operand<'a, T, Cpu>) -> Self {
        Self { array: memory::operand_array(operand), layout: operand.layout(), row_major: false }
    }

    fn lane(&self, lane: usize) -> &'a [T] {
        &self.array[self.layout.lane(lane)]
    }

    /// A lane's matrix in column-major order. If it is not stored so, it is copied to the start of `room`.
    fn matrix<'b>(&self, lane: usize, shape: DenseShape, room: &'b mut [T]) -> &'b [T]
    where
        'a: 'b,
    {
        if !self.row_major {
            return self.lane(lane);
        }
        shape.copy_to_column_major(self.lane(lane), room);
        &room[..shape.rows * shape.cols]
    }
}

/// What is done to each lane.
#[derive(Clone, Copy)]
enum Job<'a, T> {
    Factor { matrices: Source<'a, T> },
    Substitute { factors: Factors<'a, T>, sides: usize, rhs: Option<Source<'a, T>> },
    Solve { matrices: Source<'a, T>, rhs: Source<'a, T> },
}

/// Stored factors.
#[derive(Clone, Copy)]
struct Factors<'a, T> {
    packed: Source<'a, T>,
    order: &'a [u32],
    reflector_scales: &'a [T],
    status_codes: &'a [u32],
    failed_pivots: &'a [i64],
}

impl<T> Factors<'_, T> {
    /// Which factors `lane` solves with.
    #[inline(always)]
    fn owner(&self, lane: usize) -> usize {
        if self.packed.layout.repeat == 1 { lane } else { lane / self.packed.layout.repeat }
    }

    fn failure(&self, lane: usize) -> Option<Failure> {
        let status = Status::from_code(self.status_codes[self.owner(lane)]).filter(|status| !status.is_success())?;
        Some((status, self.failed_pivots[self.owner(lane)] as usize))
    }
}

/// Consecutive lanes, with what is written for them. An array that is not wanted is empty.
struct Run<'a, T> {
    shape: DenseShape,
    lanes: Range<usize>,
    active: Option<&'a [i32]>,
    /// The factors or the solutions: `len` for each lane, `stride` apart.
    results: &'a mut [T],
    len: usize,
    stride: usize,
    order: &'a mut [u32],
    reflector_scales: &'a mut [T],
    /// The pivoted factors of QR, by lane, which all runs add to.
    pivoted: Option<&'a Mutex<BTreeMap<usize, PivotedQr<T>>>>,
    status_codes: &'a mut [u32],
    failed_pivots: &'a mut [i64],
}

impl<'a, T: Real> Run<'a, T> {
    fn new(
        shape: DenseShape,
        results: Target<'a, T, Cpu>,
        outcomes: Option<&'a mut Outcomes<Cpu>>,
        active: Option<&'a Buffer<i32, Cpu>>,
    ) -> Self {
        let layout = results.layout();
        let (status_codes, failed_pivots) = outcomes
            .map(Outcomes::storage_mut)
            .map_or_else(Default::default, |(codes, pivots)| (&mut codes[..], &mut pivots[..]));
        Self {
            shape,
            lanes: 0..layout.lanes,
            active: active.map(|flags| flags.slice()),
            results: &mut memory::target_array(results)[layout.span()],
            len: layout.len,
            stride: layout.stride,
            order: &mut [],
            reflector_scales: &mut [],
            pivoted: None,
            status_codes,
            failed_pivots,
        }
    }

    /// Splits off the first `count` lanes, or all if there are fewer.
    fn take(&mut self, count: usize) -> Self {
        let lanes = self.lanes.start..self.lanes.end.min(self.lanes.start + count);
        self.lanes.start = lanes.end;
        Self {
            lanes,
            results: take(&mut self.results, count * self.stride),
            order: take(&mut self.order, count * self.shape.cols),
            reflector_scales: take(&mut self.reflector_scales, count * self.shape.cols),
            status_codes: take(&mut self.status_codes, count),
            failed_pivots: take(&mut self.failed_pivots, count),
            ..*self
        }
    }

    #[inline(always)]
    fn active_lanes(&self) -> impl Iterator<Item = usize> + use<'a, T> {
        let active = self.active;
        self.lanes.clone().filter(move |&lane| active.is_none_or(|flags| flags[lane] != 0))
    }

    /// The place of `lane` within this run.
    #[inline(always)]
    fn index(&self, lane: usize) -> usize {
        lane - self.lanes.start
    }

    #[inline(always)]
    fn result(&mut self, lane: usize) -> &mut [T] {
        let start = self.index(lane) * self.stride;
        &mut self.results[start..][..self.len]
    }

    #[inline(always)]
    fn record(&mut self, lane: usize, status: Status, pivot: i64) {
        let index = self.index(lane);
        if !self.status_codes.is_empty() {
            (self.status_codes[index], self.failed_pivots[index]) = (status.code(), pivot);
        }
    }

    #[inline(always)]
    fn record_successes(&mut self, first: usize, count: usize) {
        let index = self.index(first);
        if !self.status_codes.is_empty() {
            self.status_codes[index..][..count].fill(Status::Success.code());
            self.failed_pivots[index..][..count].fill(-1);
        }
    }

    /// Gives a lane its outcome, and NaN if that is bad. Without a `failure`, a lane whose
    /// result is a solution fails if that is not finite.
    fn settle(&mut self, lane: usize, failure: Option<Failure>, is_solution: bool) {
        let (status, pivot) = match failure {
            Some((status, pivot)) => (status, pivot as i64),
            None if is_solution && !super::single::all_finite(self.result(lane)) => (Status::NotFinite, -1),
            None => return self.record(lane, Status::Success, -1),
        };
        self.result(lane).fill(T::nan());
        self.record(lane, status, pivot);
    }

    /// Does `job` in every lane, on as many threads as it merits.
    fn spread(mut self, cpu: &Cpu, job: Job<'_, T>) -> Result<()> {
        let DenseShape { rows, cols, .. } = self.shape;
        let passes = match job {
            Job::Substitute { sides, .. } => 1 + sides,
            _ => 2 + cols / 8,
        };
        let (lanes, lane_work) = (self.lanes.len(), (rows * cols + 8).saturating_mul(passes));
        let is_interleaved = rows * cols <= INTERLEAVED_LIMIT;
        let count = RUN_WORK.div_ceil(lane_work).next_multiple_of(if is_interleaved { MAX_WIDTH } else { 1 });
        let runs = (0..lanes.div_ceil(count)).map(|_| self.take(count));
        cpu.try_for_each_with(
            lanes.saturating_mul(lane_work),
            runs,
            || Ok(Scratch::new()),
            |scratch, run| {
                if is_interleaved {
                    cpu.arch().dispatch(interleaved::Task { job, run, scratch })
                } else {
                    cpu.arch().dispatch(each::Task { job, run, scratch })
                }
            },
        )
    }
}

pub(super) fn factor<T: Real>(cpu: &Cpu, call: DenseFactor<'_, T, Cpu>) -> Result<()> {
    let pivoted = Mutex::default();
    let run = Run {
        pivoted: Some(&pivoted),
        order: call.row_order.slice_mut(),
        reflector_scales: call.reflector_scales.slice_mut(),
        ..Run::new(call.shape, call.factors, Some(call.outcomes), call.active)
    };
    run.spread(cpu, Job::Factor { matrices: Source { row_major: call.row_major, ..Source::new(call.matrices) } })?;
    call.pivoted.on_host.extend(pivoted.into_inner().unwrap_or_else(PoisonError::into_inner));
    Ok(())
}

pub(super) fn substitute<T: Real>(cpu: &Cpu, call: DenseSubstitute<'_, T, Cpu>) -> Result<()> {
    let factors = Factors {
        packed: Source::new(call.factors),
        order: call.row_order.slice(),
        reflector_scales: call.reflector_scales.slice(),
        status_codes: call.factor_outcomes.status_codes().slice(),
        failed_pivots: call.factor_outcomes.failed_pivots().slice(),
    };
    let job = Job::Substitute { factors, sides: call.sides, rhs: call.rhs.map(Source::new) };
    Run::new(call.shape, call.solutions, call.outcomes, call.active).spread(cpu, job)
}

/// Each lane has one right-hand side.
pub(super) fn solve<T: Real>(cpu: &Cpu, call: DenseSolve<'_, T, Cpu>) -> Result<()> {
    let job = Job::Solve {
        matrices: Source { row_major: call.row_major, ..Source::new(call.matrices) },
        rhs: Source::new(call.rhs),
    };
    Run::new(call.shape, call.solutions, Some(call.outcomes), None).spread(cpu, job)
}

pub(super) fn log_det<T: Real>(cpu: &Cpu, call: DenseLogDet<'_, T, Cpu>) {
    const RUN: usize = 1024;
    let (shape, factors, order) = (call.shape, Source::new(call.factors), call.row_order.slice());
    let runs = call.logs.slice_mut().chunks_mut(RUN).zip(call.signs.slice_mut().chunks_mut(RUN)).enumerate();
    cpu.for_each(32 * shape.cols * factors.layout.lanes, runs, |(run, (logs, signs))| {
        for (lane, (log, sign)) in (run * RUN..).zip(logs.iter_mut().zip(signs)) {
            (*log, *sign) = shape.log_det(factors.lane(lane), &order[lane * shape.order_len()..][..shape.order_len()]);
        }
    });
}
