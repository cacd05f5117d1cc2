//! What a pass says about the point at which it was made.

use la_core::program::build::{Int, Var, rough_recip};
use la_core::program::{Condition, Expr};

use super::Setting;
use super::pass::Pass;
use crate::fit::criteria::{held, length};
use crate::fit::ports::PORTS;
use crate::fit::triangle::Triangle;
use crate::lane::LocalArray;
use crate::lane::SavedState;

/// A step leads along a valley if it changes a parameter by this share of itself, and the others cancel all
/// but this share of that one's effect.
const LONG_STEP: f64 = 0.1;
const UNCANCELLED: f64 = 0.01;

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
        let least_independence = b.var((128.0 * criteria.epsilon).max(criteria.precision));
        unroller.each(0, unroller.size, |j| {
            // The triangle's floor lends a tiny column, and those that mimic it, an independence that they lack.
            let least = least_independence.get().max(4.0 * criteria.floor * rough_recip(columns.get(j)));
            let dependent = triangle.get(j, j).le(least * columns.get(j));
            let reason = dependent.select(held::DEPENDENT, held::FREE);
            let vanished = criteria.has_vanished(columns.get(j));
            let reason = vanished.select(held::VANISHED, reason);
            let at_bound = vanished.select(held::FLAT_AT_BOUND, held::AT_BOUND);
            let downhill = triangle.column_product(j, unroller.size);
            let reason = bounds.holds(j, parameters.get(j), downhill).select(at_bound, reason);
            held.set(j, reason);
            least_independence.set(reason.eq(held::FREE).select(least, least_independence.get()));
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

    /// Whether a parameter has no effect on the bound that it started on, as both of `a*(1 - exp(-k*x))` at 0.
    /// Its gradient then says nothing of whether the cost falls further in.
    pub fn has_dead_start(&self) -> Condition {
        let Setting { unroller, bounds, .. } = self.setting;
        let (is_flat, is_dead) = (|j: Int| self.held.get(j).eq(held::FLAT_AT_BOUND), unroller.b.var_bool(false));
        unroller.b.when(unroller.any(is_flat), || {
            is_dead.set(unroller.any(|j| is_flat(j) & bounds.is_stuck(j, self.parameters.get(j), PORTS.start_again)));
        });
        is_dead.get()
    }

    /// Whether rounding has stopped a `suspected` lane in a valley that goes on, as one towards infinity does.
    /// Its next step is small in standard errors only because those are huge.
    pub fn is_in_endless_valley(&self, suspected: Condition) -> Condition {
        let Setting { unroller, model, .. } = self.setting;
        let is_endless = unroller.b.var_bool(false);
        let is_linear = model.function.is_some() && model.nonlinear().is_empty();
        unroller.b.when(suspected & Condition::from(!is_linear), || {
            let step = unroller.array(unroller.size);
            self.triangle.solve(&step);
            is_endless.set(unroller.any(|j| {
                let effect_squared = self.triangle.column_product(j, j) * step.get(j).powi(2);
                let is_cancelled = self.remaining.get().powi(2).lt(UNCANCELLED.powi(2) * effect_squared);
                is_cancelled & step.get(j).abs().gt(LONG_STEP * self.parameters.get(j).abs())
            }));
        });
        is_endless.get()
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
