//! The vector kernels.

use la_core::backend::VectorKernels;

use crate::Cuda;

impl VectorKernels for Cuda {}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    Vec::new()
}
