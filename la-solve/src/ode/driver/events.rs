//! Finding the first event of a step, and watching for the next after a jump.

use la_core::program::build::{Int, Var};
use la_core::program::{Condition, Expr, Function};

use super::equations::{ConsistentState, Equations};
use super::timeline::Timeline;
use super::watch::{Watch, sign};
use crate::lane::SavedState;
use crate::lane::algebra::{all_finite, any, axpy};
use crate::ode::system::Crossing;

/// Each step is searched in this many parts, so a root and its return can share a step.
const PARTS: i32 = 4;
const SEARCH_ROUNDS: i32 = 200;
/// An event that fires again within this many rounding errors of the time is chattering.
const CHATTER: f64 = 256.0;
/// A function has jumped if, just past its root, it still has this share of its range over the first bracket.
const JUMP: f64 = 1e-3;

pub(super) struct Events<'a> {
    equations: &'a Equations<'a>,
    pub watches: Vec<Watch<'a>>,
}

/// The result of searching a step.
pub(super) struct Search {
    /// The clock just past the first root, or at the step's end.
    pub reach: Expr,
    /// For each event.
    pub fired: Vec<Condition>,
    /// Whether each one's function went through zero, rather than jumping over it.
    is_continuous: Vec<Condition>,
    /// For each test of a state.
    pub changes: Vec<Change>,
    pub any: Condition,
    pub finite: Condition,
}

/// What a search has found of a test.
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub has_changed: Condition,
    /// Whether its function went through zero.
    pub is_continuous: Condition,
    /// The size of that function just past its root.
    pub overshoot: Expr,
}

/// When events fire.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub event: Expr,
    /// The time for the rate that led there, which is just before if the rate switches at the event.
    pub rate: Expr,
}

