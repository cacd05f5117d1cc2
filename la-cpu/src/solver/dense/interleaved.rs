//! A run of small lanes, a register's worth at a time.

use la_core::solver::{DenseShape, Method};
use la_core::{Result, Status};
use pulp::{Simd, WithSimd};

use super::tile::Tile;
use super::transpose::{Starts, gather, scatter};
use super::{Factors, Job, Run, Source};
use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::scratch::{Scratch, slots, slots_mut};
use crate::solver::shuffle::MAX_WIDTH;

pub(super) struct Task<'a, T> {
    pub(super) job: Job<'a, T>,
    pub(super) run: Run<'a, T>,
    pub(super) scratch: &'a mut Scratch,
}

/// The lane in each slot. Spare slots repeat the last lane.
struct Group {
    lanes: [usize; MAX_WIDTH],
    width: usize,
    /// Whether every slot holds the lane after that of the slot before.
    is_consecutive: bool,
}

impl Group {
    #[inline(always)]
    fn next(lanes: &mut impl Iterator<Item = usize>, width: usize) -> Option<Self> {
        let mut group = Self { lanes: [lanes.next()?; MAX_WIDTH], width, is_consecutive: false };
        for slot in 1..width {
            group.lanes[slot] = lanes.next().unwrap_or(group.lanes[slot - 1]);
        }
        group.is_consecutive = (1..width).all(|slot| group.lanes[slot] == group.lanes[0] + slot);
        Some(group)
    }

    #[inline(always)]
    fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        self.lanes[..self.width].iter().copied().enumerate()
    }

    #[inline(always)]
    fn starts(&self, start: impl Fn(usize) -> usize) -> Starts {
        let mut starts = [0; MAX_WIDTH];
        for (slot, lane) in self.slots() {
            starts[slot] = start(lane);
        }
        starts
    }

    #[inline(always)]
    fn starts_in<T>(&self, source: &Source<'_, T>) -> Starts {
        self.starts(|lane| source.layout.lane(lane).start)
    }
}

struct Worker<'a, T: Real, S: Simd> {
    tile: Tile<'a, T, S>,
    run: Run<'a, T>,
    /// Whose stored factors the tile holds.
    loaded: Option<Starts>,
}

