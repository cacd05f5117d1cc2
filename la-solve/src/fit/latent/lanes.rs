//! The programs of a latent fit that have one worker for each lane.

use la_core::program::Condition;
use la_core::program::build::{Int, Program};
use la_core::{Result, Status};

use super::rows::{Residuals, linear_sums, stepped, trial_sums};
use super::state::{FIRST_GROWTH, State};
use crate::fit::closeness::{Closeness, Standing};
use crate::fit::controller::Trial;
use crate::fit::criteria::{Bounds, Criteria, SCALE_MEMORY, STALLED_NOISE, held};
use crate::fit::influence::Influence;
use crate::fit::ports::{PORTS, build_program};
use crate::fit::problem::LaneRows;
use crate::fit::summary::Summary;
use crate::fit::tree::Span;
use crate::fit::triangle::Triangle;
use crate::fit::{Loss, over_parameters};
use crate::lane::{LocalArray, SavedLen, SavedState, Unroller};

/// The residuals of a lane that its latent values do not use up.
fn observations(residuals: &Residuals) -> Int {
    LaneRows::load().count * (residuals.function.outputs() - residuals.latents)
}

/// Adds up this worker's span of the parts, each of `len` sums.
fn add_parts(unroller: Unroller<'_>, span: Span, len: usize) -> LocalArray {
    let sums = unroller.array(len);
    unroller.fill(&sums, |_| 0.0.into());
    unroller.b.for_range(span.first, span.end, |part| {
        unroller.fill(&sums, |at| sums.get(at) + PORTS.parts.input.get(part * len + at));
    });
    sums
}

/// One level of a tree of sums.
pub(super) fn add_level(p: usize, len: usize) -> Result<Program> {
    build_program(|b| {
        let (unroller, span) = (over_parameters(b, p), Span::load());
        span.when_running(b, || {
            let sums = add_parts(unroller, span, len);
            unroller.each(0, len, |at| PORTS.parts.output.set(at, sums.get(at)));
        });
    })
}

/// The program that starts every lane, and the size of the state that a lane saves.
pub(super) fn begin(residuals: &Residuals) -> Result<(Program, SavedLen)> {
    let mut len = SavedLen::default();
    let program = build_program(|b| {
        let (unroller, mut saved) = (over_parameters(b, residuals.parameters), SavedState::fresh(b));
        let (state, bounds) = (State::new(unroller, observations(residuals), &mut saved), Bounds::new(unroller));
        unroller.fill(&state.iterate.parameters, |j| bounds.clamp(j, PORTS.start.get(j)));
        saved.store(PORTS.saved);
        len = saved.len();
    })?;
    Ok((program, len))
}

/// Sums the rows' parts of the border, and writes it with its ridge.
pub(super) fn assemble_border(residuals: &Residuals, loss: Loss) -> Result<Program> {
    let p = residuals.parameters;
    build_program(|b| {
        let (unroller, span) = (over_parameters(b, p), Span::load());
        let (criteria, bounds, border) = (Criteria::new(), Bounds::new(unroller), PORTS.borders.output);
        span.when_running(b, || {
            let (count, mut saved) = (observations(residuals), SavedState::resumed(b, PORTS.saved));
            let state = State::new(unroller, count, &mut saved);
            let sums = add_parts(unroller, span, linear_sums::len(p, loss));
            let entry = |i: Int, j: Int| sums.get(i * (i + 1) / 2 + j + linear_sums::GRADIENT + p);
            unroller.each(0, p, |i| {
                let (diagonal, uphill) = (entry(i, i), sums.get(i + linear_sums::GRADIENT));
                let (parameter, vanished) = (state.iterate.parameters.get(i), criteria.has_vanished(diagonal.sqrt()));
                let is_held =
                    bounds.holds(i, parameter, -uphill) & !(vanished & bounds.is_stuck(i, parameter, PORTS.start));
                let reason = is_held.select(held::AT_BOUND, vanished.select(held::VANISHED, held::FREE));
                let scale = diagonal.max(SCALE_MEMORY.powi(2) * state.scale.get(i));
                state.iterate.held.set(i, reason);
                state.scale.set(i, scale);
                // A huge diagonal keeps a parameter where it is, without a change to the rows.
                let (free, damped) = (reason.eq(held::FREE), diagonal + state.iterate.ridge.get() * scale);
                border.set(i * p + i, free.select(damped, criteria.floor.powi(-2)));
                PORTS.border_gradients.set(i, free.select(uphill, 0.0));
                unroller.each(0, i, |j| border.set(j * p + i, entry(i, j)));
            });
            let cost = sums.get(linear_sums::COST);
            state.cost.set(cost);
            state.magnitude.set(sums.get(linear_sums::MAGNITUDE_SQUARED).sqrt());
            if loss.is_robust() {
                let influence = Influence::from_fn(|k| sums.get(linear_sums::influence(p) + k));
                state.robust_scatter.set(influence.scatter(count.to_real(), (count - criteria.unknowns).to_real()));
            }
            state.controller.stop_if(sums.get(linear_sums::INVALID).gt(0.0), Status::InvalidInput);
            state.controller.stop_if(!unroller.add(cost, 0, p, |j| entry(j, j)).is_finite(), Status::NotFinite);
            saved.store(PORTS.saved);
        });
    })
}

