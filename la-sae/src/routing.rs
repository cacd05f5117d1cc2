//! The result of routing, on the host.

use la_core::dictionary::Codes;
use la_core::{Buffer, Context, Element, Error, Result, Status};

/// The blocks that each row selected, best first, with their gates and codes.
///
/// A row that failed has [`NO_BLOCK`](crate::NO_BLOCK) for its indices, and NaN for its values.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Routing {
    /// The blocks in each row: the `k` asked for, or all of them if there are fewer.
    pub k: usize,
    /// The atoms in each block.
    pub block: usize,
    /// `rows × k` block numbers.
    pub indices: Vec<u32>,
    /// `rows × k` gates.
    pub gates: Vec<f32>,
    /// `rows × k × block` codes.
    pub codes: Vec<f32>,
    /// Each row's status: success, or [`Status::NotFinite`].
    pub statuses: Vec<Status>,
    /// How many blocks were scored exactly for each row. Unlike the rest, this depends on the backend.
    pub candidates: Vec<u32>,
}

/// One row of a [`Routing`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct RoutedRow<'a> {
    /// The blocks, best first.
    pub indices: &'a [u32],
    /// Their gates.
    pub gates: &'a [f32],
    /// Their codes, block after block.
    pub codes: &'a [f32],
    /// Whether the row is valid.
    pub status: Status,
}

impl Routing {
    pub(crate) fn empty(k: usize, block: usize) -> Self {
        Self { k, block, indices: vec![], gates: vec![], codes: vec![], statuses: vec![], candidates: vec![] }
    }

    /// Copies a result to the host.
    pub fn read<C: Context>(codes: &Codes<C>) -> Result<Self> {
        let mut routing = Self::empty(codes.k(), codes.block());
        routing.append(codes)?;
        Ok(routing)
    }

    pub(crate) fn append<C: Context>(&mut self, codes: &Codes<C>) -> Result<()> {
        append(&mut self.indices, codes.indices())?;
        append(&mut self.gates, codes.gates())?;
        append(&mut self.codes, codes.codes())?;
        append(&mut self.candidates, codes.candidates())?;
        self.statuses.extend(Status::from_codes(&codes.status_codes().to_vec()?)?);
        Ok(())
    }

    /// Each row in turn.
    ///
    /// # Panics
    /// If the fields were changed to lengths that do not agree.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RoutedRow<'_>> {
        let (k, codes) = (self.k, self.k * self.block);
        self.statuses.iter().enumerate().map(move |(row, &status)| RoutedRow {
            indices: &self.indices[row * k..][..k],
            gates: &self.gates[row * k..][..k],
            codes: &self.codes[row * codes..][..codes],
            status,
        })
    }

    /// The mean of [`candidates`](Self::candidates) over the rows that did not fail.
    pub fn mean_candidates(&self) -> f64 {
        let routed = self.statuses.iter().filter(|status| status.is_success()).count();
        self.candidates.iter().map(|&count| f64::from(count)).sum::<f64>() / routed as f64
    }
}

/// Reads `buffer` onto the end of `host`.
pub(crate) fn append<E: Element, C: Context>(host: &mut Vec<E>, buffer: &Buffer<E, C>) -> Result<()> {
    let start = host.len();
    host.try_reserve(buffer.len()).map_err(|_| Error::allocation::<E>("host", start + buffer.len()))?;
    host.resize(start + buffer.len(), bytemuck::Zeroable::zeroed());
    buffer.read(0, &mut host[start..])
}
