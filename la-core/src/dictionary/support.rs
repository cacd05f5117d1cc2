//! The normal equations of each row over the blocks that it has chosen so far.

use super::selection::check_buffer;
use super::{Atoms, ChangeSupport, Codes, MAX_K, Selection};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Result};

/// What a greedy coder keeps for each row. Solving `gram · z = projections` gives its codes.
///
/// A row that failed to route holds NaN in both.
#[derive(Debug)]
#[non_exhaustive]
pub struct Support<C: Context> {
    /// The same number of blocks for each row, oldest first.
    pub indices: Buffer<u32, C>,
    /// For each row, the whole Gram matrix of its atoms, with the ridge on its diagonal.
    pub gram: Buffer<f32, C>,
    /// For each row, its products with its atoms.
    pub projections: Buffer<f32, C>,
}

impl<C: Context> Support<C> {
    /// No blocks, for any number of rows.
    pub fn empty(context: &C) -> Result<Self> {
        Self::scratch(context, 0, 0, 1)
    }

    fn scratch(context: &C, rows: usize, slots: usize, block: usize) -> Result<Self> {
        let gram = Buffer::scratch(context, check::count("refit", &[rows, slots * block, slots * block])?)?;
        Ok(Self {
            gram,
            indices: Buffer::scratch(context, rows * slots)?,
            projections: Buffer::scratch(context, rows * slots * block)?,
        })
    }

    /// The support without each row's oldest `dropped` blocks, and then with the best block in
    /// `offered` that it does not hold. Only the new block's products are computed.
    pub fn changed(
        &self,
        dictionary: &Atoms<C>,
        rows: &Buffer<f32, C>,
        dropped: usize,
        offered: Option<&Codes<C>>,
        ridge: f32,
    ) -> Result<Self> {
        let (shape, context) = (dictionary.shape(), dictionary.context());
        let old = Selection::new(shape, dictionary.values(), &self.indices, shape.rows_in("refit", rows.len())?)?;
        old.check_rows("refit", rows)?;
        if old.rows == 0 {
            return Self::empty(context);
        }
        check::limit("refit", "k", MAX_K, old.k)?;
        check::limit("refit", "the number of dropped blocks", old.k, dropped)?;
        let (site, order) = (("refit", context), old.k * shape.block);
        check_buffer(site, "the size of the Gram matrices", &self.gram, &[old.rows, order, order])?;
        check_buffer(site, "the number of projections", &self.projections, &[old.rows, order])?;
        if let Some(offered) = offered {
            check_buffer(site, "the number of offered blocks", &offered.indices, &[old.rows, offered.k.max(1)])?;
        }
        let slots = old.k - dropped + usize::from(offered.is_some());
        let mut new = Self::scratch(context, old.rows, slots, shape.block)?;
        if slots > 0 {
            let Self { indices, gram, projections } = &mut new;
            let (old_gram, old_projections, offered) = (&self.gram, &self.projections, offered.map(Codes::indices));
            let op = ChangeSupport {
                old: &old,
                old_gram,
                old_projections,
                rows,
                dropped,
                offered,
                ridge,
                indices,
                gram,
                projections,
            };
            context.change_support(Checked::new(op))?;
        }
        Ok(new)
    }
}
