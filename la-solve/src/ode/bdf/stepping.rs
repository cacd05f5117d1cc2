//! What a lane does between steps: moving on, choosing the next step and order, and retiring.

use la_core::Result;
use la_core::program::build::{Array, Builder, Int, Program, Var};
use la_core::program::{Condition, Expr};

use super::formulas::{self, COLUMNS, MAX_ORDER};
use super::newton::{Corrector, Verdict};
use crate::ode::control::{self, LOG_GROWTH};
use crate::ode::course::{Course, Step};
use crate::ode::dips::Lifted;
use crate::ode::equations::{Equations, Origin, moved};
use crate::ode::memory::Memory;
use crate::ode::model::Model;
use crate::ode::tolerance::Store;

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

struct Lane<'a> {
    b: &'a Builder,
    equations: &'a Equations<'a>,
    corrector: Corrector,
    course: Course<'a>,
    table: Array,
    /// The distance of the last attempt from its prediction.
    correction: Array,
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
    fn new(equations: &'a Equations<'a>, memory: &Memory<'_>) -> Self {
        Self {
            b: equations.b,
            equations,
            corrector: Corrector::new(memory),
            course: Course::new(equations, memory, FIRST_ERROR_ORDER),
            table: equations.b.output("table"),
            correction: equations.b.output("correction"),
            size: equations.n * equations.model.blocks,
            length: memory.real(),
            target: memory.real(),
            factored_gain: memory.real(),
            steady_steps: memory.int(),
            factorizations: memory.int(),
            stored_ratio: memory.real(),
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
        let atol = if let Store::Array(own) = self.equations.tolerances { own } else { b.input("atol of each row") };
        let first = order * self.size;
        b.for_range(0, self.size, |i| {
            let weight = (self.table.get(i).abs() * self.equations.rtol + atol.get(i)).recip();
            for (sum, column) in [(lower, first), (higher, first + 2 * self.size)] {
                sum.set(sum.get() + (self.table.get(column + i) * weight).powi(2));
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
        self.course.step.set(self.length.get() * idle.select(1.0, factor));
        self.corrector.order.set(best);
        self.steady_steps.set(0);
    }

    fn reject(&self, verdict: Int) {
        let (error, order) = (self.corrector.error.get(), self.corrector.order.get());
        let cut = control::limited(Self::log_factor(order, error), 0.0);
        let scale = formulas::error_factor(order).sqrt();
        let errors: Vec<_> = self.correction.first(self.size).iter().map(|correction| correction * scale).collect();
        self.course.reject(error, &self.end_state(), self.length.get(), &errors);
        self.course.step.set(self.length.get() * verdict.eq(Verdict::Diverged).select(DIVERGENCE_CUT, cut));
    }

    /// Sets up the next attempt. Returns the ratio of its step to the table's, and whether it
    /// needs new factors.
    fn plan(&self, distrust_factors: Condition) -> (Expr, Condition) {
        let (b, this, order) = (self.b, &self.corrector, self.corrector.order.get());
        let (clock, mut target) = (self.course.clock.get(), self.course.aim());
        if self.equations.model.variant.is_paced(self.equations.model.ode) {
            // The longest step varies with the outputs, and following it would keep the order from settling.
            let (growth, steady) = ((target - clock) / self.length.get(), clock + self.length.get());
            let is_near = growth.gt(0.999) & growth.lt(LEAST_GROWTH) & target.max(steady).lt(self.course.stop.get());
            target = is_near.select(steady, target);
        }
        let wanted = target - clock;
        let unchanged = (wanted - self.length.get()).abs().le(target.abs() * self.equations.epsilon);
        let ratio = unchanged.select(1.0, wanted / self.length.get());
        self.length.set(unchanged.select(self.length.get(), wanted));
        self.steady_steps.set(Int::select(unchanged, self.steady_steps.get(), 0));
        self.target.set(target);
        this.time.set(self.course.time(target));

        let gain = self.course.signed(self.length.get()) * formulas::leading(order);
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
        b.output("damping").set(0, refactor.select(1.0, 2.0 / (1.0 + drift)));
        b.output("weights").set_from(0, &formulas::weights(order));
        self.correction.set_from(0, &vec![0.0.into(); self.size]);
        (ratio, refactor)
    }
}

impl Step for Lane<'_> {
    fn start_state(&self) -> Vec<Expr> {
        let columns = self.table.first(2 * self.size);
        moved(&columns[..self.size], -1.0, &columns[self.size..])
    }

    fn end_state(&self) -> Vec<Expr> {
        self.table.first(self.size)
    }

    fn interpolate(&self, clock: Expr) -> Vec<Expr> {
        let weights =
            formulas::interpolation(self.corrector.order.get(), (clock - self.target.get()) / self.length.get());
        let row = |i| weights.iter().enumerate().map(|(k, weight)| weight * self.table.get(i + k * self.size)).sum();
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
                self.table.set(i, lifted.y[i]);
                self.b.for_range(1, COLUMNS, |k| self.table.set(k * self.size + i, 0.0));
            });
        }
    }

    fn restart(&self, origin: &Origin) {
        let length = self.course.step.get();
        let differences: Vec<_> = origin.slope.iter().map(|slope| slope * self.course.signed(length)).collect();
        self.table.set_from(0, &[origin.y.as_slice(), &differences].concat());
        self.b.for_range(2 * self.size, COLUMNS * self.size, |k| self.table.set(k, 0.0));
        self.length.set(length);
        self.corrector.order.set(1);
        self.steady_steps.set(0);
        self.factored_gain.set(0.0);
    }
}

