//! The matrix kernels.

use la_core::backend::MatrixKernels;

use crate::Cpu;

impl MatrixKernels for Cpu {}
