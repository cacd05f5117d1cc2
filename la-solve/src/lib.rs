//! The batched solvers of manylane, generic over the backend.
//!
//! Every solver gives each lane its own [`Status`](la_core::Status), and a lane that fails changes
//! no other.

pub mod arrow;
pub mod dense;
pub mod fit;
mod lane;
pub mod newton;
pub mod ode;
