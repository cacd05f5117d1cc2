//! What a pass says about the point at which it was made.

use la_core::program::build::Var;
use la_core::program::{Condition, Expr};

use super::Setting;
use super::pass::Pass;
use crate::fit::criteria::{held, length};
use crate::fit::triangle::Triangle;
use crate::lane::LocalArray;
use crate::lane::SavedState;

pub(super) struct Point<'b> {
    setting: Setting<'b>,
    pub parameters: LocalArray,
    /// Without the columns of the held parameters.
    pub triangle: Triangle<'b>,
    /// A value of [`held`] for each parameter.
    pub held: LocalArray,
    pub cost: Var,
    /// The length of the part of the residuals that a Gauss-Newton step would remove.
    pub remaining: Var,
    /// The length of the values whose differences are the residuals.
    pub magnitude: Var,
    /// What a robust fit's covariance is scaled by.
    pub robust_scatter: Option<Var>,
    /// For each denominator that depends on the row, the rows at which it is negative.
    negative_rows: Vec<Var>,
}

/// What the linear model expects of a move.
pub(super) struct Forecast {
    /// The fall in cost.
    pub fall: Expr,
    /// Half the rate at which the cost falls at the start of the move.
    pub slope: Expr,
}

impl<'b> Point<'b> {
    /// A point that is kept between passes, and is still to be set.
    pub fn saved(setting: Setting<'b>, saved: &mut SavedState<'b>) -> Self {
        let triangle = Triangle::empty(setting.unroller, setting.criteria.floor);
        saved.array(triangle.entries.clone());
        Self {
            setting,
            parameters: saved.array(setting.unroller.zeros()),
            triangle,
            held: saved.array(setting.unroller.zeros()),
            cost: saved.real(0.0),
            remaining: saved.real(0.0),
            magnitude: saved.real(0.0),
            robust_scatter: setting.loss.is_robust().then(|| saved.real(0.0)),
            negative_rows: setting.model.row_denominators.iter().map(|_| saved.real(0.0)).collect(),
        }
    }

    /// Finds the parameters that cannot move, and returns the length of each column as well.
    pub fn examine(setting: Setting<'b>, parameters: &LocalArray, pass: Pass<'b>) -> (Self, LocalArray) {
        let Setting { unroller, criteria, bounds, .. } = setting;
        let (b, triangle) = (unroller.b, pass.triangle);
        let columns = unroller.vector(|j| triangle.column_product(j, j).sqrt());
        let squares =
            unroller.add(pass.data_squares.get(), 0, unroller.size, |j| (columns.get(j) * parameters.get(j)).powi(2));
        let held = unroller.array(unroller.size);
        let least_independence = (128.0 * criteria.epsilon).max(criteria.precision);
        unroller.each(0, unroller.size, |j| {
            let dependent = triangle.get(j, j).le(least_independence * columns.get(j));
            let reason = dependent.select(held::DEPENDENT, held::FREE);
            let reason = criteria.has_vanished(columns.get(j)).select(held::VANISHED, reason);
            let downhill = triangle.column_product(j, unroller.size);
            let reason = bounds.holds(j, parameters.get(j), downhill).select(held::AT_BOUND, reason);
            held.set(j, reason);
            b.when(reason.ne(held::FREE), || triangle.remove_column(j));
        });
        let scatter = pass.influence.map(|sums| sums.map(Var::get).scatter(setting.rows.to_real(), setting.freedom()));
        let point = Self {
            setting,
            parameters: parameters.clone(),
            remaining: b.var(length(unroller, criteria.floor, |j| triangle.rhs(j))),
            triangle,
            held,
            cost: pass.cost,
            magnitude: b.var(squares.sqrt()),
            robust_scatter: scatter.map(|scatter| b.var(scatter)),
            negative_rows: pass.negative_rows,
        };
        (point, columns)
    }

    pub fn copy_from(&self, other: &Self) {
        let unroller = self.setting.unroller;
        unroller.fill(&self.parameters, |j| other.parameters.get(j));
        unroller.fill(&self.held, |j| other.held.get(j));
        self.triangle.copy_from(&other.triangle);
        self.scalars().zip(other.scalars()).for_each(|(mine, theirs)| mine.set(theirs.get()));
    }

    fn scalars(&self) -> impl Iterator<Item = Var> {
        let always = [self.cost, self.remaining, self.magnitude];
        always.into_iter().chain(self.robust_scatter).chain(self.negative_rows.iter().copied())
    }

    pub fn is_finite(&self) -> Condition {
        (self.cost.get() + self.remaining.get() + self.magnitude.get()).is_finite()
    }

    /// The rounding error of the cost.
    pub fn noise(&self) -> Expr {
        self.setting.criteria.noise(self.cost.get(), self.magnitude.get())
    }

    /// How many parameters are held for this reason.
    pub fn count_held(&self, reason: f64) -> Expr {
        self.setting.unroller.sum(|j| self.held.get(j).eq(reason).select(1.0, 0.0))
    }

    /// Whether going to `other` takes some row across a pole of the model.
    ///
    /// A pole that lies among the rows already is free to move, or it could never leave them.
    pub fn has_pole_before(&self, other: &Self) -> Condition {
        let rows = self.setting.rows.to_real();
        let shared = self.setting.model.has_shared_pole_between(&self.parameters.values(), &other.parameters.values());
        self.negative_rows.iter().zip(&other.negative_rows).fold(shared, |any, (here, there)| {
            let one_sided = here.get().eq(0.0) | here.get().eq(rows);
            any | (one_sided & there.get().ne(here.get()))
        })
    }

    /// Where a step ends once it is cut off at the bounds.
    pub fn after(&self, step: &LocalArray) -> LocalArray {
        self.setting.unroller.vector(|j| self.setting.bounds.clamp(j, self.parameters.get(j) + step.get(j)))
    }

    pub fn forecast(&self, target: &LocalArray) -> Forecast {
        let unroller = self.setting.unroller;
        let taken = unroller.vector(|j| target.get(j) - self.parameters.get(j));
        let removed = unroller.vector(|j| self.triangle.apply(j, &taken));
        let slope = unroller.sum(|j| removed.get(j) * self.triangle.rhs(j));
        Forecast { fall: 2.0 * slope - unroller.sum(|j| removed.get(j).powi(2)), slope }
    }
}
