//! Short programs that use manylane.
