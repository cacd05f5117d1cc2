//! The dictionary kernels.

use la_core::backend::DictionaryKernels;

use crate::Cuda;

impl DictionaryKernels for Cuda {}

/// The variants that the compile-only test covers.
#[cfg(test)]
pub(crate) fn variants() -> Vec<crate::runtime::Source> {
    Vec::new()
}
