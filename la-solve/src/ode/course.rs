//! A lane's way from its first time to its last: outputs, doses, events and the final report.
//! Every method shares it, and supplies only its steps.
//!
//! It runs on a *clock* that always rises: the time, negated for a lane that goes backwards.

use la_core::Status;
use la_core::program::build::{Array, Builder, Int, Var};
use la_core::program::{Condition, Expr};

use super::control;
use super::equations::{Equations, Origin, all_finite};
use super::events::Events;
use super::memory::Memory;

/// A step within this factor of the next stop is stretched to reach it.
const STRETCH: f64 = 1.01;

/// What the course needs of a method's accepted step.
pub(super) trait Step {
    fn end_state(&self) -> Vec<Expr>;
    /// The state at a clock within the step.
    fn interpolate(&self, clock: Expr) -> Vec<Expr>;
    /// Goes on from the step's end.
    fn commit(&self);
    /// Goes on from a new state, forgetting all earlier ones.
    fn restart(&self, origin: &Origin);
}

pub(super) struct Course<'a> {
    b: &'a Builder,
    equations: &'a Equations<'a>,
    events: Events<'a>,
    /// The order of the error of a first step.
    first_order: f64,
    pub atol: Vec<Expr>,
    /// 1 or −1: the time is the clock times this.
    pub direction: Expr,
    times: Array,
    doses: Option<Array>,
    states: Array,
    sensitivities: Array,
    event_times: Array,
    pub clock: Var,
    /// The length of the next step.
    pub step: Var,
    /// The last clock, or −∞ once the lane has been stopped.
    horizon: Var,
    /// The next clock that a step must end at.
    stop: Var,
    output_clock: Var,
    dose_clock: Var,
    /// The error of the last rejected step, to tell why steps became too small.
    rejected_error: Var,
    next_output: Var<Int>,
    next_dose: Var<Int>,
    status: Var<Int>,
    accepted: Var<Int>,
    rejected: Var<Int>,
    firings: Var<Int>,
    last_event: Var<Int>,
}

fn increment(counter: Var<Int>) {
    counter.set(counter.get() + 1);
}

impl<'a> Course<'a> {
    pub fn new(equations: &'a Equations<'a>, memory: &Memory<'_>, first_order: f64) -> Self {
        let b = equations.b;
        let times = b.input("times");
        Self {
            b,
            equations,
            events: Events::new(equations, memory),
            first_order,
            atol: equations.atol(),
            direction: times.get(times.length() - 1).lt(times.get(0)).select(-1.0, 1.0),
            times,
            doses: equations.model.variant.doses.then(|| b.input("doses")),
            states: b.output("states"),
            sensitivities: b.output("sensitivities"),
            event_times: b.output("event times"),
            clock: memory.real(),
            step: memory.real(),
            horizon: memory.real(),
            stop: memory.real(),
            output_clock: memory.real(),
            dose_clock: memory.real(),
            rejected_error: memory.real(),
            next_output: memory.int(),
            next_dose: memory.int(),
            status: memory.int(),
            accepted: memory.int(),
            rejected: memory.int(),
            firings: memory.int(),
            last_event: memory.int(),
        }
    }

    /// Starts the lane, and hands its first state to `restart`.
    pub fn begin(&self, restart: impl FnOnce(&Origin)) {
        let (b, n) = (self.b, self.equations.n);
        self.clock.set(self.direction * self.times.get(0));
        let end = self.direction * self.times.get(self.times.length() - 1);
        self.last_event.set(-1);
        self.events.begin();
        b.for_range(0, self.event_times.length(), |k| self.event_times.set(k, f64::NAN));
        let mut valid = all_finite(&[self.clock.get(), end]) & self.is_sorted(self.times, 1);
        if let Some(doses) = self.doses {
            valid &= self.is_sorted(doses, 1 + n);
            self.seek_dose(0.into());
            let early = || self.dose_clock.get().lt(self.clock.get());
            b.repeat_while(doses.length(), early, |_| self.seek_dose(self.next_dose.get() + 1));
        }
        self.output_clock.set(valid.select(self.clock.get(), f64::INFINITY));
        self.horizon.set(valid.select(end, 0.0));
        self.halt_if(!valid, Status::InvalidInput);
        let mut y = b.input("start").first(n);
        y.resize(n * self.equations.model.blocks, 0.0.into());
        let origin = self.start_from(&y);
        let chosen: Expr = b.uniform("first step");
        self.step.set(chosen.gt(0.0).select(chosen, self.step.get()));
        restart(&origin);
    }

