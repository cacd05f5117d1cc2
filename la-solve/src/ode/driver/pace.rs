//! The longest step. Error control sees only what a step samples, so a rate that depends on the
//! time, and an event function, must be looked at often enough whatever the error is.

use la_core::program::Expr;
use la_core::program::build::{Int, Var};

use super::equations::Equations;
use super::timeline::Timeline;
use crate::lane::SavedState;
use crate::ode::ports::PORTS;

/// The fewest looks over the whole span.
pub(super) const LOOKS: i32 = 100;

/// The most that a step may turn a sine of the time by, in radians. No small multiple of it is near a whole turn.
const LARGEST_TURN: f64 = 0.37;
/// The most looks that such sines may ask for. A faster one may well have no effect.
const MOST_LOOKS: f64 = 20_000.0;

/// Keeps a lane from passing over a hundredth of its span, an interval between two outputs, or much of a period.
pub(super) struct Pace<'a> {
    equations: &'a Equations<'a>,
    /// The first time that lies ahead, and its position.
    ahead: Var<Int>,
    ahead_position: Var,
    /// The middle of the interval that starts there.
    limit: Var,
}

impl<'a> Pace<'a> {
    pub fn new(equations: &'a Equations<'a>, saved: &mut SavedState<'_>) -> Self {
        Self { equations, ahead: saved.int(0), ahead_position: saved.real(0.0), limit: saved.real(0.0) }
    }

    pub fn begin(&self, timeline: &Timeline<'_>) {
        self.ahead_position.set(timeline.first);
        self.advance(timeline, 0.0.into());
    }

    /// Notes that the lane has reached this clock.
    pub fn advance(&self, timeline: &Timeline<'_>, clock: Expr) {
        let last = PORTS.times.length() - 1;
        let position = |index: Int| timeline.direction * PORTS.times.get(index.min(last));
        let is_passed = || timeline.clock(self.ahead_position.get()).le(clock) & self.ahead.get().lt(last);
        self.equations.b.repeat_while(last, is_passed, |_| {
            self.ahead.set(self.ahead.get() + 1);
            let (start, end) = (position(self.ahead.get()), position(self.ahead.get() + 1));
            self.ahead_position.set(start);
            self.limit.set(start + 0.5 * (end - start));
        });
    }

    /// The longest step from this clock.
    pub fn longest(&self, timeline: &Timeline<'_>, clock: Expr) -> Expr {
        let longest = (timeline.clock(self.limit.get()) - clock).min(timeline.span() / f64::from(LOOKS));
        let Some(speed) = &self.equations.model.angular_speed else { return longest };
        let t = timeline.direction * timeline.position(clock);
        let turning = LARGEST_TURN / speed.call(&[&[t], self.equations.parameters.as_slice()].concat())[0];
        turning.lt(longest).select(turning.max(timeline.span() / MOST_LOOKS).min(longest), longest)
    }
}
