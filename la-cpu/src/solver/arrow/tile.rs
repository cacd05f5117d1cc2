//! A few dozen rows of one system, with rows across the SIMD slots.

use la_core::solver::rounding;
use pulp::Simd;

use super::rows::Rows;
use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::scratch::{slots, slots_mut};
use crate::solver::shuffle::{MAX_WIDTH, sums};
use crate::solver::{quotient, take};

/// A tile's blocks and one vector for each, with rows across the slots. Rows that pad the last
/// register hold the identity.
pub(super) struct Tile<'a, T: Real, S: Simd> {
    simd: S,
    d: usize,
    /// The registers that each entry has, and how many of them are in use.
    pub(super) packs: usize,
    pub(super) used: usize,
    /// Entry `(i, j)` of the factors is at `j * d + i`, with reciprocals on the diagonal. The entries
    /// above it are working memory.
    factors: &'a mut [Pack<T, S>],
    pub(super) roots: &'a mut [Pack<T, S>],
    pub(super) vectors: &'a mut [Pack<T, S>],
}

impl<'a, T: Real, S: Simd> Tile<'a, T, S> {
    const WIDTH: usize = Pack::<T, S>::WIDTH;

    #[inline(always)]
    pub(super) fn len(rows: &Rows<'_, T>) -> usize {
        rows.d * (rows.d + 2) * (rows.tile_rows::<S>() / Self::WIDTH)
    }

    #[inline(always)]
    pub(super) fn new(simd: S, rows: &Rows<'_, T>, memory: &mut &'a mut [Pack<T, S>]) -> Self {
        let (d, packs) = (rows.d, rows.tile_rows::<S>() / Self::WIDTH);
        let (factors, roots, vectors) = (take(memory, d * d * packs), take(memory, d * packs), take(memory, d * packs));
        Self { simd, d, packs, used: 0, factors, roots, vectors }
    }

    /// Where a scalar of `row` lies among the slots of `factors`, `roots` or `vectors`.
    #[inline(always)]
    pub(super) fn slot(&self, entry: usize, row: usize) -> usize {
        entry * self.packs * Self::WIDTH + row
    }

    /// Takes the blocks, and the gradients as the vectors.
    #[inline(always)]
    pub(super) fn load(&mut self, rows: &Rows<'_, T>) {
        let (d, packs) = (self.d, self.packs);
        self.used = rows.count.next_multiple_of(Self::WIDTH.max(8)) / Self::WIDTH;
        if rows.count < packs * Self::WIDTH {
            for (entry, slots) in self.factors.chunks_exact_mut(packs).enumerate() {
                slots.fill(Pack::splat(self.simd, if entry % (d + 1) == 0 { T::one() } else { T::zero() }));
            }
            self.vectors.fill(Pack::splat(self.simd, T::zero()));
        }
        let pitch = packs * Self::WIDTH;
        let (factors, vectors) =
            (&mut slots_mut(self.factors)[..d * d * pitch], &mut slots_mut(self.vectors)[..d * pitch]);
        let (blocks, gradients) = (&rows.blocks[..rows.count * d * d], &rows.gradients[..rows.count * d]);
        for row in 0..rows.count.min(pitch) {
            for j in 0..d {
                // SAFETY: all four slices were just cut to hold these entries of this row.
                unsafe {
                    for i in j..d {
                        let entry = *blocks.get_unchecked((row * d + j) * d + i);
                        *factors.get_unchecked_mut((j * d + i) * pitch + row) =
                            if i == j { entry + rows.ridge } else { entry };
                    }
                    *vectors.get_unchecked_mut(j * pitch + row) = *gradients.get_unchecked(row * d + j);
                }
            }
        }
        Ahead::after(rows.blocks, 1).stride();
        Ahead::after(rows.gradients, 1).stride();
    }

