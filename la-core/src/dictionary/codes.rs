//! The result of routing, on the context that computed it.

use crate::backend::check;
use crate::{Buffer, Context, Result};

/// The index in every place of a row that failed.
pub const NO_BLOCK: u32 = u32::MAX;

/// The blocks that each row selected, best first, with their gates and codes.
#[derive(Debug)]
pub struct Codes<C: Context> {
    pub(super) rows: usize,
    pub(super) k: usize,
    pub(super) block: usize,
    pub(super) indices: Buffer<u32, C>,
    pub(super) gates: Buffer<f32, C>,
    pub(super) codes: Buffer<f32, C>,
    pub(super) status_codes: Buffer<u32, C>,
    pub(super) candidates: Buffer<u32, C>,
}

impl<C: Context> Codes<C> {
    pub(super) fn scratch(context: &C, rows: usize, k: usize, block: usize) -> Result<Self> {
        let codes = Buffer::scratch(context, check::count("route", &[rows, k, block])?)?;
        let (indices, gates) = (Buffer::scratch(context, rows * k)?, Buffer::scratch(context, rows * k)?);
        let (status_codes, candidates) = (Buffer::scratch(context, rows)?, Buffer::scratch(context, rows)?);
        Ok(Self { rows, k, block, indices, gates, codes, status_codes, candidates })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The blocks selected by each row.
    pub fn k(&self) -> usize {
        self.k
    }

    /// The atoms in each block.
    pub fn block(&self) -> usize {
        self.block
    }

    /// `rows × k` block numbers, [`NO_BLOCK`] in a row that failed.
    pub fn indices(&self) -> &Buffer<u32, C> {
        &self.indices
    }

    /// `rows × k` gates, NaN in a row that failed.
    pub fn gates(&self) -> &Buffer<f32, C> {
        &self.gates
    }

    /// `rows × k × block` codes, NaN in a row that failed.
    pub fn codes(&self) -> &Buffer<f32, C> {
        &self.codes
    }

    /// Each row's [`Status`](crate::Status) code.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        &self.status_codes
    }

    /// How many blocks were scored exactly for each row. Unlike the rest, this depends on the backend.
    pub fn candidates(&self) -> &Buffer<u32, C> {
        &self.candidates
    }
}
