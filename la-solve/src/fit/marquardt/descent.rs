//! The trust-region iteration of one lane: from each pass, the next point to try or a status.
//!
//! A lane descends in one of two manners. The *plain* one treats all parameters alike, and is the
//! faster from a good start. The *careful* one keeps the linear parameters solved for, and limits the
//! relative change of the others. The first pass chooses between them, and a lane that fails in one
//! starts again in the other, and then from rescaled starts.

use la_core::Status;
use la_core::program::build::{Int, Var};
use la_core::program::{Condition, Expr};

use super::Setting;
use super::attempt::Attempts;
use super::linear::LinearSolution;
use super::pass::Pass;
use super::point::Point;
use super::region::{POOR_GAIN, Region};
use super::step::bounded_step;
use super::threshold::Threshold;
use crate::fit::closeness::{Closeness, Standing};
use crate::fit::controller::{Controller, Trial, Verdict};
use crate::fit::criteria::{STALLED_NOISE, held};
use crate::fit::ports::PORTS;
use crate::fit::summary::Summary;
use crate::lane::LocalArray;
use crate::lane::SavedState;

/// A careful trial has its linear parameters solved for if that removes this share of its cost.
const WORTH_CORRECTING: f64 = 0.1;
/// An accepted point has them solved for, as a step of its own, if that removes this share.
const WORTH_A_STEP: f64 = 0.25;
/// A careful descent turns plain when it fails with this share of the Gauss-Newton step's length.
const SHORTEST_CAREFUL: f64 = 1e-3;
/// A step that changes nothing is on a plateau if it is this long, as a share of the residuals.
const PLATEAU_STEP: f64 = 0.01;
/// Two attempts that fail within this many steps never got going.
const FEW_STEPS: i32 = 10;

/// Everything that a lane keeps from one pass to the next.
pub(super) struct Descent<'b> {
    setting: Setting<'b>,
    best: Point<'b>,
    /// Where the next pass is to be made.
    pub trial: LocalArray,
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
    /// Whether an attempt has failed.
    has_retried: Var<Condition>,
    attempts: Attempts<'b>,
    /// How many parameters can mimic others without that being the fault of the point.
    redundancy: Var,
    /// Its iterations are the passes made, less one.
    pub controller: Controller,
}

impl<'b> Descent<'b> {
    /// The state of a lane. If that is fresh, the lane is still to [`begin`](Self::begin).
    pub fn new(setting: Setting<'b>, saved: &mut SavedState<'b>) -> Self {
        Self {
            setting,
            best: Point::saved(setting, saved),
            trial: saved.array(setting.unroller.zeros()),
            region: Region::new(setting, saved),
            threshold: Threshold::new(setting, saved),
            step_length: saved.real(0.0),
            predicted: saved.real(0.0),
            slope: saved.real(0.0),
            opening: saved.flag(true),
            correcting: saved.flag(false),
            careful: saved.flag(false),
            began_carefully: saved.flag(false),
            has_retried: saved.flag(false),
            attempts: Attempts::new(setting, saved),
            redundancy: saved.real(PORTS.redundancy.get()),
            controller: Controller::new(&setting.criteria, setting.rows, saved),
        }
    }

    pub fn begin(&self) {
        self.controller.iterations.set(-1);
        self.start_at(|j| PORTS.start.get(j));
        self.setting.unroller.fill(&self.best.parameters, |j| self.trial.get(j));
    }

    fn start_at(&self, start: impl Fn(Int) -> Expr) {
        self.setting.unroller.fill(&self.trial, |j| self.setting.bounds.clamp(j, start(j)));
    }

    fn aim_at(&self, target: &LocalArray) {
        self.setting.unroller.fill(&self.trial, |j| target.get(j));
    }

    fn is_running(&self) -> Condition {
        self.controller.is_running()
    }

    /// Stores what the next pass needs. Its point is NaN if there is none.
    pub fn store_trial(&self) {
        let (unroller, trial) = (self.setting.unroller, PORTS.trials.output);
        PORTS.thresholds.output.set(0, self.threshold.get());
        unroller.each(0, unroller.size, |j| trial.set(j, self.is_running().select(self.trial.get(j), f64::NAN)));
    }

