//! The trust-region iteration of one lane: from each pass, the next point to try or a status.
//!
//! A lane descends in one of two manners. The *plain* one treats all parameters alike, and is the
//! faster from a good start. The *careful* one keeps the linear parameters solved for, and limits the
//! relative change of the others. The first pass chooses between them, and a lane that fails in one
//! starts again in the other.

use la_core::Status;
use la_core::program::build::{Array, Var};
use la_core::program::{Condition, Expr};

use super::Setting;
use super::attempt::FailedAttempt;
use super::linear::LinearSolution;
use super::pass::Pass;
use super::point::Point;
use super::region::{POOR_GAIN, Region};
use super::saved::SavedState;
use super::step::bounded_step;
use super::threshold::Threshold;
use crate::fit::cells::Cells;
use crate::fit::closeness::{Closeness, Standing};
use crate::fit::criteria::{LEAST_GAIN, RUNNING, STALLED_NOISE, code, held};
use crate::fit::summary::Summary;

/// A careful trial has its linear parameters solved for if that removes this share of its cost.
const WORTH_CORRECTING: f64 = 0.1;
/// An accepted point has them solved for, as a step of its own, if that removes this share.
const WORTH_A_STEP: f64 = 0.25;
/// A careful descent turns plain when it fails with this share of the Gauss-Newton step's length.
const SHORTEST_CAREFUL: f64 = 1e-3;
/// A step that changes nothing is on a plateau if it is this long, as a share of the residuals.
const PLATEAU_STEP: f64 = 0.01;

/// Everything that a lane keeps from one pass to the next.
pub(super) struct Descent<'b> {
    setting: Setting<'b>,
    pub saved: SavedState<'b>,
    best: Point<'b>,
    /// Where the next pass is to be made.
    pub trial: Cells,
    region: Region<'b>,
    pub threshold: Threshold,
    /// The scaled length of the step to `trial`, which is 0 if only linear parameters move.
    step_length: Var,
    /// The fall in cost that the linear model predicts for that step.
    predicted: Var,
    /// Half the rate at which the cost falls at the start of that step.
    slope: Var,
    /// Whether `trial` is where a descent begins, and so has nothing to be compared with.
    opening: Var<Condition>,
    /// Whether `trial` is a correction of a step, to be judged together with it.
    correcting: Var<Condition>,
    careful: Var<Condition>,
    /// Whether the first attempt began in the careful manner.
    began_carefully: Var<Condition>,
    second_attempt: Var<Condition>,
    /// Set once the second attempt has begun.
    first_attempt: FailedAttempt<'b>,
    /// How many parameters can mimic others without that being the fault of the point.
    redundancy: Var,
    /// Passes made, less one.
    iterations: Var,
    status: Var,
}

/// How a trial compares with the best point.
struct Verdict {
    /// The fall in cost over the predicted fall.
    gain: Expr,
    /// Whether both falls are lost in rounding.
    unmeasurable: Condition,
}

impl<'b> Descent<'b> {
    /// The state of a lane, which is still to [`begin`](Self::begin) or to be loaded.
    pub fn new(setting: Setting<'b>) -> Self {
        let (b, mut saved) = (setting.space.b, SavedState::new(setting.space));
        Self {
            setting,
            best: Point::saved(setting, &mut saved),
            trial: saved.vector(),
            region: Region::new(setting, &mut saved),
            threshold: Threshold::new(setting, &mut saved),
            step_length: saved.real(0.0),
            predicted: saved.real(0.0),
            slope: saved.real(0.0),
            opening: saved.flag(true),
            correcting: saved.flag(false),
            careful: saved.flag(false),
            began_carefully: saved.flag(false),
            second_attempt: saved.flag(false),
            first_attempt: FailedAttempt::new(setting.space, &mut saved),
            redundancy: saved.real(b.uniform::<Expr>("redundancy")),
            iterations: saved.real(-1.0),
            status: saved.real(setting.criteria.first_status(setting.rows)),
            saved,
        }
    }

