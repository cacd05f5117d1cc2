//! The trust-region iteration of one lane: from each pass, the next point to try or a status.

use la_core::Status;
use la_core::program::build::{Array, Int, Var};
use la_core::program::{Condition, Expr};

use super::pass::Pass;
use super::step::bounded_step;
use crate::fit::cells::{Cells, Space};
use crate::fit::criteria::{Bounds, Criteria, LEAST_GAIN, RUNNING, SCALE_MEMORY, STALLED_NOISE, code, held, length};
use crate::fit::summary::Summary;
use crate::fit::triangle::Triangle;

/// Below this gain the trust region shrinks.
const POOR_GAIN: f64 = 0.25;
/// Above this gain it grows.
const GOOD_GAIN: f64 = 0.75;
const SCALARS: usize = 12;

/// What a pass says about the point at which it was made.
struct Point<'b> {
    parameters: Cells,
    /// Without the columns of the held parameters.
    triangle: Triangle<'b>,
    held: Cells,
    /// The largest entry of `held`.
    deficiency: Var,
    cost: Var,
    /// The length of the part of the residuals that a Gauss-Newton step would remove.
    remaining: Var,
    /// The length of the values whose differences are the residuals.
    magnitude: Var,
}

/// Everything that a lane keeps from one pass to the next.
pub(super) struct Descent<'b> {
    space: Space<'b>,
    criteria: Criteria,
    bounds: Bounds,
    freedom: Expr,
    best: Point<'b>,
    /// Where the next pass is to be made.
    pub trial: Cells,
    scale: Cells,
    radius: Var,
    /// The scaled length of the step to `trial`.
    step_length: Var,
    /// The fall in cost that the linear model predicts for that step.
    predicted: Var,
    /// Half the rate at which the cost falls at the start of that step.
    slope: Var,
    /// 1 if `trial` is a correction of a poor step.
    correcting: Var,
    /// The smallest deficiency of any accepted point.
    least_deficiency: Var,
    /// Passes made, less one.
    iterations: Var,
    status: Var,
}

impl<'b> Descent<'b> {
    /// The number of reals that [`save`](Self::save) writes.
    pub const fn len(p: usize) -> usize {
        4 * p + Triangle::len(p) + SCALARS
    }

    /// The state before the first pass, but for the start.
    pub fn new(space: Space<'b>, criteria: Criteria, observations: Int) -> Self {
        let (b, zeros) = (space.b, || space.vector(|_| 0.0.into()));
        let best = Point {
            parameters: zeros(),
            triangle: Triangle::empty(space, criteria.floor),
            held: zeros(),
            deficiency: b.var(0.0),
            cost: b.var(0.0),
            remaining: b.var(0.0),
            magnitude: b.var(0.0),
        };
        Self {
            space,
            criteria,
            bounds: Bounds::new(b),
            freedom: (observations - criteria.unknowns).to_real(),
            best,
            trial: zeros(),
            scale: zeros(),
            radius: b.var(0.0),
            step_length: b.var(0.0),
            predicted: b.var(0.0),
            slope: b.var(0.0),
            correcting: b.var(0.0),
            least_deficiency: b.var(held::VANISHED),
            iterations: b.var(-1.0),
            status: b.var(criteria.first_status(observations)),
        }
    }

    pub fn start_at(&self, start: Array) {
        self.space.fill(&self.trial, |j| self.bounds.clamp(j, start.get(j)));
        self.space.fill(&self.best.parameters, |j| self.trial.get(j));
    }

    pub fn is_running(&self) -> Condition {
        self.status.get().eq(RUNNING)
    }

    fn visit_state(&self, vector: impl Fn(usize, &Cells), scalar: impl Fn(usize, Var)) {
        let best = &self.best;
        let mut at = 0;
        for cells in [&self.trial, &self.scale, &best.parameters, &best.held, &best.triangle.cells] {
            vector(at, cells);
            at += cells.len();
        }
        let of_best = [best.deficiency, best.cost, best.remaining, best.magnitude];
        let of_step = [self.radius, self.step_length, self.predicted, self.slope];
        let of_fit = [self.correcting, self.least_deficiency, self.iterations, self.status];
        (at..).zip([of_best, of_step, of_fit].concat()).for_each(|(at, variable)| scalar(at, variable));
    }

    /// Stores the state, and the point for the next pass, which is NaN if there is none.
    pub fn save(&self, state: Array, trial: Array) {
        self.space.each(0, self.space.p, |j| trial.set(j, self.is_running().select(self.trial.get(j), f64::NAN)));
        let vector = |at, cells: &Cells| self.space.each(0, cells.len(), |j| state.set(j + at, cells.get(j)));
        self.visit_state(vector, |at, variable| state.set(at, variable.get()));
    }

