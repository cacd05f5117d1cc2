//! The vector kernels.

mod elementwise;
mod groups;
mod indexed;
mod reduce;
mod roots;

use la_core::backend::{Checked, CopyIndexed, Elementwise, FindRoots, Reduce, Terms, VectorKernels};
use la_core::{Result, Scalar};

use crate::Cuda;

/// The threads in a block of every vector and matrix kernel.
pub(crate) const THREADS: usize = 256;

impl VectorKernels for Cuda {
    fn elementwise<T: Scalar>(&self, call: Checked<Elementwise<'_, T, Self>>) -> Result<()> {
        elementwise::run(self, call)
    }

    fn copy_indexed<T: Scalar>(&self, call: Checked<CopyIndexed<'_, T, Self>>) -> Result<()> {
        indexed::run(self, &call)
    }

    fn reduce<T: Scalar>(&self, call: Checked<Reduce<'_, T, Self>>) -> Result<()> {
        reduce::per_lane(self, call)
    }

    fn reduce_max<T: Scalar>(&self, call: Checked<Terms<'_, T, Self>>) -> Result<T> {
        reduce::largest(self, call)
    }

    fn find_roots<T: Scalar>(&self, call: Checked<FindRoots<'_, T, Self>>) -> Result<()> {
        roots::run(self, &call)
    }
}

/// A file of kernels for `T`, in blocks of [`THREADS`].
pub(crate) fn unit<T: Scalar>(name: &'static str, text: &'static str) -> crate::runtime::Source {
    crate::runtime::Source::new(name, text).scalar::<T>().define("THREADS", THREADS)
}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    fn of<T: Scalar>() -> Vec<crate::runtime::Source> {
        [elementwise::variants::<T>(), vec![indexed::source::<T>()], reduce::variants::<T>(), roots::variants::<T>()]
            .concat()
    }
    [of::<f32>(), of::<f64>()].concat()
}
