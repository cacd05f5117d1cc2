//! The whole solve as one lane program, for methods that need only the present state.

mod method;
pub(super) mod rosenbrock;
pub(super) mod tsit5;

use la_core::Result;
use la_core::program::build::{Program, Var};
use la_core::program::{Condition, Expr};

use self::method::{Attempt, Method, Start};
use super::driver::control::{self, LOG_GROWTH};
use super::driver::{ConsistentState, Driver, Equations, Lifted, Step};
use super::model::Model;
use super::ports::{PORTS, build_program};
use super::variant::OdeMethod;
use crate::lane::SavedState;
use crate::lane::algebra::{get_all, set_all};

/// Both methods estimate an error that grows as the fifth power of the step.
const ERROR_ORDER: f64 = 5.0;
/// `log2` of the smallest mean square error that the controller remembers.
const LOG_SMALLEST_ERROR: f64 = -26.0;
/// Where an interpolant is tested: the Gauss points, at which its error cannot vanish by symmetry.
const TESTED_FRACTIONS: [f64; 2] = [0.211_324_865_405_187, 0.788_675_134_594_813];
/// An interpolant also shows the error that its step began with, so it is allowed this many tolerances.
const INTERPOLATION_ALLOWANCE: f64 = 2.0;

struct Lane {
    y: Vec<Var>,
    slope: Vec<Var>,
}

impl Lane {
    fn set(&self, y: &[Expr], slope: &[Expr]) {
        set_all(&self.y, y);
        set_all(&self.slope, slope);
    }
}

struct Accepted<'a> {
    equations: &'a Equations<'a>,
    lane: &'a Lane,
    start: &'a [Expr],
    attempt: &'a Attempt<'a>,
    from: Expr,
    length: Expr,
}

impl Step for Accepted<'_> {
    fn start_state(&self) -> Vec<Expr> {
        self.start.to_vec()
    }

    fn end_state(&self) -> Vec<Expr> {
        self.attempt.y.clone()
    }

    fn interpolate(&self, clock: Expr) -> Vec<Expr> {
        (self.attempt.interpolant)((clock - self.from) / self.length)
    }

    fn commit(&self) {
        self.lane.set(&self.attempt.y, &self.attempt.slope);
    }

    fn adjust(&self, t: Expr, lifted: &Lifted) {
        self.lane.set(&lifted.y, &self.equations.rate(t, &lifted.y));
    }

    fn restart(&self, fresh: &ConsistentState) {
        self.lane.set(&fresh.y, &fresh.slope);
    }
}

/// The mean square error of a step in units of the tolerance, and of its interpolant if that `is_read`.
fn error_norm(equations: &Equations<'_>, from: &[Expr], attempt: &Attempt<'_>, is_read: Condition) -> Expr {
    let norm = |error: &[Expr]| equations.error_norm(error, from, &attempt.y, &equations.atol());
    let at_the_end = norm(&attempt.error);
    let Some(interpolation_error) = &attempt.interpolation_error else { return at_the_end };
    let largest = equations.b.var(at_the_end);
    equations.b.when(is_read & at_the_end.le(1.0), || {
        for fraction in TESTED_FRACTIONS {
            largest.set(largest.get().max(norm(&interpolation_error(fraction)) * INTERPOLATION_ALLOWANCE.powi(-2)));
        }
    });
    largest.get()
}

pub(super) fn program(model: &Model<'_>, method: Method) -> Result<Program> {
    build_program(|b| {
        let equations = Equations::new(b, model);
        let driver = Driver::new(&equations, &mut SavedState::fresh(b), ERROR_ORDER);
        let zeros = vec![0.0.into(); equations.n * model.blocks];
        let lane = Lane { y: b.vars(&zeros), slope: b.vars(&zeros) };
        driver.begin(|fresh| lane.set(&fresh.y, &fresh.slope));
        let (log_previous, log_ceiling) = (b.var(0.0), b.var(LOG_GROWTH));
        b.iterate(
            PORTS.max_steps.get(),
            || driver.is_running(),
            |_| {
                let (from, to) = (driver.clock.get(), driver.aim());
                let (y, slope, length) = (get_all(&lane.y), get_all(&lane.slope), to - from);
                let time = |fraction: f64| match fraction {
                    0.0 => driver.time(from),
                    1.0 => driver.time(to),
                    _ => driver.time(from + fraction * length),
                };
                let start = Start { time: &time, h: driver.signed(length), y: &y, slope: &slope };
                let attempt = method(&equations, &start);
                let error = error_norm(&equations, &y, &attempt, driver.interpolates(to));
                let (good, log_error) = (error.le(1.0), control::log_error(error));
                // The remembered error is at most 1, so a rejection always cuts the step.
                let log_factor = control::log_smooth_factor(log_error, log_previous.get(), ERROR_ORDER);
                driver.step.set(length * control::limited(log_factor, log_ceiling.get()));
                log_ceiling.set(good.select(LOG_GROWTH, 0.0));
                log_previous.set(good.select(log_error.max(LOG_SMALLEST_ERROR), 0.0));
                let accepted =
                    Accepted { equations: &equations, lane: &lane, start: &y, attempt: &attempt, from, length };
                b.branch(good, || driver.accept(to, &accepted), || driver.reject(error, &y, length, &attempt.error));
            },
        );
        let factors = model.variant.method == OdeMethod::Rosenbrock;
        driver.finish(&get_all(&lane.y), if factors { driver.attempts() } else { 0.into() });
    })
}
