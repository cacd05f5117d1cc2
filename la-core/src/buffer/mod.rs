//! A flat array on a context.

mod borrowed;
mod outside;

use std::fmt;

pub use borrowed::{Borrowed, BorrowedMut};
use outside::HostMemory;
pub use outside::{Access, HostBorrowing};

use crate::backend::{check, host_zeros};
use crate::{Context, Element, Result};

const MADE_WRITABLE: &str = "the buffer was just made writable";
const OTHER_CONTEXT: &str = "a buffer holds another context's array";

/// A flat array of plain data on a context, such as indices or status codes.
///
/// It owns its memory, or borrows it: see [`borrow_slice`](Self::borrow_slice),
/// [`from_owner`](Self::from_owner) and [`from_raw_parts`](Self::from_raw_parts).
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
    memory: Memory<E, C>,
    context: C,
}

enum Memory<E: Element, C: Context> {
    /// One of the backend's arrays. If the backend made it over outside memory, `borrowed` says on what terms.
    Array { storage: C::Storage<E>, borrowed: Option<Access> },
    /// Outside host memory, which an array such as a `Vec` cannot stand for.
    Host(Box<HostMemory<E, C>>),
}

impl<E: Element, C: Context> Buffer<E, C> {
    fn new(context: &C, storage: C::Storage<E>) -> Self {
        Self { memory: Memory::Array { storage, borrowed: None }, context: context.clone() }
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
        match &self.memory {
            Memory::Array { storage, .. } => C::storage_len(storage),
            Memory::Host(memory) => memory.as_slice().len(),
        }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Fills `host` with the elements from `offset` on.
    pub fn read(&self, offset: usize, host: &mut [E]) -> Result<()> {
        check::span("read", "element", offset, host.len(), self.len())?;
        self.context.meter().count_download::<E>(host.len());
        match &self.memory {
            Memory::Array { storage, .. } => self.context.read(storage, offset, host),
            Memory::Host(memory) => {
                host.copy_from_slice(&memory.as_slice()[offset..][..host.len()]);
                Ok(())
            }
        }
    }

    /// Overwrites the elements from `offset` on with `host`.
    pub fn write(&mut self, offset: usize, host: &[E]) -> Result<()> {
        check::span("write", "element", offset, host.len(), self.len())?;
        self.context.meter().count_upload::<E>(host.len());
        self.write_uncounted(offset, host)
    }

    /// [`write`](Self::write) for a range that is known to fit, and bytes that are not an upload.
    pub(crate) fn write_uncounted(&mut self, offset: usize, host: &[E]) -> Result<()> {
        self.make_writable()?;
        match &mut self.memory {
            Memory::Array { storage, .. } => self.context.write(storage, offset, host),
            Memory::Host(memory) => {
                memory.as_mut_slice().expect(MADE_WRITABLE)[offset..][..host.len()].copy_from_slice(host);
                Ok(())
            }
        }
    }

    /// Overwrites `len` elements from `to` on with those of `source` from `from` on.
    pub fn copy_from(&mut self, to: usize, source: &Self, from: usize, len: usize) -> Result<()> {
        check::context("copy", &self.context, &source.context)?;
        check::span("copy", "element", to, len, self.len())?;
        check::span("copy", "element", from, len, source.len())?;
        let source = match &source.memory {
            Memory::Array { storage, .. } => storage,
            Memory::Host(memory) => return self.write_uncounted(to, &memory.as_slice()[from..][..len]),
        };
        self.make_writable()?;
        match &mut self.memory {
            Memory::Array { storage, .. } => self.context.copy(storage, to, source, from, len),
            Memory::Host(memory) => {
                self.context.read(source, from, &mut memory.as_mut_slice().expect(MADE_WRITABLE)[to..][..len])
            }
        }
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

    /// The terms on which the buffer uses outside memory in place, or `None` if its memory is its own.
    pub fn borrowed(&self) -> Option<Access> {
        match &self.memory {
            Memory::Array { borrowed, .. } => *borrowed,
            Memory::Host(memory) => Some(memory.access),
        }
    }

    /// The elements themselves, if they are in host memory. Nothing is copied.
    ///
    /// They stay at this address, even if the buffer moves, until it is dropped or borrowed mutably.
    #[inline]
    pub fn as_slice(&self) -> Option<&[E]> {
        match &self.memory {
            Memory::Array { .. } => C::as_host(self.storage()),
            Memory::Host(memory) => Some(memory.as_slice()),
        }
    }

    /// The mutable form of [`as_slice`](Self::as_slice). It is also `None` for borrowed memory that is read-only.
    #[inline]
    pub fn as_mut_slice(&mut self) -> Option<&mut [E]> {
        match &mut self.memory {
            Memory::Array { borrowed: Some(Access::ReadOnly), .. } => None,
            Memory::Array { storage, .. } => {
                assert!(self.context.owns(storage), "{OTHER_CONTEXT}");
                C::as_host_mut(storage)
            }
            Memory::Host(memory) => memory.as_mut_slice(),
        }
    }

    /// The backend's own array, for its kernels.
    ///
    /// Borrowed host memory is no such array. For it, this gives a copy that is kept until the buffer is
    /// next written, and counts as an upload. [`as_slice`](Self::as_slice) never copies.
    ///
    /// # Panics
    /// If the array was exchanged for one that the context does not [own](Context::owns), or there is no
    /// memory for the copy.
    #[inline]
    pub fn storage(&self) -> &C::Storage<E> {
        match &self.memory {
            Memory::Array { storage, .. } => {
                assert!(self.context.owns(storage), "{OTHER_CONTEXT}");
                storage
            }
            Memory::Host(memory) => memory.snapshot.get_or_init(|| self.copy_into_array()),
        }
    }

    /// The mutable form of [`storage`](Self::storage).
    ///
    /// A buffer over borrowed host memory, or over any that is read-only, first moves to a copy of its own.
    ///
    /// # Panics
    /// As `storage` does.
    #[inline]
    pub fn storage_mut(&mut self) -> &mut C::Storage<E> {
        if matches!(self.memory, Memory::Host(_) | Memory::Array { borrowed: Some(Access::ReadOnly), .. }) {
            self.memory = Memory::Array { storage: self.copy_into_array(), borrowed: None };
        }
        let Memory::Array { storage, .. } = &mut self.memory else { unreachable!("host memory was just copied") };
        assert!(self.context.owns(storage), "{OTHER_CONTEXT}");
        storage
    }

    #[cold]
    fn copy_into_array(&self) -> C::Storage<E> {
        if let Memory::Host(_) = self.memory {
            self.context.meter().count_upload::<E>(self.len());
        }
        match self.try_clone().map(|copy| copy.memory) {
            Ok(Memory::Array { storage, .. }) => storage,
            Ok(Memory::Host(_)) => unreachable!("a clone owns its memory"),
            Err(error) => panic!("copying borrowed memory: {error}"),
        }
    }

    /// Moves a buffer over read-only memory to a copy of its own.
    ///
    /// Call this on every buffer from a user that a kernel is to write. A device's kernels write
    /// through addresses, so nothing later would stop them.
    #[inline]
    pub(crate) fn make_writable(&mut self) -> Result<()> {
        if self.borrowed() == Some(Access::ReadOnly) { self.move_to_copy() } else { Ok(()) }
    }

    #[cold]
    fn move_to_copy(&mut self) -> Result<()> {
        *self = self.try_clone()?;
        Ok(())
    }
}

impl<E: Element, C: Context> fmt::Debug for Buffer<E, C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Buffer").field("context", &self.context.name()).field("len", &self.len()).finish()
    }
}
