//! The `manylane` binary, run as a user runs it.

mod dictionary;
mod everywhere;
mod fit;
mod ode;
mod sandbox;
mod solver;
mod system;
