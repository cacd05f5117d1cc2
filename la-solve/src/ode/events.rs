//! Finding the first event of a step, and watching for the next after a jump.

use la_core::program::build::{Int, Var};
use la_core::program::{Condition, Expr, Function};

use super::equations::{Equations, Origin, all_finite, moved};
use super::memory::Memory;
use super::plan::with_derivatives;
use super::system::{Crossing, Event};

/// Each step is searched in this many parts, so a root and its return can share a step.
const PARTS: i32 = 4;
const SEARCH_ROUNDS: i32 = 200;
/// An event that fires again within this many rounding errors of the time is chattering.
const CHATTER: f64 = 256.0;

/// What a lane knows of one event.
///
/// The function has crossed once `side·g < margin`. Normally `side` is the sign of `g` and
/// `margin` is tiny, so reaching zero counts. On the surface, as after the event's own reset, the
/// sign of `g` is rounding noise. Then `side` is the way that `g` is heading, and `margin` is
/// minus the noise, until `g` has left it.
struct Watch<'a> {
    event: &'a Event,
    value: Var,
    side: Var,
    margin: Var,
    last_firing: Var,
}

pub(super) struct Events<'a> {
    equations: &'a Equations<'a>,
    watches: Vec<Watch<'a>>,
}

/// The result of searching a step.
pub(super) struct Search {
    /// The clock just past the first root, or at the step's end.
    pub reach: Expr,
    pub fired: Vec<Condition>,
    pub any: Condition,
    pub finite: Condition,
}

fn sign(x: Expr) -> Expr {
    x.gt(0.0).select(1.0, x.lt(0.0).select(-1.0, 0.0))
}

fn any(conditions: impl IntoIterator<Item = Condition>) -> Condition {
    conditions.into_iter().fold(false.into(), |any, condition| any | condition)
}

impl Watch<'_> {
    fn fires_at(&self, g: Expr) -> Condition {
        let side = self.side.get();
        let wanted = match self.event.crossing {
            Crossing::Any => true.into(),
            Crossing::Rising => side.lt(0.0),
            Crossing::Falling => side.gt(0.0),
        };
        wanted & (side * g).lt(self.margin.get())
    }

    /// Moves on to a point that the event has not fired before.
    fn pass(&self, g: Expr, tiny: Expr) {
        let clear = g.abs().gt(-self.margin.get());
        self.value.set(g);
        self.side.set(clear.select(sign(g), self.side.get()));
        self.margin.set(clear.select(g.eq(0.0).select(0.0, tiny), self.margin.get()));
    }
}

