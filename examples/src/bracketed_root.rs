//! A root of `f(x, p)` between two ends in each lane, by Newton's method kept inside the bracket.

use manylane::Result;
use manylane::prelude::*;
use manylane::program::build::{Input, Int, Interface, Launch, Output, Program, Uniform};

/// A root finder for one function.
pub struct BracketedRoot {
    program: Program,
    ends: Input,
    parameter: Input,
    tolerance: Uniform,
    root: Output,
    iterations: Output<u32>,
    status: Output<u32>,
}

/// Each lane's root, with how the search ended.
pub struct Roots<T: Scalar, C: Context> {
    /// NaN in a lane that failed.
    pub x: Vector<T, C>,
    /// The points tried.
    pub iterations: Vec<u32>,
    /// Invalid input if the function has the same sign at both ends.
    pub statuses: Vec<Status>,
}

impl BracketedRoot {
    /// Traces `f(x, p)`, which must be continuous, and records the program around it.
    pub fn new(f: impl FnOnce(Expr, Expr) -> Expr) -> Result<Self> {
        let f = Function::trace(2, |arguments| [f(arguments[0], arguments[1])])?;
        let slope = f.jacobian(0..1)?;
        let mut interface = Interface::new();
        let (ends, parameter) = (interface.input("ends"), interface.input("parameter"));
        let (tolerance, root) = (interface.uniform("tolerance"), interface.output("root"));
        let (iterations, status) = (interface.output_of::<u32>("iterations"), interface.output_of::<u32>("status"));

        let program = Program::build(&interface, |b| {
            let (first, second, p) = (ends.get(0), ends.get(1), parameter.get(0));
            let (at_first, at_second) = (f.call(&[first, p])[0], f.call(&[second, p])[0]);
            let has_root = (at_first.sign() * at_second.sign()).le(0.0);
            let is_finite = b.var_bool((at_first + at_second).is_finite());
            // The function is at most zero at `below`, and at least zero at `above`.
            let rises = at_first.lt(at_second);
            let (below, above) = (b.var(rises.select(first, second)), b.var(rises.select(second, first)));
            let (x, last_step, steps) = (b.var(0.5 * (first + second)), b.var((second - first).abs()), b.var_int(0));

            let middle = || 0.5 * (below.get() + above.get());
            let is_inside = |point: Expr| ((point - below.get()).sign() * (point - above.get()).sign()).lt(0.0);
            let is_open = || !(above.get() - below.get()).abs().le(tolerance.get()) & is_inside(middle());
            let goes_on = || has_root & is_finite.get() & is_open();
            let ran_out = b.iterate(200, goes_on, |round| {
                let (here, value) = (x.get(), f.call(&[x.get(), p])[0]);
                is_finite.set(value.is_finite());
                b.when(value.le(0.0), || below.set(here));
                b.when(value.ge(0.0), || above.set(here));
                // A short step proves nothing, but one of half the tolerance past the root closes the bracket.
                let step = -value / slope.call(&[here, p])[0];
                let newton = here + step.sign() * step.abs().max(0.5 * tolerance.get());
                x.set((is_inside(newton) & step.abs().le(0.5 * last_step.get())).select(newton, middle()));
                last_step.set(x.get().eq(newton).select(step, x.get() - here).abs());
                steps.set(round + 1);
            });

            let code = Int::select(ran_out, Status::IterationLimit, Status::Success);
            let code = Int::select(has_root, code, Status::InvalidInput);
            let code = b.checked_status(Int::select(is_finite.get(), code, Status::NotFinite));
            root.set(0, code.eq(Status::Success).select(x.get(), f64::NAN));
            iterations.set(0, steps.get());
            status.set(0, code);
        })?;
        Ok(Self { program, ends, parameter, tolerance, root, iterations, status })
    }

    /// Searches between the two `ends` for each lane of `p`, until the bracket is no wider than `tolerance`.
    pub fn solve<T: Scalar, C: Context>(
        &self,
        ends: &Vector<T, C>,
        p: &Vector<T, C>,
        tolerance: T,
    ) -> Result<Roots<T, C>> {
        let (context, lanes) = (p.context(), p.lanes());
        let mut x = Vector::zeros(context, 1, lanes)?;
        let (mut iterations, mut codes) = (Buffer::zeros(context, lanes)?, Buffer::zeros(context, lanes)?);
        Launch::new(&self.program, context, lanes)
            .input(self.ends, ends)
            .input(self.parameter, p)
            .uniform(self.tolerance, tolerance)
            .output(self.root, &mut x)
            .output_buffer(self.iterations, &mut iterations)
            .output_buffer(self.status, &mut codes)
            .run()?;
        Ok(Roots { x, iterations: iterations.to_vec()?, statuses: Status::from_codes(&codes.to_vec()?)? })
    }
}
