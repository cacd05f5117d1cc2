//! The programs of a latent fit that have one worker for each observation.

use la_core::program::build::{Builder, Input, Int, Program};
use la_core::program::{Expr, Function};
use la_core::{Result, Status};

use super::state::Iterate;
use crate::fit::closeness::spread;
use crate::fit::criteria::{Bounds, Criteria, held};
use crate::fit::influence::Influence;
use crate::fit::loss::Weighed;
use crate::fit::ports::{PORTS, build_program};
use crate::fit::problem::LaneRows;
use crate::fit::tree::Span;
use crate::fit::{Loss, has_pole_between, linearized, over_parameters};
use crate::lane::{SavedLen, SavedState, Unroller};

/// The residuals of one observation, from its columns, its latent values and the parameters.
#[derive(Clone, Debug)]
pub(super) struct Residuals {
    pub function: Function,
    /// A function of the columns that is not zero where they make no sense.
    pub invalid: Function,
    /// The second derivatives of `function` by the latent values.
    pub second_derivatives: Function,
    /// The denominators of `function` that a step can change the sign of.
    pub denominators: Vec<Function>,
    pub latents: usize,
    pub parameters: usize,
}

impl Residuals {
    fn columns(&self) -> &'static [Input] {
        &PORTS.columns[..self.invalid.inputs()]
    }

    /// The [`spread`] of the columns in these rows, by what each does to the residuals.
    pub fn spread(&self, b: &Builder, parameters: &[Expr], rows: LaneRows) -> Expr {
        let (columns, first) = (self.columns(), rows.first);
        spread(b, rows, |row| {
            let values: Vec<Expr> = columns.iter().map(|column| column.get(row)).collect();
            let arguments = [&values, &vec![0.0.into(); self.latents], parameters].concat();
            let slopes = self.function.linearize(&arguments, 0..columns.len()).1.into_iter().flatten();
            slopes.map(|(at, slope)| finite_or_zero((slope * (values[at] - columns[at].get(first))).powi(2))).sum()
        })
    }
}

/// The sums that [`linearize`] adds to. The gradient is followed by the lower triangle of the border,
/// and then by the [`Influence`] if the loss is robust.
pub(super) mod linear_sums {
    use super::{Influence, Loss};

    pub const COST: usize = 0;
    pub const MAGNITUDE_SQUARED: usize = 1;
    pub const INVALID: usize = 2;
    pub const GRADIENT: usize = 3;

    pub const fn influence(p: usize) -> usize {
        GRADIENT + p * (p + 3) / 2
    }

    pub fn len(p: usize, loss: Loss) -> usize {
        influence(p) + if loss.is_robust() { Influence::LEN } else { 0 }
    }
}

/// The sums that [`try_step`] adds to.
pub(super) mod trial_sums {
    pub const COST: usize = 0;
    /// Of what the step removes from the residuals, by the linear model.
    pub const REMOVED_SQUARED: usize = 1;
    pub const REMOVED_TIMES_RESIDUAL: usize = 2;
    /// The rise in cost that the rows' own ridges stand for.
    pub const CURVATURE: usize = 3;
    pub const LEN: usize = 4;
}

/// One observation, and the state of its lane.
struct Row {
    span: Span,
    columns: &'static [Input],
    iterate: Iterate,
}

/// A weighted residual with its derivatives.
struct Linear {
    residual: Expr,
    weighed: Weighed,
    by_latents: Vec<Expr>,
    by_parameters: Vec<Expr>,
    magnitude_squared: Expr,
    /// The residual times its second derivative by each latent value.
    curvatures: Vec<Expr>,
}

impl Row {
    fn load(unroller: Unroller<'_>, residuals: &Residuals, span: Span, saved_len: SavedLen) -> Self {
        let mut saved = SavedState::of_lane(unroller.b, PORTS.saved, span.lane, saved_len);
        Self { span, columns: residuals.columns(), iterate: Iterate::new(unroller, &mut saved) }
    }

    fn values(&self) -> Vec<Expr> {
        self.columns.iter().map(|column| column.get(self.span.first)).collect()
    }

