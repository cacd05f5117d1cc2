//! The lanes that share a tile.

use std::marker::PhantomData;

use la_core::solver::{DenseShape, Method};
use la_core::{Result, Status};
use pulp::Simd;

use super::tile::Tile;
use super::transpose::{GatherRows, Starts, gather};
use super::{Run, Source, review};
use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::shuffle::MAX_WIDTH;

/// The lane in each slot. Spare slots repeat the last lane.
pub(super) struct Group<T: Real, S: Simd> {
    lanes: [usize; MAX_WIDTH],
    /// Whether every slot holds the lane after that of the slot before.
    is_consecutive: bool,
    register: PhantomData<Pack<T, S>>,
}

impl<T: Real, S: Simd> Group<T, S> {
    const WIDTH: usize = Pack::<T, S>::WIDTH;

    #[inline(always)]
    pub(super) fn next(lanes: &mut impl Iterator<Item = usize>) -> Option<Self> {
        let mut group = Self { lanes: [lanes.next()?; MAX_WIDTH], is_consecutive: false, register: PhantomData };
        for slot in 1..Self::WIDTH {
            group.lanes[slot] = lanes.next().unwrap_or(group.lanes[slot - 1]);
        }
        group.is_consecutive = (1..Self::WIDTH).all(|slot| group.lanes[slot] == group.lanes[0] + slot);
        Some(group)
    }

    #[inline(always)]
    pub(super) fn slots(&self) -> impl Iterator<Item = (usize, usize)> {
        self.lanes[..Self::WIDTH].iter().copied().enumerate()
    }

    #[inline(always)]
    pub(super) fn starts(&self, start: impl Fn(usize) -> usize) -> Starts {
        let mut starts = [0; MAX_WIDTH];
        for (slot, lane) in self.slots() {
            starts[slot] = start(lane);
        }
        starts
    }

    #[inline(always)]
    pub(super) fn starts_in(&self, source: &Source<'_, T>) -> Starts {
        self.starts(|lane| source.layout.lane(lane).start)
    }

    #[inline(always)]
    pub(super) fn load(&self, tile: &mut Tile<'_, T, S>, matrices: Source<'_, T>) {
        let Tile { simd, shape: DenseShape { method, rows, cols, .. }, stride, .. } = *tile;
        let starts = self.starts_in(&matrices);
        // The next group most likely follows this one, unless flags have left gaps in it.
        let span = &matrices.array[starts[0]..starts[Self::WIDTH - 1] + rows * cols];
        tile.ahead = if span.len() == Self::WIDTH * rows * cols { Ahead::after(span, cols) } else { Ahead::NONE };
        if matrices.row_major {
            return GatherRows { simd, array: matrices.array, starts, rows, cols, stride, entries: tile.entries }.run();
        }
        let (len, pieces) = if stride == rows { (rows * cols, 1) } else { (rows, cols) };
        for j in 0..pieces {
            // Cholesky skips most of what is above the diagonal.
            let first = if method == Method::Cholesky { j - j % Self::WIDTH } else { 0 };
            gather(simd, matrices.array, &starts, j * rows + first, &mut tile.entries[j * stride..][first..len]);
        }
    }

    #[inline(always)]
    pub(super) fn result_starts(&self, run: &Run<'_, T>) -> Starts {
        self.starts(|lane| run.index(lane) * run.stride)
    }

    /// Gives each lane its outcome, after `tile` has factored `matrices` and solved for any `rhs`.
    #[inline(always)]
    pub(super) fn settle(
        &self,
        tile: &mut Tile<'_, T, S>,
        run: &mut Run<'_, T>,
        matrices: Source<'_, T>,
        rhs: Option<Source<'_, T>>,
    ) -> Result<()> {
        if !tile.is_clean() {
            review::settle(&self.lanes[..Self::WIDTH], tile, run, matrices, rhs)?;
        } else if self.is_consecutive {
            run.record_successes(self.lanes[0], Self::WIDTH);
        } else {
            for (_, lane) in self.slots() {
                run.record(lane, Status::Success, -1);
            }
        }
        Ok(())
    }
}
