//! The processes that share one model's atoms.

use std::ops::Range;
use std::sync::Arc;

use la_core::backend::check;
use la_core::{Buffer, Context, Result};

/// The most values that a rank sends at once for a checkpoint.
const PIECE_VALUES: usize = 1 << 22;

/// The collectives of some processes, such as those of `torch.distributed` or MPI.
///
/// Every rank makes the same calls in the same order, with buffers of one length. If a rank has died, a call
/// should return an error.
pub trait ProcessGroup<C: Context>: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// The sum of all ranks' `values`, with the same bits on each.
    fn all_reduce(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>>;

    /// All ranks' `values`, bit for bit, one rank's after another's.
    fn all_gather(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>>;
}

/// A [`ProcessGroup`], or a process on its own.
pub(super) struct Ranks<C: Context> {
    pub(super) context: C,
    pub(super) group: Option<Arc<dyn ProcessGroup<C>>>,
}

impl<C: Context> Ranks<C> {
    pub(super) fn rank(&self) -> usize {
        self.group.as_ref().map_or(0, |group| group.rank())
    }

    pub(super) fn size(&self) -> usize {
        self.group.as_ref().map_or(1, |group| group.size())
    }

    /// This rank's part of so many atoms.
    pub(super) fn share(&self, atoms: usize) -> Range<usize> {
        atoms * self.rank() / self.size()..atoms * (self.rank() + 1) / self.size()
    }

    pub(super) fn sum(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        match &self.group {
            Some(group) => group.all_reduce(values),
            None => Ok(values),
        }
    }

    /// Every rank's `values`, which have one length.
    pub(super) fn gather(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        let Some(group) = &self.group else { return Ok(values) };
        let expected = values.len() * group.size();
        let all = if values.is_empty() { values } else { group.all_gather(values)? };
        check::size("train", "the length of what the ranks gathered", expected, all.len())?;
        Ok(all)
    }

    /// Every rank's few numbers.
    pub(super) fn exchange<const N: usize>(&self, numbers: [u64; N]) -> Result<Vec<[u64; N]>> {
        if self.group.is_none() {
            return Ok(vec![numbers]);
        }
        let all = self.gather(Buffer::from_slice(&self.context, bytemuck::cast_slice(&numbers))?)?.to_vec()?;
        Ok(bytemuck::pod_collect_to_vec(&all))
    }

    /// Every rank's `values`, which may differ in length.
    pub(super) fn join(&self, values: &Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        self.join_known(values, &self.lengths(values)?)
    }

    fn lengths(&self, values: &Buffer<f32, C>) -> Result<Vec<usize>> {
        Ok(self.exchange([values.len() as u64])?.into_iter().map(|[len]| len as usize).collect())
    }

    /// The same, where each rank's length is known.
    pub(super) fn join_known(&self, values: &Buffer<f32, C>, lengths: &[usize]) -> Result<Buffer<f32, C>> {
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let padded = self.gather_padded(values, 0, longest)?;
        if lengths.iter().all(|&len| len == longest) {
            return Ok(padded);
        }
        let (mut joined, mut done) = (Buffer::scratch(&self.context, lengths.iter().sum())?, 0);
        for (rank, &len) in lengths.iter().enumerate() {
            joined.copy_from(done, &padded, rank * longest, len)?;
            done += len;
        }
        Ok(joined)
    }

    /// `len` of every rank's values from `first` on, with zeros for those that it lacks.
    fn gather_padded(&self, values: &Buffer<f32, C>, first: usize, len: usize) -> Result<Buffer<f32, C>> {
        let (mut padded, first) = (Buffer::zeros(&self.context, len)?, first.min(values.len()));
        padded.copy_from(0, values, first, len.min(values.len() - first))?;
        self.gather(padded)
    }

    /// Every rank's `values` on the host, a piece at a time. A rank that does not want them gets none.
    pub(super) fn collect(&self, values: &Buffer<f32, C>, is_wanted: bool) -> Result<Vec<f32>> {
        if self.group.is_none() {
            return values.to_vec();
        }
        let lengths = self.lengths(values)?;
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let mut all = la_core::backend::host_zeros(if is_wanted { lengths.iter().sum() } else { 0 })?;
        for first in (0..longest).step_by(PIECE_VALUES) {
            let (piece, mut start) = (PIECE_VALUES.min(longest - first), 0);
            let pieces = self.gather_padded(values, first, piece)?;
            for (rank, &len) in lengths.iter().enumerate().filter(|_| is_wanted) {
                pieces.read(rank * piece, &mut all[start + first.min(len)..start + (first + piece).min(len)])?;
                start += len;
            }
        }
        Ok(all)
    }
}
