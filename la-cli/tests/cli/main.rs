//! The `manylane` binary, run as a user runs it.

// Until every command group is in place, some helpers have no caller.
#![allow(dead_code)]

mod dictionary;
mod everywhere;
mod fit;
mod ode;
mod sandbox;
mod solver;
mod system;
