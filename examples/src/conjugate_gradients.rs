//! Conjugate gradients for a symmetric positive definite system in each lane.

use manylane::prelude::*;
use manylane::program::build::{Input, Int, Interface, Launch, Output, Program, Uniform};
use manylane::{Error, Result};

/// A solver of `A·x = b` for `n` unknowns. It serves `f32` and `f64`, and every backend.
pub struct ConjugateGradients {
    n: usize,
    program: Program,
    matrix: Input,
    rhs: Input,
    tolerance: Uniform,
    x: Output,
    iterations: Output<u32>,
    status: Output<u32>,
}

/// Each lane's answer, with how it ended.
pub struct Solved<T: Scalar, C: Context> {
    /// The last iterate.
    pub x: Vector<T, C>,
    /// The steps taken.
    pub iterations: Vec<u32>,
    /// Success if the residual has fallen to the tolerance.
    pub statuses: Vec<Status>,
}

impl ConjugateGradients {
    /// Records the program.
    pub fn new(n: usize) -> Result<Self> {
        let mut interface = Interface::new();
        let (matrix, rhs, tolerance) = (interface.input("A"), interface.input("b"), interface.uniform("tolerance"));
        let x = interface.output("x");
        let (iterations, status) = (interface.output_of::<u32>("iterations"), interface.output_of::<u32>("status"));

        let program = Program::build(&interface, |b| {
            let sum = |term: &dyn Fn(Int) -> Expr| {
                let total = b.var(0.0);
                b.for_range(0, n, |i| total.set(total.get() + term(i)));
                total.get()
            };
            let (residual, direction, image) = (b.scratch(n), b.scratch(n), b.scratch(n));
            // In this unit the squares of the residual neither underflow nor overflow.
            let size = sum(&|i| rhs.get(i).abs());
            let unit = size.eq(0.0).select(1.0, size);
            b.for_range(0, n, |i| {
                x.set(i, 0.0);
                residual.set(i, rhs.get(i) / unit);
                direction.set(i, residual.get(i));
            });
            let squares = b.var(sum(&|i| residual.get(i).powi(2)));
            let target = tolerance.get().powi(2) * squares.get();
            let (is_definite, steps) = (b.var_bool(true), b.var_int(0));

            // Every comparison with NaN is false, so a lane that holds one leaves the loop.
            let goes_on = || squares.get().gt(target) & is_definite.get();
            let ran_out = b.iterate(10 * n, goes_on, |round| {
                b.for_range(0, n, |i| image.set(i, sum(&|j| matrix.get(j * n + i) * direction.get(j))));
                let curvature = sum(&|i| direction.get(i) * image.get(i));
                let length = squares.get() / curvature;
                b.for_range(0, n, |i| {
                    x.set(i, x.get(i) + length * direction.get(i) * unit);
                    residual.set(i, residual.get(i) - length * image.get(i));
                });
                let (before, after) = (squares.get(), sum(&|i| residual.get(i).powi(2)));
                b.for_range(0, n, |i| direction.set(i, residual.get(i) + after / before * direction.get(i)));
                squares.set(after);
                is_definite.set(!curvature.le(0.0));
                steps.set(round + 1);
            });

            let code = Int::select(ran_out, Status::IterationLimit, Status::Success);
            let code = Int::select(squares.get().is_finite(), code, Status::NotFinite);
            status.set(0, b.checked_status(Int::select(is_definite.get(), code, Status::InvalidInput)));
            iterations.set(0, steps.get());
        })?;
        Ok(Self { n, program, matrix, rhs, tolerance, x, iterations, status })
    }

    /// Solves every lane of `b` until its residual is `tolerance` times as long. One matrix may serve many lanes.
    pub fn solve<T: Scalar, C: Context>(
        &self,
        a: &Matrix<T, C>,
        b: &Vector<T, C>,
        tolerance: T,
    ) -> Result<Solved<T, C>> {
        if [a.rows(), a.cols(), b.len()] != [self.n; 3] {
            return Err(Error::invalid("conjugate gradients", format!("the system must have {} unknowns", self.n)));
        }
        if tolerance.is_nan() {
            return Err(Error::invalid("conjugate gradients", "the tolerance is NaN"));
        }
        let (context, lanes) = (b.context(), b.lanes());
        let mut x = Vector::zeros(context, self.n, lanes)?;
        let (mut iterations, mut codes) = (Buffer::zeros(context, lanes)?, Buffer::zeros(context, lanes)?);
        Launch::new(&self.program, context, lanes)
            .input(self.matrix, a.as_vector())
            .input(self.rhs, b)
            .uniform(self.tolerance, tolerance)
            .output(self.x, &mut x)
            .output_buffer(self.iterations, &mut iterations)
            .output_buffer(self.status, &mut codes)
            .run()?;
        Ok(Solved { x, iterations: iterations.to_vec()?, statuses: Status::from_codes(&codes.to_vec()?)? })
    }
}
