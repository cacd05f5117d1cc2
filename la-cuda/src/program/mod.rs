//! The program kernels.

use la_core::backend::ProgramKernels;

use crate::Cuda;

impl ProgramKernels for Cuda {}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    Vec::new()
}