impl<'a> Events<'a> {
    pub fn new(equations: &'a Equations<'a>, memory: &Memory<'_>) -> Self {
        let watch = |event| {
            let [value, side, margin, last_firing] = std::array::from_fn(|_| memory.real());
            Watch { event, value, side, margin, last_firing }
        };
        Self { equations, watches: equations.model.ode.events.iter().map(watch).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.watches.is_empty()
    }

    pub fn begin(&self) {
        for watch in &self.watches {
            watch.last_firing.set(f64::NEG_INFINITY);
            watch.margin.set(self.equations.tiny);
        }
    }

    /// How closely a root can be located near this time.
    fn resolution(&self, clock: Expr) -> Expr {
        clock.abs() * (4.0 * self.equations.epsilon) + self.equations.tiny
    }

    /// Starts watching from a new state, which is no crossing in itself.
    pub fn arm(&self, t: Expr, direction: Expr, origin: &Origin) {
        for watch in &self.watches {
            let (g, speed) = self.equations.along(&watch.event.root, t, &origin.y, &origin.slope);
            let (g, speed) = (g[0], speed[0] * direction);
            let noise = 16.0 * speed.abs() * self.resolution(t) - watch.margin.get();
            let on_surface = g.eq(0.0) | (watch.margin.get().le(0.0) & g.abs().le(noise));
            watch.value.set(g);
            watch.side.set(sign(on_surface.select(speed, g)));
            watch.margin.set(on_surface.select(-g.abs(), self.equations.tiny));
        }
    }

    /// Searches a step from the clock `from` to `to`. `point` gives the time and state at a clock.
    pub fn search(&self, from: Expr, to: Expr, point: &dyn Fn(Expr) -> (Expr, Vec<Expr>)) -> Search {
        if self.is_empty() {
            return Search { reach: to, fired: Vec::new(), any: false.into(), finite: true.into() };
        }
        let (b, equations) = (self.equations.b, self.equations);
        let (low, high) = (b.var(from), b.var(to));
        let beyond = b.vars(&vec![0.0.into(); self.watches.len()]);
        let (found, finite) = (b.var_bool(false), b.var_bool(true));
        // Moves one end of the bracket to `clock`, and says whether it was the far end.
        let probe = |clock: Expr| {
            let (t, y) = point(clock);
            let arguments = equations.arguments(t, &y[..equations.n]);
            let values: Vec<_> = self.watches.iter().map(|watch| watch.event.root.call(&arguments)[0]).collect();
            finite.set(finite.get() & all_finite(&values));
            let fires = any(self.watches.iter().zip(&values).map(|(watch, &g)| watch.fires_at(g)));
            b.when(fires, || {
                high.set(clock);
                beyond.iter().zip(&values).for_each(|(var, g)| var.set(g));
            });
            b.when(!fires, || {
                low.set(clock);
                self.watches.iter().zip(&values).for_each(|(watch, &g)| watch.pass(g, equations.tiny));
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
        // The Illinois method: false position, with less weight on an end that stays put.
        let (bias, was_far) = (b.var(1.0), b.var_bool(true));
        let open = || found.get() & (high.get() - low.get()).gt(self.resolution(high.get()));
        b.repeat_while(SEARCH_ROUNDS, open, |round| {
            let estimates = self.watches.iter().zip(&beyond).map(|(watch, beyond)| {
                let (near, far) = (watch.value.get().abs() * bias.get(), beyond.get().abs());
                let fraction = watch.margin.get().gt(0.0).select(near / (near + far), 0.5);
                watch.fires_at(beyond.get()).select(fraction, 1.0)
            });
            let fraction = estimates.reduce(Expr::min).unwrap_or(0.5.into());
            let bisect = (round - round / 4 * 4).eq(3) | fraction.is_nan();
            let (start, end, gap) = (low.get(), high.get(), 0.5 * self.resolution(high.get()));
            let clock = start + (end - start) * bisect.select(0.5, fraction);
            let is_far = probe(clock.clamp(start + gap, end - gap));
            let repeated = (is_far & was_far.get()) | (!is_far & !was_far.get());
            bias.set(repeated.select(bias.get() * is_far.select(0.5, 2.0), 1.0));
            was_far.set(is_far);
        });
        let fires = |(watch, g): (&Watch<'_>, &Var)| found.get() & watch.fires_at(g.get());
        let fired: Vec<_> = self.watches.iter().zip(&beyond).map(fires).collect();
        for ((watch, &fired), g) in self.watches.iter().zip(&fired).zip(&beyond) {
            watch.margin.set(fired.select(-g.get().abs(), watch.margin.get()));
        }
        Search { reach: high.get(), fired, any: found.get(), finite: finite.get() }
    }

    /// Notes the firings at `clock`, and says whether one repeats too finely to follow: either the
    /// time cannot tell it from the last, or the equations say that its function is heading the other
    /// way, so that the whole excursion lies within the solution's error.
    pub fn chatters(&self, clock: Expr, direction: Expr, arrival: &Origin, fired: &[Condition]) -> Condition {
        any(self.watches.iter().zip(fired).map(|(watch, &fired)| {
            let last = watch.last_firing.get();
            watch.last_firing.set(fired.select(clock, last));
            let speed = self.equations.along(&watch.event.root, direction * clock, &arrival.y, &arrival.slope).1[0];
            let spurious = last.is_finite() & (watch.side.get() * direction * speed).gt(0.0);
            fired & (spurious | (clock - last).le(CHATTER * self.resolution(clock)))
        }))
    }

    /// Whether an event without a reset has fired.
    pub fn stops(&self, fired: &[Condition]) -> Condition {
        any(self.watches.iter().zip(fired).filter(|(watch, _)| watch.event.reset.is_none()).map(|(_, &fired)| fired))
    }

    /// The state after the resets. Each reads the old state, and changes only what it sets.
    pub fn reset(&self, t: Expr, old: &[Expr], fired: &[Condition]) -> Vec<Expr> {
        let mut state = old.to_vec();
        for (watch, &fired) in self.watches.iter().zip(fired) {
            let Some(reset) = &watch.event.reset else { continue };
            let new = match self.equations.model.blocks {
                1 => reset.call(&self.equations.arguments(t, old)),
                _ => self.reset_with_sensitivities(&watch.event.root, reset, t, old),
            };
            for ((value, new), &old) in state.iter_mut().zip(new).zip(old) {
                *value = (fired & new.ne(old)).select(new, *value);
            }
        }
        state
    }

    /// The time of the event moves with the parameters. So the sensitivities follow the old
    /// trajectory over that delay, pass through the reset, and follow the new one back.
    fn reset_with_sensitivities(&self, root: &Function, reset: &Function, t: Expr, y: &[Expr]) -> Vec<Expr> {
        let (equations, n) = (self.equations, self.equations.n);
        let rate = |y: &[Expr]| equations.model.ode.rate.call(&equations.arguments(t, &y[..n]));
        let speed = equations.along(root, t, y, &rate(y)).1[0];
        let shifts = with_derivatives(root, (t, &[]), y, &equations.parameters);
        let delays: Vec<Expr> = shifts[1..].iter().map(|&shift| -shift / speed).collect();
        let follow = |y: &[Expr], way: f64| -> Vec<Expr> {
            let blocks = y[n..].chunks(n).zip(&delays);
            let followed = blocks.flat_map(|(block, &delay)| moved(block, way * delay, &rate(y)));
            y[..n].iter().copied().chain(followed).collect()
        };
        follow(&with_derivatives(reset, (t, &delays), &follow(y, 1.0), &equations.parameters), -1.0)
    }
}
