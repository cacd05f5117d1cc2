//! Products between rows and the blocks that they chose.

use super::{Accumulate, Decode, DictionaryShape, NthLargest, Project};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Result};

/// The most indices in a selection that is grouped by block.
pub(super) const MAX_PLACES: usize = 1 << 31;

/// `k` blocks of a dictionary for each of some rows: a sparse matrix, less its values.
#[derive(Debug)]
pub struct Selection<'a, C: Context> {
    pub(super) rows: usize,
    pub(super) k: usize,
    pub(super) shape: DictionaryShape,
    pub(super) atoms: &'a Buffer<f32, C>,
    pub(super) indices: &'a Buffer<u32, C>,
}

/// Checks that `buffer` is on `context` and has the given dimensions.
pub(super) fn check_buffer<E: crate::Element, C: Context>(
    (operation, context): (&'static str, &C),
    what: &'static str,
    buffer: &Buffer<E, C>,
    dimensions: &[usize],
) -> Result<()> {
    check::context(operation, context, buffer.context())?;
    check::size(operation, what, check::count(operation, dimensions)?, buffer.len())
}

/// The one value at `place`, from 0, among `values` in descending order. NaN and places past the end are −∞.
pub fn nth_largest<C: Context>(values: &Buffer<f32, C>, place: usize) -> Result<Buffer<f32, C>> {
    check::limit("select", "the number of values", MAX_PLACES, values.len())?;
    if place >= values.len() {
        return Buffer::from_slice(values.context(), &[f32::NEG_INFINITY]);
    }
    let mut found = Buffer::scratch(values.context(), 1)?;
    values.context().nth_largest(Checked::new(NthLargest { values, place, found: &mut found }))?;
    Ok(found)
}

impl<'a, C: Context> Selection<'a, C> {
    /// The same number of `indices` for each of `rows` rows, into `atoms` of the given `shape`.
    ///
    /// An index past the last block is no error: what is computed from it is NaN.
    #[doc(hidden)]
    pub fn new(
        shape: DictionaryShape,
        atoms: &'a Buffer<f32, C>,
        indices: &'a Buffer<u32, C>,
        rows: usize,
    ) -> Result<Self> {
        let (site, k) = (("decode", atoms.context()), indices.len().checked_div(rows).unwrap_or(0));
        let shape = DictionaryShape::of(
            check::count("decode", &[shape.blocks, shape.block, shape.width])?,
            shape.width,
            shape.block,
        )?;
        check_buffer(site, "the size of the dictionary", atoms, &[shape.atoms(), shape.width])?;
        check_buffer(site, "the number of indices", indices, &[rows, if shape.blocks == 0 { 0 } else { k }])?;
        Ok(Self { rows, k, shape, atoms, indices })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The blocks chosen by each row.
    pub fn k(&self) -> usize {
        self.k
    }

    /// The sizes of the dictionary.
    pub fn shape(&self) -> DictionaryShape {
        self.shape
    }

    /// The dictionary.
    pub fn atoms(&self) -> &'a Buffer<f32, C> {
        self.atoms
    }

    /// `rows × k` block numbers.
    pub fn indices(&self) -> &'a Buffer<u32, C> {
        self.indices
    }

    /// Each row's sum of `codes` times atoms, taken in order, with `offset` added last.
    #[doc(hidden)]
    pub fn decode(&self, codes: &Buffer<f32, C>, offset: Option<&Buffer<f32, C>>) -> Result<Buffer<f32, C>> {
        self.combine(codes, offset, None)
    }

    /// `rows` less what [`decode`](Self::decode) gives.
    #[doc(hidden)]
    pub fn residual(
        &self,
        rows: &Buffer<f32, C>,
        codes: &Buffer<f32, C>,
        offset: Option<&Buffer<f32, C>>,
    ) -> Result<Buffer<f32, C>> {
        self.check_rows("decode", rows)?;
        self.combine(codes, offset, Some(rows))
    }

    /// `rows` with `offset` subtracted from each: the residual of choosing nothing.
    #[doc(hidden)]
    pub fn centre(rows: &Buffer<f32, C>, offset: &Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        let shape = DictionaryShape::of(0, offset.len(), 1)?;
        let (nothing, indices) = (Buffer::scratch(rows.context(), 0)?, Buffer::scratch(rows.context(), 0)?);
        Selection::new(shape, &nothing, &indices, shape.rows_in("decode", rows.len())?)?.residual(
            rows,
            &nothing,
            Some(offset),
        )
    }

    /// The defined product of each row with each atom that it chose, without any bias.
    #[doc(hidden)]
    pub fn project(&self, rows: &Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        self.check_rows("project", rows)?;
        let mut codes = Buffer::scratch(rows.context(), self.indices.len() * self.shape.block)?;
        if !codes.is_empty() {
            rows.context().project(Checked::new(Project { selection: self, rows, codes: &mut codes }))?;
        }
        Ok(codes)
    }

    /// The transpose of decoding: adds each row, times its codes, to the `sums` of the atoms that it
    /// chose. An index past the last block is skipped.
    #[doc(hidden)]
    pub fn accumulate(&self, rows: &Buffer<f32, C>, codes: &Buffer<f32, C>, sums: &mut Buffer<f32, C>) -> Result<()> {
        self.check_rows("accumulate", rows)?;
        self.check_codes("accumulate", codes)?;
        check_buffer(("accumulate", rows.context()), "the size of the sums", sums, &[self.atoms.len()])?;
        check::limit("accumulate", "the number of indices", MAX_PLACES, self.indices.len())?;
        if codes.is_empty() {
            return Ok(());
        }
        sums.make_writable()?;
        rows.context().accumulate(Checked::new(Accumulate { selection: self, codes, rows, sums }))
    }

    fn combine(
        &self,
        codes: &Buffer<f32, C>,
        offset: Option<&Buffer<f32, C>>,
        minuend: Option<&Buffer<f32, C>>,
    ) -> Result<Buffer<f32, C>> {
        let context = self.atoms.context();
        self.check_codes("decode", codes)?;
        if let Some(offset) = offset {
            check_buffer(("decode", context), "the length of the offset", offset, &[self.shape.width])?;
        }
        let mut rows = Buffer::scratch(context, check::count("decode", &[self.rows, self.shape.width])?)?;
        if self.rows > 0 {
            context.decode(Checked::new(Decode { selection: self, codes, offset, minuend, rows: &mut rows }))?;
        }
        Ok(rows)
    }

    pub(super) fn check_rows(&self, operation: &'static str, rows: &Buffer<f32, C>) -> Result<()> {
        check_buffer((operation, self.atoms.context()), "the size of the rows", rows, &[self.rows, self.shape.width])
    }

    fn check_codes(&self, operation: &'static str, codes: &Buffer<f32, C>) -> Result<()> {
        check_buffer(
            (operation, self.atoms.context()),
            "the number of codes",
            codes,
            &[self.indices.len(), self.shape.block],
        )
    }
}
