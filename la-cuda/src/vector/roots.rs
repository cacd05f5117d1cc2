//! The search for sign changes.

use la_core::backend::FindRoots;
use la_core::{Buffer, Result, Scalar};

use super::groups::Items;
use super::{THREADS, unit};
use crate::Cuda;
use crate::runtime::{Grid, Lanes, Source};

fn source<T: Scalar>(items: Items) -> Source {
    items.specialise(unit::<T>("vector/roots.cu", include_str!("roots.cu")))
}

pub(super) fn run<T: Scalar>(cuda: &Cuda, call: &FindRoots<'_, T, Cuda>) -> Result<()> {
    let values = [&call.before, &call.after].map(Lanes::of);
    search(cuda, call, values, 0, call.before.layout().len)
}

/// Searches lanes of `len` event values or, given `partial_marks`, of the results for segments.
fn search<T: Scalar>(
    cuda: &Cuda,
    call: &FindRoots<'_, T, Cuda>,
    values: [Lanes; 2],
    partial_marks: u64,
    len: usize,
) -> Result<()> {
    let items = Items::new(len, call.marks.len());
    let launch = |fractions: &Buffer<T, Cuda>, marks: &Buffer<[i64; 2], Cuda>| {
        let (fractions, marks) = (fractions.storage().address(0), marks.storage().address(0));
        let (kernel, grid) = (cuda.kernel(&source::<T>(items), "find_roots")?, Grid::new(items.blocks(), THREADS));
        // SAFETY: the arguments match the kernel's, and both outputs hold one value an item.
        unsafe { kernel.launch(grid, &[&fractions, &marks, &values[0], &values[1], &partial_marks, &items]) }
    };
    if items.segments() == 1 {
        return launch(call.fractions, call.marks);
    }
    let (fractions, marks) = (Buffer::scratch(cuda, items.count)?, Buffer::scratch(cuda, items.count)?);
    launch(&fractions, &marks)?;
    let partials = Lanes::new(fractions.storage().address(0), items.segments());
    search(cuda, call, [partials; 2], marks.storage().address(0), items.segments())
}

#[cfg(test)]
pub(super) fn variants<T: Scalar>() -> Vec<Source> {
    [30, 30_000].map(|len| source::<T>(Items::new(len, 1))).into()
}
