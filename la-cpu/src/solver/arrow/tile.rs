//! A few dozen rows of one system, with rows across the SIMD slots.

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
    /// Entry `(i, j)` of the factors is at `j * d + i`, with reciprocals on the diagonal.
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
        for j in 0..d {
            for i in j..d {
                let entry = &mut self.factors[(j * d + i) * packs..][..self.used];
                if rows.count < packs * Self::WIDTH {
                    entry.fill(Pack::splat(self.simd, if i == j { T::one() } else { T::zero() }));
                }
                for (slot, block) in slots_mut(entry).iter_mut().zip(rows.blocks.chunks_exact(d * d)) {
                    *slot = if i == j { block[j * d + i] + rows.ridge } else { block[j * d + i] };
                }
            }
            let entry = &mut self.vectors[j * packs..][..self.used];
            if rows.count < packs * Self::WIDTH {
                entry.fill(Pack::splat(self.simd, T::zero()));
            }
            for (slot, gradient) in slots_mut(entry).iter_mut().zip(rows.gradients.chunks_exact(d)) {
                *slot = gradient[j];
            }
        }
        Ahead::after(rows.blocks, 1).stride();
        Ahead::after(rows.gradients, 1).stride();
    }

    /// Factors the blocks and applies `L⁻¹` to the vectors. Says whether every pivot was good.
    #[inline(always)]
    pub(super) fn eliminate(&mut self) -> bool {
        let Self { simd, d, packs, .. } = *self;
        let (zero, one) = (Pack::splat(simd, T::zero()), Pack::splat(simd, T::one()));
        let mut poison = zero;
        for pack in 0..self.used {
            let at = |i: usize, j: usize| (j * d + i) * packs + pack;
            for j in 0..d {
                let (mut pivot, mut x) = (self.factors[at(j, j)], self.vectors[at(j, 0)]);
                for p in 0..j {
                    let negated = -self.factors[at(j, p)];
                    pivot = negated.mul_add(self.factors[at(j, p)], pivot);
                    x = negated.mul_add(self.vectors[at(p, 0)], x);
                }
                let root = pivot.sqrt();
                let reciprocal = one / root;
                poison = (root * reciprocal).mul_add(zero, poison);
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

    pub(super) fn first_failed_row(&self) -> usize {
        let is_good = |root: T| root > T::zero() && root.is_finite();
        let rows = 0..self.used * Self::WIDTH;
        rows.take_while(|&row| (0..self.d).all(|a| is_good(slots(self.roots)[self.slot(a, row)]))).count()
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
        for (pack, column) in (0..k).step_by(Self::WIDTH).enumerate() {
            let len = Self::WIDTH.min(k - column);
            for row in 0..count {
                ahead.nudge();
                for a in 0..d {
                    // SAFETY: both arrays have `count * d` rows, as asserted, and `column + len ≤ k`.
                    unsafe {
                        let start = (row * d + a) * k + column;
                        let mut x = Pack::load_partial(simd, rows.couplings.get_unchecked(start..start + len));
                        for p in 0..a {
                            let earlier = *solved.get_unchecked((row * d + p) * stride + pack);
                            x = (-Pack::splat(simd, factors[self.slot(p * d + a, row)])).mul_add(earlier, x);
                        }
                        *solved.get_unchecked_mut((row * d + a) * stride + pack) =
                            x * Pack::splat(simd, factors[self.slot(a * d + a, row)]);
                    }
                }
            }
        }
        for row in 0..count {
            for a in 0..d {
                // SAFETY: `solved` has this row, and a row has more than `k` slots, as asserted.
                let u = unsafe { slots_mut(solved).get_unchecked_mut((row * d + a) * stride * Self::WIDTH + k) };
                *u = vectors[self.slot(a, row)];
            }
        }
    }

    /// Adds `Bᵢ δβ` to the vectors.
    #[inline(always)]
    pub(super) fn add_couplings(&mut self, rows: &Rows<'_, T>, border_step: &[T]) {
        let (simd, d, k) = (self.simd, self.d, border_step.len());
        let packs = rows.count.div_ceil(Self::WIDTH);
        let mut ahead = Ahead::after(rows.couplings, (packs * d * k.div_ceil(Self::WIDTH)).max(1));
        assert!(rows.count * d * k <= rows.couplings.len());
        for pack in 0..packs {
            for a in 0..d {
                let mut products = [Pack::splat(simd, T::zero()); MAX_WIDTH];
                for (index, step) in border_step.chunks(Self::WIDTH).enumerate() {
                    ahead.stride();
                    let factor = Pack::load_partial(simd, step);
                    for (slot, product) in products[..Self::WIDTH].iter_mut().enumerate() {
                        // Slots that pad the register repeat the last row.
                        let start = ((pack * Self::WIDTH + slot).min(rows.count - 1) * d + a) * k + index * Self::WIDTH;
                        // SAFETY: the row exists, as asserted, and `step` lies within its `k` columns.
                        let coupling = unsafe { rows.couplings.get_unchecked(start..start + step.len()) };
                        *product = Pack::load_partial(simd, coupling).mul_add(factor, *product);
                    }
                }
                let vector = &mut self.vectors[a * self.packs + pack];
                *vector = *vector + sums(products);
            }
        }
    }
}
