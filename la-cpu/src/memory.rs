//! Large arrays: their pages, and copies between them.

use la_core::backend::host_zeros;
use la_core::{Element, Result};

use crate::Cpu;

/// The size of a huge page, and of one task of a copy.
const HUGE_PAGE: usize = 2 << 20;

/// `len` zeros. A large array asks for huge pages, which are far quicker to touch first and to stream through.
pub(crate) fn zeros<E: Element>(len: usize) -> Result<Vec<E>> {
    let mut values = host_zeros(len)?;
    advise_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Ok(values)
}

#[cfg(target_os = "linux")]
fn advise_huge_pages(bytes: &mut [u8]) {
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE);
    let pages = bytes.get_mut(skipped..).unwrap_or_default();
    let len = pages.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: these whole pages lie within `bytes`, and the advice changes no contents, whether or not it is taken.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages(_: &mut [u8]) {}

/// Copies between slices of one length, on several threads if they are large.
pub(crate) fn copy(cpu: &Cpu, to: &mut [u8], from: &[u8]) {
    if to.len() <= HUGE_PAGE || cpu.threads() == 1 {
        return to.copy_from_slice(from);
    }
    let (work, tasks) = (to.len() / 16, to.chunks_mut(HUGE_PAGE).zip(from.chunks(HUGE_PAGE)));
    cpu.for_each(work, tasks, |(to, from)| to.copy_from_slice(from));
}
