//! The two passes over a chunk of one system's rows.
//!
//! Blocks are factored with rows across the SIMD slots. Couplings are used as they lie, with the
//! border's unknowns across the slots, so they need no transposing.

use std::ops::Range;

use la_core::Result;
use pulp::{Simd, WithSimd};

use crate::simd::{Pack, Real};
use crate::solver::scratch::{Scratch, slots, slots_mut};
use crate::solver::single::{all_finite, dot};
use crate::solver::take;

/// The columns of `[Y u]` that one sweep of a tile accumulates in registers.
const SWEEP: usize = 9;

/// Some consecutive rows of one system.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a, T> {
    pub(super) count: usize,
    pub(super) d: usize,
    pub(super) k: usize,
    pub(super) ridge: T,
    pub(super) blocks: &'a [T],
    pub(super) couplings: &'a [T],
    pub(super) gradients: &'a [T],
}

impl<T: Real> Rows<'_, T> {
    /// The rows of `range` that exist.
    #[inline(always)]
    pub(super) fn part(self, range: Range<usize>) -> Self {
        let (Self { d, k, .. }, first, end) = (self, range.start, range.end.min(self.count));
        Self {
            count: end - first,
            blocks: &self.blocks[first * d * d..end * d * d],
            couplings: &self.couplings[first * d * k..end * d * k],
            gradients: &self.gradients[first * d..end * d],
            ..self
        }
    }

    /// The rows that are worked on together. It is a multiple of 8 and of the SIMD width.
    #[inline(always)]
    fn tile_rows<S: Simd>(&self) -> usize {
        if self.d <= 8 { 32 } else { Pack::<T, S>::WIDTH.max(8) }
    }
}

/// The logarithm of a product of square roots, kept as mantissas and exponents so that a chunk
/// needs one logarithm.
struct LogProduct {
    mantissas: [f64; 8],
    exponents: [i64; 8],
}

impl LogProduct {
    const MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;

    #[inline(always)]
    fn multiply<T: Real>(&mut self, roots: &[T]) {
        for roots in roots.as_chunks::<8>().0 {
            for ((mantissa, exponent), root) in self.mantissas.iter_mut().zip(&mut self.exponents).zip(roots) {
                let bits = (*mantissa * root.widen()).to_bits();
                *exponent += (bits >> Self::MANTISSA_BITS) as i64 - 1023;
                *mantissa = f64::from_bits(bits & ((1 << Self::MANTISSA_BITS) - 1) | 1_f64.to_bits());
            }
        }
    }

    fn log(&self) -> f64 {
        self.mantissas.iter().product::<f64>().ln() + self.exponents.iter().sum::<i64>() as f64 * std::f64::consts::LN_2
    }
}

/// A tile's blocks and one vector for each, with rows across the slots. Rows that pad the last
/// register hold the identity.
struct Tile<'a, T: Real, S: Simd> {
    simd: S,
    d: usize,
    /// The registers that each entry has, and how many of them are in use.
    packs: usize,
    used: usize,
    /// Entry `(i, j)` of the factors is at `j * d + i`, with reciprocals on the diagonal.
    factors: &'a mut [Pack<T, S>],
    roots: &'a mut [Pack<T, S>],
    vectors: &'a mut [Pack<T, S>],
}

impl<'a, T: Real, S: Simd> Tile<'a, T, S> {
    const WIDTH: usize = Pack::<T, S>::WIDTH;

    #[inline(always)]
    fn len(rows: &Rows<'_, T>) -> usize {
        rows.d * (rows.d + 2) * (rows.tile_rows::<S>() / Self::WIDTH)
    }

    #[inline(always)]
    fn new(simd: S, rows: &Rows<'_, T>, memory: &mut &'a mut [Pack<T, S>]) -> Self {
        let (d, packs) = (rows.d, rows.tile_rows::<S>() / Self::WIDTH);
        let (factors, roots, vectors) = (take(memory, d * d * packs), take(memory, d * packs), take(memory, d * packs));
        Self { simd, d, packs, used: 0, factors, roots, vectors }
    }

