//! Models as text, and all that lies between such a model and the solvers, for any front end.
//!
//! | To | Use |
//! | --- | --- |
//! | read differential equations from TOML | [`OdeModel`] |
//! | vary their parameters and starts | [`Lanes`], [`Sweep`] |
//! | solve them, a chunk of lanes at a time | [`Simulation`] |
//! | say what to fit, and how | [`FitModel`], [`FitSettings`] |
//! | fit groups of rows | [`Table`], [`Observations`], [`Fitting`] |
//! | fit along the last axis of arrays | [`Arrays`], [`ArrayFitting`] |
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
pub use fit::{
    ArrayFits, ArrayFitting, ArraySummary, Arrays, Cause, Diagnosis, FitModel, FitSettings, FitWorkload, Fitting,
    Group, GroupFit, GroupFits, Observations, Prediction, Table,
};
pub use ode::{Chunk, Chunks, Lanes, OdeModel, OdeOptions, OdeWorkload, Simulation, Sweep};
pub use warning::{RowFault, Warning};
pub use wording::Wording;

/// What la-core's errors call the operations of this crate.
const OPERATION: &str = "model";
