//! The programs of a latent fit that have one worker for each lane.

use la_core::program::Condition;
use la_core::program::build::{Array, Int, Program};
use la_core::{Result, Status};

use super::rows::{Residuals, linear_sums, stepped, trial_sums};
use super::state::Layout;
use crate::fit::Loss;
use crate::fit::cells::{Cells, Space};
use crate::fit::closeness::{Closeness, Standing};
use crate::fit::criteria::{Bounds, Criteria, LEAST_GAIN, RUNNING, SCALE_MEMORY, STALLED_NOISE, code, held};
use crate::fit::influence::Influence;
use crate::fit::summary::Summary;
use crate::fit::tree::Span;
use crate::fit::triangle::Triangle;

const FIRST_DAMPING: f64 = 1e-3;
const FIRST_GROWTH: f64 = 2.0;

/// The residuals of a lane that its latent values do not use up.
fn observations(rows: Array<Int>, spare_residuals: usize) -> Int {
    (rows.get(1) - rows.get(0)) * spare_residuals
}

/// Adds up this worker's span of the parts, each of `len` sums.
fn add_parts(space: Space<'_>, span: Span, parts: Array, len: usize) -> Cells {
    let sums = space.cells(len);
    space.fill(&sums, |_| 0.0.into());
    space.b.for_range(span.first, span.end, |part| space.fill(&sums, |at| sums.get(at) + parts.get(part * len + at)));
    sums
}

/// One level of a tree of sums.
pub(super) fn add_level(p: usize, len: usize) -> Result<Program> {
    Program::build(|b| {
        let (space, span, parts, merged) = (Space::new(b, p), Span::declare(b), b.input("parts"), b.output("merged"));
        span.when_running(b, || {
            let sums = add_parts(space, span, parts, len);
            space.each(0, len, |at| merged.set(at, sums.get(at)));
        });
    })
}

pub(super) fn begin(p: usize, spare_residuals: usize) -> Result<Program> {
    Program::build(|b| {
        let (space, at, state, start) = (Space::new(b, p), Layout::new(p), b.output("states"), b.input("start"));
        let bounds = Bounds::new(space);
        space.each(0, p, |j| state.set(j + at.parameters, bounds.clamp(j, start.get(j))));
        state.set(at.status, Criteria::new(b).first_status(observations(b.input_i64("rows"), spare_residuals)));
        state.set(at.ridge, FIRST_DAMPING);
        state.set(at.damping, FIRST_DAMPING);
        state.set(at.growth, FIRST_GROWTH);
        state.set(at.last_remaining, f64::INFINITY);
    })
}

/// Sums the rows' parts of the border, and writes it with its ridge.
pub(super) fn assemble_border(p: usize, spare_residuals: usize, loss: Loss) -> Result<Program> {
    Program::build(|b| {
        let space = Space::new(b, p);
        let (criteria, bounds, at) = (Criteria::new(b), Bounds::new(space), Layout::new(p));
        let (span, parts, state) = (Span::declare(b), b.input("parts"), b.output("states"));
        let (border, gradient) = (b.output("borders"), b.output("border gradients"));
        span.when_running(b, || {
            let sums = add_parts(space, span, parts, linear_sums::len(p, loss));
            let entry = |i: Int, j: Int| sums.get(i * (i + 1) / 2 + j + linear_sums::GRADIENT + p);
            space.each(0, p, |i| {
                let (diagonal, uphill) = (entry(i, i), sums.get(i + linear_sums::GRADIENT));
                let reason = criteria.has_vanished(diagonal.sqrt()).select(held::VANISHED, held::FREE);
                let reason = bounds.holds(i, state.get(i + at.parameters), -uphill).select(held::AT_BOUND, reason);
                let scale = diagonal.max(SCALE_MEMORY.powi(2) * state.get(i + at.scale));
                state.set(i + at.held, reason);
                state.set(i + at.scale, scale);
                // A huge diagonal keeps a parameter where it is, without a change to the rows.
                let free = reason.eq(held::FREE);
                border.set(i * p + i, free.select(diagonal + state.get(at.ridge) * scale, criteria.floor.powi(-2)));
                gradient.set(i, free.select(uphill, 0.0));
                space.each(0, i, |j| border.set(j * p + i, entry(i, j)));
            });
            let cost = sums.get(linear_sums::COST);
            state.set(at.cost, cost);
            state.set(at.magnitude, sums.get(linear_sums::MAGNITUDE_SQUARED).sqrt());
            if loss.is_robust() {
                let influence = Influence::from_fn(|k| sums.get(linear_sums::influence(p) + k));
                let count = observations(b.input_i64("rows"), spare_residuals);
                state.set(at.robust_scatter, influence.scatter(count.to_real(), (count - criteria.unknowns).to_real()));
            }
            let finite = space.add(cost, 0, p, |j| entry(j, j)).is_finite();
            let fault = finite.select(RUNNING, code(Status::NotFinite));
            let fault = sums.get(linear_sums::INVALID).gt(0.0).select(code(Status::InvalidInput), fault);
            state.set(at.status, state.get(at.status).eq(RUNNING).select(fault, state.get(at.status)));
        });
    })
}

