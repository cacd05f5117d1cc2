//! Models as text, and all that lies between such a model and the solvers, for any front end.
//!
//! | To | Use |
//! | --- | --- |
//! | read differential equations from TOML | [`OdeModel`] |
//! | vary their parameters and starts | [`Lanes`], [`Sweep`] |
//! | solve them, a chunk of lanes at a time | [`Simulation`] |
//! | fit an equation to groups of rows | [`FitModel`], [`Table`], [`Observations`], [`Fitting`] |
//! | learn why a fit failed | [`Diagnosis`] |
//!
//! Nothing here opens a file, prints, or chooses a backend. An [`Error`], a [`Warning`] and a
//! [`Diagnosis`] are values, which can describe themselves in a front end's own [`Wording`].

mod error;
mod fit;
mod ode;
mod warning;
mod wording;

pub use error::{Error, Result};
pub use fit::{Cause, Diagnosis, FitModel, FitWorkload, Fitting, Group, GroupFit, GroupFits, Observations, Table};
pub use ode::{Chunk, Chunks, Lanes, OdeModel, OdeOptions, OdeWorkload, Simulation, Sweep};
pub use warning::{RowFault, Warning};
pub use wording::Wording;

/// What la-core's errors call the operations of this crate.
const OPERATION: &str = "model";
