//! A dictionary that stays on its context, with the backend's screening copy.

use std::fmt;

use super::{Codes, PrepareDictionary, Route, Screen, Selection, defined};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Error, Result, Status};

/// The most atoms in a block.
pub const MAX_BLOCK: usize = 8;
/// The most blocks that one row can select.
pub const MAX_K: usize = 1024;
/// The most atoms in a dictionary.
pub const MAX_ATOMS: usize = 1 << 31;

/// The number by which a row ranks blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Gate {
    /// The Euclidean norm of the block's codes: the absolute value, for single atoms.
    #[default]
    Norm,
    /// The code itself. Only single atoms have this gate.
    Signed,
}

/// The sizes of a dictionary, which is stored atom after atom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DictionaryShape {
    /// The columns of an atom, and of a row: at least 1.
    pub width: usize,
    /// The number of blocks.
    pub blocks: usize,
    /// The atoms in each block: 1 to [`MAX_BLOCK`].
    pub block: usize,
}

impl DictionaryShape {
    /// The shape of `len` values that hold blocks of `block` atoms of `width` columns.
    #[doc(hidden)]
    pub fn of(len: usize, width: usize, block: usize) -> Result<Self> {
        const OPERATION: &str = "dictionary";
        let refuse = |reason: String| Err(Error::invalid(OPERATION, reason));
        if width == 0 || block == 0 {
            return refuse(format!("the width ({width}) and the block size ({block}) must be at least 1"));
        }
        check::limit(OPERATION, "the block size", MAX_BLOCK, block)?;
        if !len.is_multiple_of(width) {
            return refuse(format!("{len} values are not a whole number of atoms of width {width}"));
        }
        let atoms = len / width;
        check::limit(OPERATION, "the number of atoms", MAX_ATOMS, atoms)?;
        if !atoms.is_multiple_of(block) {
            return refuse(format!("{atoms} atoms are not a whole number of blocks of {block}"));
        }
        Ok(Self { width, blocks: atoms / block, block })
    }

    /// The number of atoms.
    pub fn atoms(self) -> usize {
        self.blocks * self.block
    }

    /// The number of rows in `len` values.
    #[doc(hidden)]
    pub fn rows_in(self, operation: &'static str, len: usize) -> Result<usize> {
        if len.is_multiple_of(self.width) {
            return Ok(len / self.width);
        }
        Err(Error::invalid(operation, format!("{len} values are not a whole number of rows of width {}", self.width)))
    }

    /// How many blocks a row selects when `k` are asked for.
    #[doc(hidden)]
    pub fn selected(self, k: usize) -> Result<usize> {
        if k == 0 {
            return Err(Error::invalid("route", "k must be at least 1"));
        }
        check::limit("route", "k", MAX_K, k.min(self.blocks))?;
        Ok(k.min(self.blocks))
    }
}

/// A dictionary that is ready to route rows.
pub struct Atoms<C: Context> {
    shape: DictionaryShape,
    gate: Gate,
    values: Buffer<f32, C>,
    bias: Option<Buffer<f32, C>>,
    screen: Screen,
    fault: Buffer<u32, C>,
}

impl<C: Context> Atoms<C> {
    /// Takes `values` as blocks of `block` atoms of `width` columns, with one `bias` per atom.
    ///
    /// A value that is not finite is an error that names its block.
    #[doc(hidden)]
    pub fn new(
        values: Buffer<f32, C>,
        bias: Option<Buffer<f32, C>>,
        width: usize,
        block: usize,
        gate: Gate,
    ) -> Result<Self> {
        let atoms = Self::unread(values, bias, width, block, gate)?;
        match atoms.fault.to_vec()?[0] {
            0 => Ok(atoms),
            complement => {
                let place = if block == 1 { "atom" } else { "block" };
                Err(Error::invalid("dictionary", format!("{place} {} has a value that is not finite", !complement)))
            }
        }
    }

    /// Like [`new`](Self::new), without waiting for a device. If a value is not finite, every row fails to route.
    #[doc(hidden)]
    pub fn unread(
        values: Buffer<f32, C>,
        bias: Option<Buffer<f32, C>>,
        width: usize,
        block: usize,
        gate: Gate,
    ) -> Result<Self> {
        let shape = DictionaryShape::of(values.len(), width, block)?;
        if gate == Gate::Signed && block > 1 {
            return Err(Error::invalid(
                "dictionary",
                format!("the signed gate needs single atoms, not blocks of {block}"),
            ));
        }
        if let Some(bias) = &bias {
            check::context("dictionary", values.context(), bias.context())?;
            check::size("dictionary", "the length of the bias", shape.atoms(), bias.len())?;
        }
        let fault = Buffer::zeros(values.context(), 1)?;
        let mut atoms = Self { shape, gate, values, bias, screen: None, fault };
        atoms.prepare()?;
        Ok(atoms)
    }

