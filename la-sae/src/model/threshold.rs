//! Encoding with a model that keeps every code above its atom's threshold.
//!
//! Routing with each threshold taken off its bias ranks all such atoms first, with positive gates.
//! `k` grows until every row has one gate that is not positive, and the chosen atoms' codes are then
//! computed with their real biases.

use la_core::dictionary::{Atoms, MAX_K, Selection, defined};
use la_core::{Buffer, Context, Result, Status};

use super::Encoding;
use crate::Routing;

const FIRST_K: usize = 128;
/// The most codes computed at once for rows with more than [`MAX_K`] active atoms.
const DENSE_CODES: usize = 1 << 23;

pub(super) struct Thresholds {
    bias: Vec<f32>,
    thresholds: Vec<f32>,
}

impl Thresholds {
    pub(super) fn new(bias: &[f32], thresholds: &[f32]) -> Self {
        Self { bias: bias.to_vec(), thresholds: thresholds.iter().map(|threshold| threshold.max(0.0)).collect() }
    }

    /// Biases that give a positive gate to every atom whose code exceeds its threshold.
    ///
    /// Rounding is monotone, so such a code has `sum + bias > threshold` exactly, and the
    /// difference is rounded up. The clamp only raises it further.
    pub(super) fn routing_bias(&self) -> Vec<f32> {
        self.bias
            .iter()
            .zip(&self.thresholds)
            .map(|(bias, threshold)| (bias - threshold).next_up().max(-1e30))
            .collect()
    }

    pub(super) fn encode<C: Context>(
        &self,
        encoder: &Atoms<C>,
        rows: &Buffer<f32, C>,
        encoding: &mut Encoding,
    ) -> Result<()> {
        let shape = encoder.shape();
        let (count, mut k) = (rows.len() / shape.width, FIRST_K);
        let mut active: Vec<Option<Vec<(f32, u32)>>> = vec![None; count];
        let (mut open, mut subset): (Vec<usize>, _) = ((0..count).collect(), None);
        while !open.is_empty() && k <= MAX_K {
            let current = subset.as_ref().unwrap_or(rows);
            let routed = encoder.route(current, k)?;
            let sums =
                Selection::new(shape, encoder.values(), routed.indices(), open.len())?.project(current)?.to_vec()?;
            let (routing, mut unsettled) = (Routing::read(&routed)?, Vec::new());
            for ((&at, row), sums) in open.iter().zip(routing.iter()).zip(sums.chunks(routing.k)) {
                if row.gates[routing.k - 1] > 0.0 && routing.k < shape.blocks {
                    unsettled.push(at);
                } else if row.status.is_success() {
                    active[at] = Some(self.above(row.indices.iter().copied(), sums));
                }
            }
            (open, k) = (unsettled, 2 * k);
            subset = Some(gather(rows, shape.width, &open)?);
        }
        for open in open.chunks((DENSE_CODES / shape.blocks).max(1)) {
            let all = Buffer::from_vec(rows.context(), open.iter().flat_map(|_| 0..shape.blocks as u32).collect())?;
            let sums = Selection::new(shape, encoder.values(), &all, open.len())?.project(&gather(
                rows,
                shape.width,
                open,
            )?)?;
            for (&at, sums) in open.iter().zip(sums.to_vec()?.chunks(shape.blocks)) {
                active[at] = Some(self.above(0.., sums));
            }
        }
        for row in active {
            let row = row.filter(|entries| entries.iter().all(|entry| entry.0.is_finite()));
            row.iter().flatten().for_each(|&(code, atom)| encoding.push(atom, code, &[code]));
            encoding.end_row(if row.is_some() { Status::Success } else { Status::NotFinite });
        }
        Ok(())
    }

    /// The `(code, atom)` pairs that exceed their thresholds, best first.
    fn above(&self, atoms: impl Iterator<Item = u32>, sums: &[f32]) -> Vec<(f32, u32)> {
        let codes = sums.iter().zip(atoms).map(|(sum, atom)| (sum + self.bias[atom as usize], atom));
        let mut kept: Vec<_> = codes.filter(|&(code, atom)| code > self.thresholds[atom as usize]).collect();
        kept.sort_unstable_by(|&a, &b| defined::rank(a, b));
        kept
    }
}

/// The rows with these ascending numbers, copied run by run.
fn gather<C: Context>(rows: &Buffer<f32, C>, width: usize, wanted: &[usize]) -> Result<Buffer<f32, C>> {
    let (mut subset, mut done) = (Buffer::scratch(rows.context(), wanted.len() * width)?, 0);
    for run in wanted.chunk_by(|a, b| a + 1 == *b) {
        subset.copy_from(done * width, rows, run[0] * width, run.len() * width)?;
        done += run.len();
    }
    Ok(subset)
}
