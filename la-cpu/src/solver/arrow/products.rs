//! The products `[Y u]ᵀ[Y u]` of a tile, accumulated in registers.

use pulp::{Simd, WithSimd};

use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::scratch::slots;

/// The most columns that one sweep over the rows accumulates.
pub(super) const WIDEST_SWEEP: usize = 12;

/// Each sweep multiplies one register of every row by some of its columns, from a first one on.
/// Together they cover the upper triangle.
#[inline(always)]
pub(super) fn sweeps(k: usize, width: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..k.div_ceil(width))
        .flat_map(move |pack| (pack * width..k + 1).step_by(WIDEST_SWEEP).map(move |column| (pack, column)))
}

/// Adds the products of `count` rows of `solved` to the column-major `gram`. A row of the one and a
/// column of the other are `k + 1` slots, rounded up to whole registers. A sweep may run past column
/// `k`; what it adds there is never read.
pub(super) struct Products<'a, T: Real, S: Simd> {
    pub(super) solved: &'a [Pack<T, S>],
    pub(super) count: usize,
    pub(super) k: usize,
    pub(super) gram: &'a mut [Pack<T, S>],
    pub(super) ahead: Ahead,
}

/// # Safety
/// `across` points to `COLUMNS` values.
#[inline(always)]
unsafe fn add_row<T: Real, S: Simd, const COLUMNS: usize>(
    sums: &mut [Pack<T, S>; COLUMNS],
    down: Pack<T, S>,
    across: *const T,
) {
    for (j, sum) in sums.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *sum = down.mul_add(Pack::splat(down.simd, unsafe { *across.add(j) }), *sum);
    }
}

impl<T: Real, S: Simd> Products<'_, T, S> {
    #[inline(always)]
    fn sweep<const COLUMNS: usize>(&mut self, pack: usize, column: usize) {
        let (solved, mut ahead, width) = (self.solved, self.ahead, Pack::<T, S>::WIDTH);
        let (simd, stride) = (solved[0].simd, (self.k + 1).div_ceil(width));
        assert!(self.count * stride + COLUMNS <= solved.len() && pack < stride && column < stride * width);
        let mut sums = [Pack::splat(simd, T::zero()); COLUMNS];
        let (mut down, mut across) = (solved[pack..].as_ptr(), slots(solved)[column..].as_ptr());
        // Rows go in pairs, which halves the loop's own instructions.
        for _ in 0..self.count / 2 {
            for _ in 0..2 {
                ahead.nudge();
                // SAFETY: both start within a row, and there is room for a sweep after the last, as asserted.
                unsafe { add_row(&mut sums, *down, across) };
                (down, across) = (down.wrapping_add(stride), across.wrapping_add(stride * width));
            }
        }
        if self.count % 2 == 1 {
            // SAFETY: as above.
            unsafe { add_row(&mut sums, *down, across) };
        }
        for (j, &sum) in sums.iter().enumerate() {
            let total = &mut self.gram[(column + j) * stride + pack];
            *total = *total + sum;
        }
        self.ahead = ahead;
    }
}

impl<T: Real, S: Simd> WithSimd for Products<'_, T, S> {
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(mut self, _: Same) {
        for (pack, column) in sweeps(self.k, Pack::<T, S>::WIDTH) {
            match self.k + 1 - column {
                ..=4 => self.sweep::<4>(pack, column),
                5 => self.sweep::<5>(pack, column),
                6 => self.sweep::<6>(pack, column),
                7..=9 => self.sweep::<9>(pack, column),
                _ => self.sweep::<WIDEST_SWEEP>(pack, column),
            }
        }
    }
}