    /// Takes in the pass that was made at `trial`, and either stops or moves `trial`.
    /// `spread` computes that of the lane's observations.
    pub fn advance(&self, pass: Pass<'b>, spread: &dyn Fn() -> Expr) {
        let (setting, b, best) = (self.setting, self.setting.unroller.b, &self.best);
        let (first_pass, opening) = (self.controller.iterations.get().lt(0), self.opening.get());
        self.controller.count_iteration();
        self.controller.stop_if(pass.invalid.get().gt(0.0), Status::InvalidInput);
        let (point, columns) = Point::examine(setting, &self.trial, pass);
        self.controller.stop_if(opening & !point.is_finite(), Status::NotFinite);
        let usable = self.is_running() & point.is_finite() & (opening | !best.has_pole_before(&point));

        let linear = LinearSolution::of(setting, &point, usable & (first_pass | self.careful.get()));
        b.when(first_pass, || {
            self.careful.set(linear.shows_far_off(&point, &columns));
            self.began_carefully.set(self.careful.get());
            self.controller.stop_if(PORTS.only_far_starts.get() & !self.careful.get(), Status::IterationLimit);
        });

        b.when(usable & self.careful.get(), || linear.fall.set(point.forecast(&linear.parameters).fall));

        let verdict = self.judge(&point, usable);
        let corrected = self.correcting.get();
        self.correcting.set(false);
        b.when(usable & !opening & !corrected & self.predicted.get().gt(best.noise()), || {
            self.try_correction(&point, &linear, verdict.gain);
        });

        b.when(self.is_running() & !self.correcting.get(), || {
            let helps = verdict.helps();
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
            self.controller.stop_if(thrown & !self.began_carefully.get() & !self.has_retried.get(), Status::NoProgress);

            let worthwhile = opening | linear.fall.get().gt(WORTH_A_STEP * best.cost.get());
            let solves = self.careful.get() & accepted & worthwhile & linear.fall.get().gt(best.noise());
            b.when(self.is_running() & !self.opening.get(), || self.propose(solves, &linear));
        });
        b.when(self.has_failed() | (self.has_retried.get() & !self.is_running()), || self.review_attempt());
        self.controller.stop_at_limit();
    }

    fn judge(&self, point: &Point<'b>, usable: Condition) -> Verdict {
        let (best, noise) = (&self.best, self.best.noise());
        // On a plateau the gradient shows the way off, though it grows.
        let on_plateau = self.careful.get()
            & self.step_length.get().powi(2).gt(PLATEAU_STEP.powi(2) * best.cost.get())
            & best.remaining.get().powi(2).gt(STALLED_NOISE * noise);
        let trial = Trial {
            cost_before: best.cost.get(),
            cost_after: point.cost.get(),
            predicted: self.predicted.get(),
            noise,
            is_closer: point.remaining.get().lt(best.remaining.get()) | on_plateau,
        };
        let verdict = trial.judge();
        Verdict { gain: usable.select(self.opening.get().select(1.0, verdict.gain), 0.0), ..verdict }
    }

    /// A straight step leaves a curved valley. If a short second step from where it ended promises
    /// to get back in, the two are judged together, which allows far longer steps. In the careful
    /// manner, that second step solves for the linear parameters.
    fn try_correction(&self, point: &Point<'b>, linear: &LinearSolution<'b>, gain: Expr) {
        let (unroller, cost, best_cost) = (self.setting.unroller, point.cost.get(), self.best.cost.get());
        let redeems = |fall: Expr| (cost - fall).lt(best_cost - POOR_GAIN * self.predicted.get());
        let correct_to = |target: &LocalArray| {
            self.aim_at(target);
            self.correcting.set(true);
        };
        let separated = self.careful.get() & self.setting.model.is_separable();
        unroller.b.when(separated & self.step_length.get().gt(0.0), || {
            let fall = linear.fall.get();
            let large = fall.gt(WORTH_CORRECTING * cost) & (cost - fall).lt(best_cost);
            unroller.b.when(large | (gain.lt(POOR_GAIN) & redeems(fall)), || correct_to(&linear.parameters));
        });
        let hopeful = (cost - point.remaining.get().powi(2)).lt(best_cost);
        unroller.b.when(!separated & gain.lt(POOR_GAIN) & hopeful, || {
            let (step, _) = bounded_step(unroller, &point.triangle, &self.region.scale, 0.5 * self.step_length.get());
            let target = point.after(&step);
            unroller.b.when(redeems(point.forecast(&target).fall), || correct_to(&target));
        });
    }

    fn accept(&self, point: &Point<'b>, columns: &LocalArray) {
        let (unroller, opening) = (self.setting.unroller, self.opening.get());
        let most_redundancy = PORTS.redundancy.get();
        unroller.b.when(most_redundancy.gt(0.0), || {
            // A parameter that had left the problem, as on a bound, hid any that it could mimic.
            let takes_part = |reason: Expr| reason.eq(held::FREE) | reason.eq(held::DEPENDENT);
            let returned = |j| (takes_part(point.held.get(j)) & !takes_part(self.best.held.get(j))).select(1.0, 0.0);
            let explained = (self.redundancy.get() + unroller.sum(returned)).min(most_redundancy);
            self.redundancy.set(explained.min(point.count_held(held::DEPENDENT)));
        });
        self.best.copy_from(point);
        unroller.b.branch(
            self.careful.get(),
            || self.region.centre_carefully(point, columns, opening | self.step_length.get().eq(0.0)),
            || self.region.centre_plainly(point, columns, opening),
        );
    }

