//! The whole solve as one lane program, for methods that need only the present state.

mod explicit;
mod method;
pub(super) mod rosenbrock;
mod stages;
mod stiffness;
pub(super) mod tsit5;
pub(super) mod vern9;

use la_core::Result;
use la_core::program::Expr;
use la_core::program::build::{Program, Var};

use self::method::{Attempt, Method, Start, Symptom};
use self::stiffness::StiffnessWatch;
use super::driver::control::{self, LOG_GROWTH};
use super::driver::{ConsistentState, Driver, Equations, Lifted, Rejection, Step};
use super::model::Model;
use super::ports::{PORTS, build_program};
use super::variant::OdeMethod;
use crate::lane::SavedState;
use crate::lane::algebra::{get_all, set_all};

/// `log2` of the smallest mean square error that the controller remembers.
const LOG_SMALLEST_ERROR: f64 = -26.0;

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
    attempt: &'a Attempt,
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

pub(super) fn program(model: &Model<'_>, method: Method) -> Result<Program> {
    build_program(|b| {
        let equations = Equations::new(b, model);
        let driver = Driver::new(&equations, &mut SavedState::fresh(b), method.error_order);
        let zeros = vec![0.0.into(); equations.n * model.blocks];
        let lane = Lane { y: b.vars(&zeros), slope: b.vars(&zeros) };
        driver.begin(|fresh| lane.set(&fresh.y, &fresh.slope));
        let (log_previous, log_ceiling) = (b.var(0.0), b.var(LOG_GROWTH));
        let stiffness = (model.variant.hands_on && model.variant.method.is_explicit())
            .then(|| StiffnessWatch::new(b, model.variant.method));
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
                let (h, is_interpolated) = (driver.signed(length), driver.interpolates(to));
                let start = Start { equations: &equations, time: &time, h, y: &y, slope: &slope, is_interpolated };
                let attempt = (method.attempt)(&start);
                let error = attempt.norm;
                let (good, log_error) = (error.le(1.0), control::log_error(error));
                // The remembered error is at most 1, so a rejection always cuts the step.
                let log_factor = control::log_smooth_factor(log_error, log_previous.get(), method.error_order);
                driver.step.set(length * control::limited(log_factor, log_ceiling.get()));
                log_ceiling.set(good.select(LOG_GROWTH, 0.0));
                log_previous.set(good.select(log_error.max(LOG_SMALLEST_ERROR), 0.0));
                let accepted =
                    Accepted { equations: &equations, lane: &lane, start: &y, attempt: &attempt, from, length };
                let accept = || {
                    driver.accept(to, &accepted);
                    if let (Some(watch), Symptom::LastStages(differences)) = (&stiffness, &attempt.symptom) {
                        driver.hand_on_if(watch.weigh(&driver, &start, &attempt, differences));
                    }
                };
                let reject = || {
                    driver.reject(&Rejection {
                        y: &y,
                        length,
                        error: &attempt.error,
                        norm: error,
                        has_diverged: false.into(),
                    });
                    if let Symptom::PoorPivot(is_poor) = attempt.symptom {
                        driver.doubt_pivots(is_poor);
                    }
                };
                b.branch(good, accept, reject);
            },
        );
        let factors = model.variant.method == OdeMethod::Rosenbrock;
        driver.finish(&get_all(&lane.y), if factors { driver.attempts() } else { 0.into() });
    })
}
