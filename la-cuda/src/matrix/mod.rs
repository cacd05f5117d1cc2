//! The matrix kernels.

use la_core::backend::MatrixKernels;

use crate::Cuda;

impl MatrixKernels for Cuda {}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    Vec::new()
}
