//! Prefetching at a steady pace.
//!
//! The solvers read a tile in a burst and then compute for long, which leaves memory idle most of
//! the time. Asking for the next tile a little at a time keeps both busy.

const LINE: usize = 64;

/// A position in memory that moves by a fixed step. It is never read, so it may leave its array.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    next: *const u8,
    step: usize,
}

impl Ahead {
    /// Asks for nothing.
    pub(super) const NONE: Self = Self { next: std::ptr::null(), step: 0 };

    /// Covers, in `steps` steps, as much again as `values`, which is what follows them.
    #[inline(always)]
    pub(super) fn after<E>(values: &[E], steps: usize) -> Self {
        Self { next: values.as_ptr_range().end.cast(), step: size_of_val(values).div_ceil(steps) }
    }

    /// Takes a step of any length.
    #[inline(always)]
    pub(super) fn stride(&mut self) {
        let mut offset = 0;
        while offset < self.step {
            touch(self.next.wrapping_add(offset));
            offset += LINE;
        }
        self.next = self.next.wrapping_add(self.step);
    }

    /// Takes a step that is meant to be no longer than a cache line.
    #[inline(always)]
    pub(super) fn nudge(&mut self) {
        touch(self.next);
        self.next = self.next.wrapping_add(self.step);
    }
}

#[inline(always)]
fn touch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it cannot fault.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