impl<'a> Events<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        Self { equations, watches: equations.model.events.iter().map(|event| Watch::new(event, saved)).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn begin(&self) {
        self.watches.iter().for_each(|watch| watch.begin(self.equations.tiny));
    }

    /// Whether each event is a timed one whose function reaches zero at the first time.
    pub fn due_at_start(&self, timeline: &Timeline<'_>, y: &[Expr]) -> Vec<Condition> {
        let equations = self.equations;
        let earlier = timeline.first - 4.0 * equations.epsilon * (timeline.first.abs() + timeline.span());
        let is_due = |watch: &Watch<'_>| {
            let arguments = |position: Expr| equations.arguments(timeline.direction * position, &y[..equations.n]);
            let [before, now] =
                [earlier, timeline.first].map(|position| watch.event.root.call(&arguments(position))[0]);
            let (rises, falls) = (before.lt(0.0) & now.ge(0.0), before.gt(0.0) & now.le(0.0));
            match watch.event.crossing {
                _ if !watch.event.is_timed || watch.event.trigger.is_some() => false.into(),
                Crossing::Any => rises | falls,
                Crossing::Rising | Crossing::RisingOrDosed => rises,
                Crossing::Falling => falls,
            }
        };
        self.watches.iter().map(is_due).collect()
    }

    /// Starts watching from a new state, which is no crossing in itself.
    pub fn arm(&self, timeline: &Timeline<'_>, fresh: &ConsistentState) {
        let t = timeline.direction * timeline.position(0.0.into());
        for watch in &self.watches {
            let (g, speed) = self.equations.along(&watch.event.root, t, &fresh.y, &fresh.slope);
            let (g, speed) = (g[0], speed[0] * timeline.direction);
            let noise = 16.0 * speed.abs() * timeline.resolution(0.0.into()) - watch.margin.get();
            let on_surface = g.eq(0.0) | (watch.margin.get().le(0.0) & g.abs().le(noise));
            if watch.event.trigger.is_some() {
                watch.arm_trigger(g, speed, on_surface, self.equations.tiny);
                continue;
            }
            let heading = match watch.event.is_passive() {
                true => (watch.side.get().eq(0.0) & watch.last_firing.get().is_finite()).select(0.0, speed),
                false => speed,
            };
            watch.value.set(g);
            watch.side.set(sign(on_surface.select(heading, g)));
            watch.margin.set(on_surface.select(-g.abs(), self.equations.tiny));
        }
    }

    /// After `arm`, puts the events that doses have taken across back on their near side, so that the next search finds them at once.
    pub fn notice_doses(&self, t: Expr, before: &[Expr], after: &[Expr]) {
        let equations = self.equations;
        for (watch, is_dosed) in self.watches.iter().filter_map(|watch| Some((watch, watch.is_dosed?))) {
            let [was, is] =
                [before, after].map(|y| watch.event.root.call(&equations.arguments(t, &y[..equations.n]))[0]);
            let has_crossed = was.le(0.0) & is.gt(0.0);
            is_dosed.set(has_crossed);
            watch.value.set(has_crossed.select(0.0, watch.value.get()));
            watch.side.set(has_crossed.select(-1.0, watch.side.get()));
            watch.margin.set(has_crossed.select(equations.tiny, watch.margin.get()));
        }
    }

    /// Searches a step from the clock `from` to `to`, for the events and the `tests`. `point` gives the time and state at a clock.
    pub fn search(
        &self,
        timeline: &Timeline<'_>,
        from: Expr,
        to: Expr,
        tests: &[Watch<'_>],
        point: &dyn Fn(Expr) -> (Expr, Vec<Expr>),
    ) -> Search {
        let watches: Vec<_> = self.watches.iter().chain(tests).collect();
        if watches.is_empty() {
            let (fired, is_continuous, changes) = Default::default();
            return Search { reach: to, fired, is_continuous, changes, any: false.into(), finite: true.into() };
        }
        let (b, equations) = (self.equations.b, self.equations);
        let (low, high) = (b.var(from), b.var(to));
        let beyond = b.vars(&vec![0.0.into(); watches.len()]);
        let (found, finite) = (b.var_bool(false), b.var_bool(true));
        // Moves one end of the bracket to `clock`, and says whether it was the far end.
        let probe = |clock: Expr| {
            let (t, y) = point(clock);
            let arguments = equations.arguments(t, &y[..equations.n]);
            let values: Vec<_> = watches.iter().map(|watch| watch.event.root.call(&arguments)[0]).collect();
            finite.set(finite.get() & all_finite(&values));
            let fires = any(watches.iter().zip(&values).map(|(watch, &g)| watch.fires_at(g)));
            b.when(fires, || {
                high.set(clock);
                beyond.iter().zip(&values).for_each(|(var, g)| var.set(g));
            });
            b.when(!fires, || {
                low.set(clock);
                watches.iter().zip(&values).for_each(|(watch, &g)| watch.pass(g, equations.tiny));
            });
            fires
        };
        b.repeat_while(
            PARTS,
            || !found.get(),
            |part| {
                let left = (Int::from(PARTS - 1) - part).to_real();
                found.set(probe(to - (to - from) * left * (1.0 / f64::from(PARTS))));
            },
        );
        let range = |(watch, beyond): (&&Watch<'_>, &Var)| watch.value.get().abs() + beyond.get().abs();
        let ranges: Vec<_> = watches.iter().zip(&beyond).map(range).collect();
        // The Illinois method: false position, with less weight on an end that stays put.
        let (bias, was_far) = (b.var(1.0), b.var_bool(true));
        let open = || found.get() & (high.get() - low.get()).gt(timeline.resolution(high.get()));
        b.repeat_while(SEARCH_ROUNDS, open, |round| {
            let estimates = watches.iter().zip(&beyond).map(|(watch, beyond)| {
                let (near, far) = (watch.value.get().abs() * bias.get(), beyond.get().abs());
                let fraction = watch.margin.get().gt(0.0).select(near / (near + far), 0.5);
                watch.fires_at(beyond.get()).select(fraction, 1.0)
            });
            let fraction = estimates.reduce(Expr::min).unwrap_or(0.5.into());
            let bisect = (round % 4).eq(3) | fraction.is_nan();
            let (start, end, gap) = (low.get(), high.get(), 0.5 * timeline.resolution(high.get()));
            let clock = start + (end - start) * bisect.select(0.5, fraction);
            let is_far = probe(clock.clamp(start + gap, end - gap));
            let repeated = (is_far & was_far.get()) | (!is_far & !was_far.get());
            bias.set(repeated.select(bias.get() * is_far.select(0.5, 2.0), 1.0));
            was_far.set(is_far);
        });
        let fires = |(watch, g): (&&Watch<'_>, &Var)| found.get() & watch.fires_at(g.get());
        let mut fired: Vec<_> = watches.iter().zip(&beyond).map(fires).collect();
        let mut is_continuous: Vec<_> =
            beyond.iter().zip(ranges).map(|(g, range)| g.get().abs().le(JUMP * range)).collect();
        let change = |k: usize| Change {
            has_changed: fired[k],
            is_continuous: is_continuous[k],
            overshoot: beyond[k].get().abs(),
        };
        let changes = (self.watches.len()..watches.len()).map(change).collect();
        fired.truncate(self.watches.len());
        is_continuous.truncate(self.watches.len());
        for (k, watch) in self.watches.iter().enumerate() {
            let noise = is_continuous[k].select(beyond[k].get().abs(), 0.0);
            watch.margin.set(fired[k].select(-noise, watch.margin.get()));
            watch.is_dosed.iter().for_each(|is_dosed| is_dosed.set(is_dosed.get() & fired[k] & !is_continuous[k]));
        }
        // A timed event ends its step, and must not be found a rounding error before that.
        let reach = (to - high.get()).le(timeline.resolution(to)).select(to, high.get());
        Search { reach, fired, is_continuous, changes, any: found.get(), finite: finite.get() }
    }

    /// Notes the firings of a search, and says whether one repeats too finely to follow: either the
    /// time cannot tell it from the last, or the equations say that its function is heading the other
    /// way, so that the whole excursion lies within the solution's error.
    ///
    /// A passive event never chatters. After such a firing it has no side, until its function has left zero.
    pub fn chatters(&self, timeline: &Timeline<'_>, t: Expr, arrival: &ConsistentState, search: &Search) -> Condition {
        let elapsed = timeline.elapsed(search.reach);
        any(self.watches.iter().enumerate().map(|(k, watch)| {
            let last = watch.last_firing.get();
            watch.last_firing.set(search.fired[k].select(elapsed, last));
            let speed = self.equations.along(&watch.event.root, t, &arrival.y, &arrival.slope).1[0];
            let is_leaving = (watch.side.get() * timeline.direction * speed).gt(0.0);
            if watch.event.is_passive() {
                watch.side.set((search.fired[k] & is_leaving).select(0.0, watch.side.get()));
                return false.into();
            }
            let is_spurious = last.is_finite() & search.is_continuous[k] & is_leaving & !watch.event.is_timed;
            search.fired[k] & (is_spurious | (elapsed - last).le(CHATTER * timeline.resolution(search.reach)))
        }))
    }

    /// Leaves out the events that [take turns](super::triggers), and the parts of tests.
    pub fn without_triggers(&self, fired: &[Condition]) -> Vec<Condition> {
        let is_plain = |watch: &Watch<'_>| watch.event.trigger.is_none() && !watch.event.is_part;
        let own = |(watch, &fired)| if is_plain(watch) { fired } else { false.into() };
        self.watches.iter().zip(fired).map(own).collect()
    }

    /// Whether an event without a reset has fired.
    pub fn stops(&self, fired: &[Condition]) -> Condition {
        any(self.watches.iter().zip(fired).filter(|(watch, _)| watch.event.reset.is_none()).map(|(_, &fired)| fired))
    }

    /// The state after the resets. Each reads the old state, and changes only what it sets.
    /// `dose_delays` are the derivatives of the latest dose's time, or none if that does not move.
    pub fn reset(&self, moment: Moment, old: &[Expr], fired: &[Condition], dose_delays: &[Expr]) -> Vec<Expr> {
        let mut state = old.to_vec();
        for (watch, &fired) in self.watches.iter().zip(fired) {
            let (Some(reset), None) = (&watch.event.reset, &watch.event.trigger) else { continue };
            let new = match self.equations.model.blocks {
                1 => reset.call(&self.equations.arguments(moment.event, old)),
                _ => self.reset_with_sensitivities(watch, reset, moment, old, dose_delays),
            };
            for ((value, new), &old) in state.iter_mut().zip(new).zip(old) {
                *value = (fired & new.ne(old)).select(new, *value);
            }
        }
        state
    }

    /// The time of the event moves with the parameters. So the sensitivities follow the old
    /// trajectory over that delay, pass through the reset, and follow the new one back.
    fn reset_with_sensitivities(
        &self,
        watch: &Watch<'_>,
        reset: &Function,
        moment: Moment,
        y: &[Expr],
        dose_delays: &[Expr],
    ) -> Vec<Expr> {
        let (equations, n, t, root) = (self.equations, self.equations.n, moment.event, &watch.event.root);
        let rate = |y: &[Expr]| equations.state_rate(moment.rate, y);
        let speed = equations.along(root, t, y, &rate(y)).1[0];
        let shifts = equations.with_derivatives(root, t, &[], y);
        let delay = |(j, &shift): (usize, &Expr)| match watch.is_dosed {
            Some(is_dosed) => is_dosed.get().select(dose_delays.get(j).copied().unwrap_or(0.0.into()), -shift / speed),
            None => -shift / speed,
        };
        let delays: Vec<Expr> = shifts[1..].iter().enumerate().map(delay).collect();
        let follow = |y: &[Expr], way: f64| -> Vec<Expr> {
            let blocks = y[n..].chunks(n).zip(&delays);
            let followed = blocks.flat_map(|(block, &delay)| axpy(way * delay, &rate(y), block));
            y[..n].iter().copied().chain(followed).collect()
        };
        follow(&equations.with_derivatives(reset, t, &delays, &follow(y, 1.0)), -1.0)
    }
}
