//! The defined arithmetic, eight atoms at a time, and the ranking of its results.

use la_core::dictionary::{DictionaryShape, Gate, defined};

/// Computes `defined::product` of a row with each of eight atoms of its width.
pub(super) type Products = fn(&[f32], [&[f32]; 8]) -> [f32; 8];

/// The fastest kernel that this processor can run with vectors of at most `bits` bits.
pub(super) fn kernel(bits: usize) -> Products {
    #[cfg(target_arch = "x86_64")]
    if bits >= 256 && is_x86_feature_detected!("avx") {
        // SAFETY: the processor has the feature that the kernel enables.
        return |row, atoms| unsafe { transposed(row, atoms) };
    }
    let _ = bits;
    |row, atoms| interleaved([0.0; 8], row, atoms)
}

/// Eight independent sums hide each other's latency.
#[inline(always)]
fn interleaved(mut sums: [f32; 8], row: &[f32], atoms: [&[f32]; 8]) -> [f32; 8] {
    let atoms = atoms.map(|atom| &atom[atom.len() - row.len()..][..row.len()]);
    for (column, x) in row.iter().enumerate() {
        for (sum, atom) in sums.iter_mut().zip(atoms) {
            *sum += x * atom[column];
        }
    }
    sums
}

/// Multiplies along the columns, then transposes so that each atom's sum runs in its own lane.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
fn transposed(row: &[f32], atoms: [&[f32]; 8]) -> [f32; 8] {
    use std::arch::x86_64::*;

    let (pieces, rest) = row.as_chunks::<4>();
    let lines = atoms.map(|atom| &atom.as_chunks::<4>().0[..pieces.len()]);
    let mut sums = _mm256_setzero_ps();
    for (at, &piece) in pieces.iter().enumerate() {
        let x = _mm256_set_m128(bytemuck::cast(piece), bytemuck::cast(piece));
        let pair = |i: usize| {
            _mm256_mul_ps(x, _mm256_set_m128(bytemuck::cast(lines[i + 4][at]), bytemuck::cast(lines[i][at])))
        };
        let (a, b, c, d) = (pair(0), pair(1), pair(2), pair(3));
        let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        sums = _mm256_add_ps(sums, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
        sums = _mm256_add_ps(sums, _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
        sums = _mm256_add_ps(sums, _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
        sums = _mm256_add_ps(sums, _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
    }
    interleaved(bytemuck::cast(sums), rest, atoms)
}

/// A dictionary in host memory.
#[derive(Clone, Copy)]
pub(super) struct Scorer<'a> {
    pub(super) products: Products,
    pub(super) shape: DictionaryShape,
    pub(super) atoms: &'a [f32],
    pub(super) bias: Option<&'a [f32]>,
}

/// A block with its gate and codes.
pub(super) struct Scored {
    pub(super) gate: f32,
    pub(super) block: u32,
    pub(super) codes: [f32; la_core::dictionary::MAX_BLOCK],
}

impl Scorer<'_> {
    /// Writes the defined codes of `blocks` to `codes`. An index past the last block gives NaN.
    pub(super) fn codes(&self, row: &[f32], blocks: &[u32], codes: &mut [f32]) {
        let DictionaryShape { width, block: size, .. } = self.shape;
        let mut atoms = blocks.iter().flat_map(|&block| (block as usize * size..).take(size));
        for codes in codes.chunks_mut(8) {
            let atoms: [_; 8] = std::array::from_fn(|_| atoms.next().filter(|&atom| atom < self.shape.atoms()));
            let sums =
                (self.products)(row, atoms.map(|atom| atom.map_or(row, |at| &self.atoms[at * width..][..width])));
            for ((code, sum), atom) in codes.iter_mut().zip(sums).zip(atoms) {
                *code = atom.map_or(f32::NAN, |atom| self.bias.map_or(sum, |bias| sum + bias[atom]));
            }
        }
    }

    /// The best `k` blocks of a finite dictionary for a row of zeros, or `None` if a gate is not finite.
    /// Every product is zero, so a dictionary of one column of zeros has the same codes.
    pub(super) fn best_for_zeros(&self, gate: Gate, k: usize) -> Option<Vec<u32>> {
        let mut shape = self.shape;
        shape.width = 1;
        let narrow = Scorer { shape, atoms: &vec![0.0; shape.atoms()], ..*self };
        let blocks = if self.bias.is_some() { shape.blocks } else { k };
        Some(narrow.best(gate, &[0.0], 0..blocks as u32, k)?.iter().map(|scored| scored.block).collect())
    }

    /// The best `k` of `blocks`, in order, or `None` if the row or any gate is not finite.
    pub(super) fn best(
        &self,
        gate: Gate,
        row: &[f32],
        mut blocks: impl Iterator<Item = u32>,
        k: usize,
    ) -> Option<Vec<Scored>> {
        const BATCH: usize = 128;
        let order = |a: &Scored, b: &Scored| defined::rank((a.gate, a.block), (b.gate, b.block));
        if !row.iter().fold(true, |finite, value| finite & value.is_finite()) {
            return None;
        }
        let (mut best, mut batch) = (Vec::with_capacity(2 * k + BATCH), Vec::with_capacity(BATCH));
        let mut all_codes = vec![0.0; BATCH * self.shape.block];
        loop {
            batch.clear();
            batch.extend(blocks.by_ref().take(BATCH));
            if batch.is_empty() {
                break;
            }
            self.codes(row, &batch, &mut all_codes[..batch.len() * self.shape.block]);
            for (&block, codes) in batch.iter().zip(all_codes.chunks_exact(self.shape.block)) {
                let gate = Some(defined::gate(gate, codes)).filter(|gate| gate.is_finite())?;
                best.push(Scored {
                    gate,
                    block,
                    codes: std::array::from_fn(|at| codes.get(at).copied().unwrap_or(0.0)),
                });
            }
            if best.len() >= 2 * k + BATCH {
                best.select_nth_unstable_by(k, order);
                best.truncate(k);
            }
        }
        best.sort_unstable_by(order);
        best.truncate(k);
        Some(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_sums_in_the_defined_order() {
        let line =
            |seed: usize, width| (0..width).map(|c| ((seed * 131 + c * 17) as f32).sin() * 1e3).collect::<Vec<_>>();
        for (bits, width) in [0, 512].into_iter().flat_map(|bits| [1, 3, 4, 9, 67].map(|width| (bits, width))) {
            let (row, atoms): (_, [_; 8]) = (line(9, width), std::array::from_fn(|atom| line(atom, width)));
            let sums = kernel(bits)(&row, atoms.each_ref().map(|atom| &atom[..]));
            assert_eq!(sums, atoms.map(|atom| defined::product(&row, &atom)));
        }
    }
}
