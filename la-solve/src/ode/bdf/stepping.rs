//! What a lane does between steps: moving on, choosing the next step and order, and retiring.

use la_core::Result;
use la_core::program::build::{Builder, Int, Program, Var};
use la_core::program::{Condition, Expr};

use super::formulas::{self, COLUMNS, MAX_ORDER};
use super::newton::{Corrector, Verdict, has_poor_pivots};
use crate::lane::algebra::axpy;
use crate::lane::{SavedLen, SavedState};
use crate::ode::driver::control::{self, LOG_GROWTH};
use crate::ode::driver::{ConsistentState, Driver, Equations, Lifted, Rejection, Step};
use crate::ode::model::Model;
use crate::ode::ports::{PORTS, build_program};

/// The first step has order 1, so its error has order 2.
const FIRST_ERROR_ORDER: f64 = 2.0;
/// `log2` of a margin on the step, on top of the usual one: changing it again is costly.
const LOG_MARGIN: f64 = -0.15;
/// Less growth than this is not worth a change of step.
const LEAST_GROWTH: f64 = 1.2;
/// The cut after Newton's method fails with new factors.
const DIVERGENCE_CUT: f64 = 0.25;
/// Factors serve until the gain has drifted by this much, or for this many steps.
const MAX_DRIFT: f64 = 0.3;
const MAX_AGE: i32 = 40;

struct Attempt {
    /// Its step over that of the table.
    ratio: Expr,
    /// Whether it needs new factors.
    refactor: Condition,
}

struct Lane<'a> {
    b: &'a Builder,
    equations: &'a Equations<'a>,
    corrector: Corrector,
    driver: Driver<'a>,
    /// The rows of the table.
    size: usize,
    /// The step of the table, and the clock at which the present attempt ends.
    length: Var,
    target: Var,
    /// The gain that the factors were made for, or 0.
    factored_gain: Var,
    /// Steps since the step or the order was last chosen.
    steady_steps: Var<Int>,
    factorizations: Var<Int>,
    /// The ratio that the resampling matrix holds.
    stored_ratio: Var,
}

impl<'a> Lane<'a> {
    fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        Self {
            b: equations.b,
            equations,
            corrector: Corrector::new(saved),
            driver: Driver::new(equations, saved, FIRST_ERROR_ORDER),
            size: equations.n * equations.model.blocks,
            length: saved.real(0.0),
            target: saved.real(0.0),
            factored_gain: saved.real(0.0),
            steady_steps: saved.int(0),
            factorizations: saved.int(0),
            stored_ratio: saved.real(0.0),
        }
    }

    /// `log2` of the best factor on the step at an order, given its mean square error.
    fn log_factor(order: Int, error: Expr) -> Expr {
        control::log_ideal_factor(control::log_error(error), (order + 1).to_real()) + LOG_MARGIN
    }

    /// Takes the order, one up or down, that allows the longest step.
    fn choose_order(&self) {
        let (b, order) = (self.b, self.corrector.order.get());
        let (lower, higher) = (b.var(0.0), b.var(0.0));
        let first = order * self.size;
        b.for_range(0, self.size, |i| {
            let weight = (PORTS.table.get(i).abs() * self.equations.rtol + self.equations.tolerances.of_row(i)).recip();
            for (sum, column) in [(lower, first), (higher, first + 2 * self.size)] {
                sum.set(sum.get() + (PORTS.table.get(column + i) * weight).powi(2));
            }
        });
        let (mut best, mut log_factor) = (order, Self::log_factor(order, self.corrector.error.get()));
        for (other, sum, exists) in [(order - 1, lower, order.gt(1)), (order + 1, higher, order.lt(MAX_ORDER))] {
            let gain = Self::log_factor(other, sum.get() * (1.0 / self.size as f64) * formulas::error_factor(other));
            let better = exists & gain.gt(log_factor);
            (best, log_factor) = (Int::select(better, other, best), better.select(gain, log_factor));
        }
        let factor = control::limited(log_factor, LOG_GROWTH);
        let idle = factor.gt(0.95) & factor.lt(LEAST_GROWTH);
        self.driver.step.set(self.length.get() * idle.select(1.0, factor));
        self.corrector.order.set(best);
        self.steady_steps.set(0);
    }

    fn reject(&self, verdict: Int) {
        let (error, order) = (self.corrector.error.get(), self.corrector.order.get());
        let cut = control::limited(Self::log_factor(order, error), 0.0);
        let scale = formulas::error_factor(order).sqrt();
        let errors: Vec<_> = PORTS.correction.first(self.size).iter().map(|correction| correction * scale).collect();
        let (length, has_diverged) = (self.length.get(), verdict.eq(Verdict::Diverged));
        self.driver.step.set(length * has_diverged.select(DIVERGENCE_CUT, cut));
        self.driver.reject(&Rejection { y: &self.end_state(), length, error: &errors, norm: error, has_diverged });
        self.driver.doubt_pivots(has_poor_pivots());
    }

    /// Sets up the next attempt.
    fn plan(&self, distrust_factors: Condition) -> Attempt {
        let (this, order) = (&self.corrector, self.corrector.order.get());
        let (clock, mut target) = (self.driver.clock.get(), self.driver.aim());
        if self.equations.model.variant.is_paced(self.equations.model.system) {
            // The longest step varies with the outputs, and following it would keep the order from settling.
            let (growth, steady) = ((target - clock) / self.length.get(), clock + self.length.get());
            let is_near = growth.gt(0.999) & growth.lt(LEAST_GROWTH) & target.max(steady).lt(self.driver.stop.get());
            target = is_near.select(steady, target);
        }
        let wanted = target - clock;
        let unchanged = (wanted - self.length.get()).abs().le(target.abs() * self.equations.epsilon);
        let ratio = unchanged.select(1.0, wanted / self.length.get());
        self.length.set(unchanged.select(self.length.get(), wanted));
        self.steady_steps.set(Int::select(unchanged, self.steady_steps.get(), 0));
        self.target.set(target);
        this.time.set(self.driver.time(target));

        let gain = self.driver.signed(self.length.get()) * formulas::leading(order);
        let drift = gain / self.factored_gain.get();
        let refactor = distrust_factors | !(drift - 1.0).abs().le(MAX_DRIFT) | this.age.get().ge(MAX_AGE);
        self.factored_gain.set(refactor.select(gain, self.factored_gain.get()));
        self.factorizations.set(self.factorizations.get() + Int::select(refactor, 1, 0));
        this.age.set(Int::select(refactor, 0, this.age.get() + 1));
        this.gain.set(gain);
        this.iteration.set(0);
        // With old factors the stiff components want the step divided by the drift, and the
        // others want it as it is. Going half way leaves this much error in each.
        let mismatch = ((drift - 1.0) / (drift + 1.0)).abs();
        this.contraction.set(refactor.select(1.0, this.contraction.get().max(mismatch)));
        PORTS.damping.set(0, refactor.select(1.0, 2.0 / (1.0 + drift)));
        PORTS.weights.set_from(0, &formulas::weights(order));
        PORTS.correction.set_from(0, &vec![0.0.into(); self.size]);
        Attempt { ratio, refactor }
    }
}

