//! The trait that a backend implements.

use std::fmt::Debug;

use crate::backend::{
    DictionaryKernels, HostBorrowing, MatrixKernels, Meter, ProgramKernels, SolverKernels, VectorKernels, host_zeros,
};
use crate::{Element, Result};

/// A place where data lives and kernels run. Clones are cheap and are the same context.
///
/// Generic code takes a `C: Context` and works through [`Vector`](crate::Vector),
/// [`Matrix`](crate::Matrix) and [`Buffer`](crate::Buffer). Apart from [`name`](Self::name),
/// [`traffic`](Self::traffic) and [`synchronize`](Self::synchronize), the methods here are for
/// those types to call.
///
/// A backend supplies memory. Every kernel in the supertraits has a portable body, which a backend
/// overrides where it can do better.
///
/// ```
/// use manylane::prelude::*;
///
/// fn total<C: Context>(context: &C, values: &[f64]) -> manylane::Result<f64> {
///     Vector::from_slice(context, values.len(), 1, values)?.sum().max()
/// }
///
/// assert_eq!(total(&Cpu::new()?, &[1.0, 2.0])?, 3.0);
/// # Ok::<(), manylane::Error>(())
/// ```
pub trait Context:
    VectorKernels
    + MatrixKernels
    + SolverKernels
    + ProgramKernels
    + DictionaryKernels
    + Clone
    + Debug
    + Send
    + Sync
    + 'static
{
    /// A flat array in this backend's memory.
    type Storage<E: Element>: Send + Sync;

    /// What becomes of host memory that a buffer borrows. Unless a backend says otherwise, it is copied.
    const HOST_BORROWING: HostBorrowing = HostBorrowing::COPY;

    /// The backend's name, in lower case.
    fn name(&self) -> &'static str;

    /// The meter that this context and its clones share. It also tells contexts apart.
    fn meter(&self) -> &Meter;

    /// An array of `len` zeros, or [`Error::Allocation`](crate::Error::Allocation).
    fn allocate<E: Element>(&self, len: usize) -> Result<Self::Storage<E>>;

    /// The number of elements in `storage`.
    fn storage_len<E: Element>(storage: &Self::Storage<E>) -> usize;

    /// Copies `storage[offset..]` into all of `host`, after the work queued so far.
    fn read<E: Element>(&self, storage: &Self::Storage<E>, offset: usize, host: &mut [E]) -> Result<()>;

    /// Copies all of `host` to `storage[offset..]`, after the work queued so far.
    fn write<E: Element>(&self, storage: &mut Self::Storage<E>, offset: usize, host: &[E]) -> Result<()>;

    /// An array of `len` unspecified values, for a caller that overwrites them all.
    fn allocate_scratch<E: Element>(&self, len: usize) -> Result<Self::Storage<E>> {
        self.allocate(len)
    }

    /// An array holding `host`. A backend in host memory can take the `Vec` over.
    fn adopt<E: Element>(&self, host: Vec<E>) -> Result<Self::Storage<E>> {
        let mut storage = self.allocate_scratch(host.len())?;
        self.write(&mut storage, 0, &host)?;
        Ok(storage)
    }

    /// Copies `len` elements from `source[from..]` to `destination[to..]`.
    fn copy<E: Element>(
        &self,
        destination: &mut Self::Storage<E>,
        to: usize,
        source: &Self::Storage<E>,
        from: usize,
        len: usize,
    ) -> Result<()> {
        let mut host = host_zeros(len)?;
        self.meter().count_portable::<E>(2 * len);
        self.read(source, from, &mut host)?;
        self.write(destination, to, &host)
    }

    /// The array as a slice, if it lies in host memory. This saves portable bodies their copies.
    fn as_host<E: Element>(_storage: &Self::Storage<E>) -> Option<&[E]> {
        None
    }

    /// The mutable form of [`as_host`](Self::as_host).
    fn as_host_mut<E: Element>(_storage: &mut Self::Storage<E>) -> Option<&mut [E]> {
        None
    }

    /// Whether this context's kernels may use `storage`. Override it if another context's array is unsafe for them.
    fn owns<E: Element>(&self, _storage: &Self::Storage<E>) -> bool {
        true
    }

    /// Waits for all queued work, and reports any fault that it met.
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    /// The bytes that this context and its clones have moved so far.
    fn traffic(&self) -> Traffic {
        self.meter().traffic()
    }
}

/// Bytes moved between the host and a context.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes that callers sent to the context.
    pub uploaded: u64,
    /// Bytes that callers read from the context.
    pub downloaded: u64,
    /// Bytes that portable kernel bodies handled on the host. A fully tuned backend has none.
    pub portable: u64,
}

impl Traffic {
    /// What has moved since `earlier` was read.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            uploaded: self.uploaded.saturating_sub(earlier.uploaded),
            downloaded: self.downloaded.saturating_sub(earlier.downloaded),
            portable: self.portable.saturating_sub(earlier.portable),
        }
    }

    /// All bytes, in either direction.
    pub fn total(self) -> u64 {
        self.uploaded + self.downloaded + self.portable
    }
}