/// Accepts or rejects the step, sets the next ridge, and stores the results of a lane that stops.
pub(super) fn judge(residuals: &Residuals, loss: Loss) -> Result<Program> {
    let p = residuals.parameters;
    build_program(|b| {
        let (unroller, running) = (over_parameters(b, p), PORTS.running.output);
        let (criteria, bounds) = (Criteria::new(), Bounds::new(unroller));
        let (steps, factor, borders) = (PORTS.border_steps, PORTS.border_factors, PORTS.borders.input);
        b.when(running.get(0).ne(0), || {
            let (count, mut saved) = (observations(residuals), SavedState::resumed(b, PORTS.saved));
            let (state, freedom) = (State::new(unroller, count, &mut saved), (count - criteria.unknowns).to_real());
            let (parameters, held) = (&state.iterate.parameters, &state.iterate.held);
            let lost_pivot =
                |j: Int| factor.get(j * p + j).powi(2).le(16.0 * criteria.epsilon * borders.get(j * p + j));
            let unclamped = |j: Int| parameters.get(j) + steps.get(j);
            let outcome = Outcome {
                sums: add_parts(unroller, Span::load(), trial_sums::LEN),
                solved: PORTS.arrow_status.get(0).eq(Status::Success) & !unroller.any(lost_pivot),
                clipped: unroller.any(|j| bounds.clamp(j, unclamped(j)).ne(unclamped(j)) & held.get(j).eq(held::FREE)),
                vanished: unroller.any(|j| held.get(j).eq(held::VANISHED)),
            };
            b.when(state.controller.is_running(), || {
                let standing = Standing {
                    remaining: outcome.sums.get(trial_sums::REMOVED_SQUARED).sqrt(),
                    cost: state.cost.get(),
                    magnitude: state.magnitude.get(),
                    freedom,
                };
                let spread = || residuals.spread(b, &parameters.values(), LaneRows::load());
                outcome.update(&state, &criteria, &Closeness::of(b, &criteria, standing, spread));
                b.when(state.iterate.accepted.get(), || {
                    unroller.fill(parameters, |j| stepped(bounds, j, parameters.get(j), steps.get(j), held.get(j)));
                });
            });
            saved.store(PORTS.saved);
            b.when(!state.controller.is_running(), || {
                running.set(0, 0);
                let triangle = Triangle::new(unroller);
                unroller.each(0, p, |i| unroller.each(i, p, |j| triangle.set(i, j, factor.get(i * p + j))));
                let summary = Summary {
                    controller: state.controller,
                    attempts: 1.into(),
                    parameters,
                    cost: state.cost.get(),
                    freedom,
                    robust_scatter: loss.is_robust().then(|| state.robust_scatter.get()),
                    triangle: &triangle,
                    held,
                    has_covariance: true.into(),
                };
                summary.store(unroller, &criteria, bounds);
            });
        });
    })
}

/// How a step turned out.
struct Outcome {
    sums: LocalArray,
    solved: Condition,
    /// Whether a bound cut the step short.
    clipped: Condition,
    /// Whether some parameter has no effect.
    vanished: Condition,
}

impl Outcome {
    /// Updates the state but for the parameters.
    ///
    /// Damping shortens any step, so only an undamped one can show that a point is stationary.
    /// One is tried when damped steps have stopped helping.
    fn update(&self, state: &State, criteria: &Criteria, closeness: &Closeness) {
        let (controller, undamped) = (state.controller, state.iterate.ridge.get().eq(0.0));
        let removed = self.sums.get(trial_sums::REMOVED_SQUARED);
        let slope = self.sums.get(trial_sums::REMOVED_TIMES_RESIDUAL);
        let (remaining, negligible) = (removed.sqrt(), self.solved & closeness.stationary);
        let trial = Trial {
            cost_before: state.cost.get(),
            cost_after: self.sums.get(trial_sums::COST),
            predicted: 2.0 * slope - removed - self.sums.get(trial_sums::CURVATURE),
            noise: criteria.noise(state.cost.get(), state.magnitude.get()),
            is_closer: !negligible & !undamped & remaining.lt(state.last_remaining.get()),
        };
        let verdict = trial.judge();
        let (accepted, unmeasurable) = (self.solved & verdict.helps(), self.solved & verdict.unmeasurable);

        let lost_in_noise = self.solved & !accepted & removed.le(STALLED_NOISE * trial.noise) & closeness.close_enough;
        controller.count_iteration();
        controller.stop_at_rest(undamped & !self.clipped & (negligible | lost_in_noise), self.vanished);
        controller.stop_if(undamped & !self.solved, Status::Undetermined);
        controller.stop_if(undamped & !accepted, Status::NoProgress);
        controller.stop_at_limit();

        // Nielsen's rule, with a faster fall after a step that went as predicted.
        let (growth, relief) = (state.growth.get(), (1.0 - (2.0 * verdict.gain - 1.0).powi(3)).max(0.1));
        let damping = (state.damping.get() * accepted.select(relief, growth)).max(criteria.epsilon);
        let exhausted = negligible | (unmeasurable & !accepted) | damping.gt(criteria.epsilon.recip());
        state.damping.set(damping);
        state.growth.set(accepted.select(FIRST_GROWTH, 2.0 * growth));
        state.iterate.ridge.set(exhausted.select(0.0, damping));
        state.last_remaining.set((unmeasurable & accepted).select(remaining, f64::INFINITY));
        state.iterate.accepted.set(accepted & controller.is_running());
    }
}
