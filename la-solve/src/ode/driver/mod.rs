//! A lane's way from its first time to its last: stops, jumps and the final report.
//! Every method shares it, and supplies only its steps.

mod boundaries;
pub(super) mod control;
mod dips;
mod equations;
mod events;
mod modes;
mod pace;
mod phase;
mod scaling;
mod schedule;
mod timeline;
mod tolerances;
mod triggers;
mod watch;

use la_core::Status;
use la_core::program::build::{Builder, Int, Var};
use la_core::program::{Condition, Expr};

use self::boundaries::Boundaries;
use self::control::Outset;
pub(super) use self::dips::Lifted;
use self::dips::{Arrival, Dips};
pub(super) use self::equations::{ConsistentState, Equations};
use self::events::{Events, Moment, Search};
use self::pace::Pace;
use self::phase::Phase;
pub(super) use self::scaling::Rejection;
use self::scaling::Scaling;
use self::schedule::{Doses, Outputs, is_sorted};
use self::timeline::Timeline;
use self::triggers::{Instant, Standing, Triggers};
use super::ports::{Counts, PORTS};
use crate::lane::SavedState;
use crate::lane::algebra::{all_finite, any, axpy, get_all, set_all};

/// A step within this factor of the next stop is stretched to reach it.
const STRETCH: f64 = 1.01;
/// A lane whose equations use the time fails if rounding that moves it by more than this share of the span.
const COARSEST_TIME: f64 = 1e-3;
/// A step within this factor of the shortest one can be cut only once or twice more.
const NEARLY_SHORTEST: f64 = 32.0;
/// The cut after a step that has leapt below zero.
const LEAP_CUT: f64 = 0.25;
/// A lane gives up its fixed pivots once they have failed this often, and in one step of so many.
const LEAST_DOUBTS: i32 = 24;
const STEPS_TO_A_DOUBT: i32 = 8;

/// What the driver needs of a method's step.
pub(super) trait Step {
    fn start_state(&self) -> Vec<Expr>;
    fn end_state(&self) -> Vec<Expr>;
    /// The state at a clock within the step.
    fn interpolate(&self, clock: Expr) -> Vec<Expr>;
    /// Goes on from the step's end.
    fn commit(&self);
    /// After `commit`, changes the state at the time `t` by less than its tolerance.
    fn adjust(&self, t: Expr, lifted: &Lifted);
    /// Goes on from a new state, forgetting all earlier ones.
    fn restart(&self, fresh: &ConsistentState);
}

pub(super) struct Driver<'a> {
    b: &'a Builder,
    equations: &'a Equations<'a>,
    timeline: Timeline<'a>,
    outputs: Outputs<'a>,
    doses: Option<Doses<'a>>,
    events: Events<'a>,
    boundaries: Boundaries<'a>,
    phase: Option<Phase<'a>>,
    pace: Option<Pace<'a>>,
    scaling: Option<Scaling<'a>>,
    dips: Dips<'a>,
    /// The order of the error of a first step.
    first_order: f64,
    pub clock: Var,
    /// The length of the next step.
    pub step: Var,
    /// The last clock, or −∞ once the lane has been stopped.
    horizon: Var,
    /// The next clock that a step must end at.
    pub stop: Var,
    /// The error of the last rejected step, to tell why steps became too small.
    rejected_error: Var,
    status: Var<Int>,
    accepted: Var<Int>,
    rejected: Var<Int>,
    firings: Var<Int>,
    last_event: Var<Int>,
    /// The steps that may have failed for a poor pivot, if the pivots are fixed.
    doubts: Option<Var<Int>>,
}

fn increment(counter: Var<Int>) {
    counter.set(counter.get() + 1);
}