/// The program that starts every lane, and how many reals and integers a lane saves.
pub(super) fn begin(model: &Model<'_>) -> Result<(Program, (usize, usize))> {
    let mut counts = (0, 0);
    let program = Program::build(|b| {
        let (equations, memory) = (Equations::new(b, model), Memory::saved(b));
        let lane = Lane::new(&equations, &memory);
        lane.course.begin(|origin| lane.restart(origin));
        lane.corrector.verdict.set(Verdict::Start);
        b.output_i32("running").set(0, 1);
        memory.save();
        counts = memory.counts();
    })?;
    Ok((program, counts))
}

/// The program that acts on each running lane's verdict.
pub(super) fn advance(model: &Model<'_>) -> Result<Program> {
    Program::build(|b| {
        let running = b.output_i32("running");
        b.when(running.get(0).ne(0), || {
            let (equations, memory) = (Equations::new(b, model), Memory::saved(b));
            let lane = Lane::new(&equations, &memory);
            let (course, verdict) = (&lane.course, lane.corrector.verdict.get());
            let (ratio, refactor) = (b.var(1.0), b.var_bool(false));
            b.when(verdict.ne(Verdict::Iterate), || {
                b.when(verdict.eq(Verdict::Accept), || course.accept(lane.target.get(), &lane));
                b.when(verdict.eq(Verdict::TooInaccurate) | verdict.eq(Verdict::Diverged), || lane.reject(verdict));
                let go_on = || {
                    let planned = lane.plan(verdict.eq(Verdict::Stale) | verdict.eq(Verdict::Diverged));
                    ratio.set(planned.0);
                    refactor.set(planned.1);
                };
                let retire = || {
                    course.finish(&lane.end_state(), lane.factorizations.get());
                    running.set(0, 0);
                };
                b.branch(course.is_running() & course.attempts().lt(b.uniform::<Int>("max steps")), go_on, retire);
            });
            b.when(ratio.get().ne(1.0) | lane.stored_ratio.get().ne(1.0), || {
                b.output("resampling").set_from(0, &formulas::resampling(lane.corrector.order.get(), ratio.get()));
                lane.stored_ratio.set(ratio.get());
            });
            b.output_i32("refactor").set(0, Int::select(refactor.get(), 1, 0));
            memory.save();
        });
    })
}
