//! What the solvers' lane programs have in common. All of it stands on la-core's public builder.

pub(crate) mod algebra;
mod cache;
mod dependence;
mod elimination;
mod lu;
mod ports;
mod saved;
mod sparse_lu;
mod unroll;

pub(crate) use cache::Cache;
pub(crate) use dependence::depends;
pub(crate) use elimination::Elimination;
pub(crate) use lu::SmallLu;
pub(crate) use ports::{Declare, Passed, ports};
pub(crate) use saved::{SavedBuffers, SavedLen, SavedPorts, SavedState};
pub(crate) use sparse_lu::SparseLu;
pub(crate) use unroll::{LocalArray, Unroller, known};
