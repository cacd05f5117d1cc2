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

mod bdf;
mod control;
mod course;
mod dips;
mod equations;
mod events;
mod fused;
mod graph;
mod mass;
mod memory;
mod model;
mod pace;
mod plan;
mod problem;
mod rosenbrock;
mod rounding;
mod schedule;
mod signs;
mod solution;
mod solver;
mod switches;
mod system;
mod timeline;
mod tolerance;
mod tsit5;

pub use solution::{OdeReport, OdeSolution};
pub use solver::{OdeMethod, OdeSolver};
pub use system::{Crossing, Ode};

const OPERATION: &str = "ode";

fn invalid(reason: impl Into<String>) -> la_core::Error {
    la_core::Error::invalid(OPERATION, reason)
}
