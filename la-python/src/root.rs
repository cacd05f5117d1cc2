//! Nonlinear systems.

use std::sync::Arc;

use manylane::newton::{Newton, NewtonOptions};
use manylane::{Result, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::error::guarded;
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};
use crate::tape::{self, Step};

const TYPICAL_ITERATIONS: f64 = 8.0;

/// Traced equations, with what has been compiled from them.
#[pyclass(frozen, module = "manylane._native")]
pub struct Equations {
    newton: Newton,
    /// Those of one iteration: the Jacobian, and factoring it.
    operations: f64,
}

#[pymethods]
impl Equations {
    /// The inputs of the steps are the unknowns, then the parameters.
    #[new]
    fn new(py: Python<'_>, steps: Vec<Step>, parameters: usize, residuals: Vec<usize>) -> PyResult<Self> {
        let build = || {
            let (equations, n) = (tape::function(&steps, residuals.len() + parameters, &residuals)?, residuals.len());
            let operations = ((3 + n) * equations.operations() + n.pow(3) + 50) as f64;
            Ok(Self { newton: Newton::from_function(&equations)?, operations })
        };
        py.detach(|| guarded(build))
    }

    fn solve(
        slf: Bound<'_, Self>,
        call: Call,
        start: Input,
        parameters: Input,
        rtol: Option<f64>,
        atol: Option<f64>,
        max_iterations: usize,
    ) -> PyResult<Arrays> {
        let (operations, lanes) = (slf.get().operations, call.lanes() as f64);
        let values = (2 * start.axis_from_end(0) + parameters.axis_from_end(0)) as f64;
        let size = Size {
            kind: start.kind,
            work: Work::new(TYPICAL_ITERATIONS * operations * lanes, 8.0 * values * lanes),
            most_operations: 10.0 * max_iterations as f64 * operations,
            identity: identity(slf.as_ptr()),
        };
        let options = rtol.into_iter().fold(NewtonOptions::new().max_iterations(max_iterations), NewtonOptions::rtol);
        let options = atol.into_iter().fold(options, NewtonOptions::atol);
        call.run(slf.py(), size, Solving { equations: slf.clone().unbind(), start, parameters, options })
    }
}

struct Solving {
    equations: Py<Equations>,
    start: Input,
    parameters: Input,
    options: NewtonOptions,
}

impl Task for Solving {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let (start, parameters) = (self.start.vector::<T, C>(context, 1)?, self.parameters.vector(context, 1)?);
        let (newton, options) = (&self.equations.get().newton, &self.options);
        let roots = Arc::new(match watch {
            Some(watch) => newton.solve_with_progress(&start, &parameters, options, watch),
            None => newton.solve_with(&start, &parameters, options),
        }?);
        results.share("x", &[start.len()], &roots, |roots| roots.x().as_buffer())?;
        results.share("residual", &[], &roots, |roots| roots.max_residuals().as_buffer())?;
        results.share("status", &[], &roots, |roots| roots.status_codes())
    }
}
