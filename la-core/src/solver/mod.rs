//! The kernels of arrow systems and dense factorisations.

/// The kernels of arrow systems and dense factorisations. Every method has a portable body.
pub trait SolverKernels: Sized {}
