//! The vector kernels.

use la_core::backend::VectorKernels;

use crate::Cpu;

impl VectorKernels for Cpu {}
