//! The whole solve as one lane program, for methods that need only the present state.

use la_core::Result;
use la_core::program::Expr;
use la_core::program::build::{Int, Program, Var};

use super::control::{self, LOG_GROWTH};
use super::course::{Course, Step};
use super::equations::{Equations, Origin};
use super::memory::Memory;
use super::plan::Model;
use super::solver::OdeMethod;

/// Both methods estimate an error that grows as the fifth power of the step.
const ERROR_ORDER: f64 = 5.0;
/// `log2` of the smallest mean square error that the controller remembers.
const LOG_SMALLEST_ERROR: f64 = -26.0;

/// Where a step starts, and its signed length.
pub(super) struct Start<'a> {
    pub t: Expr,
    pub h: Expr,
    pub y: &'a [Expr],
    pub slope: &'a [Expr],
}

/// One step, before it is judged.
pub(super) struct Attempt {
    pub y: Vec<Expr>,
    pub error: Vec<Expr>,
    /// The slope at the end, for a method that starts its next step from it.
    pub slope: Vec<Expr>,
    /// The state at a fraction of the step.
    pub interpolant: Box<dyn Fn(Expr) -> Vec<Expr>>,
}

pub(super) type Method = fn(&Equations<'_>, &Start<'_>) -> Attempt;

struct Lane {
    y: Vec<Var>,
    slope: Vec<Var>,
}

fn values(variables: &[Var]) -> Vec<Expr> {
    variables.iter().map(|var| var.get()).collect()
}

impl Lane {
    fn set(&self, y: &[Expr], slope: &[Expr]) {
        self.y.iter().zip(y).chain(self.slope.iter().zip(slope)).for_each(|(var, value)| var.set(value));
    }
}

struct Accepted<'a> {
    lane: &'a Lane,
    attempt: &'a Attempt,
    from: Expr,
    length: Expr,
}

impl Step for Accepted<'_> {
    fn end_state(&self) -> Vec<Expr> {
        self.attempt.y.clone()
    }

    fn interpolate(&self, clock: Expr) -> Vec<Expr> {
        (self.attempt.interpolant)((clock - self.from) / self.length)
    }

    fn commit(&self) {
        self.lane.set(&self.attempt.y, &self.attempt.slope);
    }

    fn restart(&self, origin: &Origin) {
        self.lane.set(&origin.y, &origin.slope);
    }
}

pub(super) fn program(model: &Model<'_>, method: Method) -> Result<Program> {
    Program::build(|b| {
        let equations = Equations::new(b, model);
        let course = Course::new(&equations, &Memory::local(b), ERROR_ORDER);
        let zeros = vec![0.0.into(); equations.n * model.blocks];
        let lane = Lane { y: b.vars(&zeros), slope: b.vars(&zeros) };
        course.begin(|origin| lane.set(&origin.y, &origin.slope));
        let (log_previous, log_ceiling) = (b.var(0.0), b.var(LOG_GROWTH));
        b.iterate(
            b.uniform::<Int>("max steps"),
            || course.is_running(),
            |_| {
                let (from, to) = (course.clock.get(), course.aim());
                let (y, slope, length) = (values(&lane.y), values(&lane.slope), to - from);
                let start = Start { t: course.time(from), h: course.time(length), y: &y, slope: &slope };
                let attempt = method(&equations, &start);
                let error = equations.error_norm(&attempt.error, &y, &attempt.y, &course.atol);
                let (good, log_error) = (error.le(1.0), control::log_error(error));
                // The remembered error is at most 1, so a rejection always cuts the step.
                let log_factor = control::log_smooth_factor(log_error, log_previous.get(), ERROR_ORDER);
                course.step.set(length * control::limited(log_factor, log_ceiling.get()));
                log_ceiling.set(good.select(LOG_GROWTH, 0.0));
                log_previous.set(good.select(log_error.max(LOG_SMALLEST_ERROR), 0.0));
                let accepted = Accepted { lane: &lane, attempt: &attempt, from, length };
                b.branch(good, || course.accept(to, &accepted), || course.reject(error));
            },
        );
        let factors = model.variant.method == OdeMethod::Rosenbrock;
        course.finish(&values(&lane.y), if factors { course.attempts() } else { 0.into() });
    })
}