    /// Whether every `stride`-th element is a time, none before the last along the clock.
    fn is_sorted(&self, array: Array, stride: usize) -> Condition {
        let (sorted, previous) = (self.b.var_bool(true), self.b.var(f64::NEG_INFINITY));
        self.b.for_range(0, array.length() / stride, |k| {
            let clock = self.direction * array.get(k * stride);
            sorted.set(sorted.get() & clock.ge(previous.get()));
            previous.set(clock);
        });
        sorted.get()
    }

    /// Ends the lane with this status, unless it has ended already.
    pub fn halt_if(&self, condition: Condition, status: Status) {
        self.b.when(condition, || {
            self.status.set(Int::select(self.is_halted(), self.status.get(), status));
            self.horizon.set(f64::NEG_INFINITY);
        });
    }

    fn is_halted(&self) -> Condition {
        self.horizon.get().eq(f64::NEG_INFINITY)
    }

    /// The clock of element `index`, or infinity past the array's end.
    fn clock_at(&self, array: Array, index: Int) -> Expr {
        let clock = self.b.var(f64::INFINITY);
        self.b.when(index.lt(array.length()), || clock.set(self.direction * array.get(index)));
        clock.get()
    }

    fn seek_dose(&self, dose: Int) {
        if let Some(doses) = self.doses {
            self.next_dose.set(dose);
            self.dose_clock.set(self.clock_at(doses, dose * (1 + self.equations.n)));
        }
    }

    /// Adds the doses that are due.
    fn dosed(&self, y: &[Expr]) -> Vec<Expr> {
        let Some(doses) = self.doses else { return y.to_vec() };
        let n = self.equations.n;
        let state = self.b.vars(&y[..n]);
        let due = || self.dose_clock.get().le(self.clock.get().min(self.horizon.get()));
        self.b.repeat_while(doses.length(), due, |_| {
            let first = self.next_dose.get() * (1 + n) + 1;
            state.iter().enumerate().for_each(|(i, var)| var.set(var.get() + doses.get(first + i)));
            self.seek_dose(self.next_dose.get() + 1);
        });
        state.iter().map(|var| var.get()).chain(y[n..].iter().copied()).collect()
    }

    /// Takes up a new state at the present clock, and chooses a step for it.
    fn start_from(&self, y: &[Expr]) -> Origin {
        let (clock, t) = (self.clock.get(), self.time(self.clock.get()));
        let y = self.dosed(y);
        let origin = self.equations.origin(t, &y, &self.atol);
        self.halt_if(!all_finite(&y), Status::NotFinite);
        self.halt_if(!origin.consistent, Status::Inconsistent);
        self.write_outputs(|output| output.le(clock) & origin.consistent, |_| origin.y.clone());
        self.halt_if(clock.lt(self.horizon.get()) & !all_finite(&origin.slope), Status::NotFinite);
        let horizon = self.horizon.get();
        self.stop.set(if self.doses.is_some() { self.dose_clock.get().min(horizon) } else { horizon });
        self.events.arm(t, self.direction, &origin);
        let place = (t, self.direction, horizon - clock);
        let step = control::first_step(self.equations, &origin, place, &self.atol, self.first_order);
        self.step.set(step.max(8.0 * self.shortest_step()));
        origin
    }

    pub fn time(&self, clock: Expr) -> Expr {
        self.direction * clock
    }

    /// Below this, a cut of the step could be lost in rounding its end.
    fn shortest_step(&self) -> Expr {
        self.clock.get().abs() * (8.0 * self.equations.epsilon) + self.equations.tiny
    }

    /// Whether the lane has further to go, and can.
    pub fn is_running(&self) -> Condition {
        self.clock.get().lt(self.horizon.get()) & self.step.get().gt(self.shortest_step())
    }

    pub fn attempts(&self) -> Int {
        self.accepted.get() + self.rejected.get()
    }

    /// The clock at which the next step ends.
    pub fn aim(&self) -> Expr {
        let (clock, stop, mut step) = (self.clock.get(), self.stop.get(), self.step.get());
        if self.equations.model.variant.max_step {
            step = step.min(self.b.uniform::<Expr>("max step"));
        }
        (clock + STRETCH * step).lt(stop).select(clock + step, stop)
    }

