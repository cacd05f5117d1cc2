//! The fit solver.
