//! Finding the next switch of a rate or an event function, so that a step ends there.

use la_core::program::build::Var;
use la_core::program::{Condition, Expr};

use super::equations::Equations;
use super::pace::LOOKS;
use super::timeline::Timeline;
use crate::lane::SavedState;
use crate::lane::algebra::{any, entry};
use crate::ode::model::{Signals, seed};

/// Enough to halve a look's length down to the square of the rounding unit.
const BISECTIONS: i32 = 110;

/// A lane's present phase.
pub(super) struct Phase<'a> {
    equations: &'a Equations<'a>,
    signals: &'a Signals,
    /// The last position in the phase, and the first one after it. Both are infinite in the last phase.
    pub last: Var,
    pub next: Var,
}

impl<'a> Phase<'a> {
    pub fn new(equations: &'a Equations<'a>, signals: &'a Signals, saved: &mut SavedState<'_>) -> Self {
        Self { equations, signals, last: saved.real(0.0), next: saved.real(0.0) }
    }

    /// Whether a jump of the states can move a switch.
    pub fn follows_states(&self) -> bool {
        (1..=self.equations.n).any(|argument| self.signals.levels.uses(argument))
    }

    fn arguments(&self, t: Expr, y: &[Expr]) -> Vec<Expr> {
        [&[t], &y[..self.equations.n], &self.equations.parameters].concat()
    }

    /// Whether each signal differs between two times. Two NaNs do not differ.
    fn changes(&self, from: Expr, to: Expr, y: &[Expr]) -> Vec<Condition> {
        let levels = |t| self.signals.levels.call(&self.arguments(t, y));
        levels(from).into_iter().zip(levels(to)).map(|(a, b)| a.ne(b) & !(a.is_nan() & b.is_nan())).collect()
    }

    /// Finds the end of the phase that the position `from` is in: by looking ahead, then by bisection.
    pub fn enter(&self, timeline: &Timeline<'_>, from: Expr, y: &[Expr]) {
        let (b, epsilon) = (self.equations.b, self.equations.epsilon);
        let (low, high) = (b.var(from), b.var(f64::INFINITY));
        let is_bracketed = || high.get().lt(f64::INFINITY);
        let middle = || low.get() + 0.5 * (high.get() - low.get());
        let is_open = || {
            let can_halve = low.get().lt(middle()) & middle().lt(high.get());
            let is_wide = (high.get() - low.get()).gt(epsilon * epsilon * timeline.span());
            (!is_bracketed() & low.get().lt(timeline.last)) | (can_halve & is_wide)
        };
        b.repeat_while(2 * LOOKS + BISECTIONS, is_open, |_| {
            let ahead = (low.get() + timeline.span() / f64::from(LOOKS)).min(timeline.last);
            let probe = is_bracketed().select(middle(), ahead);
            let has_changed = any(self.changes(timeline.direction * from, timeline.direction * probe, y));
            low.set(has_changed.select(low.get(), probe));
            high.set(has_changed.select(probe, high.get()));
        });
        self.last.set(is_bracketed().select(low.get(), f64::INFINITY));
        self.next.set(high.get());
    }

    /// The derivative of the time of the next switch by each parameter.
    pub fn delays(&self, direction: Expr, y: &[Expr]) -> Vec<Expr> {
        let (before, after) = (direction * self.last.get(), direction * self.next.get());
        let chosen = &self.equations.model.variant.sensitivities;
        let count = chosen.len();
        // Column `count` is the derivative by the time.
        let (_, gradients) = self.signals.causes.chain(&self.arguments(before, y), |k| match k {
            0 => vec![(count, 1.0.into())],
            _ => seed(chosen, y, k),
        });
        // Where one signal's switch makes others change, it comes before them.
        let mut delays = vec![Expr::from(0.0); count];
        for (gradient, has_changed) in gradients.iter().zip(self.changes(before, after, y)).rev() {
            let Some(speed) = entry(gradient, count) else { continue };
            for (j, delay) in delays.iter_mut().enumerate() {
                let own = entry(gradient, j).map_or(0.0.into(), |shift| -shift / speed);
                *delay = (has_changed & own.is_finite()).select(own, *delay);
            }
        }
        delays
    }
}