    fn write_output(&self, index: Int, y: &[Expr]) {
        let n = self.equations.n;
        self.states.set_from(index * n, &y[..n]);
        for (j, block) in y[n..].chunks(n).enumerate() {
            self.sensitivities.set_from((self.times.length() * j + index) * n, block);
        }
    }

    fn write_outputs(&self, due: impl Fn(Expr) -> Condition, state: impl FnOnce(Expr) -> Vec<Expr>) {
        let pending = || due(self.output_clock.get()) & self.output_clock.get().lt(f64::INFINITY);
        // The outer test spares most steps the loop's own bookkeeping.
        self.b.when(due(self.output_clock.get()), || {
            self.b.repeat_while(self.times.length(), pending, |_| {
                self.write_output(self.next_output.get(), &state(self.output_clock.get()));
                increment(self.next_output);
                self.output_clock.set(self.clock_at(self.times, self.next_output.get()));
            });
        });
    }

    pub fn reject(&self, error: Expr) {
        increment(self.rejected);
        self.rejected_error.set(error);
    }

    /// Moves over an accepted step that ends at the clock `to`, or up to its first event.
    pub fn accept(&self, to: Expr, step: &dyn Step) {
        let b = self.b;
        increment(self.accepted);
        let search = self.events.search(self.clock.get(), to, &|clock| (self.time(clock), step.interpolate(clock)));
        self.write_outputs(|output| output.lt(search.reach), |clock| step.interpolate(clock));
        self.clock.set(search.reach);
        self.halt_if(!search.finite, Status::NotFinite);
        let dose_due = self.doses.map_or(false.into(), |_| self.dose_clock.get().le(search.reach));
        let jump = || {
            let mut y = step.end_state();
            if !self.events.is_empty() {
                let inside = search.reach.lt(to);
                y.iter_mut().zip(step.interpolate(search.reach)).for_each(|(y, at)| *y = inside.select(at, *y));
                self.record(&search.fired);
                self.halt_if(self.events.stops(&search.fired), Status::Success);
                let arrival = self.equations.origin(self.time(search.reach), &y, &self.atol);
                let chatter = self.events.chatters(search.reach, self.direction, &arrival, &search.fired);
                self.halt_if(chatter, Status::Chatter);
                y = self.events.reset(self.time(search.reach), &y, &search.fired);
            }
            step.restart(&self.start_from(&y));
        };
        b.branch(search.any | dose_due, jump, || step.commit());
    }

    fn record(&self, fired: &[Condition]) {
        for (event, &fired) in fired.iter().enumerate() {
            self.b.when(fired, || {
                let count = self.firings.get();
                let time = self.time(self.clock.get());
                self.b.when(count.lt(self.event_times.length()), || self.event_times.set(count, time));
                increment(self.firings);
                self.last_event.set(event);
            });
        }
    }

    /// Ends the lane in the state `y`: its remaining outputs, its status and its statistics.
    pub fn finish(&self, y: &[Expr], factorizations: Int) {
        let (b, clock) = (self.b, self.clock.get());
        let unfinished = clock.lt(self.horizon.get());
        self.halt_if(self.is_running(), Status::StepLimit);
        self.halt_if(unfinished & self.rejected_error.get().is_nan(), Status::NotFinite);
        self.halt_if(unfinished, Status::StepTooSmall);
        self.halt_if(!all_finite(y), Status::NotFinite);
        let solved = self.status.get().ne(Status::Inconsistent);
        self.write_outputs(|output| output.le(clock) & solved, |_| y.to_vec());
        let valid = self.next_output.get();
        b.for_range(valid, self.times.length(), |k| self.write_output(k, &vec![f64::NAN.into(); y.len()]));
        b.output("end states").set_from(0, &y[..self.equations.n]);
        b.output("end times").set(0, self.time(clock));
        let (accepted, rejected) = (self.accepted.get(), self.rejected.get());
        let counts = [accepted, rejected, factorizations, valid, self.firings.get(), self.last_event.get()];
        b.output_i32("counts").set_from(0, &counts);
        b.output_u32("status").set(0, b.checked_status(self.status.get()));
    }
}
