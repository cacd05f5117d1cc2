//! Array files and atomic output for manylane.
