//! The launches of a latent fit.

use std::mem::{Discriminant, discriminant};

use la_core::backend::check;
use la_core::program::build::Program;
use la_core::program::{Condition, Expr, Function};
use la_core::{Buffer, Context, Error, Result, Scalar, Vector};

use super::lanes;
use super::rows::{self, Residuals, linear_sums, trial_sums};
use crate::arrow::{ArrowBatch, ArrowShape};
use crate::fit::ports::PORTS;
use crate::fit::problem::{Problem, until_all_stop};
use crate::fit::structure::denominators;
use crate::fit::tree::Tree;
use crate::fit::{Fits, Loss, OPERATION, check_parameter_count};
use crate::lane::{Cache, SavedBuffers, SavedLen};

const MAX_LATENTS: usize = 16;
/// Each row writes its own part of the border, which grows as the square of this.
const MAX_PARAMETERS: usize = 64;

pub(in crate::fit) struct LatentSizes {
    pub columns: usize,
    pub latents: usize,
    pub parameters: usize,
}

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
    saved_len: SavedLen,
}

impl Programs {
    fn new(residuals: &Residuals, loss: Loss) -> Result<Self> {
        let (p, (begin, saved_len)) = (residuals.parameters, lanes::begin(residuals)?);
        Ok(Self {
            begin,
            linearize: rows::linearize(residuals, loss, saved_len)?,
            add_linear: lanes::add_level(p, linear_sums::len(p, loss))?,
            assemble_border: lanes::assemble_border(residuals, loss)?,
            try_step: rows::try_step(residuals, loss, saved_len)?,
            add_trial: lanes::add_level(p, trial_sums::LEN)?,
            judge: lanes::judge(residuals, loss)?,
            blank_failures: rows::blank_failures(residuals.latents)?,
            saved_len,
        })
    }
}

impl Latent {
    pub fn new<R: IntoIterator<Item = Expr>>(
        LatentSizes { columns, latents, parameters }: LatentSizes,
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
        let denominators = denominators(&function, columns..function.inputs())?;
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
        if !problem.options.shared.is_empty() {
            return Err(Error::invalid(
                OPERATION,
                "a fit with latent values or errors in a predictor cannot share parameters",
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
        let mut saved = SavedBuffers::scratch(context, PORTS.saved, programs.saved_len, lanes)?;
        saved.bind(problem.launch_lanes(&programs.begin)).run()?;

        until_all_stop(&mut Buffer::from_vec(context, vec![1; lanes])?, 4, problem.report, |running| {
            let (inputs, outputs) = arrow.parts_mut();
            let launch = saved.share(problem.bind_columns(problem.launch(&programs.linearize, rows)));
            linear.fill(
                launch
                    .input_buffer(PORTS.running.input, running, 1)
                    .input_buffer(PORTS.row_steps, &outputs.row_steps, rows)
                    .output(PORTS.latents.output, &mut latents)
                    .output_buffer(PORTS.blocks, &mut inputs.blocks)
                    .output_buffer(PORTS.couplings, &mut inputs.couplings)
                    .output_buffer(PORTS.row_gradients, &mut inputs.row_gradients),
            )?;
            linear.merge(problem, &programs.add_linear, running)?;
            linear
                .bind_roots(saved.bind(problem.launch_lanes(&programs.assemble_border)))
                .input_buffer(PORTS.running.input, running, 1)
                .output_buffer(PORTS.borders.output, &mut inputs.borders)
                .output_buffer(PORTS.border_gradients, &mut inputs.border_gradients)
                .run()?;

            arrow.solve_where(running)?;

            let outputs = arrow.outputs();
            let launch = saved.share(problem.bind_columns(problem.launch(&programs.try_step, rows)));
            trial.fill(
                launch
                    .input_buffer(PORTS.running.input, running, 1)
                    .input(PORTS.latents.input, &latents)
                    .input_buffer(PORTS.row_steps, &outputs.row_steps, rows)
                    .input_buffer(PORTS.border_steps, &outputs.border_steps, 1),
            )?;
            trial.merge(problem, &programs.add_trial, running)?;
            let launch = saved.bind(problem.bind_columns(problem.launch_lanes(&programs.judge)));
            fits.bind(trial.bind_roots(launch))
                .input_buffer(PORTS.borders.input, &arrow.inputs().borders, lanes)
                .input_buffer(PORTS.border_steps, &outputs.border_steps, lanes)
                .input_buffer(PORTS.border_factors, &outputs.border_factors, lanes)
                .input_buffer(PORTS.arrow_status, &outputs.status_codes, lanes)
                .output_buffer(PORTS.running.output, running)
                .run()
        })?;

        let launch = tree.leaves.bind(problem.launch(&programs.blank_failures, rows));
        launch
            .input_buffer(PORTS.status.input, &fits.status_codes, 1)
            .output(PORTS.latents.output, &mut latents)
            .run()?;
        fits.latents = Some(latents);
        Ok(fits)
    }
}
