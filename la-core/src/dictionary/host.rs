//! The work of one row or one atom on host slices, shared by the portable bodies and by any backend
//! in host memory. The loops are written to vectorise wherever they are inlined.
//!
//! Slices must have the sizes that the kernels' arguments guarantee.

use super::{DictionaryShape, NO_BLOCK};
use crate::Result;
use crate::backend::host_zeros;

/// A dot product in a fixed order that vectorises. It is not the defined product of routing.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = [0.0_f32; 32];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..32 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest: f32 = a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum();
    // Without the barrier, the compiler narrows the loop above to suit this reduction.
    let sums = std::hint::black_box(sums);
    let eighths: [f32; 8] = std::array::from_fn(|i| (sums[i] + sums[i + 8]) + (sums[i + 16] + sums[i + 24]));
    eighths.iter().sum::<f32>() + rest
}

/// `sums += weight · values`.
#[inline(always)]
pub fn add_scaled(sums: &mut [f32], weight: f32, values: &[f32]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += weight * value;
    }
}

/// `values = minuend − values`.
#[inline(always)]
pub fn subtract_from(minuend: &[f32], values: &mut [f32]) {
    for (value, minuend) in values.iter_mut().zip(minuend) {
        *value = minuend - *value;
    }
}

/// Scales `values` to unit length, unless they are too small to have a direction.
#[inline(always)]
pub fn normalise(values: &mut [f32]) {
    let squares = dot(values, values);
    let factor = if squares >= f32::MIN_POSITIVE { 1.0 / squares.sqrt() } else { 1.0 };
    for value in values {
        *value *= factor;
    }
}

/// The places in a list of indices that chose each block.
#[derive(Debug)]
pub struct Groups {
    starts: Vec<u32>,
    places: Vec<u32>,
}

impl Groups {
    /// Groups fewer than 2³² `indices`, skipping those that are not below `blocks`.
    pub fn new(indices: &[u32], blocks: usize) -> Result<Self> {
        let valid =
            || indices.iter().enumerate().map(|(place, &block)| (place, block as usize)).filter(|pair| pair.1 < blocks);
        let (mut starts, mut places) = (host_zeros::<u32>(blocks + 1)?, host_zeros(indices.len())?);
        valid().for_each(|(_, block)| starts[block] += 1);
        (0..blocks).for_each(|block| starts[block + 1] += starts[block]);
        for (place, block) in valid().rev() {
            starts[block] -= 1;
            places[starts[block] as usize] = place as u32;
        }
        Ok(Self { starts, places })
    }

    /// The places that chose `block`, in ascending order.
    #[inline]
    pub fn places(&self, block: usize) -> &[u32] {
        &self.places[self.starts[block] as usize..self.starts[block + 1] as usize]
    }
}

/// Adds to one block's `sums` the rows at `places`, each of which chose `k` blocks, times their codes.
#[inline(always)]
pub fn accumulate(
    (shape, k): (DictionaryShape, usize),
    places: &[u32],
    (codes, rows): (&[f32], &[f32]),
    sums: &mut [f32],
) {
    for &place in places {
        let row = &rows[place as usize / k * shape.width..][..shape.width];
        for (sums, &code) in sums.chunks_exact_mut(shape.width).zip(&codes[place as usize * shape.block..]) {
            add_scaled(sums, code, row);
        }
    }
}

/// The inputs of [`ChangeSupport`](super::ChangeSupport), under the same names.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct SupportChange<'a> {
    pub shape: DictionaryShape,
    pub row_count: usize,
    pub atoms: &'a [f32],
    pub rows: &'a [f32],
    pub indices: &'a [u32],
    pub gram: &'a [f32],
    pub projections: &'a [f32],
    pub dropped: usize,
    pub offered: Option<&'a [u32]>,
    pub ridge: f32,
}

impl SupportChange<'_> {
    /// Writes one row's new support. `project` is [`defined::project`](super::defined::project)
    /// for this dictionary, or something faster with the same bits.
    pub fn apply(
        &self,
        row: usize,
        project: impl Fn(&[f32], &[u32], &mut [f32]),
        (indices, gram, projections): (&mut [u32], &mut [f32], &mut [f32]),
    ) {
        let DictionaryShape { width, block: size, blocks } = self.shape;
        let old_slots = self.indices.len() / self.row_count;
        let (old_order, skipped, order) = (old_slots * size, self.dropped * size, projections.len());
        let (kept, kept_order) = (old_slots - self.dropped, old_order - skipped);
        indices[..kept].copy_from_slice(&self.indices[row * old_slots + self.dropped..][..kept]);
        projections[..kept_order].copy_from_slice(&self.projections[row * old_order + skipped..][..kept_order]);
        for (at, column) in gram.chunks_exact_mut(order).take(kept_order).enumerate() {
            let old = (row * old_order + skipped + at) * old_order + skipped;
            column[..kept_order].copy_from_slice(&self.gram[old..][..kept_order]);
        }

        let Some(offered) = self.offered else { return };
        let count = offered.len() / self.row_count;
        let unused = offered[row * count..][..count].iter().find(|block| !indices[..kept].contains(block));
        indices[kept] = unused.copied().unwrap_or(NO_BLOCK);
        project(&self.rows[row * width..][..width], &indices[kept..], &mut projections[kept_order..]);
        let block = indices[kept] as usize;
        for own in kept_order..order {
            let column = &mut gram[own * order..][..order];
            if block < blocks {
                project(&self.atoms[(block * size + own - kept_order) * width..][..width], indices, column);
                column[own] += self.ridge;
            } else {
                column.fill(f32::NAN);
            }
            for other in 0..kept_order {
                gram[other * order + own] = gram[own * order + other];
            }
        }
    }
}
