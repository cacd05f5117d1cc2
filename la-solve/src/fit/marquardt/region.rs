//! The trust region: how steps are measured, and how long the next may be.

use la_core::program::build::{Int, Var};
use la_core::program::{Condition, Expr};

use super::Setting;
use super::point::Point;
use crate::fit::criteria::SCALE_MEMORY;
use crate::fit::ports::PORTS;
use crate::lane::LocalArray;
use crate::lane::SavedState;

/// Below this gain the region shrinks.
pub(super) const POOR_GAIN: f64 = 0.25;
/// Above this gain it grows.
const GOOD_GAIN: f64 = 0.75;
/// The first careful step changes no nonlinear parameter by much more than this share of itself.
const CAREFUL_OPENING: f64 = 0.7;
/// A parameter that passes through 0 still counts as this share of its start, or of 1 if that was 0.
const LEAST_SIZE: f64 = 0.3;
/// A step has thrown a parameter if its column and its effect both grew by this factor.
const THROWN: f64 = 30.0;

pub(super) struct Region<'b> {
    setting: Setting<'b>,
    /// What a step of each parameter is multiplied by to measure it.
    pub scale: LocalArray,
    pub radius: Var,
}

impl<'b> Region<'b> {
    pub fn new(setting: Setting<'b>, saved: &mut SavedState<'b>) -> Self {
        Self { setting, scale: saved.array(setting.unroller.zeros()), radius: saved.real(0.0) }
    }

    /// Follows a step with this gain and scaled length, which raised the cost by `rise`.
    pub fn resize(&self, gain: Expr, step_length: Expr, slope: Expr, rise: Expr) {
        // The minimum of the parabola through the two costs, with the known slope at the first.
        let vertex = slope / (2.0 * slope + rise);
        let share = rise.le(0.0).select(0.5, vertex.gt(0.1).select(vertex.min(0.5), 0.1));
        let radius = self.radius.get();
        let kept = gain.gt(GOOD_GAIN).select(radius.max(2.0 * step_length), radius);
        self.radius.set(gain.gt(POOR_GAIN).select(kept, share * step_length));
    }

    /// Measures steps from `point` by the lengths of its columns. `afresh` forgets the past.
    pub fn centre_plainly(&self, point: &Point<'b>, columns: &LocalArray, afresh: Condition) {
        let (unroller, remaining) = (self.setting.unroller, point.remaining.get());
        let memory = afresh.select(0.0, SCALE_MEMORY);
        unroller.fill(&self.scale, |j| columns.get(j).max(memory * self.scale.get(j)));
        // The first step may be as long as the start itself, unless that is next to nothing.
        let size = unroller.sum(|j| (columns.get(j) * point.parameters.get(j)).powi(2)).sqrt();
        let opening = size.eq(0.0).select(remaining, size.max(0.01 * remaining));
        self.radius.set(afresh.select(opening, self.radius.get()));
    }

    /// Leaves the linear parameters free to follow the others, which makes a step that of variable
    /// projection. Changing another by its own size counts for as much as the residuals, however
    /// short its column is, so that a parameter with little effect cannot leap.
    pub fn centre_carefully(&self, point: &Point<'b>, columns: &LocalArray, afresh: Condition) {
        let (Setting { unroller, model, .. }, start) = (self.setting, PORTS.start_again);
        let size = |j: Int| {
            let at_start = start.get(j).eq(0.0).select(1.0, start.get(j).abs());
            point.parameters.get(j).abs().max(LEAST_SIZE * at_start)
        };
        let (memory, residuals) = (afresh.select(0.0, SCALE_MEMORY), point.cost.get().sqrt());
        let least = unroller.b.var(f64::INFINITY);
        unroller.each(0, unroller.size, |j| {
            let scale = columns.get(j).max(residuals / size(j)).max(memory * self.scale.get(j));
            self.scale.set(j, model.is_linear(j).select(0.0, scale));
            least.set(model.is_linear(j).select(least.get(), least.get().min(scale * size(j))));
        });
        self.radius.set(afresh.select(CAREFUL_OPENING * least.get(), self.radius.get()));
    }

    /// Whether a `suspected` step was short only because some column was next to nothing where it began.
    ///
    /// The angle of a round spot has a column of rounding errors. A step can turn it 10¹⁵ times and
    /// still lower the cost through the other parameters, and no later step could then adjust it.
    pub fn has_thrown(
        &self,
        suspected: Condition,
        from: &Point<'b>,
        to: &Point<'b>,
        columns: &LocalArray,
    ) -> Condition {
        let (unroller, thrown) = (self.setting.unroller, self.setting.unroller.b.var_bool(false));
        let has_grown = |j: Int| columns.get(j).gt(THROWN * self.scale.get(j));
        unroller.b.when(suspected & unroller.any(has_grown), || {
            let growth = |j: Int| to.parameters.get(j).abs() - 2.0 * from.parameters.get(j).abs();
            let limit = THROWN * from.cost.get().sqrt();
            thrown.set(unroller.any(|j| has_grown(j) & (columns.get(j) * growth(j)).gt(limit)));
        });
        thrown.get()
    }
}