    fn decide(&self, accepted: Condition, unmeasurable: Condition, spread: &dyn Fn() -> Expr) {
        let (best, criteria, b) = (&self.best, &self.setting.criteria, self.setting.unroller.b);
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
            let is_lost = mimics | best.count_held(held::VANISHED).gt(0.0) | best.has_dead_start();
            self.controller.stop_at_rest(true.into(), is_lost | best.is_in_endless_valley(!closeness.within_tolerance));
        });
        // The region does not restrain the linear parameters of a careful step, so shrinking it does
        // not help if they are what fails, as they can at a bound or with a Poisson loss.
        b.when(is_final & self.is_running() & self.careful.get() & (stalled | too_short), || {
            self.careful.set(false);
            self.reopen();
        });
        self.controller.stop_if(stalled & !self.opening.get(), Status::NoProgress);
    }

    /// Begins a new descent from the best point, under rules that have changed.
    fn reopen(&self) {
        self.aim_at(&self.best.parameters);
        self.opening.set(true);
    }

    fn propose(&self, solves: Condition, linear: &LinearSolution<'b>) {
        let (unroller, best) = (self.setting.unroller, &self.best);
        unroller.b.when(solves, || {
            self.aim_at(&linear.parameters);
            self.step_length.set(0.0);
        });
        unroller.b.when(!solves, || {
            let (step, step_length) =
                bounded_step(unroller, &best.triangle, &self.region.scale, self.region.radius.get());
            self.aim_at(&best.after(&step));
            self.step_length.set(step_length);
        });
        let forecast = best.forecast(&self.trial);
        self.predicted.set(forecast.fall);
        self.slope.set(forecast.slope);
    }

    fn has_failed(&self) -> Condition {
        self.controller.status().eq(Status::NoProgress) | self.controller.status().eq(Status::Undetermined)
    }

    /// Sets an attempt that has ended aside and begins another, unless it is the answer or there is none left.
    fn review_attempt(&self) {
        let (b, best, attempts, controller) = (self.setting.unroller.b, &self.best, &self.attempts, self.controller);
        // A minimum that is worse than where an earlier attempt failed is not the answer.
        let is_worse = attempts.cost().lt(best.cost.get() - STALLED_NOISE * best.noise());
        b.when(controller.status().ne(Status::Success) | is_worse, || {
            attempts.add(
                &best.parameters,
                self.has_failed().select(best.cost.get(), f64::INFINITY),
                controller.status(),
            );
            self.has_retried.set(true);
            controller.revert_to(attempts.status());
            // A start whose linear parameters are about right was made from the data, which are then at fault.
            let is_unchecked = Condition::from(!self.setting.model.is_separable());
            let suspects_start = self.began_carefully.get() | is_unchecked | controller.iterations.get().lt(FEW_STEPS);
            b.when(attempts.has_rescalings_left() & (!attempts.is_rescaling() | suspects_start), || {
                self.start_at(|j| attempts.next_start(j));
                self.careful.set(attempts.is_rescaling() | !self.began_carefully.get());
                self.opening.set(true);
                controller.resume();
            });
        });
    }

    pub fn store_results(&self) {
        let (Setting { unroller, criteria, bounds, .. }, best) = (self.setting, &self.best);
        let (b, attempts) = (unroller.b, unroller.b.var_int(1));
        b.when(self.has_retried.get(), || {
            let status = self.controller.status();
            let was_cut_short = status.eq(Status::IterationLimit);
            attempts.set(self.attempts.failures() + Int::select(status.eq(Status::Success) | was_cut_short, 1, 0));
            b.when(self.has_failed() | (was_cut_short & self.attempts.cost().lt(best.cost.get())), || {
                unroller.fill(&best.parameters, |j| self.attempts.parameters.get(j));
                self.controller.revert_to(self.attempts.status());
            });
        });
        let summary = Summary {
            controller: self.controller,
            attempts: attempts.get(),
            parameters: &best.parameters,
            cost: best.cost.get(),
            freedom: self.setting.freedom(),
            robust_scatter: best.robust_scatter.map(Var::get),
            triangle: &best.triangle,
            held: &best.held,
            has_covariance: best.count_held(held::DEPENDENT).eq(0.0),
        };
        summary.store(unroller, &criteria, bounds);
    }
}
