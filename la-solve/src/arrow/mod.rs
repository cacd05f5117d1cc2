//! Newton steps of arrow systems: many small blocks coupled through one border.
//!
//! Row `i` of a system has a symmetric `Aᵢ` (`d × d`), a coupling `Bᵢ` (`d × k`) and a gradient
//! `gᵢ`. The border has a symmetric `C` (`k × k`) and a gradient `g`. The step solves
//!
//! ```text
//! (Aᵢ + ρₜ I) δtᵢ + Bᵢ δβ = −gᵢ        Σ Bᵢᵀ δtᵢ + (C + ρᵦ I) δβ = −g
//! ```
//!
//! Each system of a batch has its own sizes, ridges and status. [`solve`] takes systems on the
//! host; an [`ArrowBatch`] stays on its context between solves.

mod batch;
mod steps;
mod system;

pub use batch::ArrowBatch;
pub use la_core::solver::{ArrowInputs, ArrowOutputs, ArrowPlace, ArrowShape};
use la_core::{Context, Result, Scalar};
pub use steps::{ArrowSolution, ArrowSolutions};
pub use system::ArrowSystem;

/// Solves systems that are on the host, and brings their steps back in the same order.
///
/// ```
/// use manylane::prelude::*;
///
/// // [[4, 0, 2], [0, 1, 1], [2, 1, 3]] (δt₀, δt₁, δβ) = (6, 2, 6)
/// let system = ArrowSystem::new(ArrowShape { rows: 2, d: 1, k: 1 })
///     .rows(&[4.0, 1.0], &[2.0, 1.0], &[-6.0, -2.0])
///     .border(&[3.0], &[-6.0]);
/// let solutions = arrow::solve(&Cpu::new()?, &[system])?;
/// for solution in solutions.iter() {
///     assert!(solution.status.is_success());
///     assert_eq!((solution.row_steps, solution.border_step), (&[1.0, 1.0][..], &[1.0][..]));
/// }
/// # Ok::<(), manylane::Error>(())
/// ```
pub fn solve<T: Scalar, C: Context>(context: &C, systems: &[ArrowSystem<'_, T>]) -> Result<ArrowSolutions<T>> {
    let mut batch = ArrowBatch::from_systems(context, systems)?;
    batch.solve()?;
    batch.read()
}
