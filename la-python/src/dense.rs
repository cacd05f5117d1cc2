//! Dense linear solves.

use std::sync::Arc;

use manylane::dense::{self, Method, RowMajor};
use manylane::{Result, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::error::choose;
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};

/// Solves for one vector in each lane of `b`, or for the columns of a matrix.
#[pyfunction]
pub fn solve(py: Python<'_>, call: Call, method: &str, a: Input, b: Input, is_vector: bool) -> PyResult<Arrays> {
    let methods = [("lu", Method::Lu), ("cholesky", Method::Cholesky), ("qr", Method::Qr)];
    let (rows, cols) = (a.axis_from_end(1), a.axis_from_end(0));
    let sides = (!is_vector).then(|| b.axis_from_end(0));
    let size = Size {
        kind: a.kind,
        work: Work::dense(rows, cols, call.lanes()),
        most_operations: 2.0 * (rows * cols) as f64 * (cols + sides.unwrap_or(1)) as f64,
        identity: identity((method, rows, cols, sides)),
    };
    call.run(py, size, Solving { method: choose("method", method, &methods)?, a, b, sides })
}

struct Solving {
    method: Method,
    a: Input,
    b: Input,
    /// The columns of `b`, if it has any.
    sides: Option<usize>,
}

impl Task for Solving {
    fn run<T: Real, C: Borrower>(&self, context: &C, _: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let (rows, cols) = (self.a.axis_from_end(1), self.a.axis_from_end(0));
        let a = RowMajor::new(rows, cols, self.a.vector::<T, C>(context, 2)?)?;
        let b = RowMajor::new(rows, self.sides.unwrap_or(1), self.b.vector(context, 1 + self.sides.iter().len())?)?;
        let solution = dense::solve(self.method, &a, &b)?;
        let status = solution.status_codes().try_clone()?;
        let parts = Arc::new((solution.into_x().into_vector(), status));
        let axes: Vec<_> = [cols].into_iter().chain(self.sides).collect();
        results.share("x", &axes, &parts, |(x, _)| x.as_buffer())?;
        results.share("status", &[], &parts, |(_, status)| status)
    }
}