    /// Factors the blocks and applies `L⁻¹` to the vectors. Says whether every pivot is surely good.
    ///
    /// No pivot's amplification exceeds Euler's number times the product of the block's diagonal over
    /// its determinant, which is the screen for pivots of rounding error.
    #[inline(always)]
    pub(super) fn eliminate(&mut self) -> bool {
        let Self { simd, d, packs, .. } = *self;
        let (zero, one) = (Pack::splat(simd, T::zero()), Pack::splat(simd, T::one()));
        let tolerance = Pack::splat(simd, rounding::tolerance(d));
        let mut poison = zero;
        for pack in 0..self.used {
            let at = |i: usize, j: usize| (j * d + i) * packs + pack;
            let mut bound = Pack::splat(simd, T::E()) * tolerance;
            for j in 0..d {
                let (mut pivot, mut x) = (self.factors[at(j, j)], self.vectors[at(j, 0)]);
                let diagonal = pivot;
                for p in 0..j {
                    let negated = -self.factors[at(j, p)];
                    pivot = negated.mul_add(self.factors[at(j, p)], pivot);
                    x = negated.mul_add(self.vectors[at(p, 0)], x);
                }
                let root = pivot.sqrt();
                let reciprocal = one / root;
                bound = bound * (diagonal * reciprocal * reciprocal);
                self.roots[at(j, 0)] = root;
                self.factors[at(j, j)] = reciprocal;
                self.vectors[at(j, 0)] = x * reciprocal;
                for i in j + 1..d {
                    let mut entry = self.factors[at(i, j)];
                    for p in 0..j {
                        entry = (-self.factors[at(i, p)]).mul_add(self.factors[at(j, p)], entry);
                    }
                    self.factors[at(i, j)] = quotient(entry, root, reciprocal);
                }
            }
            // A pivot that is not finite and positive has made the bound infinite or NaN.
            poison = Pack::select(bound.less(one), poison, one);
        }
        poison.sum() == T::zero()
    }

    /// Applies `L⁻ᵀ` to the vectors.
    #[inline(always)]
    pub(super) fn back_substitute(&mut self) {
        let Self { d, packs, .. } = *self;
        for pack in 0..self.used {
            let at = |i: usize, j: usize| (j * d + i) * packs + pack;
            for i in (0..d).rev() {
                let mut x = self.vectors[at(i, 0)];
                for p in i + 1..d {
                    x = (-self.factors[at(p, i)]).mul_add(self.vectors[at(p, 0)], x);
                }
                self.vectors[at(i, 0)] = x * self.factors[at(i, i)];
            }
        }
    }

    /// The first row with a pivot that is not finite and positive, or is nothing but rounding error.
    ///
    /// Inlined though it is rare: a tile whose address escapes loses its constant sizes.
    #[inline(always)]
    pub(super) fn first_failed_row(&mut self) -> Option<usize> {
        let Self { simd, d, .. } = *self;
        let (one, tolerance) = (Pack::splat(simd, T::one()), Pack::splat(simd, rounding::tolerance(d)));
        for pack in 0..self.used {
            let mut failed = Pack::splat(simd, T::zero());
            for j in 0..d {
                failed = Pack::select((self.amplification(pack, j) * tolerance).less(one), failed, one);
            }
            if let Some(slot) = failed.as_slice().iter().position(|&flag| flag != T::zero()) {
                return Some(pack * Self::WIDTH + slot);
            }
        }
        None
    }

    /// The amplification of pivot `j` in one register of rows, as [`rounding`] defines it. It is infinite
    /// or NaN for a pivot that is not finite and positive.
    #[inline(always)]
    fn amplification(&mut self, pack: usize, j: usize) -> Pack<T, S> {
        let Self { simd, d, packs, .. } = *self;
        let at = |i: usize, j: usize| (j * d + i) * packs + pack;
        let mut squares = Pack::splat(simd, T::zero());
        for p in (0..j + 1).rev() {
            // Column `j` of `L⁻ᵀ` ends in the reciprocal on the diagonal, and is completed above it.
            let mut sum = Pack::splat(simd, if p == j { T::one() } else { T::zero() });
            for i in p + 1..j + 1 {
                sum = (-self.factors[at(i, p)]).mul_add(self.factors[at(i, j)], sum);
            }
            let entry = sum * self.factors[at(p, p)];
            self.factors[at(p, j)] = entry;
            // The squares in row `p` of `L` add up to the block's diagonal entry.
            for q in 0..p + 1 {
                let term = entry * if q == p { self.roots[at(p, 0)] } else { self.factors[at(p, q)] };
                squares = term.mul_add(term, squares);
            }
        }
        squares
    }

