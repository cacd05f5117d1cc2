//! The lanes that a kernel reads and writes.

use std::ops::Range;

use super::check;
use crate::{Buffer, Context, Element, Result};

/// Where an operand's lanes lie in its array. Every lane is contiguous, and within the array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The index of the first lane's first element.
    pub offset: usize,
    /// The distance from one lane to the next: at least `len`.
    pub stride: usize,
    /// The elements in each lane.
    pub len: usize,
    /// The operand's own number of lanes.
    pub lanes: usize,
    /// How many consecutive lanes of the operation read each lane: 1 without broadcasting.
    pub repeat: usize,
}

impl Layout {
    pub(crate) fn dense(len: usize, lanes: usize) -> Self {
        Self { offset: 0, stride: len, len, lanes, repeat: 1 }
    }

    /// The elements `start..start + len` of each lane.
    pub(crate) fn narrow(self, start: usize, len: usize) -> Self {
        Self { offset: if self.lanes == 0 { 0 } else { self.offset + start }, len, ..self }
    }

    /// The lanes `start..start + lanes`.
    pub(crate) fn select(self, start: usize, lanes: usize) -> Self {
        Self { offset: if lanes == 0 { 0 } else { self.offset + start * self.stride }, lanes, ..self }
    }

    /// The indices that lane `lane` of the operation touches, broadcasting included.
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Range<usize> {
        let own = if self.repeat == 1 { lane } else { lane / self.repeat };
        let start = self.offset + own * self.stride;
        start..start + self.len
    }

    /// The indices from the first element to the last, gaps included.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        match self.lanes {
            0 => 0..0,
            lanes => self.offset..self.offset + (lanes - 1) * self.stride + self.len,
        }
    }

    /// Whether the lanes follow one another with no gap.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.stride == self.len || self.lanes <= 1
    }

    /// Whether element `i` of the operation, counted over all lanes, is at `offset + i`.
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.is_contiguous() && self.repeat == 1
    }
}

/// Lanes that a kernel reads.
#[derive(Debug)]
pub struct Operand<'a, E: Element, C: Context> {
    pub(crate) buffer: &'a Buffer<E, C>,
    pub(crate) layout: Layout,
}

impl<E: Element, C: Context> Clone for Operand<'_, E, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E: Element, C: Context> Copy for Operand<'_, E, C> {}

impl<'a, E: Element, C: Context> Operand<'a, E, C> {
    /// Checks the context, and broadcasts into an operation of `lanes` lanes.
    pub(crate) fn broadcast(mut self, operation: &'static str, context: &C, lanes: usize) -> Result<Self> {
        check::context(operation, context, self.buffer.context())?;
        self.layout.repeat = check::broadcast(operation, lanes, self.layout.lanes)?;
        Ok(self)
    }

    /// The whole array that holds the lanes.
    pub fn storage(&self) -> &'a C::Storage<E> {
        self.buffer.storage()
    }

    /// The whole array that holds the lanes, if it is in host memory. Borrowed memory is not copied.
    pub fn host_array(&self) -> Option<&'a [E]> {
        self.buffer.as_slice()
    }

    /// Where the lanes lie in [`storage`](Self::storage).
    pub fn layout(&self) -> Layout {
        self.layout
    }
}

/// Lanes that a kernel writes. They are never broadcast, and overlap no operand.
#[derive(Debug)]
pub struct Target<'a, E: Element, C: Context> {
    pub(crate) buffer: &'a mut Buffer<E, C>,
    pub(crate) layout: Layout,
}

impl<'a, E: Element, C: Context> Target<'a, E, C> {
    /// The whole array that holds the lanes. Elements outside them must keep their values.
    pub fn storage_mut(&mut self) -> &mut C::Storage<E> {
        self.buffer.storage_mut()
    }

    /// The same array, for as long as the target lives.
    pub fn into_storage(self) -> &'a mut C::Storage<E> {
        self.buffer.storage_mut()
    }

    /// The same array, if it is in host memory. Borrowed memory is not copied.
    pub fn into_host_array(self) -> Option<&'a mut [E]> {
        self.buffer.as_mut_slice()
    }

    /// Where the lanes lie in that array.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The lanes as they stand, for reading.
    pub fn as_operand(&self) -> Operand<'_, E, C> {
        Operand { buffer: self.buffer, layout: self.layout }
    }
}
