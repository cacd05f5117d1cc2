//! A run of small lanes, a register's worth at a time.

use la_core::solver::{DenseShape, Method};
use la_core::{Result, Status};
use pulp::{Simd, WithSimd};

use super::group::Group;
use super::tile::Tile;
use super::transpose::{Starts, gather, scatter};
use super::{Factors, Job, Run, Source};
use crate::simd::{Pack, Real};
use crate::solver::scratch::{Scratch, slots, slots_mut};

/// Solves of up to this many entries go two tiles at a time. Each is one chain of roots and divisions,
/// and the processor overlaps two chains if they are short and adjacent.
const PAIRED_LIMIT: usize = 7 * 7;

pub(super) struct Task<'a, T> {
    pub(super) job: Job<'a, T>,
    pub(super) run: Run<'a, T>,
    pub(super) scratch: &'a mut Scratch,
}

/// Factors and substitutes at once, storing no factors.
#[inline(always)]
fn solve<T: Real, S: Simd>(
    tiles: &mut [Tile<'_, T, S>; 2],
    mut run: Run<'_, T>,
    matrices: Source<'_, T>,
    rhs: Source<'_, T>,
) -> Result<()> {
    let (mut lanes, DenseShape { rows, cols, .. }) = (run.active_lanes(), run.shape);
    while let Some(first) = Group::next(&mut lanes) {
        let second = if rows * cols <= PAIRED_LIMIT { Group::next(&mut lanes) } else { None };
        let (tiles, groups) =
            (&mut tiles[..1 + usize::from(second.is_some())], [&first, second.as_ref().unwrap_or(&first)]);
        for (tile, group) in tiles.iter_mut().zip(groups) {
            group.load(tile, matrices);
            gather(tile.simd, rhs.array, &group.starts_in(&rhs), 0, tile.extra());
        }
        for tile in &mut *tiles {
            tile.factor();
        }
        for tile in &mut *tiles {
            tile.substitute_and_screen();
        }
        for (tile, group) in tiles.iter_mut().zip(groups) {
            let starts = group.result_starts(&run);
            scatter(&tile.extra()[..cols], run.results, &starts, 0);
            group.settle(tile, &mut run, matrices, Some(rhs))?;
        }
    }
    Ok(())
}

/// Makes or uses stored factors.
struct Worker<'a, T: Real, S: Simd> {
    tile: Tile<'a, T, S>,
    run: Run<'a, T>,
    /// Whose stored factors the tile holds.
    loaded: Option<Starts>,
}

impl<'a, T: Real, S: Simd> Worker<'a, T, S> {
    #[inline(always)]
    fn new(simd: S, run: Run<'a, T>, scratch: &'a mut Scratch) -> Result<Self> {
        let [tile] = Tile::several(simd, run.shape, false, scratch)?;
        Ok(Self { tile, run, loaded: None })
    }

    #[inline(always)]
    fn factor(&mut self, matrices: Source<'_, T>, group: &Group<T, S>) -> Result<()> {
        group.load(&mut self.tile, matrices);
        let Tile { simd, shape: shape @ DenseShape { method, rows, cols, .. }, stride, .. } = self.tile;
        for (row, pack) in self.tile.extra().iter_mut().enumerate() {
            *pack = Pack::splat(simd, T::of(row as f64));
        }
        self.tile.factor();
        self.tile.screen();
        for j in (0..cols).filter(|_| method == Method::Cholesky) {
            self.tile.entries[j * stride..][..j].fill(Pack::splat(simd, T::zero()));
        }
        let starts = group.result_starts(&self.run);
        let (len, pieces) = if stride == rows { (rows * cols, 1) } else { (rows, cols) };
        for j in 0..pieces {
            scatter(&self.tile.entries[j * stride..][..len], self.run.results, &starts, j * rows);
        }
        for (slot, lane) in group.slots() {
            let first = self.run.index(lane) * cols;
            for k in 0..shape.order_len() {
                self.run.order[first + k] = slots(self.tile.extra())[k * Pack::<T, S>::WIDTH + slot].widen() as u32;
            }
            for k in 0..shape.reflections() {
                self.run.reflector_scales[first + k] = self.tile.reflector_scales[k].as_slice()[slot];
            }
        }
        group.settle(&mut self.tile, &mut self.run, matrices, None)
    }

    #[inline(always)]
    fn substitute(&mut self, factors: Factors<'_, T>, sides: usize, rhs: Option<Source<'_, T>>, group: &Group<T, S>) {
        let Tile { simd, shape: shape @ DenseShape { method, rows, cols, .. }, .. } = self.tile;
        let owners = group.starts(|lane| factors.owner(lane) * cols);
        if self.loaded.replace(owners) != Some(owners) {
            group.load(&mut self.tile, factors.packed);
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
        let result_starts = group.result_starts(&self.run);
        let starts = rhs.map_or(result_starts, |rhs| group.starts_in(&rhs));
        let mut is_clean = true;
        for side in 0..sides {
            let array = rhs.map_or(&*self.run.results, |rhs| rhs.array);
            if method == Method::Lu {
                for slot in 0..Pack::<T, S>::WIDTH {
                    let (b, order) = (&array[starts[slot] + side * rows..][..rows], &factors.order[owners[slot]..]);
                    for (pack, &row) in slots_mut(self.tile.extra()).chunks_exact_mut(Pack::<T, S>::WIDTH).zip(order) {
                        pack[slot] = b[row as usize];
                    }
                }
            } else {
                gather(simd, array, &starts, side * rows, self.tile.extra());
            }
            self.tile.substitute();
            is_clean &= self.tile.is_clean();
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
        match job {
            Job::Solve { matrices, rhs } => {
                solve(&mut Tile::several(simd, run.shape, true, scratch)?, run, matrices, rhs)?
            }
            Job::Factor { matrices } => {
                let mut worker = Worker::new(simd, run, scratch)?;
                while let Some(group) = Group::next(&mut lanes) {
                    worker.factor(matrices, &group)?;
                }
            }
            Job::Substitute { factors, sides, rhs } => {
                let mut worker = Worker::new(simd, run, scratch)?;
                while let Some(group) = Group::next(&mut lanes) {
                    worker.substitute(factors, sides, rhs, &group);
                }
            }
        }
        Ok(())
    }
}