    fn linearize(&self, residuals: &Residuals, loss: Loss, latents: &[Expr]) -> Vec<Linear> {
        let arguments = [&self.values(), latents, &self.iterate.parameters.values()].concat();
        let (second, m, d) =
            (residuals.second_derivatives.call(&arguments), residuals.function.outputs(), latents.len());
        let linear = |(at, (value, derivatives)): (usize, (Expr, Vec<Expr>))| {
            let weighed = loss.weigh(Criteria::new().threshold, value);
            let weighted: Vec<Expr> = derivatives.iter().map(|derivative| derivative * weighed.weight).collect();
            // The residual is as uncertain as rounding each of its arguments makes it.
            let shifts = weighted.iter().zip(&arguments).map(|(derivative, argument)| (derivative * argument).powi(2));
            let (by_latents, by_parameters) = weighted[self.columns.len()..].split_at(latents.len());
            Linear {
                residual: value * weighed.weight,
                by_latents: by_latents.to_vec(),
                by_parameters: by_parameters.to_vec(),
                magnitude_squared: shifts.map(finite_or_zero).sum(),
                curvatures: (0..d).map(|a| value * weighed.weight.powi(2) * second[at + m * (a + d * a)]).collect(),
                weighed,
            }
        };
        linearized(&residuals.function, &arguments, arguments.len()).into_iter().enumerate().map(linear).collect()
    }

    /// What a damped step adds to the diagonal for latent value `a`.
    ///
    /// Gauss-Newton leaves out the curvature of the residuals. Where that is positive and large, as
    /// for a point outside a sharp bend, its steps overshoot for ever.
    fn own_ridge(&self, lines: &[Linear], a: usize) -> Expr {
        let curvature: Expr = lines.iter().map(|line| line.curvatures[a]).sum();
        (self.iterate.ridge.get().gt(0.0) & curvature.is_finite()).select(curvature.max(0.0), 0.0)
    }
}

fn finite_or_zero(value: Expr) -> Expr {
    value.is_finite().select(value, 0.0)
}

/// An observation's influence once its latent values have adjusted to the parameters.
fn influence(lines: &[Linear], latents: usize) -> Influence {
    // The trace of `D − D·L·(LᵀDL)⁻¹·LᵀD`: what is left of a stiffness `D` for each residual when
    // the latent values, with the derivatives `L`, give way. One is eliminated at a time.
    let left_of = |stiffness: Vec<Expr>| {
        let product = |u: &[Expr], v: &[Expr]| (0..lines.len()).map(|k| stiffness[k] * u[k] * v[k]).sum::<Expr>();
        let column = |a: usize| lines.iter().map(|line| line.by_latents[a] / line.weighed.weight).collect();
        let mut columns: Vec<Vec<Expr>> = (0..latents).map(column).collect();
        let mut trace: Expr = stiffness.iter().sum();
        while let Some(column) = columns.pop() {
            let pivot = product(&column, &column);
            let per_pivot = pivot.gt(0.0).select(pivot.recip(), 0.0);
            trace -= stiffness.iter().zip(&column).map(|(d, l)| (d * l).powi(2)).sum::<Expr>() * per_pivot;
            for other in &mut columns {
                let share = product(other, &column) * per_pivot;
                other.iter_mut().zip(&column).for_each(|(entry, l)| *entry -= share * l);
            }
        }
        trace
    };
    let spare = (lines.len() - latents) as f64;
    // A latent value that is about to jump to another minimum would count without limit.
    let curvature = left_of(lines.iter().map(|line| line.weighed.curvature).collect()).max(-0.25 * spare);
    Influence {
        weight: left_of(lines.iter().map(|line| line.weighed.slope).collect()),
        score_squared: lines.iter().map(|line| (line.residual * line.weighed.weight).powi(2)).sum(),
        curvature,
        curvature_squared: curvature.powi(2) / spare,
    }
}