impl Step for Lane<'_> {
    fn start_state(&self) -> Vec<Expr> {
        let columns = PORTS.table.first(2 * self.size);
        axpy(-1.0, &columns[self.size..], &columns[..self.size])
    }

    fn end_state(&self) -> Vec<Expr> {
        PORTS.table.first(self.size)
    }

    fn interpolate(&self, clock: Expr) -> Vec<Expr> {
        let weights =
            formulas::interpolation(self.corrector.order.get(), (clock - self.target.get()) / self.length.get());
        let row = |i| weights.iter().enumerate().map(|(k, weight)| weight * PORTS.table.get(i + k * self.size)).sum();
        (0..self.size).map(row).collect()
    }

    fn commit(&self) {
        self.steady_steps.set(self.steady_steps.get() + 1);
        self.b.when(self.steady_steps.get().gt(self.corrector.order.get()), || self.choose_order());
    }

    /// A state that is changed also loses its differences, which would carry it below zero again.
    fn adjust(&self, _: Expr, lifted: &Lifted) {
        for (i, &changed) in lifted.changed.iter().enumerate() {
            self.b.when(changed, || {
                PORTS.table.set(i, lifted.y[i]);
                self.b.for_range(1, COLUMNS, |k| PORTS.table.set(k * self.size + i, 0.0));
            });
        }
    }

    fn restart(&self, fresh: &ConsistentState) {
        let length = self.driver.step.get();
        let differences: Vec<_> = fresh.slope.iter().map(|slope| slope * self.driver.signed(length)).collect();
        PORTS.table.set_from(0, &[fresh.y.as_slice(), &differences].concat());
        self.b.for_range(2 * self.size, COLUMNS * self.size, |k| PORTS.table.set(k, 0.0));
        self.length.set(length);
        self.corrector.order.set(1);
        self.steady_steps.set(0);
        self.factored_gain.set(0.0);
    }
}

/// The program that starts every lane, and the size of the state that a lane saves.
pub(super) fn begin(model: &Model<'_>) -> Result<(Program, SavedLen)> {
    let mut len = SavedLen::default();
    let program = build_program(|b| {
        let (equations, mut saved) = (Equations::new(b, model), SavedState::fresh(b));
        let lane = Lane::new(&equations, &mut saved);
        lane.driver.begin(|fresh| lane.restart(fresh));
        lane.corrector.verdict.set(Verdict::Start);
        PORTS.running.output.set(0, 1);
        saved.store(PORTS.saved);
        len = saved.len();
    })?;
    Ok((program, len))
}

/// The program that acts on each running lane's verdict.
pub(super) fn advance(model: &Model<'_>) -> Result<Program> {
    build_program(|b| {
        let running = PORTS.running.output;
        b.when(running.get(0).ne(0), || {
            let (equations, mut saved) = (Equations::new(b, model), SavedState::resumed(b, PORTS.saved));
            let lane = Lane::new(&equations, &mut saved);
            let (driver, verdict) = (&lane.driver, lane.corrector.verdict.get());
            let (ratio, refactor) = (b.var(1.0), b.var_bool(false));
            b.when(verdict.ne(Verdict::Iterate), || {
                b.when(verdict.eq(Verdict::Accept), || driver.accept(lane.target.get(), &lane));
                b.when(verdict.eq(Verdict::TooInaccurate) | verdict.eq(Verdict::Diverged), || lane.reject(verdict));
                let go_on = || {
                    let planned = lane.plan(verdict.eq(Verdict::Stale) | verdict.eq(Verdict::Diverged));
                    ratio.set(planned.ratio);
                    refactor.set(planned.refactor);
                };
                let retire = || {
                    driver.finish(&lane.end_state(), lane.factorizations.get());
                    running.set(0, 0);
                };
                b.branch(driver.is_running() & driver.attempts().lt(PORTS.max_steps.get()), go_on, retire);
            });
            b.when(ratio.get().ne(1.0) | lane.stored_ratio.get().ne(1.0), || {
                PORTS.resampling.set_from(0, &formulas::resampling(lane.corrector.order.get(), ratio.get()));
                lane.stored_ratio.set(ratio.get());
            });
            PORTS.refactor.output.set(0, Int::select(refactor.get(), 1, 0));
            saved.store(PORTS.saved);
        });
    })
}
