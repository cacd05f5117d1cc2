//! Large arrays on the host, and their pages.

use crate::{Element, Error, Result};

/// `len` zeros on the host, or [`Error::Allocation`] where `vec!` would abort.
pub fn host_zeros<E: Element>(len: usize) -> Result<Vec<E>> {
    let mut values = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::allocation::<E>("host", len))?;
    advise_huge_pages(bytemuck::cast_slice_mut(&mut values));
    Ok(values)
}

/// Asks for huge pages, which are far quicker to touch first and to stream through.
#[cfg(all(target_os = "linux", not(miri)))]
fn advise_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE);
    let pages = bytes.get_mut(skipped..).unwrap_or_default();
    let len = pages.len() / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: these whole pages lie within `bytes`, and the advice changes no contents, whether or not it is taken.
        unsafe { libc::madvise(pages.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise_huge_pages(_: &mut [u8]) {}
