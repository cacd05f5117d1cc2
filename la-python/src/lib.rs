//! The native module under manylane's Python package.
//!
//! The package traces functions and lays out arrays. This module borrows those arrays, runs a solver on them without
//! the interpreter's lock, and lends the results back.

mod backend;
mod call;
mod dense;
mod dictionary;
mod error;
mod fit;
mod input;
mod model;
mod ode;
mod output;
mod root;
mod route;
mod sparse;
mod tape;
mod trainer;

use pyo3::pymodule;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        backend::Backend,
        dense::solve,
        dictionary::Dictionary,
        fit::Curve,
        model::Model,
        ode::Ode,
        output::Array,
        root::Equations,
        route::Prepared,
        sparse::{accumulate, decode, project, top_k, transpose},
        trainer::Trainer,
    };

    /// The name of each status, by its code.
    #[pyfunction]
    fn status_names() -> Vec<String> {
        (0..).map_while(manylane::Status::from_code).map(|status| status.to_string()).collect()
    }

    /// The version of the crates.
    #[pyfunction]
    fn version() -> &'static str {
        env!("CARGO_PKG_VERSION")
    }
}
