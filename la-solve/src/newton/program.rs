//! Newton's method as a lane program.

use la_core::program::build::{Builder, Int, Program, Var};
use la_core::program::{Condition, Expr, Function, Gradient};
use la_core::{Result, Status};

use super::ports::{PORTS, build_program};
use crate::lane::SmallLu;
use crate::lane::algebra::{all, entry, get_all};

const RUNNING: i64 = -1;
/// The line search gives up at about `1e-18` of the full step.
const MAX_HALVINGS: usize = 60;
/// The residual has clearly fallen once it is this share of the first.
const CLEAR_FALL: f64 = 1e-3;
/// A point is still near the start within this share of the start's size.
const NEAR_START: f64 = 1e-2;

pub(super) fn build(equations: &Function) -> Result<Program> {
    let n = equations.outputs();
    build_program(|b| {
        b.fuse_multiply_add();
        let start = PORTS.start.first(n);
        let lane = Lane {
            b,
            equations,
            parameters: PORTS.parameters.first(equations.inputs() - n),
            x: b.vars(&start),
            start,
            first_residual: b.var(0.0),
            steps: b.var_int(0),
            status: b.var_int(RUNNING),
        };
        let running = || lane.status.get().eq(RUNNING);
        let spent = b.iterate(PORTS.max_iterations.get(), running, |round| lane.iterate(round.eq(0)));
        let status = Int::select(spent, Status::IterationLimit, lane.status.get());
        let x = lane.position();
        let residual = largest(lane.evaluate(&x));
        let status = Int::select(status.eq(Status::Success) & !residual.is_finite(), Status::NotFinite, status);
        let reported: Vec<Expr> = x.iter().map(|x| status.eq(Status::Success).select(x, f64::NAN)).collect();
        PORTS.x.set_from(0, &reported);
        PORTS.residual.set(0, residual);
        PORTS.iterations.set(0, lane.steps.get());
        PORTS.status.set(0, b.checked_status(status));
    })
}

fn largest(values: impl IntoIterator<Item = Expr>) -> Expr {
    values.into_iter().map(Expr::abs).reduce(Expr::max).unwrap_or(0.0.into())
}

struct Lane<'a> {
    b: &'a Builder,
    equations: &'a Function,
    parameters: Vec<Expr>,
    start: Vec<Expr>,
    x: Vec<Var>,
    first_residual: Var,
    steps: Var<Int>,
    status: Var<Int>,
}

impl Lane<'_> {
    fn position(&self) -> Vec<Expr> {
        get_all(&self.x)
    }

    fn evaluate(&self, x: &[Expr]) -> Vec<Expr> {
        self.equations.call(&[x, &self.parameters].concat())
    }

    fn iterate(&self, first: Condition) {
        let (b, x) = (self.b, self.position());
        let [rtol, atol, epsilon] = [PORTS.rtol, PORTS.atol, PORTS.epsilon].map(|uniform| uniform.get());
        let (f, jacobian) = self.equations.linearize(&[&x[..], &self.parameters].concat(), 0..x.len());
        let lu = SmallLu::factor(b, x.len(), |row, column| entry(&jacobian[row], column).unwrap_or(0.0.into()));
        let step = lu.solve(&f);
        let residual = largest(f.iter().copied());
        self.first_residual.set(first.select(residual, self.first_residual.get()));

        // A step is also short beside an `x` that has run far away, or where the slope is huge.
        let fallen = residual.le(CLEAR_FALL * self.first_residual.get());
        let drift = largest(x.iter().zip(&self.start).map(|(x, start)| x - start));
        let trusted = fallen | drift.le(NEAR_START * largest(self.start.iter().copied()));
        let atol = (fallen | residual.le(atol)).select(atol, 0.0);
        let short = trusted & all(step.iter().zip(&x).map(|(step, x)| step.abs().le(rtol * x.abs() + atol)));
        // Each equation holds as well as rounding `x` allows.
        let sensitivity = |row: &Gradient| row.iter().map(|&(j, slope)| (slope * x[j]).abs()).sum::<Expr>();
        let finite = largest(jacobian.iter().map(sensitivity).chain([residual])).is_finite();
        let rounded = all(f.iter().zip(&jacobian).map(|(f, row)| f.abs().le(2.0 * epsilon * sensitivity(row))));
        let solved = residual.eq(0.0) | (finite & trusted & rounded);

        let usable = finite & lu.is_regular() & largest(step.iter().copied()).is_finite();
        let fault = Int::select(finite, Status::Singular, Status::NotFinite);
        self.status.set(Int::select(solved, Status::Success, Int::select(usable, RUNNING, fault)));
        b.when(usable & !solved, || {
            let (share, found) = self.search(&x, &step, &lu, short);
            b.when(found, || {
                self.x.iter().zip(x.iter().zip(&step)).for_each(|(variable, (x, step))| variable.set(x - share * step));
                self.steps.set(self.steps.get() + 1);
            });
            let in_noise = trusted & largest(step.iter().copied()).le(epsilon.sqrt() * largest(x.iter().copied()));
            let stopped = Int::select(found, RUNNING, Status::NoProgress);
            self.status.set(Int::select(short | (!found & in_noise), Status::Success, stopped));
        });
    }

    /// The share of the step to take, and whether there is one.
    ///
    /// The test is Deuflhard's natural monotonicity: solving with the same factors at the new point
    /// must give a shorter step. Unlike a test on the residual, it ignores the equations' units.
    fn search(&self, x: &[Expr], step: &[Expr], lu: &SmallLu<'_>, short: Condition) -> (Expr, Condition) {
        let b = self.b;
        let (share, found) = (b.var(1.0), b.var_bool(short));
        let per_length = largest(step.iter().copied()).recip();
        let size = |step: &[Expr]| step.iter().map(|step| (step * per_length).powi(2)).sum::<Expr>().sqrt();
        let full = size(step);
        b.repeat_while(
            MAX_HALVINGS,
            || !found.get(),
            |_| {
                let trial: Vec<Expr> = x.iter().zip(step).map(|(x, step)| x - share.get() * step).collect();
                let next = lu.solve(&self.evaluate(&trial));
                found.set(size(&next).lt((1.0 - 0.25 * share.get()) * full));
                share.set(found.get().select(share.get(), 0.5 * share.get()));
            },
        );
        (share.get(), found.get())
    }
}
