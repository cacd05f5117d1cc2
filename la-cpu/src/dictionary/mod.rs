//! The dictionary kernels.

use la_core::backend::DictionaryKernels;

use crate::Cpu;

impl DictionaryKernels for Cpu {}
