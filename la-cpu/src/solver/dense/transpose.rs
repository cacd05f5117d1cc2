//! Moving lanes that lie one after another into SIMD slots, and back.

use pulp::Simd;

use crate::simd::{Pack, Real};
use crate::solver::scratch::{slots, slots_mut};

/// The most slots that a register has.
pub(super) const MAX_WIDTH: usize = 16;

/// Where each slot's lane starts in an array.
pub(super) type Starts = [usize; MAX_WIDTH];

/// Exchanges the off-diagonal blocks of `HALF × HALF` scalars. This compiles to shuffles.
#[inline(always)]
fn exchange<T: Real, S: Simd, const HALF: usize>(square: &mut [Pack<T, S>; MAX_WIDTH]) {
    let width = Pack::<T, S>::WIDTH;
    for top in 0..width {
        if HALF < width && top & HALF == 0 {
            let (a, b) = (square[top], square[top + HALF]);
            let (mut upper, mut lower) = ([a], [b]);
            for slot in 0..width {
                if slot & HALF == 0 {
                    slots_mut(&mut lower)[slot] = a.as_slice()[slot + HALF];
                } else {
                    slots_mut(&mut upper)[slot] = b.as_slice()[slot - HALF];
                }
            }
            (square[top], square[top + HALF]) = (upper[0], lower[0]);
        }
    }
}

#[inline(always)]
fn transpose<T: Real, S: Simd>(square: &mut [Pack<T, S>; MAX_WIDTH]) {
    exchange::<T, S, 1>(square);
    exchange::<T, S, 2>(square);
    exchange::<T, S, 4>(square);
    exchange::<T, S, 8>(square);
}

/// Fills `packs` with the elements of each slot's lane from `offset` on.
#[inline(always)]
pub(super) fn gather<T: Real, S: Simd>(simd: S, array: &[T], starts: &Starts, offset: usize, packs: &mut [Pack<T, S>]) {
    let (width, len) = (Pack::<T, S>::WIDTH, packs.len());
    if len < width {
        for (slot, start) in starts[..width].iter().enumerate() {
            for (pack, &value) in slots_mut(packs).chunks_exact_mut(width).zip(&array[start + offset..][..len]) {
                pack[slot] = value;
            }
        }
        return;
    }
    for first in (0..len).step_by(width) {
        // The last square overlaps the one before it.
        let first = first.min(len - width);
        let mut square = [Pack::splat(simd, T::zero()); MAX_WIDTH];
        for slot in 0..width {
            square[slot] = Pack::load(simd, &array[starts[slot] + offset + first..]);
        }
        transpose(&mut square);
        packs[first..][..width].copy_from_slice(&square[..width]);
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