    pub fn begin(&self) {
        self.start_at(self.setting.space.b.input("start"));
        self.setting.space.fill(&self.best.parameters, |j| self.trial.get(j));
    }

    fn start_at(&self, start: Array) {
        self.setting.space.fill(&self.trial, |j| self.setting.bounds.clamp(j, start.get(j)));
    }

    fn aim_at(&self, target: &Cells) {
        self.setting.space.fill(&self.trial, |j| target.get(j));
    }

    pub fn is_running(&self) -> Condition {
        self.status.get().eq(RUNNING)
    }

    fn stop_if(&self, condition: Condition, status: Status) {
        self.status.set((self.is_running() & condition).select(code(status), self.status.get()));
    }

    /// Stores the state, and what the next pass needs. Its point is NaN if there is none.
    pub fn save(&self, state: Array) {
        let space = self.setting.space;
        let trial = space.b.output("trials");
        space.b.output("thresholds").set(0, self.threshold.get());
        space.each(0, space.p, |j| trial.set(j, self.is_running().select(self.trial.get(j), f64::NAN)));
        self.saved.store(state);
    }

    /// Takes in the pass that was made at `trial`, and either stops or moves `trial`.
    /// `spread` computes that of the lane's observations.
    pub fn advance(&self, pass: Pass<'b>, spread: &dyn Fn() -> Expr) {
        let (setting, b, best) = (self.setting, self.setting.space.b, &self.best);
        let (first_pass, opening) = (self.iterations.get().lt(0.0), self.opening.get());
        self.iterations.set(self.iterations.get() + 1.0);
        self.stop_if(pass.invalid.get().gt(0.0), Status::InvalidInput);
        let (point, columns) = Point::examine(setting, &self.trial, pass);
        self.stop_if(opening & !point.is_finite(), Status::NotFinite);
        let usable = self.is_running() & point.is_finite() & (opening | !best.has_pole_before(&point));

        let linear = LinearSolution::of(setting, &point, usable & (first_pass | self.careful.get()));
        b.when(first_pass, || {
            self.careful.set(linear.shows_far_off(&point, &columns));
            self.began_carefully.set(self.careful.get());
            self.stop_if(b.uniform::<Condition>("only far starts") & !self.careful.get(), Status::IterationLimit);
        });

        b.when(usable & self.careful.get(), || linear.fall.set(point.forecast(&linear.parameters).fall));

        let verdict = self.judge(&point, usable);
        let corrected = self.correcting.get();
        self.correcting.set(false);
        b.when(usable & !opening & !corrected & self.predicted.get().gt(best.noise()), || {
            self.try_correction(&point, &linear, verdict.gain);
        });

        b.when(self.is_running() & !self.correcting.get(), || {
            let helps = verdict.gain.gt(LEAST_GAIN);
            let thrown = self.region.has_thrown(helps & !opening & !self.careful.get(), best, &point, &columns);
            let (gain, accepted) = (thrown.select(0.0, verdict.gain), helps & !thrown);
            self.region.resize(gain, self.step_length.get(), self.slope.get(), point.cost.get() - best.cost.get());
            b.when(accepted, || self.accept(&point, &columns));
            self.opening.set(false);
            b.when(first_pass & self.careful.get() & Threshold::varies(setting.loss), || {
                self.threshold.set(spread() / setting.rows.to_real().sqrt());
                self.reopen();
            });
            b.when(!self.opening.get(), || self.decide(accepted, verdict.unmeasurable, spread));
            // The careful manner throws nothing, so turn to it if it is still to come.
            self.stop_if(thrown & !self.began_carefully.get() & !self.second_attempt.get(), Status::NoProgress);
            b.when(self.has_failed() & !self.second_attempt.get(), || self.start_again());

            let worthwhile = opening | linear.fall.get().gt(WORTH_A_STEP * best.cost.get());
            let solves = self.careful.get() & accepted & worthwhile & linear.fall.get().gt(best.noise());
            b.when(self.is_running() & !self.opening.get(), || self.propose(solves, &linear));
        });
        self.stop_if(self.iterations.get().ge(setting.criteria.max_iterations.to_real()), Status::IterationLimit);
    }

