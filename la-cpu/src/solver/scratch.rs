//! Working memory that each thread keeps, so that repeated solves do not allocate.

use std::cell::Cell;

use la_core::Result;
use la_core::backend::host_zeros;
use pulp::Simd;

use crate::simd::{Pack, Real};

/// The alignment of the widest register.
const ALIGNMENT: usize = 64;

/// A thread keeps at most this many bytes between calls.
const KEPT_BYTES: usize = 8 << 20;

thread_local! {
    static KEPT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Aligned memory with unspecified contents, which returns to its thread when dropped.
pub(super) struct Scratch(Vec<u8>);

impl Scratch {
    pub(super) fn new() -> Self {
        Self(KEPT.try_with(Cell::take).unwrap_or_default())
    }

    /// `len` scalars, aligned for any register.
    pub(super) fn scalars<T: Real>(&mut self, len: usize) -> Result<&mut [T]> {
        let bytes = len.saturating_mul(size_of::<T>());
        if self.0.len() < bytes.saturating_add(ALIGNMENT) {
            self.0 = host_zeros(bytes.saturating_add(ALIGNMENT))?;
        }
        let start = self.0.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        Ok(bytemuck::cast_slice_mut(&mut self.0[start..start + bytes]))
    }

    /// `len` registers.
    #[inline(always)]
    pub(super) fn packs<T: Real, S: Simd>(&mut self, _proof: S, len: usize) -> Result<&mut [Pack<T, S>]> {
        const { assert!(size_of::<S>() == 0 && align_of::<Pack<T, S>>() <= ALIGNMENT) };
        let scalars = self.scalars::<T>(len.saturating_mul(Pack::<T, S>::WIDTH))?;
        // SAFETY: a pack is `WIDTH` scalars, with any bits, and a token of no size, of which the
        // caller holds one. The memory is aligned for it.
        Ok(unsafe { std::slice::from_raw_parts_mut(scalars.as_mut_ptr().cast(), len) })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.0.len() <= KEPT_BYTES {
            // A thread that is ending has nowhere to keep it.
            let _ = KEPT.try_with(|kept| kept.set(std::mem::take(&mut self.0)));
        }
    }
}

/// The slots of all `packs`, in order.
#[inline(always)]
pub(super) fn slots<T: Real, S: Simd>(packs: &[Pack<T, S>]) -> &[T] {
    // SAFETY: a pack is `WIDTH` scalars and a token of no size.
    unsafe { std::slice::from_raw_parts(packs.as_ptr().cast(), size_of_val(packs) / size_of::<T>()) }
}

/// The mutable form of [`slots`].
#[inline(always)]
pub(super) fn slots_mut<T: Real, S: Simd>(packs: &mut [Pack<T, S>]) -> &mut [T] {
    // SAFETY: as in `slots`, and any scalars make a valid pack.
    unsafe { std::slice::from_raw_parts_mut(packs.as_mut_ptr().cast(), size_of_val(packs) / size_of::<T>()) }
}
