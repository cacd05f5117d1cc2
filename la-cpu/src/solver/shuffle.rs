//! Moving scalars between the slots of registers, which pulp has no operations for.

use pulp::Simd;

use super::scratch::slots_mut;
use crate::simd::{Pack, Real};

/// The most slots that a register has.
pub(super) const MAX_WIDTH: usize = 16;

/// As many registers as one has slots; the rest are unused.
pub(super) type Square<T, S> = [Pack<T, S>; MAX_WIDTH];

/// Cuts both into blocks of `HALF` slots, and trades the odd blocks of `a` for the even ones of `b`.
#[inline(always)]
fn exchange<T: Real, S: Simd, const HALF: usize>(a: Pack<T, S>, b: Pack<T, S>) -> [Pack<T, S>; 2] {
    #[cfg(target_arch = "x86_64")]
    if let Some(pair) = x86::exchange(a.simd, a.raw, b.raw, HALF * size_of::<T>() / 4) {
        return [Pack { raw: pair[0], ..a }, Pack { raw: pair[1], ..a }];
    }
    let (mut pair, width) = ([a, b], Pack::<T, S>::WIDTH);
    for slot in (0..width).filter(|slot| slot & HALF != 0) {
        slots_mut(&mut pair).swap(slot, width + slot - HALF);
    }
    pair
}

#[inline(always)]
fn exchange_blocks<T: Real, S: Simd, const HALF: usize>(square: &mut Square<T, S>) {
    if HALF < Pack::<T, S>::WIDTH {
        for pair in 0..Pack::<T, S>::WIDTH / 2 {
            let top = pair / HALF * 2 * HALF + pair % HALF;
            [square[top], square[top + HALF]] = exchange::<T, S, HALF>(square[top], square[top + HALF]);
        }
    }
}

#[inline(always)]
pub(super) fn transpose<T: Real, S: Simd>(square: &mut Square<T, S>) {
    exchange_blocks::<T, S, 1>(square);
    exchange_blocks::<T, S, 2>(square);
    exchange_blocks::<T, S, 4>(square);
    exchange_blocks::<T, S, 8>(square);
}

#[inline(always)]
fn add_blocks<T: Real, S: Simd, const HALF: usize>(square: &mut Square<T, S>) {
    if HALF < Pack::<T, S>::WIDTH {
        for pair in 0..Pack::<T, S>::WIDTH / (2 * HALF) {
            let [even, odd] = exchange::<T, S, HALF>(square[2 * pair], square[2 * pair + 1]);
            square[pair] = even + odd;
        }
    }
}

/// The sum of each register's slots, in the slot of its index.
#[inline(always)]
pub(super) fn sums<T: Real, S: Simd>(mut square: Square<T, S>) -> Pack<T, S> {
    add_blocks::<T, S, 1>(&mut square);
    add_blocks::<T, S, 2>(&mut square);
    add_blocks::<T, S, 4>(&mut square);
    add_blocks::<T, S, 8>(&mut square);
    square[0]
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::any::Any;
    use std::arch::x86_64::*;

    use bytemuck::{Pod, cast};
    use pulp::Simd;
    use pulp::x86::{V3, V4};

    /// Blocks are `words` of 32 bits long.
    #[inline(always)]
    pub(super) fn exchange<Raw: Pod>(simd: impl Simd, a: Raw, b: Raw, words: usize) -> Option<[Raw; 2]> {
        let level = &simd as &dyn Any;
        if level.is::<V4>() {
            // SAFETY: the token proves that the instructions exist.
            return Some(cast(unsafe {
                let (a, b, block) = (cast(a), cast(b), _mm512_set1_epi32(words as i32));
                let word = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
                let is_odd = _mm512_test_epi32_mask(word, block);
                let even = _mm512_mask_add_epi32(word, is_odd, word, _mm512_set1_epi32(16 - words as i32));
                [_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, _mm512_add_epi32(even, block), b)]
            }));
        }
        if !level.is::<V3>() {
            return None;
        }
        let (a, b) = (cast(a), cast(b));
        // SAFETY: the token proves that the instructions exist.
        Some(cast(unsafe {
            match words {
                1 => [
                    _mm256_blend_ps::<0xaa>(a, _mm256_moveldup_ps(b)),
                    _mm256_blend_ps::<0xaa>(_mm256_movehdup_ps(a), b),
                ],
                2 => [_mm256_shuffle_ps::<0x44>(a, b), _mm256_shuffle_ps::<0xee>(a, b)],
                _ => [_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b)],
            }
        }))
    }
}
