//! The times that the user lists: outputs and doses.

use la_core::program::build::{Builder, Input, Int, Var};
use la_core::program::{Condition, Expr};

use super::equations::Equations;
use super::timeline::Timeline;
use crate::lane::SavedState;
use crate::lane::algebra::{axpy, get_all, set_all};
use crate::ode::ports::PORTS;

/// Whether every `stride`-th element is a time, none before the last along the lane's direction.
pub(super) fn is_sorted(b: &Builder, timeline: &Timeline<'_>, array: Input, stride: usize) -> Condition {
    let (sorted, previous) = (b.var_bool(true), b.var(f64::NEG_INFINITY));
    b.for_range(0, array.length() / stride, |k| {
        let position = timeline.direction * array.get(k * stride);
        sorted.set(sorted.get() & position.ge(previous.get()));
        previous.set(position);
    });
    sorted.get()
}

/// The position of the time in element `index`, or infinity past the array's end.
fn position_at(b: &Builder, timeline: &Timeline<'_>, array: Input, index: Int) -> Expr {
    let position = b.var(f64::INFINITY);
    b.when(index.lt(array.length()), || position.set(timeline.direction * array.get(index)));
    position.get()
}

pub(super) struct Outputs<'a> {
    equations: &'a Equations<'a>,
    /// The first output that has not been written, and its clock.
    next: Var<Int>,
    clock: Var,
}

impl<'a> Outputs<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        Self { equations, next: saved.int(0), clock: saved.real(0.0) }
    }

    /// A lane whose times are not valid has no output.
    pub fn begin(&self, valid: Condition) {
        self.clock.set(valid.select(0.0, f64::INFINITY));
    }

    pub fn next_clock(&self) -> Expr {
        self.clock.get()
    }

    pub fn reread_clock(&self, timeline: &Timeline<'_>) {
        self.clock.set(timeline.clock(position_at(self.equations.b, timeline, PORTS.times, self.next.get())));
    }

    fn store(&self, index: Int, y: &[Expr]) {
        let n = self.equations.n;
        PORTS.states.set_from(index * n, &y[..n]);
        for (j, block) in y[n..].chunks(n).enumerate() {
            PORTS.sensitivities.set_from((PORTS.times.length() * j + index) * n, block);
        }
    }

    /// Writes the outputs whose clocks are `due`, each with the `state` at its clock.
    pub fn write(
        &self,
        timeline: &Timeline<'_>,
        due: impl Fn(Expr) -> Condition,
        state: impl FnOnce(Expr) -> Vec<Expr>,
    ) {
        let b = self.equations.b;
        let pending = || due(self.clock.get()) & self.clock.get().lt(f64::INFINITY);
        // The outer test spares most steps the loop's own bookkeeping.
        b.when(due(self.clock.get()), || {
            b.repeat_while(PORTS.times.length(), pending, |_| {
                self.store(self.next.get(), &state(self.clock.get()));
                self.next.set(self.next.get() + 1);
                self.reread_clock(timeline);
            });
        });
    }

    /// Fills the outputs that were not reached with NaN, and gives the number of the others.
    pub fn finish(&self) -> Int {
        let (equations, valid) = (self.equations, self.next.get());
        let missing = vec![f64::NAN.into(); equations.n * equations.model.blocks];
        equations.b.for_range(valid, PORTS.times.length(), |k| self.store(k, &missing));
        valid
    }
}

/// Gives the slope at a time and a state.
type Slope<'a> = &'a dyn Fn(Expr, &[Expr]) -> Vec<Expr>;

pub(super) struct Doses<'a> {
    equations: &'a Equations<'a>,
    /// The first dose that has not been given, and its position.
    next: Var<Int>,
    position: Var,
}

impl<'a> Doses<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        Self { equations, next: saved.int(0), position: saved.real(0.0) }
    }

    /// Skips the doses before the first time, and says whether all are in order.
    pub fn begin(&self, timeline: &Timeline<'_>) -> Condition {
        let b = self.equations.b;
        self.seek(timeline, 0.into());
        let is_early = || self.position().lt(timeline.first);
        b.repeat_while(PORTS.doses.length(), is_early, |_| self.seek(timeline, self.next.get() + 1));
        is_sorted(b, timeline, PORTS.doses, 1 + self.equations.n)
    }

    pub fn position(&self) -> Expr {
        self.position.get()
    }

    fn seek(&self, timeline: &Timeline<'_>, dose: Int) {
        self.next.set(dose);
        self.position.set(position_at(self.equations.b, timeline, PORTS.doses, dose * (1 + self.equations.n)));
    }

    /// Adds the doses that are due where the clock reads zero, in the lanes that `go_on`.
    pub fn add_due(&self, timeline: &Timeline<'_>, y: &[Expr], go_on: Condition, slope: Slope<'_>) -> Vec<Expr> {
        let (equations, b, n) = (self.equations, self.equations.b, self.equations.n);
        let changing = if equations.model.variant.doses_move { y.len() } else { n };
        let state = b.vars(&y[..changing]);
        let is_due = || go_on & timeline.clock(self.position()).le(0.0) & self.position().le(timeline.last);
        b.repeat_while(PORTS.doses.length(), is_due, |_| {
            let (before, first) = (get_all(&state), self.next.get() * (1 + n) + 1);
            let mut after = before.clone();
            (0..n).for_each(|i| after[i] += PORTS.doses.get(first + i));
            if changing > n {
                after = self.with_sensitivities(timeline, &before, after, slope);
            }
            set_all(&state, &after);
            self.seek(timeline, self.next.get() + 1);
        });
        [&get_all(&state), &y[changing..]].concat()
    }

    /// The derivatives of the time of the dose that was given last, or none if no dose moves.
    pub fn latest_delays(&self) -> Vec<Expr> {
        let (model, latest) = (self.equations.model, (self.next.get() - 1).max(0));
        let count = if model.variant.doses_move { model.blocks - 1 } else { 0 };
        (0..count).map(|j| self.derivative(latest, j, 0)).collect()
    }

    /// That of a dose by the chosen parameter `j`. Row 0 is its time, and the others are its amounts.
    fn derivative(&self, dose: Int, j: usize, row: usize) -> Expr {
        let (n, count) = (self.equations.n, self.equations.model.blocks - 1);
        PORTS.dose_sensitivities.get((dose * count + j) * (1 + n) + row)
    }

    /// Adds to the sensitivities what the next dose does to them, by its amounts and by its time.
    fn with_sensitivities(
        &self,
        timeline: &Timeline<'_>,
        before: &[Expr],
        mut after: Vec<Expr>,
        slope: Slope<'_>,
    ) -> Vec<Expr> {
        let (n, count, t) = (self.equations.n, self.equations.model.blocks - 1, timeline.direction * self.position());
        let derivative = |j: usize, row: usize| self.derivative(self.next.get(), j, row);
        for (j, block) in after[n..].chunks_mut(n).enumerate() {
            block.iter_mut().enumerate().for_each(|(i, value)| *value += derivative(j, 1 + i));
        }
        let change = axpy(-1.0, &slope(t, &after), &slope(t, before)[..n]);
        self.equations.delayed(&after, &change, &(0..count).map(|j| derivative(j, 0)).collect::<Vec<_>>())
    }
}