    /// Where a scalar of `row` lies among the slots of `factors`, `roots` or `vectors`.
    #[inline(always)]
    fn slot(&self, entry: usize, row: usize) -> usize {
        entry * self.packs * Self::WIDTH + row
    }

    /// Takes the blocks, and the gradients as the vectors.
    #[inline(always)]
    fn load(&mut self, rows: &Rows<'_, T>) {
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
    }

    /// Factors the blocks and applies `L⁻¹` to the vectors. Says whether every pivot was good.
    #[inline(always)]
    fn eliminate(&mut self) -> bool {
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
                    self.factors[at(i, j)] = crate::solver::quotient(entry, root, reciprocal);
                }
            }
        }
        poison.sum() == T::zero()
    }

    /// Applies `L⁻ᵀ` to the vectors.
    #[inline(always)]
    fn back_substitute(&mut self) {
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

    fn first_failed_row(&self) -> usize {
        let is_good = |root: T| root > T::zero() && root.is_finite();
        let rows = 0..self.used * Self::WIDTH;
        rows.take_while(|&row| (0..self.d).all(|a| is_good(slots(self.roots)[self.slot(a, row)]))).count()
    }

    /// Writes the rows of `[Y u]`, each `stride` registers long.
    #[inline(always)]
    fn solve_couplings(&self, rows: &Rows<'_, T>, stride: usize, solved: &mut [Pack<T, S>]) {
        let (simd, d, k) = (self.simd, self.d, rows.k);
        let (factors, vectors) = (slots(self.factors), slots(self.vectors));
        for (row, (coupling, y)) in
            rows.couplings.chunks_exact(d * k).zip(solved.chunks_exact_mut(d * stride)).enumerate()
        {
            for (pack, column) in (0..k).step_by(Self::WIDTH).enumerate() {
                for a in 0..d {
                    let source = &coupling[a * k..][column..k];
                    let mut x = if source.len() >= Self::WIDTH {
                        Pack::load(simd, source)
                    } else {
                        Pack::load_partial(simd, source)
                    };
                    for p in 0..a {
                        x = (-Pack::splat(simd, factors[self.slot(p * d + a, row)])).mul_add(y[p * stride + pack], x);
                    }
                    y[a * stride + pack] = x * Pack::splat(simd, factors[self.slot(a * d + a, row)]);
                }
            }
            for a in 0..d {
                slots_mut(y)[a * stride * Self::WIDTH + k] = vectors[self.slot(a, row)];
            }
        }
    }
}

/// Adds the upper triangle of `[Y u]ᵀ[Y u]`, from `count` rows of `solved`, to the column-major
/// `gram`. A sweep may run past column `k`; what it adds there is never read.
#[inline(always)]
fn add_products<T: Real, S: Simd>(
    simd: S,
    solved: &[Pack<T, S>],
    count: usize,
    k: usize,
    stride: usize,
    gram: &mut [Pack<T, S>],
) {
    let width = Pack::<T, S>::WIDTH;
    for (pack, first) in (0..k).step_by(width).enumerate() {
        for column in (first..k + 1).step_by(SWEEP) {
            let mut sums = [Pack::splat(simd, T::zero()); SWEEP];
            for row in 0..count {
                let (down, across) =
                    (solved[row * stride + pack], &slots(solved)[row * stride * width + column..][..SWEEP]);
                for j in 0..SWEEP {
                    sums[j] = down.mul_add(Pack::splat(simd, across[j]), sums[j]);
                }
            }
            for j in 0..SWEEP {
                let total = &mut gram[(column + j) * stride + pack];
                *total = *total + sums[j];
            }
        }
    }
}

/// Runs `$pass.run` with `d` as a constant where it is small.
macro_rules! with_constant_d {
    ($pass:ident, $simd:ident) => {
        match if Pack::<T, S>::WIDTH > 1 { $pass.rows.d } else { 0 } {
            1 => $pass.run($simd, 1),
            2 => $pass.run($simd, 2),
            3 => $pass.run($simd, 3),
            4 => $pass.run($simd, 4),
            _ => {
                let d = $pass.rows.d;
                $pass.run($simd, d)
            }
        }
    };
}

/// The rows' log-determinant, or the first that is not positive definite.
pub(super) type Reduced = std::result::Result<f64, usize>;

