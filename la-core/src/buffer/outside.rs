//! Buffers over memory that belongs to someone else, who is kept alive.

use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::{Arc, OnceLock};

use super::{Buffer, Memory};
use crate::backend::{check, host_zeros};
use crate::{Context, Element, Error, Result};

/// What a buffer may do with memory that it borrows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// The memory is never written. Before its first write, the buffer moves to a copy of its own.
    ReadOnly,
    /// Writes to the buffer go to the memory.
    ReadWrite,
}

/// Whether a backend works in host memory that a buffer borrows. See [`Context::HOST_BORROWING`].
#[derive(Clone, Copy, Debug)]
pub struct HostBorrowing {
    in_place: bool,
}

impl HostBorrowing {
    /// The memory is copied into one of the backend's own arrays.
    pub const COPY: Self = Self { in_place: false };

    /// The memory stays where it is.
    ///
    /// Kernels should then reach their arguments through [`Buffer::as_slice`],
    /// [`Operand::host_array`](crate::backend::Operand::host_array) and their mutable forms, since
    /// `storage` has to copy borrowed memory.
    ///
    /// # Safety
    /// No kernel of the backend moves a buffer out of a `&mut Buffer` that it is given, as
    /// [`std::mem::swap`] would. That buffer may point into a slice that is borrowed only for the call.
    pub const unsafe fn in_place() -> Self {
        Self { in_place: true }
    }
}

/// Whatever keeps some memory valid. It is only ever dropped, so a panic cannot expose a broken state.
type Owner = AssertUnwindSafe<Arc<dyn Send + Sync>>;

/// Host memory that a buffer uses in place.
pub(super) struct HostMemory<E: Element, C: Context> {
    elements: NonNull<[E]>,
    pub(super) access: Access,
    /// The copy that [`Buffer::storage`] gives to a caller who needs the backend's own array.
    pub(super) snapshot: OnceLock<C::Storage<E>>,
    _owner: Option<Owner>,
}

// SAFETY: `elements` acts as a `&[E]` or a `&mut [E]`. Elements, arrays and owners are all `Send` and `Sync`.
unsafe impl<E: Element, C: Context> Send for HostMemory<E, C> {}
// SAFETY: as above, and writing takes `&mut self`.
unsafe impl<E: Element, C: Context> Sync for HostMemory<E, C> {}

impl<E: Element, C: Context> HostMemory<E, C> {
    pub(super) fn as_slice(&self) -> &[E] {
        // SAFETY: the caller of `Buffer::over_host` promised that the elements can be read now.
        unsafe { self.elements.as_ref() }
    }

    /// The elements, unless they are read-only.
    pub(super) fn as_mut_slice(&mut self) -> Option<&mut [E]> {
        if self.access == Access::ReadOnly {
            return None;
        }
        self.snapshot.take();
        // SAFETY: the caller of `Buffer::over_host` promised that nothing else uses the elements now.
        Some(unsafe { self.elements.as_mut() })
    }
}

impl<E: Element, C: Context> Buffer<E, C> {
    /// A buffer that reads the elements of `owner` where they are, and keeps `owner` alive.
    ///
    /// The elements are never written: see [`Access::ReadOnly`]. A context that cannot work in outside
    /// host memory, such as a GPU, takes a copy and drops `owner` at once.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use manylane::prelude::*;
    ///
    /// let shared: Arc<[f64]> = Arc::from([1.0, 2.0, 3.0, 4.0]);
    /// let mut x = Vector::from_buffer(2, 2, Buffer::from_owner(&Cpu::new()?, Arc::clone(&shared))?)?;
    /// assert_eq!(x.as_slice().unwrap().as_ptr(), shared.as_ptr());
    ///
    /// x *= 2.0;
    /// assert_eq!((x.get(1, 1)?, shared[3]), (8.0, 4.0));
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If a copy is needed, and fails.
    pub fn from_owner(context: &C, owner: impl AsRef<[E]> + Send + Sync + 'static) -> Result<Self> {
        let owner = Arc::new(owner);
        let elements = NonNull::from((*owner).as_ref());
        // SAFETY: the slice is borrowed from `owner`, which the `Arc` holds still and nothing uses again.
        unsafe { Self::over_host(context, elements, Access::ReadOnly, Some(owner)) }
    }

