//! Rounds a row or a block to 16-bit integers, and measures what that loses.

use la_core::dictionary::Norms;
use la_core::dictionary::host::dot;

/// Lines are scaled to at most this norm, so values fit 16 bits and products fit 32.
const SCALED_NORM: f64 = 32_000.0;
/// Adding this rounds to an integer, which then sits in the low bits.
const ROUNDER: f32 = 12_582_912.0;

/// Lines that equal `unit · (kept + lost)`.
pub(super) struct Rounded {
    pub(super) unit: f32,
    pub(super) kept: Norms,
    pub(super) lost: Norms,
}

/// The scratch for rounding up to `lines` lines at a time.
pub(super) struct Quantiser {
    width: usize,
    /// The width, padded with zeros to whole vectors.
    stride: usize,
    kept: Vec<f32>,
    lost: Vec<f32>,
    integers: Vec<i16>,
}

impl Quantiser {
    pub(super) fn new(width: usize, lines: usize) -> Self {
        let stride = width.next_multiple_of(32);
        let len = stride * lines;
        Self { width, stride, kept: vec![0.0; len], lost: vec![0.0; len], integers: vec![0; len] }
    }

    /// Rounds `lines` with one common unit. Returns `None` if a value is not finite.
    #[inline(always)]
    pub(super) fn round(&mut self, lines: &[f32]) -> Option<Rounded> {
        let mut largest = 0.0_f64;
        for line in lines.chunks_exact(self.width) {
            let squares = wide_squares(line);
            if !squares.is_finite() {
                return None;
            }
            largest = largest.max(squares);
        }
        let unit = (largest.sqrt() / SCALED_NORM).max(2.0_f64.powi(-107)) as f32;
        let scale = 1.0 / unit;
        for (at, line) in lines.chunks_exact(self.width).enumerate() {
            let span = at * self.stride..at * self.stride + self.width;
            let parts = self.kept[span.clone()].iter_mut().zip(&mut self.lost[span.clone()]);
            for (((kept, lost), integer), value) in parts.zip(&mut self.integers[span]).zip(line) {
                let scaled = value * scale;
                let shifted = scaled + ROUNDER;
                *integer = shifted.to_bits() as i16;
                *kept = shifted - ROUNDER;
                *lost = scaled - *kept;
            }
        }
        let count = lines.len() / self.width;
        Some(Rounded { unit, kept: self.norms(&self.kept, count), lost: self.norms(&self.lost, count) })
    }

    /// The words of line `line` of the last call.
    #[inline(always)]
    pub(super) fn words(&self, line: usize) -> impl Iterator<Item = i32> {
        self.integers[line * self.stride..][..self.stride].as_chunks::<2>().0.iter().map(|&pair| bytemuck::cast(pair))
    }

    #[inline(always)]
    fn norms(&self, lines: &[f32], count: usize) -> Norms {
        let line = |at: usize| &lines[at * self.stride..][..self.stride];
        Norms::of_gram(
            count,
            #[inline(always)]
            |i, j| dot(line(i), line(j)),
        )
    }
}

/// The sum of squares in `f64`, where no `f32` can overflow or vanish.
#[inline(always)]
fn wide_squares(line: &[f32]) -> f64 {
    let (chunks, rest) = line.as_chunks::<16>();
    let mut sums = [0.0_f64; 16];
    for chunk in chunks {
        for lane in 0..16 {
            sums[lane] += f64::from(chunk[lane]) * f64::from(chunk[lane]);
        }
    }
    sums.iter().sum::<f64>() + rest.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()
}