    /// The sizes.
    pub fn shape(&self) -> DictionaryShape {
        self.shape
    }

    /// The gate by which blocks are ranked.
    pub fn gate(&self) -> Gate {
        self.gate
    }

    /// The atoms, one after another.
    pub fn values(&self) -> &Buffer<f32, C> {
        &self.values
    }

    /// One bias per atom, if there are any.
    pub fn bias(&self) -> Option<&Buffer<f32, C>> {
        self.bias.as_ref()
    }

    /// The context that holds the dictionary.
    pub fn context(&self) -> &C {
        self.values.context()
    }

    /// Selects the `min(k, blocks)` best blocks for each of `rows`, which lie one after another.
    #[doc(hidden)]
    pub fn route(&self, rows: &Buffer<f32, C>, k: usize) -> Result<Codes<C>> {
        check::context("route", self.context(), rows.context())?;
        let row_count = self.shape.rows_in("route", rows.len())?;
        let k = self.shape.selected(k)?;
        let mut result = Codes::scratch(self.context(), row_count, k, self.shape.block)?;
        if row_count > 0 {
            let Codes { indices, gates, codes, status_codes, candidates, .. } = &mut result;
            let screen = self.screen.as_deref();
            let route =
                Route { dictionary: self, screen, rows, row_count, k, indices, gates, codes, status_codes, candidates };
            self.context().route(Checked::new(route))?;
        }
        Ok(result)
    }

    /// Like [`route`](Self::route), for single atoms and any `k`. Past [`MAX_K`] it scores every atom exactly, and the host sorts.
    #[doc(hidden)]
    pub fn route_unlimited(&self, rows: &Buffer<f32, C>, k: usize) -> Result<Codes<C>> {
        let (DictionaryShape { width, blocks, block }, k) = (self.shape, k.min(self.shape.blocks));
        if k <= MAX_K || block > 1 {
            return self.route(rows, k);
        }
        let (context, count) = (self.context(), self.shape.rows_in("route", rows.len())?);
        let (mut result, bias) = (Codes::scratch(context, count, k, 1)?, self.bias().map(Buffer::to_vec).transpose()?);
        let (every_atom, mut row) =
            (Buffer::from_vec(context, (0..blocks as u32).collect())?, Buffer::scratch(context, width)?);
        for at in 0..count {
            row.copy_from(0, rows, at * width, width)?;
            let mut all = Selection::new(self.shape, &self.values, &every_atom, 1)?.project(&row)?.to_vec()?;
            all.iter_mut().zip(bias.iter().flatten()).for_each(|(code, bias)| *code += bias);
            let mut ranked: Vec<(f32, u32)> =
                all.iter().map(|&code| defined::gate(self.gate, &[code])).zip(0..).collect();
            ranked.sort_unstable_by(|&a, &b| defined::rank(a, b));
            let (mut gates, mut indices): (Vec<_>, Vec<_>) = ranked[..k].iter().copied().unzip();
            let mut codes: Vec<f32> = indices.iter().map(|&atom| all[atom as usize]).collect();
            let status = if all.iter().all(|code| code.is_finite()) { Status::Success } else { Status::NotFinite };
            if !status.is_success() {
                defined::fail(&mut indices, &mut gates, &mut codes);
            }
            result.indices.write(at * k, &indices)?;
            result.gates.write(at * k, &gates)?;
            result.codes.write(at * k, &codes)?;
            result.status_codes.write(at, &[status.code()])?;
            result.candidates.write(at, &[if status.is_success() { blocks as u32 } else { 0 }])?;
        }
        Ok(result)
    }

    /// Lets a kernel change the atoms and their biases, which must exist, then screens them afresh.
    pub(super) fn change(
        &mut self,
        kernel: impl FnOnce(&mut Buffer<f32, C>, &mut Buffer<f32, C>) -> Result<()>,
    ) -> Result<()> {
        let bias = self.bias.as_mut().ok_or_else(|| Error::invalid("train", "the encoder has no bias"))?;
        self.values.make_writable()?;
        bias.make_writable()?;
        kernel(&mut self.values, bias).and(self.prepare())
    }

    /// Brings the screening copy up to date. Nothing is read back: if the values are no longer
    /// finite, the rows routed next get a status.
    fn prepare(&mut self) -> Result<()> {
        if self.shape.blocks == 0 {
            return Ok(());
        }
        let Self { shape, gate, values, bias, screen, fault, .. } = self;
        let prepare =
            PrepareDictionary { shape: *shape, gate: *gate, atoms: values, bias: bias.as_ref(), screen, fault };
        values.context().prepare_dictionary(Checked::new(prepare))
    }
}

impl<C: Context> fmt::Debug for Atoms<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Atoms").field("shape", &self.shape).field("gate", &self.gate).finish_non_exhaustive()
    }
}
