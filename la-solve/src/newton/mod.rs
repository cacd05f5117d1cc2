//! Newton's method with a line search: a system of nonlinear equations in each lane.

mod options;
mod ports;
mod program;

use std::ops::ControlFlow;
use std::sync::Arc;

use la_core::backend::check;
use la_core::program::build::{Launch, Program};
use la_core::program::{Expr, Function};
use la_core::{Buffer, Context, Error, OnProgress, Progress, Result, Scalar, Status, Vector, VectorView};
pub use options::NewtonOptions;
use ports::PORTS;

const OPERATION: &str = "newton";
/// The Jacobian is dense, and one worker factors it.
const MAX_UNKNOWNS: usize = 512;

/// The equations `f(x, p) = 0`, to be solved for `x` in every lane with the exact Jacobian.
///
/// It serves either scalar type and any backend, and keeps what it compiles, so make it once.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let cube_root = Newton::new(1, 1, |x, p| [x[0].powi(3) - p[0]])?;
/// let cubes = Vector::from_slice(&cpu, 1, 2, &[8.0f64, 27.0])?;
/// let roots = cube_root.solve(&Vector::constant(&cpu, 1, 1, 1.0)?, &cubes)?;
/// assert!((roots.x().get(1, 0)? - 3.0).abs() < 1e-14);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Newton {
    unknowns: usize,
    parameters: usize,
    program: Arc<Program>,
}

impl Newton {
    /// Traces `equations(x, p)`, which returns one value for each of the 1 to 512 unknowns.
    pub fn new<F: IntoIterator<Item = Expr>>(
        unknowns: usize,
        parameters: usize,
        equations: impl FnOnce(&[Expr], &[Expr]) -> F,
    ) -> Result<Self> {
        check_unknowns(unknowns)?;
        let inputs = unknowns.saturating_add(parameters);
        let function = Function::trace(inputs, |all| equations(&all[..unknowns], &all[unknowns..]))?;
        check::size(OPERATION, "the number of equations", unknowns, function.outputs())?;
        Self::from_function(&function)
    }

    /// The system with an equation for each output. The inputs are as many unknowns, then the parameters.
    pub fn from_function(equations: &Function) -> Result<Self> {
        let unknowns = equations.outputs();
        check_unknowns(unknowns)?;
        check::limit(OPERATION, "the number of equations for these inputs", equations.inputs(), unknowns)?;
        Ok(Self { unknowns, parameters: equations.inputs() - unknowns, program: Arc::new(program::build(equations)?) })
    }

    /// Solves every lane with the default options. The lanes of both arguments broadcast.
    pub fn solve<'a, 'b, T: Scalar, C: Context>(
        &self,
        start: impl Into<VectorView<'a, T, C>>,
        parameters: impl Into<VectorView<'b, T, C>>,
    ) -> Result<NewtonSolution<T, C>> {
        self.solve_with(start, parameters, &NewtonOptions::new())
    }

    /// Solves every lane. The lanes of both arguments broadcast.
    ///
    /// # Errors
    /// If the shapes or the options make no sense. A lane that fails gets a status instead.
    pub fn solve_with<'a, 'b, T: Scalar, C: Context>(
        &self,
        start: impl Into<VectorView<'a, T, C>>,
        parameters: impl Into<VectorView<'b, T, C>>,
        options: &NewtonOptions,
    ) -> Result<NewtonSolution<T, C>> {
        self.run(start.into(), parameters.into(), options, None)
    }

    /// Like [`solve_with`](Self::solve_with), reporting the lanes finished. `progress` can cancel.
    pub fn solve_with_progress<'a, 'b, T: Scalar, C: Context>(
        &self,
        start: impl Into<VectorView<'a, T, C>>,
        parameters: impl Into<VectorView<'b, T, C>>,
        options: &NewtonOptions,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<NewtonSolution<T, C>> {
        self.run(start.into(), parameters.into(), options, Some(&mut progress))
    }

    fn run<T: Scalar, C: Context>(
        &self,
        start: VectorView<'_, T, C>,
        parameters: VectorView<'_, T, C>,
        options: &NewtonOptions,
        progress: Option<&mut OnProgress<'_>>,
    ) -> Result<NewtonSolution<T, C>> {
        check::size(OPERATION, "the length of the start", self.unknowns, start.len())?;
        check::size(OPERATION, "the number of parameters", self.parameters, parameters.len())?;
        let (context, lanes) = (start.context(), check::result_lanes([start.lanes(), parameters.lanes()]));
        let launch = options.bind(Launch::new(&self.program, context, lanes).named(OPERATION))?;
        let mut solutions = NewtonSolution {
            x: Vector::scratch(context, self.unknowns, lanes)?,
            residuals: Vector::scratch(context, 1, lanes)?,
            iterations: Buffer::scratch(context, lanes)?,
            status_codes: Buffer::scratch(context, lanes)?,
        };
        let launch = launch
            .input(PORTS.start, start)
            .input(PORTS.parameters, parameters)
            .output(PORTS.x, &mut solutions.x)
            .output(PORTS.residual, &mut solutions.residuals)
            .output_buffer(PORTS.iterations, &mut solutions.iterations)
            .output_buffer(PORTS.status, &mut solutions.status_codes);
        match progress {
            Some(progress) => launch.run_with_progress(progress)?,
            None => launch.run()?,
        }
        Ok(solutions)
    }
}

fn check_unknowns(count: usize) -> Result<()> {
    if count == 0 {
        return Err(Error::invalid(OPERATION, "a system needs at least one unknown"));
    }
    check::limit(OPERATION, "the number of unknowns", MAX_UNKNOWNS, count)
}

/// The results of [`Newton::solve`], which stay on their context until they are read.
#[derive(Debug)]
pub struct NewtonSolution<T: Scalar, C: Context> {
    x: Vector<T, C>,
    residuals: Vector<T, C>,
    iterations: Buffer<u32, C>,
    status_codes: Buffer<u32, C>,
}

impl<T: Scalar, C: Context> NewtonSolution<T, C> {
    /// The root in each lane, or NaN if the lane failed.
    pub fn x(&self) -> &Vector<T, C> {
        &self.x
    }

    /// The consuming form of [`x`](Self::x).
    pub fn into_x(self) -> Vector<T, C> {
        self.x
    }

    /// The largest absolute value of the equations where each lane stopped, even if it failed.
    pub fn max_residuals(&self) -> &Vector<T, C> {
        &self.residuals
    }

    /// The [code](Status::code) of each lane's status, for other kernels to read.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        &self.status_codes
    }

    /// Reads why each lane stopped.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::from_codes(&self.status_codes.to_vec()?)
    }

    /// Reads how many steps each lane took.
    pub fn iterations(&self) -> Result<Vec<usize>> {
        Ok(self.iterations.to_vec()?.into_iter().map(|count| count as usize).collect())
    }
}
