//! The program kernels.

use la_core::backend::ProgramKernels;

use crate::Cpu;

impl ProgramKernels for Cpu {}