/// Adds `Σ YᵀY` (the lower triangle of `k × k`) to `gram`, and `Σ Yᵀu` to `rhs`.
pub(super) struct Reduce<'a, T> {
    pub(super) rows: Rows<'a, T>,
    pub(super) gram: &'a mut [T],
    pub(super) rhs: &'a mut [T],
    pub(super) scratch: &'a mut Scratch,
}

impl<T: Real> Reduce<'_, T> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S, d: usize) -> Result<Reduced> {
        let (rows, width) = (Rows { d, ..self.rows }, Pack::<T, S>::WIDTH);
        let (k, tile_rows) = (rows.k, rows.tile_rows::<S>());
        let stride = (k + 1).div_ceil(width);
        let (gram_len, solved_len) = ((k + SWEEP) * stride, tile_rows * d * stride + SWEEP);
        let mut memory = self.scratch.packs(simd, Tile::<T, S>::len(&rows) + gram_len + solved_len)?;
        let mut tile = Tile::new(simd, &rows, &mut memory);
        let (gram, solved) = memory.split_at_mut(gram_len);
        gram.fill(Pack::splat(simd, T::zero()));
        let mut roots = LogProduct { mantissas: [1.0; 8], exponents: [0; 8] };

        for first in (0..rows.count).step_by(tile_rows) {
            let part = rows.part(first..first + tile_rows);
            tile.load(&part);
            if !tile.eliminate() {
                return Ok(Err(first + tile.first_failed_row()));
            }
            for a in 0..d {
                roots.multiply(slots(&tile.roots[a * tile.packs..][..tile.used]));
            }
            if k > 0 {
                tile.solve_couplings(&part, stride, solved);
                add_products(simd, solved, part.count * d, k, stride, gram);
            }
        }
        for (j, column) in slots(gram).chunks_exact(stride * width).take(k + 1).enumerate() {
            for (i, &product) in column[..k.min(j + 1)].iter().enumerate() {
                *if j < k { &mut self.gram[i * k + j] } else { &mut self.rhs[i] } += product;
            }
        }
        Ok(Ok(2.0 * roots.log()))
    }
}

impl<T: Real> WithSimd for Reduce<'_, T> {
    type Output = Result<Reduced>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        with_constant_d!(self, simd)
    }
}

/// Writes `δtᵢ = −Aᵢ⁻¹(gᵢ + Bᵢ δβ)`, and says whether all are finite. Factoring the blocks again
/// costs less than storing their factors.
pub(super) struct Substitute<'a, T> {
    pub(super) rows: Rows<'a, T>,
    pub(super) border_step: &'a [T],
    pub(super) steps: &'a mut [T],
    pub(super) scratch: &'a mut Scratch,
}

impl<T: Real> Substitute<'_, T> {
    #[inline(always)]
    fn run<S: Simd>(self, simd: S, d: usize) -> Result<bool> {
        let rows = Rows { d, ..self.rows };
        let (k, tile_rows) = (rows.k, rows.tile_rows::<S>());
        let border_step = &self.border_step[..k];
        let mut tile = Tile::new(simd, &rows, &mut self.scratch.packs(simd, Tile::<T, S>::len(&rows))?);
        for (index, steps) in self.steps.chunks_mut(tile_rows * d).enumerate() {
            let part = rows.part(index * tile_rows..(index + 1) * tile_rows);
            tile.load(&part);
            for (row, coupling) in part.couplings.chunks_exact((d * k).max(1)).enumerate() {
                for a in 0..d {
                    let slot = tile.slot(a, row);
                    slots_mut(tile.vectors)[slot] += dot(simd, &coupling[a * k..][..k], border_step);
                }
            }
            tile.eliminate();
            tile.back_substitute();
            for (row, step) in steps.chunks_exact_mut(d).enumerate() {
                for (a, x) in step.iter_mut().enumerate() {
                    *x = -slots(tile.vectors)[tile.slot(a, row)];
                }
            }
        }
        Ok(all_finite(self.steps))
    }
}

impl<T: Real> WithSimd for Substitute<'_, T> {
    type Output = Result<bool>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        with_constant_d!(self, simd)
    }
}
