//! A lane's three measures of time.
//!
//! | Measure | Is |
//! | --- | --- |
//! | time | the user's `t` |
//! | position | the time, negated for a lane that goes backwards, so that it always rises |
//! | clock | the position less an origin, which is the start or the latest jump |
//!
//! Steps are taken on the clock. So a fast transient can be resolved wherever the span lies.

use la_core::program::Expr;
use la_core::program::build::Var;

use super::equations::Equations;
use crate::lane::SavedState;
use crate::ode::ports::PORTS;

/// A position in two parts, whose sum has twice the precision of one.
#[derive(Clone, Copy)]
struct Origin {
    high: Var,
    low: Var,
}

pub(super) struct Timeline<'a> {
    equations: &'a Equations<'a>,
    /// 1 or −1: the time is the position times this.
    pub direction: Expr,
    /// The positions of the lane's first and last times.
    pub first: Expr,
    pub last: Expr,
    /// `None` if the origin always stays at the first position.
    origin: Option<Origin>,
}

impl<'a> Timeline<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        let (first, last) = (PORTS.times.get(0), PORTS.times.get(PORTS.times.length() - 1));
        let direction = last.lt(first).select(-1.0, 1.0);
        let moves = equations.model.has_jumps() || equations.model.uses_time;
        let origin = moves.then(|| Origin { high: saved.real(0.0), low: saved.real(0.0) });
        Self { equations, direction, first: direction * first, last: direction * last, origin }
    }

    pub fn span(&self) -> Expr {
        self.last - self.first
    }

    /// Makes the clock read zero at this position.
    pub fn start_at(&self, position: Expr) {
        if let Some(origin) = self.origin {
            origin.high.set(position);
            origin.low.set(0.0);
        }
    }

    /// Makes the clock read zero where it now reads `clock`, with no rounding to the nearest time.
    pub fn restart(&self, clock: Expr) {
        if let Some(Origin { high, low }) = self.origin {
            let (old, advance) = (high.get(), low.get() + clock);
            high.set(old + advance);
            low.set(advance - (high.get() - old));
        }
    }

    pub fn clock(&self, position: Expr) -> Expr {
        self.origin.map_or(position - self.first, |origin| (position - origin.high.get()) - origin.low.get())
    }

    pub fn position(&self, clock: Expr) -> Expr {
        self.origin.map_or(self.first + clock, |origin| origin.high.get() + (origin.low.get() + clock))
    }

    /// The distance from the first position.
    pub fn elapsed(&self, clock: Expr) -> Expr {
        clock - self.clock(self.first)
    }

    /// How closely an event can be located near this clock.
    pub fn resolution(&self, clock: Expr) -> Expr {
        let mut size = self.elapsed(clock);
        if self.equations.model.events.iter().chain(&self.equations.model.tests).any(|event| event.root.uses(0)) {
            size = size.max(self.position(clock).abs());
        }
        size * (4.0 * self.equations.epsilon) + self.equations.tiny
    }
}
