//! Gathers and scatters.

use la_core::backend::{self, CopyIndexed, Positions};
use la_core::{Result, Scalar};

use super::{THREADS, unit};
use crate::Cuda;
use crate::runtime::{Divisor, Grid, Lanes, Source};

pub(super) fn source<T: Scalar>() -> Source {
    unit::<T>("vector/indexed.cu", include_str!("indexed.cu"))
}

/// The kernel's `Positions`: a list's address or null, and a step.
fn encode(positions: &Positions<'_, Cuda>) -> [u64; 2] {
    match positions {
        Positions::Every(step) => [0, *step as u64],
        Positions::Listed(list) => [list.storage().address(0), 0],
    }
}

pub(super) fn run<T: Scalar>(cuda: &Cuda, call: &CopyIndexed<'_, T, Cuda>) -> Result<()> {
    let (x, from, value) = match &call.source {
        backend::Source::Value(value) => (Lanes::default(), [0; 2], *value),
        backend::Source::Elements(x, from) => (Lanes::of(x), encode(from), T::zero()),
    };
    let (out, to, total) = (Lanes::of_target(&call.out), encode(&call.to), call.count * call.out.layout().lanes);
    let kernel = cuda.kernel(&source::<T>(), "copy_indexed")?;
    // SAFETY: the arguments match the kernel's, and la-core checked every position.
    unsafe {
        kernel
            .launch(Grid::covering(total, THREADS), &[&out, &to, &x, &from, &value, &Divisor::new(call.count), &total])
    }
}
