//! Noticing that an explicit method's steps are held back by a mode that has died away.

use la_core::program::Condition;
use la_core::program::build::{Builder, Var};

use super::method::{Attempt, Differences, Start};
use crate::lane::algebra::axpy;
use crate::ode::driver::Driver;
use crate::ode::ports::PORTS;
use crate::ode::variant::OdeMethod;

/// A step this many times the fastest mode's time scale is near the edge of stability, which is at 3.5 for
/// Tsit5 and 4.5 for Vern9.
const NEAR_THE_EDGE: f64 = 2.5;
/// At a tight tolerance such a mode holds back shorter steps too. It is then told by being this many
/// times as fast as the solution.
const LEAST_HELD_BACK: f64 = 0.2;
const SEPARATION: f64 = 30.0;
/// A lane is stiff when this many more of its recent steps have looked so than not.
const EVIDENCE: f64 = 8.0;
/// Where Vern9 is not held back, a stiff method costs about this many times as much.
const VERN9_ADVANTAGE: f64 = 3.0;

pub(super) struct StiffnessWatch<'a> {
    b: &'a Builder,
    is_vern9: bool,
    evidence: Var,
    steps: Var,
}

impl<'a> StiffnessWatch<'a> {
    pub fn new(b: &'a Builder, method: OdeMethod) -> Self {
        Self { b, is_vern9: method == OdeMethod::Vern9, evidence: b.var(0.0), steps: b.var(0.0) }
    }

    /// Weighs a step that has passed the error test, and says whether a stiff method should start the lane again.
    pub fn weigh(
        &self,
        driver: &Driver<'_>,
        start: &Start<'_>,
        attempt: &Attempt,
        last_stages: &dyn Fn() -> Differences,
    ) -> Condition {
        self.steps.set(self.steps.get() + 1.0);
        // A stiff method would go over the same ground again, so a lane that is nearly done stays.
        let stiff_steps = PORTS.least_stiff_steps.get() + self.steps.get();
        let has_far_to_go = driver.distance_left().gt(PORTS.stiff_step_cost.get() * stiff_steps * start.h.abs());
        self.b.when(has_far_to_go, || {
            // The square of the step over the time scale on which these differences lie.
            let speed = |Differences { states, slopes }| {
                start.h.powi(2) * start.norm(&slopes, &attempt.y) / start.norm(&states, &attempt.y)
            };
            let fastest = speed(last_stages());
            let is_stiff = self.b.var_bool(fastest.gt(NEAR_THE_EDGE.powi(2)));
            self.b.when(!is_stiff.get() & fastest.gt(LEAST_HELD_BACK.powi(2)), || {
                let (states, slopes) = (axpy(-1.0, start.y, &attempt.y), axpy(-1.0, start.slope, &attempt.slope));
                is_stiff.set(fastest.gt(SEPARATION.powi(2) * speed(Differences { states, slopes })));
            });
            let against = if self.is_vern9 { -VERN9_ADVANTAGE } else { -1.0 };
            self.evidence.set((self.evidence.get() + is_stiff.get().select(1.0, against)).max(0.0));
        });
        if !self.is_vern9 {
            return self.evidence.get().ge(EVIDENCE);
        }
        // A stiff phase may be only the quiet part of an oscillation. So while Vern9 can still reach the end, it
        // goes on until it has lost as much as a stiff method would cost.
        let is_hopeless = driver.distance_left().gt(PORTS.max_steps.get().to_real() * start.h.abs());
        let patience = PORTS.stiff_step_cost.get() * PORTS.least_stiff_steps.get();
        self.evidence.get().ge(is_hopeless.select(EVIDENCE, patience))
    }
}