    fn judge(&self, point: &Point<'b>, usable: Condition) -> Verdict {
        let (best, predicted, noise) = (&self.best, self.predicted.get(), self.best.noise());
        let measured = predicted.gt(0.0).select((best.cost.get() - point.cost.get()) / predicted, 0.0);
        // Near the minimum the cost changes by less than its rounding error, but the gradient
        // still shows whether a step has helped. On a plateau it shows the way off.
        let unmeasurable = predicted.abs().le(noise) & point.cost.get().le(best.cost.get() + noise);
        let closer = point.remaining.get().lt(best.remaining.get());
        let on_plateau = self.careful.get()
            & self.step_length.get().powi(2).gt(PLATEAU_STEP.powi(2) * best.cost.get())
            & best.remaining.get().powi(2).gt(STALLED_NOISE * noise);
        let gain = unmeasurable.select((closer | on_plateau).select(1.0, 0.0), measured);
        Verdict { gain: usable.select(self.opening.get().select(1.0, gain), 0.0), unmeasurable }
    }

    /// A straight step leaves a curved valley. If a short second step from where it ended promises
    /// to get back in, the two are judged together, which allows far longer steps. In the careful
    /// manner, that second step solves for the linear parameters.
    fn try_correction(&self, point: &Point<'b>, linear: &LinearSolution<'b>, gain: Expr) {
        let (space, cost, best_cost) = (self.setting.space, point.cost.get(), self.best.cost.get());
        let redeems = |fall: Expr| (cost - fall).lt(best_cost - POOR_GAIN * self.predicted.get());
        let correct_to = |target: &Cells| {
            self.aim_at(target);
            self.correcting.set(true);
        };
        let separated = self.careful.get() & self.setting.model.is_separable();
        space.b.when(separated & self.step_length.get().gt(0.0), || {
            let fall = linear.fall.get();
            let large = fall.gt(WORTH_CORRECTING * cost) & (cost - fall).lt(best_cost);
            space.b.when(large | (gain.lt(POOR_GAIN) & redeems(fall)), || correct_to(&linear.parameters));
        });
        let hopeful = (cost - point.remaining.get().powi(2)).lt(best_cost);
        space.b.when(!separated & gain.lt(POOR_GAIN) & hopeful, || {
            let (step, _) = bounded_step(space, &point.triangle, &self.region.scale, 0.5 * self.step_length.get());
            let target = point.after(&step);
            space.b.when(redeems(point.forecast(&target).fall), || correct_to(&target));
        });
    }

    fn accept(&self, point: &Point<'b>, columns: &Cells) {
        let (space, opening) = (self.setting.space, self.opening.get());
        let most_redundancy: Expr = space.b.uniform("redundancy");
        space.b.when(most_redundancy.gt(0.0), || {
            // A parameter that had left the problem, as on a bound, hid any that it could mimic.
            let takes_part = |reason: Expr| reason.eq(held::FREE) | reason.eq(held::DEPENDENT);
            let returned = |j| (takes_part(point.held.get(j)) & !takes_part(self.best.held.get(j))).select(1.0, 0.0);
            let explained = (self.redundancy.get() + space.sum(returned)).min(most_redundancy);
            self.redundancy.set(explained.min(point.count_held(held::DEPENDENT)));
        });
        self.best.copy_from(point);
        space.b.branch(
            self.careful.get(),
            || self.region.centre_carefully(point, columns, opening | self.step_length.get().eq(0.0)),
            || self.region.centre_plainly(point, columns, opening),
        );
    }

