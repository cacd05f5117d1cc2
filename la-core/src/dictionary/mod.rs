//! The kernels of sparse dictionaries.

/// The kernels of sparse dictionaries. Every method has a portable body.
pub trait DictionaryKernels: Sized {}
