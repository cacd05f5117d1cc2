//! Differential equations from a model file, solved for many lanes.

mod chunks;
mod doses;
mod file;
mod inputs;
mod lanes;
mod model;
mod options;
mod simulation;
mod span;

pub use chunks::{Chunk, Chunks};
pub use lanes::{Lanes, Sweep};
pub use model::OdeModel;
pub use options::OdeOptions;
pub use simulation::{OdeWorkload, Simulation};
