//! Gathers and scatters.

use super::kernels::{CopyIndexed, Positions, Source};
use super::{DataMut, VectorBase, VectorView};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Error, Result, Scalar};

/// Positions within a lane, kept on a context and shared by all lanes.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let mut swapped = Vector::zeros(x.context(), 2, 2)?;
/// swapped.gather(&x, &Indices::new(x.context(), 2, &[1, 0])?)?;
/// assert_eq!(swapped.to_vec()?, [2.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct Indices<C: Context> {
    list: Buffer<u64, C>,
    lane_len: usize,
    repeated: Option<usize>,
}

impl<C: Context> Indices<C> {
    /// Positions in lanes of length `lane_len`. One that is out of range is an error.
    pub fn new(context: &C, lane_len: usize, indices: &[usize]) -> Result<Self> {
        indices.iter().try_for_each(|&index| check::index("Indices::new", "element", index, lane_len))?;
        let mut sorted = indices.to_vec();
        sorted.sort_unstable();
        let repeated = sorted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let list = Buffer::from_vec(context, indices.iter().map(|&index| index as u64).collect())?;
        Ok(Self { list, lane_len, repeated })
    }

    /// The number of positions.
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Whether there are no positions.
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The positions, on the host.
    pub fn to_vec(&self) -> Result<Vec<usize>> {
        Ok(self.list.to_vec()?.into_iter().map(|index| index as usize).collect())
    }

    /// The lowest position that occurs twice.
    pub(crate) fn repeated(&self) -> Option<usize> {
        self.repeated
    }

    fn within(&self, operation: &'static str, context: &C, lane_len: usize) -> Result<Positions<'_, C>> {
        check::context(operation, context, self.list.context())?;
        check::size(operation, "the length of the indexed vector", self.lane_len, lane_len)?;
        Ok(Positions::Listed(&self.list))
    }

    fn distinct(&self, operation: &'static str) -> Result<&Self> {
        match self.repeated {
            Some(index) => Err(Error::invalid(operation, format!("index {index} is written more than once"))),
            None => Ok(self),
        }
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> VectorBase<D> {
    /// `self[i] = x[from[i]]`.
    pub fn gather<'a>(&mut self, x: impl Into<VectorView<'a, T, C>>, from: &Indices<C>) -> Result<()> {
        check::size("gather", "the number of indices", self.len(), from.len())?;
        let source = self.picked("gather", x.into(), from)?;
        self.copy_indexed(Positions::Every(1), source, from.len())
    }

    /// `self[to[i]] = x[i]`. An index that is repeated is an error.
    pub fn scatter<'a>(&mut self, to: &Indices<C>, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        let source = Source::Elements(self.accept("scatter", x.into(), to.len())?, Positions::Every(1));
        self.copy_indexed(to.distinct("scatter")?.within("scatter", self.context(), self.len())?, source, to.len())
    }

    /// `self[to[i]] = x[from[i]]`. An index that is repeated in `to` is an error.
    pub fn copy_between<'a>(
        &mut self,
        to: &Indices<C>,
        x: impl Into<VectorView<'a, T, C>>,
        from: &Indices<C>,
    ) -> Result<()> {
        let operation = "copy_between";
        check::size(operation, "the number of source indices", to.len(), from.len())?;
        let source = self.picked(operation, x.into(), from)?;
        self.copy_indexed(to.distinct(operation)?.within(operation, self.context(), self.len())?, source, to.len())
    }

    /// `self[i] = x[i]` for each `i` in `at`.
    pub fn copy_at<'a>(&mut self, at: &Indices<C>, x: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        let source = self.picked("copy_at", x.into(), at)?;
        self.copy_indexed(at.within("copy_at", self.context(), self.len())?, source, at.len())
    }

    /// `self[i] = value` for each `i` in `at`.
    pub fn fill_at(&mut self, at: &Indices<C>, value: T) -> Result<()> {
        self.copy_indexed(at.within("fill_at", self.context(), self.len())?, Source::Value(value), at.len())
    }

    fn picked<'a>(
        &self,
        operation: &'static str,
        x: VectorView<'a, T, C>,
        from: &'a Indices<C>,
    ) -> Result<Source<'a, T, C>> {
        Ok(Source::Elements(self.accept(operation, x, x.len())?, from.within(operation, self.context(), x.len())?))
    }

    /// Runs the kernel. The caller has checked that `count` positions of each kind are in range.
    pub(crate) fn copy_indexed(&mut self, to: Positions<'_, C>, source: Source<'_, T, C>, count: usize) -> Result<()> {
        if count == 0 || self.is_empty() {
            return Ok(());
        }
        let context = self.context().clone();
        context.copy_indexed(Checked::new(CopyIndexed { out: self.target()?, to, source, count }))
    }
}