impl<'a> Driver<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>, first_order: f64) -> Self {
        let (b, model) = (equations.b, equations.model);
        Self {
            b,
            equations,
            timeline: Timeline::new(equations, saved),
            outputs: Outputs::new(equations, saved),
            doses: model.variant.doses.then(|| Doses::new(equations, saved)),
            events: Events::new(equations, saved),
            boundaries: Boundaries::new(equations, saved),
            phase: model.signals.as_ref().map(|signals| Phase::new(equations, signals, saved)),
            pace: model.variant.is_paced(model.system).then(|| Pace::new(equations, saved)),
            scaling: Scaling::new(equations),
            dips: Dips::new(equations, saved),
            first_order,
            clock: saved.real(0.0),
            step: saved.real(0.0),
            horizon: saved.real(0.0),
            stop: saved.real(0.0),
            rejected_error: saved.real(0.0),
            status: saved.int(0),
            accepted: saved.int(0),
            rejected: saved.int(0),
            firings: saved.int(0),
            last_event: saved.int(-1),
            doubts: model.elimination.map(|_| saved.int(0)),
        }
    }

    /// Starts the lane, and hands its first state to `restart`.
    pub fn begin(&self, restart: impl FnOnce(&ConsistentState)) {
        let (b, n, timeline) = (self.b, self.equations.n, &self.timeline);
        timeline.start_at(timeline.first);
        self.events.begin();
        self.boundaries.begin();
        b.for_range(0, PORTS.event_times.length(), |k| PORTS.event_times.set(k, f64::NAN));
        if self.equations.model.variant.logs_events {
            b.for_range(0, PORTS.event_log.length(), |k| PORTS.event_log.set(k, f64::NAN));
        }
        let mut valid = timeline.span().is_finite() & is_sorted(b, timeline, PORTS.times, 1);
        if let Some(doses) = &self.doses {
            valid &= doses.begin(timeline);
        }
        self.outputs.begin(valid);
        self.horizon.set(valid.select(timeline.span(), 0.0));
        self.halt_if(!valid, Status::InvalidInput);
        if self.equations.model.uses_time {
            let rounding = self.equations.epsilon * timeline.first.abs();
            self.halt_if(timeline.span().gt(0.0) & rounding.gt(COARSEST_TIME * timeline.span()), Status::StepTooSmall);
        }
        self.pace.iter().for_each(|pace| pace.begin(timeline));
        self.scaling.iter().for_each(Scaling::begin);
        if let Some(phase) = &self.phase {
            phase.last.set(timeline.first);
            phase.next.set(timeline.first);
        }
        let mut y = PORTS.start.first(n);
        if self.equations.model.variant.start_moves {
            y.extend(PORTS.start_sensitivities.first(n * (self.equations.model.blocks - 1)));
        }
        y.resize(n * self.equations.model.blocks, 0.0.into());
        let standings = self.triggers().map_or(Vec::new(), |triggers| {
            let t = timeline.direction * timeline.first;
            triggers.at_start(t, &self.consistent_state(t, &y).y)
        });
        let fresh = self.start_from(&self.fire_at_start(y), &standings);
        let chosen = PORTS.first_step.get();
        self.step.set(chosen.gt(0.0).select(chosen, self.step.get()));
        restart(&fresh);
    }

    /// The state after the timed events that fall on the first time.
    fn fire_at_start(&self, y: Vec<Expr>) -> Vec<Expr> {
        if !self.equations.model.events.iter().any(|event| event.is_timed && event.trigger.is_none()) {
            return y;
        }
        let t = self.time(0.0.into());
        let due = self.events.due_at_start(&self.timeline, &y);
        let fired: Vec<_> = due.into_iter().map(|due| due & !self.is_halted()).collect();
        let state = self.b.vars(&y);
        self.b.when(any(fired.iter().copied()), || {
            self.record(&fired, t, &y);
            let reset = self.events.reset(Moment { event: t, rate: t }, &self.consistent_state(t, &y).y, &fired, &[]);
            set_all(&state, &reset);
        });
        get_all(&state)
    }

    fn triggers(&self) -> Option<Triggers<'_>> {
        Triggers::among(self.equations, &self.events.watches)
    }

    /// The state once every trigger that is due where the clock reads zero has had its turn.
    fn settle(&self, y: &[Expr], standings: &[Standing]) -> Vec<Expr> {
        let Some(triggers) = self.triggers() else { return y.to_vec() };
        let t = self.timeline.direction * self.timeline.position(0.0.into());
        let instant = Instant {
            t,
            is_live: !self.is_halted(),
            consistent: &|y| self.consistent_state(t, y).y,
            record: &|event, y| self.record_one(event, t, y),
        };
        let settled = triggers.settle(&instant, y, standings);
        self.halt_if(settled.is_endless, Status::Chatter);
        settled.y
    }

    /// Ends the lane with this status, unless it has ended already.
    pub fn halt_if(&self, condition: Condition, status: Status) {
        self.b.when(condition, || {
            self.status.set(Int::select(self.is_halted(), self.status.get(), status));
            self.horizon.set(f64::NEG_INFINITY);
        });
    }

    /// Ends the lane here, so that it starts again in the [next program](super::cascade).
    pub fn hand_on_if(&self, condition: Condition) {
        self.halt_if(condition & self.is_running(), Status::StepLimit);
    }

    /// After a rejection, notes whether a fixed pivot may be its cause.
    pub fn doubt_pivots(&self, is_poor: Condition) {
        let Some(doubts) = self.doubts else { return };
        self.b.when(is_poor, || {
            increment(doubts);
            self.hand_on_if(doubts.get().ge(LEAST_DOUBTS) & (doubts.get() * STEPS_TO_A_DOUBT).gt(self.attempts()));
        });
    }

    pub fn distance_left(&self) -> Expr {
        self.horizon.get() - self.clock.get()
    }

    fn is_halted(&self) -> Condition {
        self.horizon.get().eq(f64::NEG_INFINITY)
    }

    /// The time at which to evaluate the rate for this clock. It never leaves the present phase, so
    /// a step that ends at a switch sees nothing of what comes after.
    pub fn time(&self, clock: Expr) -> Expr {
        let position = self.timeline.position(clock);
        self.timeline.direction * self.phase.as_ref().map_or(position, |phase| position.min(phase.last.get()))
    }

    /// The change of the time over a step of this length.
    pub fn signed(&self, length: Expr) -> Expr {
        self.timeline.direction * length
    }

    /// The position of the next dose or switch, or infinity.
    fn next_jump(&self) -> Expr {
        let dose = self.doses.iter().map(Doses::position);
        dose.chain(self.phase.iter().map(|phase| phase.next.get())).reduce(Expr::min).unwrap_or(f64::INFINITY.into())
    }

    /// The position at a clock up to the next stop, and exact at that stop.
    fn position(&self, clock: Expr) -> Expr {
        let stop = self.next_jump().min(self.timeline.last);
        clock.lt(self.stop.get()).select(self.timeline.position(clock).min(stop), stop)
    }

    /// Moves `y` onto the constraints, and finds its slope.
    fn consistent_state(&self, t: Expr, y: &[Expr]) -> ConsistentState {
        let mut atol = self.equations.atol();
        if let Some(scaling) = &self.scaling {
            let noise = scaling.constraint_noise(y);
            atol.iter_mut().for_each(|atol| *atol = atol.max(noise));
        }
        self.equations.consistent_state(t, y, &atol)
    }

    /// Takes up a new state where the clock reads zero, and chooses a step for it.
    fn start_from(&self, undosed: &[Expr], standings: &[Standing]) -> ConsistentState {
        let (timeline, zero) = (&self.timeline, Expr::from(0.0));
        let slope = |t: Expr, y: &[Expr]| self.consistent_state(t, y).slope;
        let dosed = self
            .doses
            .as_ref()
            .map_or(undosed.to_vec(), |doses| doses.add_due(timeline, undosed, !self.is_halted(), &slope));
        let y = self.settle(&dosed, standings);
        if let Some(phase) = &self.phase {
            let has_ended = timeline.clock(phase.next.get()).le(0.0);
            let is_unknown = has_ended | Condition::from(phase.follows_states());
            self.b.when(is_unknown, || phase.enter(timeline, timeline.position(zero), &y));
        }
        let fresh = self.hold_tests(self.time(zero), &y);
        self.halt_if(!all_finite(&y), Status::NotFinite);
        self.halt_if(!fresh.is_consistent, Status::Inconsistent);
        self.outputs.write(timeline, |output| output.le(0.0) & fresh.is_consistent, |_| fresh.y.clone());
        self.halt_if(zero.lt(self.horizon.get()) & !all_finite(&fresh.slope), Status::NotFinite);
        self.plan_stop();
        self.events.arm(timeline, &fresh);
        if self.doses.is_some() {
            self.events.notice_doses(timeline.direction * timeline.position(zero), undosed, &dosed);
        }
        self.scaling.iter().for_each(|scaling| scaling.restart(&fresh, timeline.span()));
        let outset =
            Outset { time: &|clock| self.time(clock), direction: timeline.direction, span: self.horizon.get() };
        let step = control::first_step(self.equations, &fresh, &outset, self.first_order);
        self.step.set(step.max(8.0 * self.shortest_step()));
        fresh
    }

    /// The consistent state, with the rate's tests held as they come out in it.
    fn hold_tests(&self, t: Expr, y: &[Expr]) -> ConsistentState {
        let system = self.equations.model.system;
        if (0..system.states).any(|i| system.is_algebraic(i)) {
            let fresh = self.consistent_state(t, y);
            self.boundaries.hold(t, &fresh.y);
            return fresh;
        }
        self.boundaries.hold(t, y);
        self.consistent_state(t, y)
    }

    fn plan_stop(&self) {
        let horizon = self.horizon.get();
        let is_interrupted = self.doses.is_some() || self.phase.is_some();
        self.stop.set(if is_interrupted { self.timeline.clock(self.next_jump()).min(horizon) } else { horizon });
    }

    /// After the clock's origin has moved, brings what is kept on the clock up to date.
    fn reread_clock(&self, clock: impl Into<Expr>) {
        self.clock.set(clock);
        self.horizon.set(self.is_halted().select(f64::NEG_INFINITY, self.timeline.clock(self.timeline.last)));
        self.outputs.reread_clock(&self.timeline);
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
            step = step.min(PORTS.max_step.get());
        }
        if let Some(pace) = &self.pace {
            step = step.min(pace.longest(&self.timeline, clock).max(NEARLY_SHORTEST * self.shortest_step()));
        }
        (clock + STRETCH * step).lt(stop).select(clock + step, stop)
    }

    /// Whether anything will be read from the interpolant of a step that ends at the clock `to`.
    pub fn interpolates(&self, to: Expr) -> Condition {
        Condition::from(self.searches()) | self.outputs.next_clock().lt(to)
    }

    /// Whether a step may end early, at a root.
    fn searches(&self) -> bool {
        !self.events.is_empty() || !self.boundaries.is_empty()
    }

    /// A lane whose tolerances can still rise must not end before a step has failed under them.
    fn keep_step_usable(&self) {
        self.step.set(self.step.get().max(2.0 * self.shortest_step()));
    }

    /// Counts a step that failed, once the next has been chosen.
    pub fn reject(&self, step: &Rejection<'_>) {
        increment(self.rejected);
        self.rejected_error.set(step.norm);
        if let Some(scaling) = &self.scaling {
            let is_shortest = step.length.lt(NEARLY_SHORTEST * self.shortest_step());
            let has_risen = scaling.relax(step, self.time(self.clock.get()), is_shortest);
            self.b.when(has_risen, || self.keep_step_usable());
        }
    }

    /// Takes a step that has passed the error test and ends at the clock `to`, unless it has leapt below zero.
    pub fn accept(&self, to: Expr, step: &dyn Step) {
        let arrival = Arrival { t: self.time(to), direction: self.timeline.direction, y: &step.end_state() };
        let has_leapt = self.dips.has_leapt(&arrival, || step.start_state());
        self.b.branch(has_leapt, || self.retreat(to, step), || self.advance(to, step));
    }

    fn retreat(&self, to: Expr, step: &dyn Step) {
        increment(self.rejected);
        self.step.set(LEAP_CUT * (to - self.clock.get()));
        step.restart(&self.consistent_state(self.time(self.clock.get()), &step.start_state()));
    }

    /// Moves over a step, or up to its first event.
    fn advance(&self, to: Expr, step: &dyn Step) {
        let timeline = &self.timeline;
        increment(self.accepted);
        let point = |clock| (timeline.direction * self.position(clock), step.interpolate(clock));
        let search = self.events.search(timeline, self.clock.get(), to, &self.boundaries.watches, &point);
        self.outputs.write(timeline, |output| output.lt(search.reach), |clock| step.interpolate(clock));
        self.clock.set(search.reach);
        self.halt_if(!search.finite, Status::NotFinite);
        self.pace.iter().for_each(|pace| pace.advance(timeline, search.reach));
        let is_scheduled = match self.doses.is_some() || self.phase.is_some() {
            true => search.reach.ge(self.stop.get()) & self.next_jump().le(timeline.last),
            false => false.into(),
        };
        self.b.branch(search.any | is_scheduled, || self.jump(to, step, &search), || self.go_on(to, step));
    }

    fn go_on(&self, to: Expr, step: &dyn Step) {
        let (timeline, y) = (&self.timeline, step.end_state());
        step.commit();
        if let Some(scaling) = &self.scaling {
            scaling.follow(&y);
            self.keep_step_usable();
        }
        let arrival = Arrival { t: self.time(to), direction: timeline.direction, y: &y };
        self.dips.lift(&arrival, || step.start_state(), |lifted| step.adjust(arrival.t, lifted));
        if self.equations.model.uses_time {
            // A span that nears t = 0 from afar is resolved more finely from there.
            let position = timeline.position(to);
            self.b.when(position.abs().lt(0.5 * to) & to.lt(self.stop.get()), || {
                timeline.start_at(0.0.into());
                self.reread_clock(position);
                self.plan_stop();
            });
        }
    }

    /// Takes the events, the switch and the doses at the present clock, and starts afresh.
    fn jump(&self, to: Expr, step: &dyn Step, search: &Search) {
        let (b, timeline, clock) = (self.b, &self.timeline, search.reach);
        let (t, position, mut y) = (self.time(clock), self.position(clock), step.end_state());
        if self.searches() {
            y.iter_mut().zip(step.interpolate(clock)).for_each(|(y, inside)| *y = clock.lt(to).select(inside, *y));
        }
        self.scaling.iter().for_each(|scaling| scaling.follow(&y));
        let state = b.vars(&y);
        let arrival = Arrival { t, direction: timeline.direction, y: &y };
        let replace = |lifted: &Lifted| set_all(&state, &lifted.y);
        self.dips.lift(&arrival, || step.start_state(), replace);
        let mut y = get_all(&state);
        let standings = self.triggers().map_or(Vec::new(), |triggers| {
            triggers.on_arrival(timeline.direction * position, &self.consistent_state(t, &y).y, &search.fired)
        });
        if !self.events.is_empty() {
            self.record(&self.events.without_triggers(&search.fired), timeline.direction * position, &y);
            self.halt_if(self.events.chatters(timeline, t, &self.consistent_state(t, &y), search), Status::Chatter);
        }
        if !self.boundaries.is_empty() {
            let crossed = self.boundaries.cross(timeline, t, &y, search, &|y| self.consistent_state(t, y).slope);
            self.halt_if(crossed.is_lost, Status::Chatter);
            self.boundaries.release();
            y = crossed.y;
        }
        if !self.events.is_empty() {
            let dose_delays = self.doses.as_ref().map_or(Vec::new(), Doses::latest_delays);
            y = self.events.reset(
                Moment { event: timeline.direction * position, rate: t },
                &y,
                &search.fired,
                &dose_delays,
            );
        }
        let is_at_stop = clock.ge(self.stop.get());
        if let Some(phase) = self.phase.as_ref().filter(|_| self.equations.model.blocks > 1) {
            y = self.carry_sensitivities(phase, &y, is_at_stop & phase.next.get().le(position));
        }
        b.branch(is_at_stop, || timeline.start_at(position), || timeline.restart(clock));
        self.reread_clock(0.0);
        step.restart(&self.start_from(&y, &standings));
    }

    fn carry_sensitivities(&self, phase: &Phase<'_>, y: &[Expr], switches: Condition) -> Vec<Expr> {
        let (n, direction) = (self.equations.n, self.timeline.direction);
        let slope = |position: Var| self.consistent_state(direction * position.get(), y).slope;
        let change = axpy(-1.0, &slope(phase.next), &slope(phase.last)[..n]);
        let carried = self.equations.delayed(y, &change, &phase.delays(direction, y));
        carried.into_iter().zip(y).map(|(new, old)| switches.select(new, old)).collect()
    }

    /// Notes the events that fired at the time `t` in the state `y`, and stops the lane if one of them has no reset.
    fn record(&self, fired: &[Condition], t: Expr, y: &[Expr]) {
        for (event, &fired) in fired.iter().enumerate() {
            self.b.when(fired, || self.record_one(event.into(), t, y));
        }
        self.halt_if(self.events.stops(fired), Status::Success);
    }

    fn record_one(&self, event: Int, t: Expr, y: &[Expr]) {
        let (count, n) = (self.firings.get(), self.equations.n);
        self.b.when(count.lt(PORTS.event_times.length()), || {
            PORTS.event_times.set(count, t);
            if self.equations.model.variant.logs_events {
                PORTS.event_log.set_from(count * (1 + n), &[&[event.to_real()], &y[..n]].concat());
            }
        });
        increment(self.firings);
        self.last_event.set(event);
    }

    /// Ends the lane in the state `y`: its remaining outputs, its status and its statistics.
    pub fn finish(&self, y: &[Expr], factorizations: Int) {
        let (b, timeline, clock) = (self.b, &self.timeline, self.clock.get());
        let unfinished = clock.lt(self.horizon.get());
        let position = (unfinished | self.is_halted()).select(timeline.position(clock), timeline.last);
        self.halt_if(self.is_running(), Status::StepLimit);
        self.halt_if(unfinished & self.rejected_error.get().is_nan(), Status::NotFinite);
        self.halt_if(unfinished, Status::StepTooSmall);
        self.halt_if(!all_finite(y), Status::NotFinite);
        let solved = self.status.get().ne(Status::Inconsistent);
        self.outputs.write(timeline, |output| output.le(clock) & solved, |_| y.to_vec());
        let valid = self.outputs.finish();
        PORTS.end_states.set_from(0, &y[..self.equations.n]);
        PORTS.end_time.set(0, timeline.direction * position);
        let counts = Counts {
            steps: self.accepted.get(),
            rejected_steps: self.rejected.get(),
            factorizations,
            valid_outputs: valid,
            events: self.firings.get(),
            last_event: self.last_event.get(),
            method: self.equations.model.variant.method.position().into(),
        };
        PORTS.counts.set_from(0, &counts.into_array());
        if self.equations.model.variant.hands_on {
            let has_failed =
                [Status::StepLimit, Status::StepTooSmall, Status::NotFinite].map(|why| self.status.get().eq(why));
            let may_be_the_method = self.doubts.map_or(self.attempts(), Var::get).gt(0);
            PORTS.handed_on.set(0, any(has_failed) & may_be_the_method);
        }
        PORTS.status.set(0, b.checked_status(self.status.get()));
    }
}
