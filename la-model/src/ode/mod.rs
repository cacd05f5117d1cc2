//! Differential equations from a model file, solved for many lanes.

pub(crate) mod batch;
mod chunks;
pub(crate) mod doses;
mod file;
mod lanes;
mod model;
pub(crate) mod namespace;
mod options;
mod readout;
pub(crate) mod sensitivities;
mod simulation;
pub(crate) mod span;

pub use chunks::{Chunk, Chunks};
pub use lanes::{Lanes, Sweep};
pub use model::OdeModel;
pub use options::OdeOptions;
pub use simulation::{OdeWorkload, Simulation};
