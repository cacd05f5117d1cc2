//! Levenberg-Marquardt: as one fused program for short lanes, and in stages for the rest.

mod attempt;
mod descent;
mod linear;
mod model;
mod pass;
mod point;
mod region;
mod saved;
mod staged;
mod step;
mod threshold;

use std::mem::{Discriminant, discriminant};

use la_core::program::Expr;
use la_core::program::build::{Array, Builder, Int, Launch, Program};
use la_core::{Context, Error, Result, Scalar};

use super::cache::Cache;
use super::cells::Space;
use super::criteria::{Bounds, Criteria};
use super::problem::Problem;
use super::{Fits, Loss, OPERATION};
use descent::Descent;
pub(super) use model::Model;
use pass::{Columns, Observations};
use staged::Stages;
pub(super) use staged::Supply;

/// A lane with more rows than this has them spread over many workers.
const LONGEST_FUSED: usize = 2048;

/// The kind of loss, and whether there are sigmas.
type Variant = (Discriminant<Loss>, bool);

/// What the caller settles for one batch of fits.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The most parameters that may mimic others in a fit that succeeds.
    pub redundancy: usize,
    /// Whether to give up at once on lanes whose linear parameters start about right.
    pub only_far_starts: bool,
}

impl Plan {
    /// A launch of one worker for each lane, for a program with a [`Descent`].
    fn launch<'a, T: Scalar, C: Context>(
        self,
        problem: &'a Problem<'_, T, C>,
        program: &'a Program,
    ) -> Launch<'a, T, C> {
        let launch = problem.launch_lanes(program).uniform("redundancy", T::of(self.redundancy as f64));
        launch.uniform_bool("only far starts", self.only_far_starts).input("start again", problem.start)
    }
}

/// What stays the same throughout one lane's fit.
#[derive(Clone, Copy)]
struct Setting<'b> {
    space: Space<'b>,
    model: &'b Model,
    loss: Loss,
    criteria: Criteria,
    bounds: Bounds<'b>,
    /// The start, for the few lanes that look back at it. Sharing the loads of the array that a lane
    /// begins from would keep them in registers throughout.
    start: Array,
    /// The number of rows.
    rows: Int,
}

impl<'b> Setting<'b> {
    fn new(b: &'b Builder, model: &'b Model, loss: Loss, rows: Int) -> Self {
        let (space, start) = (Space::new(b, model.p), b.input("start again"));
        Self { space, model, loss, criteria: Criteria::new(b), bounds: Bounds::new(space), start, rows }
    }

    /// Observations less unknowns.
    fn freedom(&self) -> Expr {
        (self.rows - self.criteria.unknowns).to_real()
    }
}

/// A model, with the programs that fit it.
#[derive(Clone, Debug)]
pub(super) struct Marquardt {
    pub model: Model,
    fused: Cache<Variant, Program>,
    stages: Cache<Variant, Stages>,
}

impl Marquardt {
    pub fn new(model: Model) -> Self {
        Self { model, fused: Cache::default(), stages: Cache::default() }
    }

    /// Fits every lane. There is a `supply` exactly if the model has no function.
    pub fn fit<T: Scalar, C: Context>(
        &self,
        problem: &Problem<'_, T, C>,
        plan: Plan,
        supply: Option<&mut Supply<'_, T, C>>,
    ) -> Result<Fits<T, C>> {
        if problem.data.latent_start.is_some() {
            return Err(Error::invalid(OPERATION, "the data has a latent start, but this fit has no latent values"));
        }
        let (loss, weighted) = (problem.options.loss, problem.data.sigma.is_some());
        let variant = (discriminant(&loss), weighted);
        let mut fits = Fits::scratch(problem.context(), problem.p, problem.lanes())?;
        let shortest_staged = if supply.is_some() { 0 } else { LONGEST_FUSED + 1 };
        if problem.layout.distinct_rows().any(|rows| rows.len() < shortest_staged) {
            let program = self.fused.get(variant, || self.fused_program(loss, weighted))?;
            fits.bind(problem.bind_columns(plan.launch(problem, &program))).run()?;
        }
        if problem.layout.distinct_rows().any(|rows| rows.len() >= shortest_staged) {
            let stages = self.stages.get(variant, || Stages::new(&self.model, loss, weighted))?;
            stages.run(problem, plan, shortest_staged, supply, &mut fits)?;
        }
        Ok(fits)
    }

    /// Runs a whole fit in one worker.
    ///
    /// A lane of more than `LONGEST_FUSED` rows is treated as empty here. `Stages` fits it afterwards.
    fn fused_program(&self, loss: Loss, weighted: bool) -> Result<Program> {
        Program::build(|b| {
            let rows = b.input_i64("rows");
            let (first, count) = (rows.get(0), rows.get(1) - rows.get(0));
            let count = Int::select(count.gt(LONGEST_FUSED), 0, count);
            let setting = Setting::new(b, &self.model, loss, count);
            let (columns, descent) = (Columns::declare(b, &self.model, weighted), Descent::new(setting));
            let spread = || columns.spread(b, loss, first, count);
            descent.begin();
            let observations = Observations::declare(setting.space, &self.model, loss, &columns);
            b.iterate(
                setting.criteria.max_iterations + 1,
                || descent.is_running(),
                |_| descent.advance(observations.pass(&descent.trial, descent.threshold.get(), first, count), &spread),
            );
            descent.store_results();
        })
    }
}