    pub fn load(&self, state: Array) {
        let vector = |at, cells: &Cells| self.space.fill(cells, |j| state.get(j + at));
        self.visit_state(vector, |at, variable| variable.set(state.get(at)));
    }

    /// Takes in the pass that was made at `trial`, and either stops or moves `trial`.
    pub fn advance(&self, pass: Pass<'b>) {
        let (b, best) = (self.space.b, &self.best);
        let first = self.iterations.get().lt(0.0);
        self.iterations.set(self.iterations.get() + 1.0);
        let invalid = pass.invalid.get().gt(0.0);
        let (point, columns) = self.examine(pass);
        let cost = point.cost.get();
        let finite = (cost + point.remaining.get() + point.magnitude.get()).is_finite() & !invalid;

        // Near the minimum the cost changes by less than its rounding error, but the gradient
        // still shows whether a step has helped.
        let noise = self.noise();
        let unmeasurable = self.predicted.get().abs().le(noise) & cost.le(best.cost.get() + noise);
        let closer = point.remaining.get().lt(best.remaining.get());
        let measured = self.predicted.get().gt(0.0).select((best.cost.get() - cost) / self.predicted.get(), 0.0);
        let gain = finite.select(first.select(1.0, unmeasurable.select(closer.select(1.0, 0.0), measured)), 0.0);

        let corrected = self.correcting.get().ne(0.0);
        self.correcting.set(0.0);
        let hopeful = (cost - point.remaining.get().powi(2)).lt(best.cost.get()) & self.predicted.get().gt(noise);
        b.when(finite & gain.lt(POOR_GAIN) & hopeful & !corrected, || self.try_correction(&point));

        b.when(self.correcting.get().eq(0.0), || {
            self.resize_region(gain, cost);
            let accepted = gain.gt(LEAST_GAIN);
            b.when(accepted, || self.accept(&point, &columns, first));
            self.decide(accepted, unmeasurable);
            let unusable = invalid.select(code(Status::InvalidInput), code(Status::NotFinite));
            self.status.set((first & !finite).select(unusable, self.status.get()));
            b.when(self.is_running(), || self.propose());
        });
        let spent = self.iterations.get().ge(self.criteria.max_iterations.to_real());
        self.status.set((self.is_running() & spent).select(code(Status::IterationLimit), self.status.get()));
    }

    fn noise(&self) -> Expr {
        self.criteria.noise(self.best.cost.get(), self.best.magnitude.get())
    }

    /// Finds the parameters that cannot move, and returns the length of each column as well.
    fn examine(&self, pass: Pass<'b>) -> (Point<'b>, Cells) {
        let (space, criteria, b) = (self.space, &self.criteria, self.space.b);
        let triangle = pass.triangle;
        let columns = space.vector(|j| triangle.column_product(j, j).sqrt());
        let squares = space.add(pass.data_squares.get(), 0, space.p, |j| (columns.get(j) * self.trial.get(j)).powi(2));
        let (held, deficiency) = (space.cells(space.p), b.var(held::FREE));
        let least_independence = (128.0 * criteria.epsilon).max(criteria.precision);
        space.each(0, space.p, |j| {
            let dependent = triangle.get(j, j).le(least_independence * columns.get(j));
            let reason = dependent.select(held::DEPENDENT, held::FREE);
            let reason = criteria.has_vanished(columns.get(j)).select(held::VANISHED, reason);
            let downhill = triangle.column_product(j, space.p);
            let reason = self.bounds.holds(j, self.trial.get(j), downhill).select(held::AT_BOUND, reason);
            held.set(j, reason);
            deficiency.set(deficiency.get().max(reason));
            b.when(reason.ne(held::FREE), || triangle.remove_column(j));
        });
        let remaining = b.var(length(space, criteria.floor, |j| triangle.rhs(j)));
        let (parameters, magnitude) = (self.trial.clone(), b.var(squares.sqrt()));
        (Point { parameters, triangle, held, deficiency, cost: pass.cost, remaining, magnitude }, columns)
    }

    /// A straight step leaves a curved valley. If a short second step from where it ended promises
    /// to get back in, the two are judged together, which allows far longer steps.
    fn try_correction(&self, point: &Point<'_>) {
        let (step, _) = bounded_step(self.space, &point.triangle, &self.scale, 0.5 * self.step_length.get());
        let (target, fall, _) = self.project(point, &step);
        let promising = (point.cost.get() - fall).lt(self.best.cost.get() - POOR_GAIN * self.predicted.get());
        self.space.b.when(promising, || {
            self.space.fill(&self.trial, |j| target.get(j));
            self.correcting.set(1.0);
        });
    }

