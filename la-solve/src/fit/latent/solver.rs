//! The launches of a latent fit.

use std::mem::{Discriminant, discriminant};

use la_core::backend::check;
use la_core::program::build::Program;
use la_core::program::{Condition, Expr, Function};
use la_core::{Buffer, Context, Error, Result, Scalar, Vector};

use super::lanes;
use super::rows::{self, Residuals, linear_sums, trial_sums};
use super::state::Layout;
use crate::arrow::{ArrowBatch, ArrowShape};
use crate::fit::cache::Cache;
use crate::fit::problem::{Problem, until_all_stop};
use crate::fit::tree::Tree;
use crate::fit::{Fits, Loss, OPERATION, check_parameter_count};

const MAX_LATENTS: usize = 16;
/// Each row writes its own part of the border, which grows as the square of this.
const MAX_PARAMETERS: usize = 64;

/// Residuals, with the programs that minimise them.
#[derive(Clone, Debug)]
pub(in crate::fit) struct Latent {
    residuals: Residuals,
    programs: Cache<Discriminant<Loss>, Programs>,
}

/// In the order in which they run.
#[derive(Debug)]
struct Programs {
    begin: Program,
    linearize: Program,
    add_linear: Program,
    assemble_border: Program,
    try_step: Program,
    add_trial: Program,
    judge: Program,
    blank_failures: Program,
}

impl Programs {
    fn new(residuals: &Residuals, loss: Loss) -> Result<Self> {
        let (p, spare) = (residuals.parameters, residuals.function.outputs() - residuals.latents);
        Ok(Self {
            begin: lanes::begin(p, spare)?,
            linearize: rows::linearize(residuals, loss)?,
            add_linear: lanes::add_level(p, linear_sums::len(p, loss))?,
            assemble_border: lanes::assemble_border(p, spare, loss)?,
            try_step: rows::try_step(residuals, loss)?,
            add_trial: lanes::add_level(p, trial_sums::LEN)?,
            judge: lanes::judge(residuals, spare, loss)?,
            blank_failures: rows::blank_failures(residuals.latents)?,
        })
    }
}

impl Latent {
    pub fn new<R: IntoIterator<Item = Expr>>(
        [columns, latents, parameters]: [usize; 3],
        residuals: impl FnOnce(&[Expr], &[Expr], &[Expr]) -> R,
        invalid: impl FnOnce(&[Expr]) -> Condition,
    ) -> Result<Self> {
        check_parameter_count(parameters, MAX_PARAMETERS)?;
        check::limit(OPERATION, "the number of latent values", MAX_LATENTS, latents)?;
        let function = Function::trace(columns + latents + parameters, |all| {
            residuals(&all[..columns], &all[columns..][..latents], &all[columns + latents..])
        })?;
        if latents == 0 || function.outputs() <= latents {
            let counts = format!("{latents} latent values and {} residuals", function.outputs());
            return Err(Error::invalid(
                OPERATION,
                format!("an observation has {counts}, but needs a latent value and more residuals"),
            ));
        }
        let invalid = Function::trace(columns, |row| [invalid(row).select(1.0, 0.0)])?;
        let second_derivatives = function.jacobian(columns..columns + latents)?.jacobian(columns..columns + latents)?;
        let denominators = function.denominators(columns..function.inputs())?;
        let residuals = Residuals { function, invalid, second_derivatives, denominators, latents, parameters };
        Ok(Self { residuals, programs: Cache::default() })
    }

    pub fn fit<T: Scalar, C: Context>(&self, problem: &Problem<'_, T, C>) -> Result<Fits<T, C>> {
        let loss = problem.options.loss;
        if loss == Loss::Poisson {
            return Err(Error::invalid(
                OPERATION,
                "a fit with latent values or errors in a predictor cannot be Poisson",
            ));
        }
        let programs = self.programs.get(discriminant(&loss), || Programs::new(&self.residuals, loss))?;
        let (context, lanes, d, p) = (problem.context(), problem.lanes(), self.residuals.latents, problem.p);
        let ranges: Vec<_> = (0..lanes).map(|lane| problem.layout.rows(lane)).collect();
        let shapes: Vec<_> = ranges.iter().map(|rows| ArrowShape { rows: rows.len(), d, k: p }).collect();
        let mut arrow = ArrowBatch::<T, C>::zeros(context, &shapes)?;
        let tree = Tree::new(context, &ranges, 1)?;
        let rows = tree.leaves.workers();
        let (mut linear, mut trial) = (tree.parts(linear_sums::len(p, loss))?, tree.parts(trial_sums::LEN)?);
        let mut latents = Vector::zeros(context, d, rows)?;
        if let Some(start) = problem.data.latent_start {
            latents.copy_from(start)?;
        }
        let mut fits = Fits::scratch(context, p, lanes)?;
        let mut states = Buffer::<T, C>::zeros(context, check::count(OPERATION, &[Layout::new(p).len, lanes])?)?;
        problem.launch_lanes(&programs.begin).output_buffer("states", &mut states).run()?;

        until_all_stop(&mut Buffer::from_vec(context, vec![1; lanes])?, 4, |running| {
            let (inputs, outputs) = arrow.parts_mut();
            let launch = problem.bind_columns(problem.launch(&programs.linearize, rows));
            linear.fill(
                launch
                    .input_buffer("running", running, 1)
                    .input_buffer("states", &states, 1)
                    .input_buffer("row steps", &outputs.row_steps, rows)
                    .output("latents", &mut latents)
                    .output_buffer("blocks", &mut inputs.blocks)
                    .output_buffer("couplings", &mut inputs.couplings)
                    .output_buffer("row gradients", &mut inputs.row_gradients),
            )?;
            linear.merge(problem, &programs.add_linear, running)?;
            linear
                .bind_roots(problem.launch_lanes(&programs.assemble_border))
                .input_buffer("running", running, 1)
                .output_buffer("states", &mut states)
                .output_buffer("borders", &mut inputs.borders)
                .output_buffer("border gradients", &mut inputs.border_gradients)
                .run()?;

            arrow.solve_where(running)?;

            let outputs = arrow.outputs();
            let launch = problem.bind_columns(problem.launch(&programs.try_step, rows));
            trial.fill(
                launch
                    .input_buffer("running", running, 1)
                    .input_buffer("states", &states, 1)
                    .input("latents", &latents)
                    .input_buffer("row steps", &outputs.row_steps, rows)
                    .input_buffer("border steps", &outputs.border_steps, 1),
            )?;
            trial.merge(problem, &programs.add_trial, running)?;
            fits.bind(trial.bind_roots(problem.bind_columns(problem.launch_lanes(&programs.judge))))
                .input_buffer("borders", &arrow.inputs().borders, lanes)
                .input_buffer("border steps", &outputs.border_steps, lanes)
                .input_buffer("border factors", &outputs.border_factors, lanes)
                .input_buffer("arrow status", &outputs.status_codes, lanes)
                .output_buffer("states", &mut states)
                .output_buffer("running", running)
                .run()
        })?;

        let launch = tree.leaves.bind(problem.launch(&programs.blank_failures, rows));
        launch.input_buffer("status", &fits.status_codes, 1).output("latents", &mut latents).run()?;
        fits.latents = Some(latents);
        Ok(fits)
    }
}
