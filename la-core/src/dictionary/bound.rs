//! The interval around a screened gate that is proved to hold the defined one.
//!
//! A screen rounds a row `x` to `x̃` and a block `D` to `D̃`, and multiplies those. Since
//! `Dx − D̃x̃ = D̃(x − x̃) + (D − D̃)x`, the vector of codes is off by at most
//!
//! ```text
//! ‖x − x̃‖·‖D̃‖₂  +  ‖x‖·(‖D − D̃‖₂ + summation·‖D‖_F)
//! ```
//!
//! and so is any gate. The rounding errors are measured, not assumed. The project's routing page
//! derives each coefficient.

use super::DictionaryShape;

/// The unit roundoff of `f32`.
const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

/// Past this width the bound admits no row, as its first-order terms no longer suffice.
const MAX_SCREENED_WIDTH: usize = 1 << 18;

/// The coefficients of the interval for one shape of dictionary and one kind of screen.
///
/// The screen must keep its products below `(width + 2¹²)·2¹⁹` and its units above `2⁻¹⁰⁷`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ScreenBound {
    /// The error of the screen's sum and of the defined sum, relative to `Σ |x[c]·D[a][c]|`.
    pub summation: f32,
    /// A factor that covers the rounding of norms computed in `f32`, in any order.
    pub inflation: f32,
    /// The error relative to the gate: the bias, the gate's own arithmetic and the interval's.
    pub relative: f32,
    /// The error that underflow can cause.
    pub floor: f32,
    /// No gate overflows if a row's norm times the largest block's, plus the bias, is at most this.
    pub limit: f32,
}

/// Upper bounds on the norms of a few scaled lines.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Norms {
    /// The spectral norm.
    pub spectral: f32,
    /// The Frobenius norm.
    pub frobenius: f32,
}

impl Norms {
    /// From the entries `gram(i, j)`, `j ≤ i`, of the Gram matrix of `lines ≤ 8` lines, by
    /// Gershgorin's theorem.
    #[inline(always)]
    pub fn of_gram(lines: usize, mut gram: impl FnMut(usize, usize) -> f32) -> Self {
        let (mut sums, mut trace) = ([0.0_f32; super::MAX_BLOCK], 0.0);
        for i in 0..lines {
            for j in 0..=i {
                let size = gram(i, j).abs();
                sums[i] += size;
                *(if j < i { &mut sums[j] } else { &mut trace }) += size;
            }
        }
        Self { spectral: sums.into_iter().fold(0.0, f32::max).sqrt(), frobenius: f32::sqrt(trace) }
    }
}

/// What one row contributes to its intervals.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RowTerms {
    /// At least `‖x − x̃‖`.
    pub residual: f32,
    /// At least `‖x‖` and `‖x̃‖`.
    pub norm: f32,
}

impl RowTerms {
    /// The part of the radius that does not depend on the gate, for a block with these terms.
    #[inline(always)]
    pub fn spread(self, gain: f32, error: f32) -> f32 {
        self.residual * gain + self.norm * error
    }
}

/// What one block contributes to its intervals.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BlockTerms {
    /// At least `‖D̃‖₂`.
    pub gain: f32,
    /// At least `‖D − D̃‖₂ + summation·size`.
    pub error: f32,
    /// At least `‖D‖_F` and `‖D̃‖_F`.
    pub size: f32,
}

impl ScreenBound {
    /// The bound for a screen that sums integers exactly.
    pub fn exact_sums(shape: DictionaryShape) -> Self {
        Self::new(shape, 0.0)
    }

    /// The bound for tensor cores.
    ///
    /// It assumes that they add at least `at_once` exact products to the running sum at a time, in any order, and
    /// may truncate each of those, the running sum and the result to the 24 bits of the largest.
    pub fn truncated_sums(shape: DictionaryShape, at_once: usize) -> Self {
        let truncations = (at_once + 2) as f64 / at_once as f64;
        let loss = shape.width.next_multiple_of(64) as f64 * truncations * 2.0 * ROUNDOFF;
        Self::new(shape, loss / (1.0 - loss))
    }

