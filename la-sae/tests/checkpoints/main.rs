//! Checkpoints: other programs' formats against their formulas, and ours against faults.

mod fuzz;
mod kinds;
mod native;
mod peers;
mod support;
