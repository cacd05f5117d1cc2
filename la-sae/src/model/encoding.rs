//! What a model makes of some rows.

use la_core::Status;

use super::normalisation::Undo;

/// Each row's blocks, best first, with their gates and codes.
///
/// With a fixed `k`, a row that failed has [`NO_BLOCK`](crate::NO_BLOCK) for its indices and NaN for
/// its values. In a threshold model it has no entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Encoding {
    /// The atoms in each block.
    pub block: usize,
    /// Where each row's entries start, and then where the last row's end.
    pub offsets: Vec<usize>,
    /// The block of each entry.
    pub indices: Vec<u32>,
    /// The gate of each entry. For an autoencoder it is the code before negative ones become zero.
    pub gates: Vec<f32>,
    /// The `block` codes of each entry.
    pub codes: Vec<f32>,
    /// For a model with curves, each entry's place on its curve in radians, or NaN. Otherwise empty.
    pub angles: Vec<f32>,
    /// Each row's status: success, or [`Status::NotFinite`].
    pub statuses: Vec<Status>,
    /// For a model that normalises its rows, how to undo that for each.
    pub(crate) undo: Vec<Undo>,
    /// For a model with a skip connection, the rows themselves.
    pub(crate) inputs: Vec<f32>,
}

/// One row of an [`Encoding`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct EncodedRow<'a> {
    /// The blocks, best first.
    pub indices: &'a [u32],
    /// Their gates.
    pub gates: &'a [f32],
    /// Their codes, block after block.
    pub codes: &'a [f32],
    /// Their angles, if the model has curves.
    pub angles: &'a [f32],
    /// Whether the row is valid.
    pub status: Status,
}

impl Encoding {
    pub(crate) fn empty(block: usize) -> Self {
        Self {
            block,
            offsets: vec![0],
            indices: vec![],
            gates: vec![],
            codes: vec![],
            angles: vec![],
            statuses: vec![],
            undo: vec![],
            inputs: vec![],
        }
    }

    pub(crate) fn push(&mut self, index: u32, gate: f32, codes: &[f32]) {
        self.indices.push(index);
        self.gates.push(gate);
        self.codes.extend_from_slice(codes);
    }

    /// Makes a row of the entries pushed since the last one.
    pub(crate) fn end_row(&mut self, status: Status) {
        self.offsets.push(self.indices.len());
        self.statuses.push(status);
    }

    /// Each row in turn.
    ///
    /// # Panics
    /// If the fields were changed to lengths that do not agree.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = EncodedRow<'_>> {
        self.offsets.windows(2).zip(&self.statuses).map(|(span, &status)| EncodedRow {
            indices: &self.indices[span[0]..span[1]],
            gates: &self.gates[span[0]..span[1]],
            codes: &self.codes[span[0] * self.block..span[1] * self.block],
            angles: self.angles.get(span[0]..span[1]).unwrap_or_default(),
            status,
        })
    }

    /// Whether the lengths and offsets still fit each other, after whatever a user did to them.
    pub(crate) fn is_consistent(&self) -> bool {
        let entries = self.indices.len();
        let lengths = (self.offsets.len(), self.gates.len(), self.codes.len())
            == (self.statuses.len() + 1, entries, entries * self.block);
        lengths && self.offsets.is_sorted() && self.offsets.last() == Some(&entries)
    }
}
