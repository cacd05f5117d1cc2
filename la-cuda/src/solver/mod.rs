//! The solver kernels.

use la_core::backend::SolverKernels;

use crate::Cuda;

impl SolverKernels for Cuda {}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    Vec::new()
}
