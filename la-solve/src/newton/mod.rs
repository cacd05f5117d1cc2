//! The newton solver.