/// Accepts or rejects the step, sets the next ridge, and stores the results of a lane that stops.
pub(super) fn judge(residuals: &Residuals, spare_residuals: usize, loss: Loss) -> Result<Program> {
    let p = residuals.parameters;
    Program::build(|b| {
        let space = Space::new(b, p);
        let (criteria, bounds, at) = (Criteria::new(b), Bounds::new(space), Layout::new(p));
        let (span, parts, state, running) =
            (Span::declare(b), b.input("parts"), b.output("states"), b.output_i32("running"));
        let (steps, factor, borders) = (b.input("border steps"), b.input("border factors"), b.input("borders"));
        let factored = b.input_u32("arrow status").get(0).eq(Status::Success);
        let rows = b.input_i64("rows");
        let freedom = (observations(rows, spare_residuals) - criteria.unknowns).to_real();
        b.when(running.get(0).ne(0), || {
            let parameters = space.vector(|j| state.get(j + at.parameters));
            let held = space.vector(|j| state.get(j + at.held));
            let target = space.vector(|j| stepped(bounds, j, parameters.get(j), steps.get(j), held.get(j)));
            let lost_pivot =
                |j: Int| factor.get(j * p + j).powi(2).le(16.0 * criteria.epsilon * borders.get(j * p + j));
            let unclamped = |j: Int| parameters.get(j) + steps.get(j);
            let outcome = Outcome {
                sums: add_parts(space, span, parts, trial_sums::LEN),
                solved: factored & !space.any(lost_pivot),
                clipped: space.any(|j| bounds.clamp(j, unclamped(j)).ne(unclamped(j)) & held.get(j).eq(held::FREE)),
                vanished: space.any(|j| held.get(j).eq(held::VANISHED)),
            };
            b.when(state.get(at.status).eq(RUNNING), || {
                let standing = Standing {
                    remaining: outcome.sums.get(trial_sums::REMOVED_SQUARED).sqrt(),
                    cost: state.get(at.cost),
                    magnitude: state.get(at.magnitude),
                    freedom,
                };
                let spread = || residuals.spread(b, &parameters.values(), rows.get(0), rows.get(1) - rows.get(0));
                let accepted = outcome.update(state, at, &criteria, &Closeness::of(b, &criteria, standing, spread));
                b.when(accepted, || space.each(0, p, |j| state.set(j + at.parameters, target.get(j))));
            });
            let status = state.get(at.status);
            b.when(status.ne(RUNNING), || {
                running.set(0, 0);
                let triangle = Triangle::new(space);
                space.each(0, p, |i| space.each(i, p, |j| triangle.set(i, j, factor.get(i * p + j))));
                let summary = Summary {
                    status,
                    iterations: state.get(at.iterations),
                    parameters: &parameters,
                    cost: state.get(at.cost),
                    freedom,
                    robust_scatter: loss.is_robust().then(|| state.get(at.robust_scatter)),
                    triangle: &triangle,
                    held: &held,
                    has_covariance: true.into(),
                };
                summary.store(space, &criteria, bounds);
            });
        });
    })
}

/// How a step turned out.
struct Outcome {
    sums: Cells,
    solved: Condition,
    /// Whether a bound cut the step short.
    clipped: Condition,
    /// Whether some parameter has no effect.
    vanished: Condition,
}

impl Outcome {
    /// Updates the state but for the parameters, and returns whether the step is taken.
    ///
    /// Damping shortens any step, so only an undamped one can show that a point is stationary.
    /// One is tried when damped steps have stopped helping.
    fn update(&self, state: Array, at: Layout, criteria: &Criteria, closeness: &Closeness) -> Condition {
        let (cost, magnitude, damping) = (state.get(at.cost), state.get(at.magnitude), state.get(at.damping));
        let undamped = state.get(at.ridge).eq(0.0);
        let removed = self.sums.get(trial_sums::REMOVED_SQUARED);
        let slope = self.sums.get(trial_sums::REMOVED_TIMES_RESIDUAL);
        let predicted = 2.0 * slope - removed - self.sums.get(trial_sums::CURVATURE);
        let (remaining, fall) = (removed.sqrt(), cost - self.sums.get(trial_sums::COST));
        let noise = criteria.noise(cost, magnitude);
        let negligible = self.solved & closeness.stationary;
        let unmeasurable = self.solved & predicted.abs().le(noise) & fall.ge(-noise);
        let closer = unmeasurable & !negligible & !undamped & remaining.lt(state.get(at.last_remaining));
        let gain = closer.select(1.0, fall / predicted);
        let accepted = closer | (self.solved & !unmeasurable & predicted.gt(0.0) & gain.gt(LEAST_GAIN));

        let lost_in_noise = self.solved & !accepted & removed.le(STALLED_NOISE * noise) & closeness.close_enough;
        let stationary = undamped & !self.clipped & (negligible | lost_in_noise);
        let iterations = state.get(at.iterations) + 1.0;
        let status = iterations.ge(criteria.max_iterations.to_real()).select(code(Status::IterationLimit), RUNNING);
        let stuck = self.solved.select(code(Status::NoProgress), code(Status::Undetermined));
        let at_rest = self.vanished.select(code(Status::Undetermined), code(Status::Success));
        let status = stationary.select(at_rest, (undamped & !accepted).select(stuck, status));

        // Nielsen's rule, with a faster fall after a step that went as predicted.
        let growth = state.get(at.growth);
        let relief = (1.0 - (2.0 * gain - 1.0).powi(3)).max(0.1);
        let damping = (damping * accepted.select(relief, growth)).max(criteria.epsilon);
        let exhausted = negligible | (unmeasurable & !closer) | damping.gt(criteria.epsilon.recip());
        let taken = accepted & status.eq(RUNNING);
        state.set(at.status, status);
        state.set(at.iterations, iterations);
        state.set(at.damping, damping);
        state.set(at.growth, accepted.select(FIRST_GROWTH, 2.0 * growth));
        state.set(at.ridge, exhausted.select(0.0, damping));
        state.set(at.last_remaining, closer.select(remaining, f64::INFINITY));
        state.set(at.accepted, taken.select(1.0, 0.0));
        taken
    }
}
