//! The CPU backend of manylane: faer, SIMD chosen at run time, and a thread pool of its own.
//!
//! The same inputs give the same bits whatever the number of threads.

mod context;
mod dictionary;
mod matrix;
mod memory;
mod per_scalar;
mod program;
mod simd;
mod solver;
mod threads;
mod vector;

pub use context::Cpu;
#[doc(hidden)]
pub use program::Engine;
pub use simd::SimdLevel;
