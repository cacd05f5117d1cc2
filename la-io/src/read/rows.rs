//! An array seen as a list of rows.

use std::ops::Range;

use super::{Array, Float};
use crate::Result;

/// The rows of an array on disk, which may be larger than memory. Made by [`Array::into_rows`].
#[derive(Debug)]
pub struct Rows {
    array: Array,
    count: usize,
    width: usize,
}

impl Rows {
    pub(super) fn new(array: Array) -> Result<Self> {
        match *array.shape() {
            [ref leading @ .., width] if width > 0 => Ok(Self { count: leading.iter().product(), width, array }),
            _ => Err(array.error(format!("has shape {:?}, but must hold rows of at least one value", array.shape()))),
        }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The number of values in a row, which is at least 1.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The array that the rows come from.
    pub fn array(&self) -> &Array {
        &self.array
    }

    /// Reads a range of rows, one after another.
    pub fn read<T: Float>(&self, rows: Range<usize>) -> Result<Vec<T>> {
        self.check(rows.start, rows.len())?;
        let mut values = self.array.allocate(rows.len() * self.width)?;
        self.read_into(rows.start, &mut values)?;
        Ok(values)
    }

    /// Fills `out`, which holds a whole number of rows, starting with row `first`.
    pub fn read_into<T: Float>(&self, first: usize, out: &mut [T]) -> Result<()> {
        if !out.len().is_multiple_of(self.width) {
            return Err(self.array.error(format!("{} values are not whole rows of {}", out.len(), self.width)));
        }
        self.check(first, out.len() / self.width)?;
        self.array.read_into(first * self.width, out)
    }

    /// Reads all rows in order, `rows` at a time (at least 1). The last chunk may be shorter.
    pub fn chunks<T: Float>(&self, rows: usize) -> impl Iterator<Item = Result<Vec<T>>> {
        let rows = rows.max(1);
        (0..self.count).step_by(rows).map(move |first| self.read(first..self.count.min(first.saturating_add(rows))))
    }

    fn check(&self, first: usize, rows: usize) -> Result<()> {
        if first.checked_add(rows).is_none_or(|end| end > self.count) {
            return Err(self.array.error(format!("cannot read {rows} rows from row {first} of {}", self.count)));
        }
        Ok(())
    }
}