    fn decide(&self, accepted: Condition, unmeasurable: Condition, spread: &dyn Fn() -> Expr) {
        let (best, criteria, b) = (&self.best, &self.setting.criteria, self.setting.space.b);
        let (remaining, noise) = (best.remaining.get(), best.noise());
        let (cost, magnitude) = (best.cost.get(), best.magnitude.get());
        let standing = Standing { remaining, cost, magnitude, freedom: self.setting.freedom() };
        let closeness = Closeness::of(b, criteria, standing, spread);
        let stalled = !accepted & !self.region.radius.get().gt(closeness.resolution);
        let lost_in_noise = (!accepted & unmeasurable & remaining.powi(2).le(noise))
            | (stalled & remaining.powi(2).le(STALLED_NOISE * noise));
        let stationary = closeness.stationary | (lost_in_noise & closeness.close_enough);
        let too_short = !accepted & self.step_length.get().lt(SHORTEST_CAREFUL * remaining);
        let settled = stationary | stalled | too_short | closeness.close_enough;
        b.when(self.threshold.is_widened() & settled, || {
            self.threshold.narrow();
            self.reopen();
        });
        let is_final = !self.opening.get();
        b.when(is_final & stationary, || {
            // Parameters that are redundant everywhere are the model's doing, and any minimum will do.
            // Any more have run onto a plateau or towards infinity, or have never left one.
            let mimics = best.count_held(held::DEPENDENT).gt(self.redundancy.get());
            self.stop_if(mimics | best.count_held(held::VANISHED).gt(0.0), Status::Undetermined);
            self.stop_if(true.into(), Status::Success);
        });
        // The region does not restrain the linear parameters of a careful step, so shrinking it does
        // not help if they are what fails, as they can at a bound or with a Poisson loss.
        b.when(is_final & self.is_running() & self.careful.get() & (stalled | too_short), || {
            self.careful.set(false);
            self.reopen();
        });
        self.stop_if(stalled & !self.opening.get(), Status::NoProgress);
    }

    /// Begins a new descent from the best point, under rules that have changed.
    fn reopen(&self) {
        self.aim_at(&self.best.parameters);
        self.opening.set(true);
    }

    fn propose(&self, solves: Condition, linear: &LinearSolution<'b>) {
        let (space, best) = (self.setting.space, &self.best);
        space.b.when(solves, || {
            self.aim_at(&linear.parameters);
            self.step_length.set(0.0);
        });
        space.b.when(!solves, || {
            let (step, step_length) = bounded_step(space, &best.triangle, &self.region.scale, self.region.radius.get());
            self.aim_at(&best.after(&step));
            self.step_length.set(step_length);
        });
        let forecast = best.forecast(&self.trial);
        self.predicted.set(forecast.fall);
        self.slope.set(forecast.slope);
    }

    fn has_failed(&self) -> Condition {
        self.status.get().eq(code(Status::NoProgress)) | self.status.get().eq(code(Status::Undetermined))
    }

    /// Sets the first attempt aside, and begins the second in the other manner.
    fn start_again(&self) {
        self.first_attempt.set(&self.best.parameters, self.best.cost.get(), self.status.get());
        self.start_at(self.setting.start);
        self.careful.set(!self.began_carefully.get());
        self.second_attempt.set(true);
        self.opening.set(true);
        self.status.set(RUNNING);
    }

    pub fn store_results(&self) {
        let (Setting { space, criteria, bounds, .. }, best) = (self.setting, &self.best);
        // A minimum that is worse than where the first attempt failed is not the answer.
        space.b.when(self.second_attempt.get(), || {
            space.b.when(self.first_attempt.cost().lt(best.cost.get() - STALLED_NOISE * best.noise()), || {
                space.fill(&best.parameters, |j| self.first_attempt.parameter(j));
                self.status.set(self.first_attempt.status());
            });
        });
        let summary = Summary {
            status: self.status.get(),
            iterations: self.iterations.get(),
            parameters: &best.parameters,
            cost: best.cost.get(),
            freedom: self.setting.freedom(),
            robust_scatter: best.robust_scatter.map(Var::get),
            triangle: &best.triangle,
            held: &best.held,
            has_covariance: best.count_held(held::DEPENDENT).eq(0.0),
        };
        summary.store(space, &criteria, bounds);
    }
}