    /// A buffer over `len` elements of host memory from `start` on, such as a NumPy array's. It keeps
    /// `owner` alive for as long as it uses them.
    ///
    /// Read-only memory is copied if it is not aligned for `E`, or if the context cannot work in outside
    /// host memory. [`borrowed`](Self::borrowed) tells whether it was.
    ///
    /// # Safety
    /// - Until `owner` is dropped, the elements are initialised, lie in one allocation, and can be read
    ///   from any thread. With [`Access::ReadWrite`] they can be written too.
    /// - While a call uses the buffer, or a slice from it is alive, nothing else writes the elements.
    ///   If that call or slice can write them, nothing else reads them either. Another buffer over the
    ///   same memory counts as something else. At other times, anything may read or write them.
    ///
    /// # Errors
    /// If `start` is null while `len` is not 0, or `len` is more than memory can hold. If writable memory
    /// would have to be copied, since writes would not reach it.
    pub unsafe fn from_raw_parts(
        context: &C,
        start: *mut E,
        len: usize,
        access: Access,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        const OPERATION: &str = "from_raw_parts";
        let refuse = |reason: String| Error::invalid(OPERATION, reason);
        if len == 0 {
            return Self::zeros(context, 0);
        }
        let start = NonNull::new(start).ok_or_else(|| refuse("the pointer is null".into()))?;
        check::limit(OPERATION, "the number of elements", isize::MAX as usize / size_of::<E>().max(1), len)?;
        match (access, start.is_aligned()) {
            (Access::ReadWrite, _) if !C::HOST_BORROWING.in_place => {
                Err(refuse(format!("the {} backend cannot write to outside host memory", context.name())))
            }
            (Access::ReadWrite, false) => Err(refuse(format!(
                "writable memory must be aligned to {} bytes, but is at {start:p}",
                align_of::<E>()
            ))),
            (Access::ReadOnly, false) => {
                let mut aligned = host_zeros::<E>(len)?;
                // SAFETY: the caller vouches for these bytes, which as bytes need no alignment.
                let bytes = unsafe { std::slice::from_raw_parts(start.as_ptr().cast(), len * size_of::<E>()) };
                bytemuck::cast_slice_mut::<E, u8>(&mut aligned).copy_from_slice(bytes);
                Self::from_vec(context, aligned)
            }
            // SAFETY: the elements are aligned, and the caller vouches for the rest.
            (_, true) => unsafe {
                Self::over_host(context, NonNull::slice_from_raw_parts(start, len), access, Some(Arc::new(owner)))
            },
        }
    }

    /// A buffer around a backend's array that borrows its memory, for the backend's own constructors.
    ///
    /// With [`Access::ReadOnly`], the array is never given to a kernel or to the context to be written.
    ///
    /// # Errors
    /// If the context does not [own](Context::owns) the array.
    pub fn from_borrowed_storage(context: &C, storage: C::Storage<E>, access: Access) -> Result<Self> {
        if !context.owns(&storage) {
            return Err(Error::context_mismatch("from_borrowed_storage"));
        }
        Ok(Self { memory: Memory::Array { storage, borrowed: Some(access) }, context: context.clone() })
    }

    /// A buffer that uses `elements` in place if the context can, and otherwise holds a copy.
    ///
    /// # Safety
    /// The elements are aligned, and are as [`from_raw_parts`](Self::from_raw_parts) requires. Without
    /// an owner, they stay so for as long as the buffer is used.
    pub(super) unsafe fn over_host(
        context: &C,
        elements: NonNull<[E]>,
        access: Access,
        owner: Option<Arc<dyn Send + Sync>>,
    ) -> Result<Self> {
        let owner = owner.map(AssertUnwindSafe);
        let memory = HostMemory { elements, access, snapshot: OnceLock::new(), _owner: owner };
        if !C::HOST_BORROWING.in_place {
            return Self::from_slice(context, memory.as_slice());
        }
        Ok(Self { memory: Memory::Host(Box::new(memory)), context: context.clone() })
    }
}
