//! Levenberg-Marquardt: as one fused program for short lanes, and in stages for the rest.

mod attempt;
mod descent;
mod factored;
mod linear;
mod model;
mod pass;
mod point;
mod region;
mod shared;
mod staged;
mod step;
mod threshold;

use std::mem::{Discriminant, discriminant};

use la_core::program::Expr;
use la_core::program::build::{Builder, Int, Launch, Program};
use la_core::{Context, Error, Result, Scalar, ScalarKind};

use super::criteria::{Bounds, Criteria};
use super::ports::{PORTS, build_program};
use super::problem::{LaneRows, Problem};
use super::{Fits, Loss, OPERATION, over_parameters};
use crate::lane::Cache;
use crate::lane::SavedState;
use crate::lane::Unroller;
use descent::Descent;
pub(super) use model::Model;
use pass::{Columns, Observations};
use staged::Stages;
pub(super) use staged::Supply;

/// A lane with more rows than this has them spread over many workers. One worker's rounding errors grow with
/// its rows, and in `f32` more would spoil the standard errors of a fit that is only just determined.
const LONGEST_FUSED: usize = 2048;
const LONGEST_FUSED_IN_F32: usize = 512;

/// What changes the programs of a model.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Variant {
    loss: Discriminant<Loss>,
    weighted: bool,
}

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
        let launch = problem.launch_lanes(program).uniform(PORTS.redundancy, T::of(self.redundancy as f64));
        launch.uniform_bool(PORTS.only_far_starts, self.only_far_starts).input(PORTS.start_again, problem.start)
    }
}

/// What stays the same throughout one lane's fit.
#[derive(Clone, Copy)]
struct Setting<'b> {
    unroller: Unroller<'b>,
    model: &'b Model,
    loss: Loss,
    criteria: Criteria,
    bounds: Bounds,
    /// The number of rows.
    rows: Int,
}

impl<'b> Setting<'b> {
    fn new(b: &'b Builder, model: &'b Model, loss: Loss, rows: Int) -> Self {
        let unroller = over_parameters(b, model.p);
        Self { unroller, model, loss, criteria: Criteria::new(), bounds: Bounds::new(unroller), rows }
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
        if !problem.options.shared.is_empty() {
            return shared::fit(self, problem, plan, supply);
        }
        let (loss, weighted) = (problem.options.loss, problem.data.sigma.is_some());
        let variant = Variant { loss: discriminant(&loss), weighted };
        let mut fits = Fits::scratch(problem.context(), problem.p, problem.lanes())?;
        let longest_fused = if T::KIND == ScalarKind::F32 { LONGEST_FUSED_IN_F32 } else { LONGEST_FUSED };
        let shortest_staged = if supply.is_some() { 0 } else { longest_fused + 1 };
        if problem.layout.distinct_rows().any(|rows| rows.len() < shortest_staged) {
            let program = self.fused.get(variant, || self.fused_program(loss, weighted))?;
            let launch = plan.launch(problem, &program).uniform_int(PORTS.longest_fused, longest_fused as i64);
            let long = problem.layout.distinct_rows().filter(|rows| rows.len() >= shortest_staged).count();
            problem.run_reporting(fits.bind(problem.bind_columns(launch)), long)?;
        }
        if problem.layout.distinct_rows().any(|rows| rows.len() >= shortest_staged) {
            let stages = self.stages.get(variant, || Stages::new(&self.model, loss, weighted))?;
            stages.run(problem, plan, shortest_staged, supply, &mut fits)?;
        }
        Ok(fits)
    }

    /// Runs a whole fit in one worker.
    ///
    /// A lane that is too long for that is treated as empty here. `Stages` fits it afterwards.
    fn fused_program(&self, loss: Loss, weighted: bool) -> Result<Program> {
        build_program(|b| {
            let LaneRows { first, count } = LaneRows::load();
            let count = Int::select(count.gt(PORTS.longest_fused.get()), 0, count);
            let setting = Setting::new(b, &self.model, loss, count);
            let (columns, descent) =
                (Columns::new(&self.model, weighted), Descent::new(setting, &mut SavedState::fresh(b)));
            let spread = || columns.spread(b, loss, LaneRows { first, count });
            descent.begin();
            let observations = Observations::new(setting.unroller, &self.model, loss, &columns);
            let needs_reflections = b.var_bool(false);
            let pass = || {
                let (trial, threshold, rows) = (&descent.trial, descent.threshold.get(), LaneRows { first, count });
                match &self.model.factored {
                    Some(factored) => observations.quick_pass(factored, trial, threshold, rows, needs_reflections),
                    None => observations.pass(trial, threshold, rows),
                }
            };
            b.iterate(
                setting.criteria.max_iterations + 1,
                || descent.controller.is_running(),
                |_| descent.advance(pass(), &spread),
            );
            descent.store_results();
        })
    }
}
