//! Short programs that use manylane, and the two solvers of the manual's page "Writing a solver".

pub mod bracketed_root;
pub mod conjugate_gradients;
