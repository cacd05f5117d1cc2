//! What a backend implements, and what its kernels are given.
//!
//! A backend implements [`Context`](crate::Context) and the five kernel traits. Each kernel is a
//! provided method that takes one [`Checked`] argument, so it never sees a bad shape.
//!
//! Later releases break no backend: a new field of an argument never changes a result, and new
//! behaviour is a new kernel or a new variant of a `non_exhaustive` enum.

pub mod check;
mod checked;
mod host;
mod meter;
mod operand;
mod pages;

pub use crate::buffer::HostBorrowing;
pub use crate::dictionary::DictionaryKernels;
pub use crate::matrix::kernels::*;
pub use crate::program::kernels::{Binding, ProgramKernels, RunProgram, SinkBuffer, Slices, SourceBuffer};
pub use crate::solver::SolverKernels;
pub use crate::vector::kernels::*;
pub use checked::Checked;
pub(crate) use host::{Host, HostMut};
pub use meter::Meter;
pub use operand::{Layout, Operand, Target};
pub use pages::host_zeros;
