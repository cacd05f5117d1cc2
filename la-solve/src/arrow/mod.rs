//! The arrow solver.
