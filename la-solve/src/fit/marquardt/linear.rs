//! Solving for the parameters that enter linearly, while the others stay where they are.

use la_core::program::Condition;
use la_core::program::build::{Int, Var};

use super::Setting;
use super::point::Point;
use crate::fit::triangle::Triangle;
use crate::lane::LocalArray;

/// A start is far off if solving changes a linear parameter by more than this share of itself.
const FAR_OFF: f64 = 0.6;

/// A point with its linear parameters solved for.
pub(super) struct LinearSolution<'b> {
    setting: Setting<'b>,
    pub parameters: LocalArray,
    /// The fall in cost, which is exact for least squares. It is 0 until a careful descent sets it.
    pub fall: Var,
}

impl<'b> LinearSolution<'b> {
    /// Solves where `wanted` holds and the model is separable. Elsewhere the point stays as it is.
    pub fn of(setting: Setting<'b>, point: &Point<'b>, wanted: Condition) -> Self {
        let unroller = setting.unroller;
        let solution =
            Self { setting, parameters: unroller.vector(|j| point.parameters.get(j)), fall: unroller.b.var(0.0) };
        if setting.model.is_separable() {
            unroller.b.when(wanted, || solution.solve(point));
        }
        solution
    }

    /// Moves towards the solution until a parameter meets a bound, holds that one, and goes on with
    /// the rest. Every move lowers the cost, which cutting the solution off at the bounds need not.
    fn solve(&self, point: &Point<'b>) {
        let Setting { unroller, bounds, model, .. } = self.setting;
        let (b, at) = (unroller.b, &self.parameters);
        let each_linear =
            |body: &dyn Fn(Int)| unroller.each(0, unroller.size, |j| b.when(model.is_linear(j), || body(j)));
        let triangle = Triangle::new(unroller);
        triangle.copy_from(&point.triangle);
        unroller.each(0, unroller.size, |j| b.when(!model.is_linear(j), || triangle.remove_column(j)));

        let (step, reaches, share) = (unroller.array(unroller.size), unroller.array(unroller.size), b.var(0.0));
        let is_blocked = || share.get().lt(1.0);
        b.repeat_while(unroller.size, is_blocked, |_| {
            triangle.solve(&step);
            share.set(1.0);
            each_linear(&|j| {
                let (wanted, here) = (at.get(j) + step.get(j), at.get(j));
                let allowed = bounds.clamp(j, wanted);
                reaches.set(j, allowed.eq(wanted).select(1.0, (allowed - here) / step.get(j)));
                share.set(share.get().min(reaches.get(j)));
            });
            each_linear(&|j| {
                // The whole step, cut off, puts the parameter that blocks exactly on its bound.
                let taken = reaches.get(j).le(share.get()).select(1.0, share.get());
                at.set(j, bounds.clamp(j, at.get(j) + taken * step.get(j)));
                triangle.set(j, unroller.size, triangle.rhs(j) * (1.0 - share.get()));
            });
            each_linear(&|j| b.when(is_blocked() & reaches.get(j).le(share.get()), || triangle.remove_column(j)));
        });
    }

    /// Whether the linear parameters of `start` are so wrong that the derivatives by the others mislead.
    ///
    /// A background, or a parameter that starts at 0, is measured against all the linear ones together.
    pub fn shows_far_off(&self, start: &Point<'b>, columns: &LocalArray) -> Condition {
        let Setting { unroller, model, .. } = self.setting;
        let effect = |j: Int| columns.get(j) * start.parameters.get(j).abs();
        let total = unroller.sum(|j| model.is_linear(j).select(effect(j), 0.0));
        unroller.any(|j| {
            let change = columns.get(j) * (self.parameters.get(j) - start.parameters.get(j)).abs();
            let has_no_size = model.is_background(j) | start.parameters.get(j).eq(0.0);
            model.is_linear(j) & change.gt(FAR_OFF * has_no_size.select(total, effect(j)))
        })
    }
}
