//! The two passes over a chunk of one system's rows.
//!
//! Blocks are factored with rows across the SIMD slots. Couplings are used as they lie, with the
//! border's unknowns across the slots, so they need no transposing.

use std::ops::Range;

use la_core::Result;
use pulp::{Simd, WithSimd};

use super::products::{Products, WIDEST_SWEEP, sweeps};
use super::tile::Tile;
use crate::simd::{Pack, Real};
use crate::solver::ahead::Ahead;
use crate::solver::scratch::{Scratch, slots};
use crate::solver::single::all_finite;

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
    pub(super) fn tile_rows<S: Simd>(&self) -> usize {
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
        let (gram_len, solved_len) = ((k + WIDEST_SWEEP) * stride, tile_rows * d * stride + WIDEST_SWEEP);
        let mut memory = self.scratch.packs(simd, Tile::<T, S>::len(&rows) + gram_len + solved_len)?;
        let mut tile = Tile::new(simd, &rows, &mut memory);
        let (gram, solved) = memory.split_at_mut(gram_len);
        gram.fill(Pack::splat(simd, T::zero()));
        let nudges_per_row = k.div_ceil(width) + d * sweeps(k, width).count();
        let mut roots = LogProduct { mantissas: [1.0; 8], exponents: [0; 8] };

        for first in (0..rows.count).step_by(tile_rows) {
            let part = rows.part(first..first + tile_rows);
            tile.load(&part);
            if !tile.eliminate()
                && let Some(row) = tile.first_failed_row()
            {
                return Ok(Err(first + row));
            }
            for a in 0..d {
                roots.multiply(slots(&tile.roots[a * tile.packs..][..tile.used]));
            }
            if k > 0 {
                let mut ahead = Ahead::after(part.couplings, part.count * nudges_per_row);
                tile.solve_couplings(&part, stride, solved, &mut ahead);
                simd.vectorize(Products { solved, count: part.count * d, k, gram, ahead });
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
            tile.add_couplings(&part, border_step);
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
