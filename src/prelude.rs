//! The names that most programs need.

#[cfg(feature = "cuda")]
pub use crate::Cuda;
pub use crate::{Buffer, Context, FromLanes, Indices, Matrix, Scalar, Status, ToLanes, Vector};
#[cfg(feature = "cpu")]
pub use crate::{Cpu, Job, Policy, Runner, Work};
