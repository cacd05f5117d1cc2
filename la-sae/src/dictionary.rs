//! A resident dictionary, and routing rows through it.

use std::borrow::Cow;
use std::ops::ControlFlow;

use la_core::backend::check;
use la_core::dictionary::{Atoms, Codes, DictionaryShape, Gate, Selection};
use la_core::{Buffer, Context, Progress, Result};

use crate::Routing;

/// The options of a [`Dictionary`].
///
/// ```
/// use manylane::prelude::*;
///
/// let planes = [1.0, 0.0, 0.0, /**/ 0.0, 1.0, 0.0, /**/ 0.0, 1.0, 0.0, /**/ 0.0, 0.0, 1.0];
/// let dictionary = DictionaryBuilder::new(3).block(2).build(&Cpu::new()?, &planes)?;
/// let routing = dictionary.route(&[1.0, 3.0, 4.0], 1)?;
/// assert_eq!((routing.indices[0], routing.gates[0]), (1, 5.0));
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct DictionaryBuilder<'a> {
    width: usize,
    block: usize,
    gate: Gate,
    bias: Option<&'a [f32]>,
}

impl<'a> DictionaryBuilder<'a> {
    /// Single atoms of `width` columns, with the norm gate and no bias.
    pub fn new(width: usize) -> Self {
        Self { width, block: 1, gate: Gate::Norm, bias: None }
    }

    /// Selects this many consecutive atoms together: 1 to [`MAX_BLOCK`](crate::MAX_BLOCK).
    pub fn block(self, block: usize) -> Self {
        Self { block, ..self }
    }

    /// Sets the number by which blocks are ranked.
    pub fn gate(self, gate: Gate) -> Self {
        Self { gate, ..self }
    }

    /// Adds one value to each atom's code.
    pub fn bias(self, bias: &'a [f32]) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Puts `atoms`, one after another, on `context`. A `Vec` saves the CPU a copy.
    pub fn build<'b, C: Context>(self, context: &C, atoms: impl Into<Cow<'b, [f32]>>) -> Result<Dictionary<C>> {
        self.build_resident(match atoms.into() {
            Cow::Borrowed(atoms) => Buffer::from_slice(context, atoms)?,
            Cow::Owned(atoms) => Buffer::from_vec(context, atoms)?,
        })
    }

    /// Takes over atoms that are already on a context.
    pub fn build_resident<C: Context>(self, atoms: Buffer<f32, C>) -> Result<Dictionary<C>> {
        let bias = self.bias.map(|bias| Buffer::from_slice(atoms.context(), bias)).transpose()?;
        Ok(Dictionary(Atoms::new(atoms, bias, self.width, self.block, self.gate)?))
    }
}

/// Atoms that stay on a context, ready to route any number of rows.
///
/// ```
/// use manylane::prelude::*;
///
/// let atoms = [1.0, 0.0, /**/ 0.0, 1.0, /**/ 0.5, 0.5];
/// let dictionary = Dictionary::new(&Cpu::new()?, &atoms, 2)?;
/// let routing = dictionary.route(&[1.0, -4.0], 2)?;
/// assert_eq!(routing.indices, [1, 2]);
/// assert_eq!(routing.codes, [-4.0, -1.5]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct Dictionary<C: Context>(pub(crate) Atoms<C>);

impl<C: Context> Dictionary<C> {
    /// Single `atoms` of `width` columns, ranked by the absolute value of their codes.
    ///
    /// [`DictionaryBuilder`] has the other kinds. A value that is not finite is an error.
    pub fn new<'a>(context: &C, atoms: impl Into<Cow<'a, [f32]>>, width: usize) -> Result<Self> {
        DictionaryBuilder::new(width).build(context, atoms)
    }

    /// The sizes.
    pub fn shape(&self) -> DictionaryShape {
        self.0.shape()
    }

    /// The atoms, one after another.
    pub fn atoms(&self) -> &Buffer<f32, C> {
        self.0.values()
    }

    /// Selects the `k` best blocks for each of `rows`, which lie one after another.
    ///
    /// `k` is from 1 to [`MAX_K`](crate::MAX_K). A row with a value or a gate that is not finite gets
    /// a status, and changes no other row.
    pub fn route(&self, rows: &[f32], k: usize) -> Result<Routing> {
        self.route_with_progress(rows, k, |_| ControlFlow::Continue(()))
    }

    /// Like [`route`](Self::route), reporting the rows done. `progress` can cancel.
    pub fn route_with_progress(
        &self,
        rows: &[f32],
        k: usize,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Routing> {
        let shape = self.shape();
        let total = shape.rows_in("route", rows.len())? as u64;
        let mut routing = Routing::empty(shape.selected(k)?, shape.block);
        let mut uploads =
            rows.chunks(chunk_rows(shape) * shape.width).map(|rows| Buffer::from_slice(self.0.context(), rows));
        Progress::report(&mut progress, 0, total)?;
        let mut next = uploads.next().transpose()?;
        while let Some(rows) = next {
            let codes = self.0.route(&rows, k)?;
            // The host stages the next rows while a device works on these.
            next = uploads.next().transpose()?;
            routing.append(&codes)?;
            Progress::report(&mut progress, routing.statuses.len() as u64, total)?;
        }
        Ok(routing)
    }

    /// Routes rows that are on the dictionary's context, and leaves the result there.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// let cpu = Cpu::new()?;
    /// let axes = Dictionary::new(&cpu, vec![1.0, 0.0, 0.0, 1.0], 2)?;
    /// let codes = axes.route_resident(&Buffer::from_slice(&cpu, &[3.0, -4.0])?, 1)?;
    /// assert_eq!(axes.decode_resident(&codes)?.to_vec()?, [0.0, -4.0]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn route_resident(&self, rows: &Buffer<f32, C>, k: usize) -> Result<Codes<C>> {
        self.0.route(rows, k)
    }

    /// Each row's sum of codes times atoms, in the order selected. A row that failed is NaN.
    pub fn decode(&self, routing: &Routing) -> Result<Vec<f32>> {
        let context = self.0.context();
        check::size("decode", "the block size", self.shape().block, routing.block)?;
        let (indices, codes) =
            (Buffer::from_slice(context, &routing.indices)?, Buffer::from_slice(context, &routing.codes)?);
        Selection::new(self.shape(), self.atoms(), &indices, routing.statuses.len())?.decode(&codes, None)?.to_vec()
    }

    /// Like [`decode`](Self::decode), with the codes and the rows on the dictionary's context.
    pub fn decode_resident(&self, codes: &Codes<C>) -> Result<Buffer<f32, C>> {
        check::size("decode", "the block size", self.shape().block, codes.block())?;
        Selection::new(self.shape(), self.atoms(), codes.indices(), codes.rows())?.decode(codes.codes(), None)
    }
}

/// How many rows to send at once: enough to fill a GPU, within 32 MiB.
pub(crate) fn chunk_rows(shape: DictionaryShape) -> usize {
    let by_work = ((1_u64 << 38) / (shape.atoms() as u64 * shape.width as u64).max(1)).clamp(2048, 1 << 15) as usize;
    let rows = by_work.min((1 << 23) / shape.width);
    1 << rows.max(1).ilog2()
}