    fn new(shape: DictionaryShape, screen_summation: f64) -> Self {
        let (width, single) = (shape.width as f64, shape.block == 1);
        let defined_summation = width * ROUNDOFF / (1.0 - width * ROUNDOFF);
        Self {
            summation: (screen_summation + defined_summation + 16.0 * ROUNDOFF) as f32,
            inflation: (1.0 + 2.0 * ROUNDOFF * (width * shape.block as f64 + 64.0)) as f32,
            relative: 2.0_f32.powi(-16),
            floor: if single { ((width + 4096.0) * 2.0_f64.powi(-128)) as f32 } else { 2.0_f32.powi(-60) },
            limit: if shape.width > MAX_SCREENED_WIDTH { -1.0 } else { 2.0_f32.powi(if single { 126 } else { 62 }) },
        }
    }

    #[inline(always)]
    fn unscaled(&self, norm: f32, unit: f32) -> f32 {
        norm * self.inflation * unit + f32::MIN_POSITIVE
    }

    /// The terms of a row that is `unit · (kept + lost)`, where the screen multiplies `kept`.
    #[inline(always)]
    pub fn row(&self, unit: f32, kept: Norms, lost: Norms) -> RowTerms {
        RowTerms {
            residual: self.unscaled(lost.frobenius, unit),
            norm: self.unscaled(kept.frobenius + lost.frobenius, unit),
        }
    }

    /// The terms of a block that is `unit · (kept + lost)`, where the screen multiplies `kept`.
    #[inline(always)]
    pub fn block(&self, unit: f32, kept: Norms, lost: Norms) -> BlockTerms {
        let size = kept.frobenius + lost.frobenius;
        BlockTerms {
            gain: self.unscaled(kept.spectral, unit),
            error: self.unscaled(lost.spectral + self.summation * size, unit),
            size: self.unscaled(size, unit),
        }
    }

    /// The part of the radius that depends on the screened `gate`.
    #[inline(always)]
    pub fn rounding(&self, gate: f32) -> f32 {
        self.relative * gate.abs() + self.floor
    }

    /// Whether `row` can be screened against blocks whose `size` and norm of biases are at most these.
    #[inline(always)]
    pub fn admits(&self, row: RowTerms, size: f32, bias: f32) -> bool {
        row.norm * size + bias <= self.limit
    }
}

/// A stride such that `i · stride % blocks` visits every block, and any prefix is spread evenly.
///
/// A screen that meets blocks in this order finds a good threshold early however they are sorted.
pub fn shuffle_stride(blocks: usize) -> usize {
    let coprime = |&stride: &usize| {
        let (mut a, mut b) = (stride, blocks);
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let golden_section = (blocks as f64 * 0.618_033_988_749_895) as usize;
    (golden_section..blocks).find(coprime).unwrap_or(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shuffle_visits_every_block() {
        for blocks in (1..200).chain([1024, 30_030]) {
            let stride = shuffle_stride(blocks);
            let mut visited: Vec<_> = (0..blocks).map(|i| i * stride % blocks).collect();
            visited.sort_unstable();
            assert!(visited.into_iter().eq(0..blocks), "{blocks} blocks");
        }
    }

    #[test]
    fn gershgorin_is_exact_for_orthogonal_and_for_equal_lines() {
        let orthogonal = Norms::of_gram(4, |i, j| if i == j { 9.0 } else { 0.0 });
        assert_eq!((orthogonal.spectral, orthogonal.frobenius), (3.0, 6.0));
        let equal = Norms::of_gram(4, |i, j| if (i + j) % 2 == 0 { 9.0 } else { -9.0 });
        assert_eq!((equal.spectral, equal.frobenius), (6.0, 6.0));
    }
}
