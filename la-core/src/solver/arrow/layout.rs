//! Where each system of a ragged batch lies in the batch's arrays.

use std::ops::Range;

use crate::backend::check;
use crate::{Error, Result};

/// The sizes of one arrow system.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ArrowShape {
    /// The number of rows.
    pub rows: usize,
    /// The unknowns of each row.
    pub d: usize,
    /// The unknowns of the border, which all rows share.
    pub k: usize,
}

/// One system's part of each array of a batch. Systems follow one another with no gap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrowPlace {
    /// The system's sizes.
    pub shape: ArrowShape,
    /// Its part of `blocks`: `d × d` for each row.
    pub blocks: Range<usize>,
    /// Its part of `couplings`: `d × k` for each row.
    pub couplings: Range<usize>,
    /// Its part of `row_gradients` and `row_steps`: `d` for each row.
    pub row_vectors: Range<usize>,
    /// Its part of `borders` and `border_factors`: `k × k`.
    pub border: Range<usize>,
    /// Its part of `border_gradients` and `border_steps`: `k`.
    pub border_vector: Range<usize>,
}

impl ArrowPlace {
    /// The rows that have unknowns: none if `d` is 0.
    pub fn live_rows(&self) -> usize {
        if self.shape.d == 0 { 0 } else { self.shape.rows }
    }

    /// The place of a system that follows this one.
    pub(super) fn next(&self, shape: ArrowShape) -> Result<Self> {
        let ArrowShape { rows, d, k } = shape;
        let after = |previous: &Range<usize>, dimensions: &[usize]| {
            let end = previous.end.checked_add(check::count("arrow", dimensions)?);
            Ok(previous.end..end.ok_or_else(|| Error::invalid("arrow", "the batch has too many elements"))?)
        };
        Ok(Self {
            shape,
            blocks: after(&self.blocks, &[rows, d, d])?,
            couplings: after(&self.couplings, &[rows, d, k])?,
            row_vectors: after(&self.row_vectors, &[rows, d])?,
            border: after(&self.border, &[k, k])?,
            border_vector: after(&self.border_vector, &[k])?,
        })
    }
}