impl<T: Real, S: Simd> Worker<'_, T, S> {
    #[inline(always)]
    fn load(&mut self, matrices: Source<'_, T>, group: &Group) {
        let Tile { simd, shape: DenseShape { method, rows, cols, .. }, stride, .. } = self.tile;
        let starts = group.starts_in(&matrices);
        // The next group most likely follows this one, unless flags have left gaps in it.
        let span = &matrices.array[starts[0]..starts[group.width - 1] + rows * cols];
        self.tile.ahead = if span.len() == group.width * rows * cols { Ahead::after(span, cols) } else { Ahead::NONE };
        let (len, pieces) = if stride == rows { (rows * cols, 1) } else { (rows, cols) };
        for j in 0..pieces {
            // Cholesky skips most of what is above the diagonal.
            let first = if method == Method::Cholesky { j - j % group.width } else { 0 };
            gather(simd, matrices.array, &starts, j * rows + first, &mut self.tile.entries[j * stride..][first..len]);
        }
    }

    #[inline(always)]
    fn result_starts(&self, group: &Group) -> Starts {
        group.starts(|lane| self.run.index(lane) * self.run.stride)
    }

    #[inline(always)]
    fn settle(&mut self, group: &Group, is_solution: bool) {
        let is_clean = self.tile.is_clean(is_solution);
        if is_clean && group.is_consecutive {
            return self.run.record_successes(group.lanes[0], group.width);
        }
        for (slot, lane) in group.slots() {
            if is_clean {
                self.run.record(lane, Status::Success, -1);
            } else {
                self.run.settle(lane, self.tile.failure(slot), is_solution);
            }
        }
    }

    #[inline(always)]
    fn factor(&mut self, group: &Group) {
        let Tile { simd, shape: shape @ DenseShape { method, rows, cols, .. }, stride, .. } = self.tile;
        for (row, pack) in self.tile.extra().iter_mut().enumerate() {
            *pack = Pack::splat(simd, T::of(row as f64));
        }
        self.tile.factor();
        for j in (0..cols).filter(|_| method == Method::Cholesky) {
            self.tile.entries[j * stride..][..j].fill(Pack::splat(simd, T::zero()));
        }
        let starts = self.result_starts(group);
        let (len, pieces) = if stride == rows { (rows * cols, 1) } else { (rows, cols) };
        for j in 0..pieces {
            scatter(&self.tile.entries[j * stride..][..len], self.run.results, &starts, j * rows);
        }
        for (slot, lane) in group.slots() {
            let first = self.run.index(lane) * cols;
            for k in 0..shape.order_len() {
                self.run.order[first + k] = slots(self.tile.extra())[k * group.width + slot].widen() as u32;
            }
            for k in 0..shape.reflections() {
                self.run.reflector_scales[first + k] = self.tile.reflector_scales[k].as_slice()[slot];
            }
        }
        self.settle(group, false);
    }

    #[inline(always)]
    fn solve(&mut self, rhs: Source<'_, T>, group: &Group) {
        gather(self.tile.simd, rhs.array, &group.starts_in(&rhs), 0, self.tile.extra());
        self.tile.factor();
        self.tile.substitute();
        let starts = self.result_starts(group);
        scatter(&self.tile.extra()[..self.run.shape.cols], self.run.results, &starts, 0);
        self.settle(group, true);
    }

    #[inline(always)]
    fn substitute(&mut self, factors: Factors<'_, T>, sides: usize, rhs: Option<Source<'_, T>>, group: &Group) {
        let Tile { simd, shape: shape @ DenseShape { method, rows, cols, .. }, .. } = self.tile;
        let owners = group.starts(|lane| factors.owner(lane) * cols);
        if self.loaded.replace(owners) != Some(owners) {
            self.load(factors.packed, group);
            self.tile.invert_diagonal();
            if method == Method::Qr {
                gather(
                    simd,
                    factors.reflector_scales,
                    &owners,
                    0,
                    &mut self.tile.reflector_scales[..shape.reflections()],
                );
            }
        }
        let result_starts = self.result_starts(group);
        let starts = rhs.map_or(result_starts, |rhs| group.starts_in(&rhs));
        let mut is_clean = true;
        for side in 0..sides {
            let array = rhs.map_or(&*self.run.results, |rhs| rhs.array);
            if method == Method::Lu {
                for slot in 0..group.width {
                    let (b, order) = (&array[starts[slot] + side * rows..][..rows], &factors.order[owners[slot]..]);
                    for (pack, &row) in slots_mut(self.tile.extra()).chunks_exact_mut(group.width).zip(order) {
                        pack[slot] = b[row as usize];
                    }
                }
            } else {
                gather(simd, array, &starts, side * rows, self.tile.extra());
            }
            self.tile.substitute();
            is_clean &= self.tile.is_clean(true);
            scatter(&self.tile.extra()[..cols], self.run.results, &result_starts, side * cols);
        }
        for (_, lane) in group.slots() {
            if is_clean {
                self.run.record(lane, Status::Success, -1);
            } else {
                self.run.settle(lane, factors.failure(lane), true);
            }
        }
    }
}

impl<T: Real> WithSimd for Task<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        let Self { job, run, scratch } = self;
        let mut lanes = run.active_lanes();
        let tile = Tile::new(simd, run.shape, matches!(job, Job::Solve { .. }), scratch)?;
        let mut worker = Worker { tile, run, loaded: None };
        while let Some(group) = Group::next(&mut lanes, Pack::<T, S>::WIDTH) {
            if let Job::Factor { matrices } | Job::Solve { matrices, .. } = job {
                worker.load(matrices, &group);
            }
            match job {
                Job::Factor { .. } => worker.factor(&group),
                Job::Solve { rhs, .. } => worker.solve(rhs, &group),
                Job::Substitute { factors, sides, rhs } => worker.substitute(factors, sides, rhs, &group),
            }
        }
        Ok(())
    }
}
