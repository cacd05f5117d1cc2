//! The ode solver.