/// Takes the last step if it was accepted, and writes the row's part of the arrow system.
pub(super) fn linearize(residuals: &Residuals, loss: Loss, saved_len: SavedLen) -> Result<Program> {
    let (d, p) = (residuals.latents, residuals.parameters);
    build_program(|b| {
        let (unroller, span, floor) = (over_parameters(b, p), Span::load(), Criteria::new().floor);
        let (latents, steps, sums) = (PORTS.latents.output, PORTS.row_steps, PORTS.parts.output);
        let (block, coupling, gradient) = (PORTS.blocks, PORTS.couplings, PORTS.row_gradients);
        span.when_running(b, || {
            let row = Row::load(unroller, residuals, span, saved_len);
            let accepted = row.iterate.accepted.get();
            let moved = |a: usize| latents.get(a) + accepted.select(steps.get(a), 0.0);
            let position: Vec<Expr> = (0..d).map(moved).collect();
            latents.set_from(0, &position);

            let lines = row.linearize(residuals, loss, &position);
            let total = |term: &dyn Fn(&Linear) -> Expr| lines.iter().map(term).sum::<Expr>();
            let ridge = row.iterate.ridge.get();
            for a in 0..d {
                for c in 0..=a {
                    let entry = total(&|line| line.by_latents[a] * line.by_latents[c]);
                    let damped = || entry * (1.0 + ridge) + row.own_ridge(&lines, a) + floor * floor;
                    block.set(a + c * d, if a == c { damped() } else { entry });
                }
                (0..p).for_each(|j| coupling.set(a * p + j, total(&|line| line.by_latents[a] * line.by_parameters[j])));
                gradient.set(a, total(&|line| line.by_latents[a] * line.residual));
            }
            sums.set(linear_sums::COST, total(&|line| line.weighed.cost));
            sums.set(linear_sums::MAGNITUDE_SQUARED, total(&|line| line.magnitude_squared));
            if loss.is_robust() {
                sums.set_from(linear_sums::influence(p), &influence(&lines, d).into_array());
            }
            sums.set(linear_sums::INVALID, residuals.invalid.call(&row.values())[0]);
            let border_gradient = (0..p).map(|j| total(&|line| line.by_parameters[j] * line.residual));
            let pairs = (0..p).flat_map(|i| (0..=i).map(move |j| (i, j)));
            let border = pairs.map(|(i, j)| total(&|line| line.by_parameters[i] * line.by_parameters[j]));
            sums.set_from(linear_sums::GRADIENT, &border_gradient.chain(border).collect::<Vec<_>>());
        });
    })
}

/// Where a parameter ends up after the arrow solver's step.
pub(super) fn stepped(bounds: Bounds, j: Int, parameter: Expr, step: Expr, reason: Expr) -> Expr {
    bounds.clamp(j, parameter + reason.eq(held::FREE).select(step, 0.0))
}

/// Computes the row's cost after the step, and what the linear model expects of the step.
pub(super) fn try_step(residuals: &Residuals, loss: Loss, saved_len: SavedLen) -> Result<Program> {
    let (d, p) = (residuals.latents, residuals.parameters);
    build_program(|b| {
        let (unroller, span, sums) = (over_parameters(b, p), Span::load(), PORTS.parts.output);
        let (latents, row_steps, border_steps) = (PORTS.latents.input, PORTS.row_steps, PORTS.border_steps);
        span.when_running(b, || {
            let (row, bounds) = (Row::load(unroller, residuals, span, saved_len), Bounds::new(unroller));
            let (position, mut step, parameters) =
                (latents.first(d), row_steps.first(d), row.iterate.parameters.values());
            let mut arguments = row.values();
            arguments.extend(position.iter().zip(&step).map(|(latent, step)| latent + step));
            for (j, &parameter) in parameters.iter().enumerate() {
                let reason = row.iterate.held.get(j);
                let wanted = reason.eq(held::FREE).select(border_steps.get(row.span.lane * p + j), 0.0);
                let target = stepped(bounds, j.into(), parameter, wanted, reason);
                arguments.push(target);
                // A step that is rounded away still counts, or a parameter too large to move would seem settled.
                step.push(target.eq(parameter + wanted).select(wanted, target - parameter));
            }
            let costs =
                residuals.function.call(&arguments).into_iter().map(|r| loss.weigh(Criteria::new().threshold, r).cost);
            let before = [row.values(), position.clone(), parameters].concat();
            let crosses = has_pole_between(&residuals.denominators, &before, &arguments);
            sums.set(trial_sums::COST, crosses.select(f64::INFINITY, costs.sum::<Expr>()));

            let lines = row.linearize(residuals, loss, &position);
            let removed = |line: &Linear| {
                let derivatives = line.by_latents.iter().chain(&line.by_parameters);
                -derivatives.zip(&step).map(|(derivative, step)| derivative * step).sum::<Expr>()
            };
            sums.set(trial_sums::REMOVED_SQUARED, lines.iter().map(|line| removed(line).powi(2)).sum::<Expr>());
            sums.set(trial_sums::CURVATURE, (0..d).map(|a| row.own_ridge(&lines, a) * step[a].powi(2)).sum::<Expr>());
            let slope = lines.iter().map(|line| removed(line) * line.residual);
            sums.set(trial_sums::REMOVED_TIMES_RESIDUAL, slope.sum::<Expr>());
        });
    })
}

/// Sets the latent values of failed lanes to NaN.
pub(super) fn blank_failures(latents: usize) -> Result<Program> {
    build_program(|b| {
        let (span, status, values) = (Span::load(), PORTS.status.input, PORTS.latents.output);
        b.when(status.get(span.lane).ne(Status::Success), || (0..latents).for_each(|a| values.set(a, f64::NAN)));
    })
}