    fn resize_region(&self, gain: Expr, cost: Expr) {
        let (radius, step_length, slope) = (self.radius.get(), self.step_length.get(), self.slope.get());
        // The minimum of the parabola through the two costs, with the known slope at the first.
        let rise = cost - self.best.cost.get();
        let vertex = slope / (2.0 * slope + rise);
        let share = rise.le(0.0).select(0.5, vertex.gt(0.1).select(vertex.min(0.5), 0.1));
        let kept = gain.gt(GOOD_GAIN).select(radius.max(2.0 * step_length), radius);
        self.radius.set(gain.gt(POOR_GAIN).select(kept, share * step_length));
    }

    fn accept(&self, point: &Point<'b>, columns: &Cells, first: Condition) {
        let (space, best) = (self.space, &self.best);
        space.fill(&best.parameters, |j| point.parameters.get(j));
        space.fill(&best.held, |j| point.held.get(j));
        best.triangle.copy_from(&point.triangle);
        best.deficiency.set(point.deficiency.get());
        best.cost.set(point.cost.get());
        best.remaining.set(point.remaining.get());
        best.magnitude.set(point.magnitude.get());
        self.least_deficiency.set(self.least_deficiency.get().min(point.deficiency.get()));
        space.fill(&self.scale, |j| columns.get(j).max(SCALE_MEMORY * self.scale.get(j)));
        // The first step may be as long as the start itself, unless that is next to nothing.
        let size = space.sum(|j| (columns.get(j) * point.parameters.get(j)).powi(2)).sqrt();
        let opening = size.eq(0.0).select(point.remaining.get(), size.max(0.01 * point.remaining.get()));
        self.radius.set(first.select(opening, self.radius.get()));
    }

    fn decide(&self, accepted: Condition, unmeasurable: Condition) {
        let (best, criteria) = (&self.best, &self.criteria);
        let (remaining, magnitude) = (best.remaining.get(), best.magnitude.get());
        let stalled = !accepted & !self.radius.get().gt(criteria.epsilon * magnitude);
        let lost_in_noise = (!accepted & unmeasurable & remaining.powi(2).le(self.noise()))
            | (stalled & remaining.powi(2).le(STALLED_NOISE * self.noise()));
        let stationary = criteria.is_stationary(remaining, best.cost.get(), magnitude, self.freedom) | lost_in_noise;
        // Parameters that are redundant everywhere are the model's doing, and any minimum will do.
        // Those that became so on the way have run onto a plateau or towards infinity.
        let deficiency = best.deficiency.get();
        let degenerate = deficiency.eq(held::VANISHED)
            | (deficiency.eq(held::DEPENDENT) & self.least_deficiency.get().lt(held::DEPENDENT));
        let at_rest = degenerate.select(code(Status::Undetermined), code(Status::Success));
        self.status.set(stationary.select(at_rest, stalled.select(code(Status::NoProgress), RUNNING)));
    }

    fn propose(&self) {
        let (step, step_length) = bounded_step(self.space, &self.best.triangle, &self.scale, self.radius.get());
        let (target, fall, slope) = self.project(&self.best, &step);
        self.space.fill(&self.trial, |j| target.get(j));
        self.step_length.set(step_length);
        self.predicted.set(fall);
        self.slope.set(slope);
    }

    /// Where a step ends once it is cut off at the bounds, with the predicted fall and the slope.
    fn project(&self, from: &Point<'_>, step: &Cells) -> (Cells, Expr, Expr) {
        let space = self.space;
        let target = space.vector(|j| self.bounds.clamp(j, from.parameters.get(j) + step.get(j)));
        let taken = space.vector(|j| target.get(j) - from.parameters.get(j));
        let removed = space.vector(|j| from.triangle.apply(j, &taken));
        let slope = space.sum(|j| removed.get(j) * from.triangle.rhs(j));
        (target, 2.0 * slope - space.sum(|j| removed.get(j).powi(2)), slope)
    }

    pub fn store_results(&self) {
        let best = &self.best;
        let summary = Summary {
            status: self.status.get(),
            iterations: self.iterations.get(),
            parameters: &best.parameters,
            cost: best.cost.get(),
            freedom: self.freedom,
            triangle: &best.triangle,
            held: &best.held,
            has_covariance: best.deficiency.get().lt(held::DEPENDENT),
        };
        summary.store(self.space, &self.criteria, self.bounds);
    }
}
