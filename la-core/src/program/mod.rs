//! The kernels of lane programs.

/// The kernels of lane programs. Every method has a portable body.
pub trait ProgramKernels: Sized {}
