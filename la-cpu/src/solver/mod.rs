//! The solver kernels.

use la_core::backend::SolverKernels;

use crate::Cpu;

impl SolverKernels for Cpu {}
