//! Dictionaries of orthonormal frames, which both encode and decode.

pub(crate) mod algebra;
mod coder;
mod pass;
mod propose;
mod prune;

pub use coder::Coder;
pub(crate) use coder::{HostCodes, Search, code, residuals};
use la_core::dictionary::{Atoms, DictionaryShape, Gate};
use la_core::{Buffer, Context, Result, Vector};
pub(crate) use pass::Pass;
pub(crate) use propose::{draw_scouts, widen};
pub(crate) use prune::prune;

/// The most codes that one row refits together.
pub(crate) const MAX_CODES: usize = 256;

/// Frames on the host, whose number may change.
#[derive(Clone)]
pub(crate) struct Frames {
    width: usize,
    block: usize,
    values: Vec<f32>,
}

impl Frames {
    pub(crate) fn new(width: usize, block: usize, values: Vec<f32>) -> Self {
        Self { width, block, values }
    }

    pub(crate) fn shape(&self) -> DictionaryShape {
        DictionaryShape::of(self.values.len(), self.width, self.block).expect("training checked the sizes")
    }

    pub(crate) fn values(&self) -> &[f32] {
        &self.values
    }

    pub(crate) fn each_mut(&mut self) -> impl Iterator<Item = &mut [f32]> {
        self.values.chunks_exact_mut(self.block * self.width)
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.values.extend_from_slice(&other.values);
    }

    pub(crate) fn on<C: Context>(&self, context: &C) -> Result<Atoms<C>> {
        Atoms::new(Buffer::from_slice(context, &self.values)?, None, self.width, self.block, Gate::Norm)
    }
}

/// How many rows to code at once, so that their Gram matrices stay within 64 MiB.
pub(crate) fn chunk_rows(shape: DictionaryShape, k: usize) -> usize {
    crate::dictionary::chunk_rows(shape).min((1 << 24) / (k * shape.block).pow(2)).max(1)
}

/// Copies of `rows`, in chunks that can be coded at once.
pub(crate) fn split<C: Context>(
    rows: &Buffer<f32, C>,
    shape: DictionaryShape,
    k: usize,
) -> impl Iterator<Item = Result<Buffer<f32, C>>> {
    let step = chunk_rows(shape, k) * shape.width;
    (0..rows.len()).step_by(step).map(move |start| {
        let mut chunk = Buffer::scratch(rows.context(), step.min(rows.len() - start))?;
        chunk.copy_from(0, rows, start, chunk.len()).map(|()| chunk)
    })
}

/// The squared length of each row.
pub(crate) fn squared_lengths<C: Context>(rows: Buffer<f32, C>, width: usize) -> Result<Vec<f64>> {
    let lengths = Vector::from_buffer(width, rows.len() / width, rows)?.norm_l2().per_lane()?.to_vec()?;
    Ok(lengths.into_iter().map(|length| f64::from(length).powi(2)).collect())
}
