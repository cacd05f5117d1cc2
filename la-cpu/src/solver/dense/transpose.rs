//! Moving lanes that lie one after another into SIMD slots, and back.

use pulp::{Simd, WithSimd};

use crate::simd::{Pack, Real};
use crate::solver::scratch::slots;
use crate::solver::shuffle::{MAX_WIDTH, transpose};

/// Where each slot's lane starts in an array.
pub(super) type Starts = [usize; MAX_WIDTH];

/// Fills `packs` with the elements of each slot's lane from `offset` on.
#[inline(always)]
pub(super) fn gather<T: Real, S: Simd>(simd: S, array: &[T], starts: &Starts, offset: usize, packs: &mut [Pack<T, S>]) {
    let (width, len) = (Pack::<T, S>::WIDTH, packs.len());
    let mut square = [Pack::splat(simd, T::zero()); MAX_WIDTH];
    if len < width {
        for slot in 0..width {
            square[slot] = Pack::load_partial(simd, &array[starts[slot] + offset..][..len]);
        }
        transpose(&mut square);
        for (index, &pack) in square[..width].iter().enumerate() {
            if let Some(target) = packs.get_mut(index) {
                *target = pack;
            }
        }
        return;
    }
    let mut lanes = [array.as_ptr(); MAX_WIDTH];
    for slot in 0..width {
        lanes[slot] = array[starts[slot] + offset..][..len].as_ptr();
    }
    for index in 0..len.div_ceil(width) {
        // The last square overlaps the one before it.
        let first = (index * width).min(len - width);
        for slot in 0..width {
            // SAFETY: each lane was just cut to `len` elements, and `first + width` is at most that.
            square[slot] = Pack::load(simd, unsafe { std::slice::from_raw_parts(lanes[slot].add(first), width) });
        }
        transpose(&mut square);
        packs[first..][..width].copy_from_slice(&square[..width]);
    }
}

/// Fills the columns of a tile with matrices whose entries come row after row.
pub(super) struct GatherRows<'a, T: Real, S: Simd> {
    pub(super) simd: S,
    pub(super) array: &'a [T],
    pub(super) starts: Starts,
    pub(super) rows: usize,
    pub(super) cols: usize,
    /// The distance between the columns of `entries`.
    pub(super) stride: usize,
    pub(super) entries: &'a mut [Pack<T, S>],
}

impl<T: Real, S: Simd> GatherRows<'_, T, S> {
    /// This is never inlined, so that the loops of its callers stay small for column-major matrices.
    #[inline(never)]
    pub(super) fn run(self) {
        self.simd.vectorize(self);
    }
}

impl<T: Real, S: Simd> WithSimd for GatherRows<'_, T, S> {
    type Output = ();

    #[inline(always)]
    fn with_simd<Same: Simd>(self, _: Same) {
        let Self { simd, array, starts, rows, cols, stride, entries } = self;
        let mut piece = [Pack::splat(simd, T::zero()); MAX_WIDTH];
        let (mut row, mut col) = (0, 0);
        for first in (0..rows * cols).step_by(MAX_WIDTH) {
            let piece = &mut piece[..MAX_WIDTH.min(rows * cols - first)];
            gather(simd, array, &starts, first, piece);
            for &pack in &*piece {
                entries[col * stride + row] = pack;
                (row, col) = if col + 1 == cols { (row + 1, 0) } else { (row, col + 1) };
            }
        }
    }
}

/// The reverse of [`gather`]. Slots that share a lane must hold the same values.
#[inline(always)]
pub(super) fn scatter<T: Real, S: Simd>(packs: &[Pack<T, S>], array: &mut [T], starts: &Starts, offset: usize) {
    let (width, len) = (Pack::<T, S>::WIDTH, packs.len());
    if len < width {
        for (slot, start) in starts[..width].iter().enumerate() {
            for (value, pack) in array[start + offset..][..len].iter_mut().zip(slots(packs).chunks_exact(width)) {
                *value = pack[slot];
            }
        }
        return;
    }
    for first in (0..len).step_by(width) {
        let first = first.min(len - width);
        let mut square = [packs[first]; MAX_WIDTH];
        square[..width].copy_from_slice(&packs[first..][..width]);
        transpose(&mut square);
        for slot in 0..width {
            square[slot].store(&mut array[starts[slot] + offset + first..]);
        }
    }
}