    /// Writes the rows of `[Y u]`, each `stride` registers long.
    #[inline(always)]
    pub(super) fn solve_couplings(
        &self,
        rows: &Rows<'_, T>,
        stride: usize,
        solved: &mut [Pack<T, S>],
        ahead: &mut Ahead,
    ) {
        let (simd, d, k) = (self.simd, self.d, rows.k);
        let (factors, vectors) = (slots(self.factors), slots(self.vectors));
        let count = rows.count.min(self.packs * Self::WIDTH);
        assert!(
            count * d * k <= rows.couplings.len() && count * d * stride <= solved.len() && k < stride * Self::WIDTH
        );
        let pitch = self.slot(1, 0);
        assert!(d * d * pitch <= factors.len() && d * pitch <= vectors.len());
        for (pack, column) in (0..k).step_by(Self::WIDTH).enumerate() {
            let len = Self::WIDTH.min(k - column);
            let (mut from, mut to) = (rows.couplings[column..].as_ptr(), solved[pack..].as_mut_ptr());
            for row in 0..count {
                ahead.nudge();
                // SAFETY: every array has `count` rows, as asserted, and `column + len ≤ k`.
                unsafe {
                    let factor = |entry: usize| *factors.get_unchecked(entry * pitch + row);
                    for a in 0..d {
                        let mut x = Pack::load_partial(simd, std::slice::from_raw_parts(from.add(a * k), len));
                        for p in 0..a {
                            x = (-Pack::splat(simd, factor(p * d + a))).mul_add(*to.add(p * stride), x);
                        }
                        *to.add(a * stride) = x * Pack::splat(simd, factor(a * d + a));
                    }
                }
                (from, to) = (from.wrapping_add(d * k), to.wrapping_add(d * stride));
            }
        }
        for row in 0..count {
            for a in 0..d {
                // SAFETY: both have this row, and a row of `solved` has more than `k` slots, as asserted.
                unsafe {
                    *slots_mut(solved).get_unchecked_mut((row * d + a) * stride * Self::WIDTH + k) =
                        *vectors.get_unchecked(a * pitch + row);
                }
            }
        }
    }

    /// Adds `Bᵢ δβ` to the vectors.
    #[inline(always)]
    pub(super) fn add_couplings(&mut self, rows: &Rows<'_, T>, border_step: &[T]) {
        let (simd, d, k) = (self.simd, self.d, border_step.len());
        let packs = rows.count.div_ceil(Self::WIDTH);
        let mut ahead = Ahead::after(rows.couplings, packs);
        let (whole, rest) = Pack::<T, S>::split(border_step);
        let (last_factor, last_column) = (Pack::load_partial(simd, rest), k - rest.len());
        assert!(rows.count * d * k <= rows.couplings.len());
        for pack in 0..packs {
            ahead.stride();
            let mut starts = [rows.couplings.as_ptr(); MAX_WIDTH];
            for (slot, start) in starts[..Self::WIDTH].iter_mut().enumerate() {
                // Slots that pad the register repeat the last row.
                *start = start.wrapping_add((pack * Self::WIDTH + slot).min(rows.count - 1) * d * k);
            }
            for a in 0..d {
                // SAFETY: each start is that of a row that exists, as asserted, and callers stay within its `k` columns.
                let coupling = |slot: usize, column, len| unsafe {
                    std::slice::from_raw_parts(starts[slot].add(a * k + column), len)
                };
                let mut products = [Pack::splat(simd, T::zero()); MAX_WIDTH];
                for (index, &raw) in whole.iter().enumerate() {
                    for (slot, product) in products[..Self::WIDTH].iter_mut().enumerate() {
                        let entries = Pack::load(simd, coupling(slot, index * Self::WIDTH, Self::WIDTH));
                        *product = entries.mul_add(Pack { raw, simd }, *product);
                    }
                }
                if !rest.is_empty() {
                    for (slot, product) in products[..Self::WIDTH].iter_mut().enumerate() {
                        *product = Pack::load_partial(simd, coupling(slot, last_column, rest.len()))
                            .mul_add(last_factor, *product);
                    }
                }
                let vector = &mut self.vectors[a * self.packs + pack];
                *vector = *vector + sums(products);
            }
        }
    }
}
