//! A flat array on a context.

use std::fmt;

use crate::backend::{check, host_zeros};
use crate::{Context, Element, Result};

/// A flat array of plain data on a context, such as indices or status codes.
///
/// ```
/// use manylane::prelude::*;
///
/// let mut buffer = Buffer::from_vec(&Cpu::new()?, vec![1.0, 2.0, 3.0, 4.0])?;
/// buffer.as_vector_mut(2, 2)?.lane_mut(1)?.fill(0.0)?;
/// assert_eq!(buffer.to_vec()?, [1.0, 2.0, 0.0, 0.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
pub struct Buffer<E: Element, C: Context> {
    storage: C::Storage<E>,
    context: C,
}

impl<E: Element, C: Context> Buffer<E, C> {
    fn new(context: &C, storage: C::Storage<E>) -> Self {
        Self { storage, context: context.clone() }
    }

    /// `len` zeros.
    pub fn zeros(context: &C, len: usize) -> Result<Self> {
        Ok(Self::new(context, context.allocate(len)?))
    }

    /// `len` unspecified values, to be overwritten before they are read.
    pub fn scratch(context: &C, len: usize) -> Result<Self> {
        Ok(Self::new(context, context.allocate_scratch(len)?))
    }

    /// A copy of `values`.
    pub fn from_slice(context: &C, values: &[E]) -> Result<Self> {
        let mut buffer = Self::scratch(context, values.len())?;
        buffer.write(0, values)?;
        Ok(buffer)
    }

    /// `values`, without a copy where the context works in host memory.
    pub fn from_vec(context: &C, values: Vec<E>) -> Result<Self> {
        context.meter().count_upload::<E>(values.len());
        Ok(Self::new(context, context.adopt(values)?))
    }

    /// The context that holds this buffer.
    pub fn context(&self) -> &C {
        &self.context
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        C::storage_len(&self.storage)
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `host` with the elements from `offset` on.
    pub fn read(&self, offset: usize, host: &mut [E]) -> Result<()> {
        check::span("read", "element", offset, host.len(), self.len())?;
        self.context.meter().count_download::<E>(host.len());
        self.context.read(&self.storage, offset, host)
    }

    /// Overwrites the elements from `offset` on with `host`.
    pub fn write(&mut self, offset: usize, host: &[E]) -> Result<()> {
        check::span("write", "element", offset, host.len(), self.len())?;
        self.context.meter().count_upload::<E>(host.len());
        self.context.write(&mut self.storage, offset, host)
    }

    /// Overwrites `len` elements from `to` on with those of `source` from `from` on.
    pub fn copy_from(&mut self, to: usize, source: &Self, from: usize, len: usize) -> Result<()> {
        check::context("copy", &self.context, &source.context)?;
        check::span("copy", "element", to, len, self.len())?;
        check::span("copy", "element", from, len, source.len())?;
        self.context.copy(&mut self.storage, to, &source.storage, from, len)
    }

    /// All elements, on the host.
    pub fn to_vec(&self) -> Result<Vec<E>> {
        let mut host = host_zeros(self.len())?;
        self.read(0, &mut host)?;
        Ok(host)
    }

    /// A copy on the same context.
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = Self::scratch(&self.context, self.len())?;
        copy.copy_from(0, self, 0, self.len())?;
        Ok(copy)
    }

    /// The backend's own array, for its kernels.
    ///
    /// # Panics
    /// If the array was exchanged for one that the context does not [own](Context::owns).
    pub fn storage(&self) -> &C::Storage<E> {
        assert!(self.context.owns(&self.storage), "a buffer holds another context's array");
        &self.storage
    }

    /// The mutable form of [`storage`](Self::storage).
    pub fn storage_mut(&mut self) -> &mut C::Storage<E> {
        self.storage();
        &mut self.storage
    }

    pub(crate) fn parts_mut(&mut self) -> (&C, &mut C::Storage<E>) {
        (&self.context, &mut self.storage)
    }
}

impl<E: Element, C: Context> fmt::Debug for Buffer<E, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("context", &self.context.name()).field("len", &self.len()).finish()
    }
}
