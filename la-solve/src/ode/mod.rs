//! Ensembles of ordinary differential equations, each lane with its own steps.
//!
//! State the equations once as an [`Ode`], then solve them for any number of lanes:
//!
//! ```
//! use manylane::prelude::*;
//!
//! let cpu = Cpu::new()?;
//! let decay = Ode::new(1, 1, |_t, y, p| [-p[0] * y[0]])?;
//! let start = Vector::from_slice(&cpu, 1, 1, &[1.0])?;
//! let rates = Vector::from_fn(&cpu, 1, 1000, |lane, _| lane as f64 / 500.0)?;
//! let times = Vector::from_slice(&cpu, 3, 1, &[0.0, 0.5, 1.0])?;
//!
//! let solution = decay.solver(OdeMethod::Tsit5).rtol(1e-8).solve(&start, &rates, &times)?;
//! assert!((solution.states().get(500, 0, 2)? - (-1.0_f64).exp()).abs() < 1e-8);
//! # Ok::<(), manylane::Error>(())
//! ```

// These are in layers, from the lowest. No module uses one of a higher layer, or one that uses it.
mod mass;
mod ports;
mod state_tests;
mod system;
mod variant;

mod model;
mod problem;
mod solution;
mod sparsity;

mod driver;
mod subset;

mod bdf;
mod fused;

mod plan;

mod definition;

mod cascade;

mod solver;

pub use definition::Ode;
pub use solution::{OdeReport, OdeSolution};
pub use solver::OdeSolver;
pub use system::{Crossing, Trigger};
pub use variant::OdeMethod;

const OPERATION: &str = "ode";

fn invalid(reason: impl Into<String>) -> la_core::Error {
    la_core::Error::invalid(OPERATION, reason)
}
