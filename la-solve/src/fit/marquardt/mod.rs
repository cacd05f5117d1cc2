//! Levenberg-Marquardt: as one fused program for short lanes, and in stages for the rest.

mod descent;
mod pass;
mod staged;
mod step;

use std::mem::{Discriminant, discriminant};

use la_core::program::build::{Int, Program};
use la_core::{Context, Error, Result, Scalar};

use super::cache::Cache;
use super::cells::Space;
use super::criteria::Criteria;
use super::problem::Problem;
use super::{Fits, Loss, OPERATION};
use descent::Descent;
pub(super) use pass::Model;
use pass::Observations;
use staged::Stages;
pub(super) use staged::Supply;

/// A lane with more rows than this has them spread over many workers.
const LONGEST_FUSED: usize = 2048;

/// The kind of loss, and whether there are sigmas.
type Variant = (Discriminant<Loss>, bool);

/// A model, with the programs that fit it.
#[derive(Clone, Debug)]
pub(super) struct Marquardt {
    model: Model,
    pub p: usize,
    fused: Cache<Variant, Program>,
    stages: Cache<Variant, Stages>,
}

impl Marquardt {
    pub fn new(model: Model, p: usize) -> Self {
        Self { model, p, fused: Cache::default(), stages: Cache::default() }
    }

    /// Fits every lane. There is a `supply` exactly if the model is [`Model::Supplied`].
    pub fn fit<T: Scalar, C: Context>(
        &self,
        problem: &Problem<'_, T, C>,
        supply: Option<&mut Supply<'_, T, C>>,
    ) -> Result<Fits<T, C>> {
        if problem.data.latent_start.is_some() {
            return Err(Error::invalid(OPERATION, "the data has a latent start, but this fit has no latent values"));
        }
        let (loss, weighted) = (problem.options.loss, problem.data.sigma.is_some());
        let variant = (discriminant(&loss), weighted);
        let mut fits = Fits::scratch(problem.context(), self.p, problem.lanes())?;
        let shortest_staged = if supply.is_some() { 0 } else { LONGEST_FUSED + 1 };
        if problem.layout.distinct_rows().any(|rows| rows.len() < shortest_staged) {
            let program = self.fused.get(variant, || self.fused_program(loss, weighted))?;
            fits.bind(problem.bind_columns(problem.launch_lanes(&program))).run()?;
        }
        if problem.layout.distinct_rows().any(|rows| rows.len() >= shortest_staged) {
            let stages = self.stages.get(variant, || Stages::new(&self.model, self.p, loss, weighted))?;
            stages.run(problem, shortest_staged, supply, &mut fits)?;
        }
        Ok(fits)
    }

    /// A whole fit in one worker. It takes a lane that is too long for one with no rows.
    fn fused_program(&self, loss: Loss, weighted: bool) -> Result<Program> {
        Program::build(|b| {
            let (space, criteria, rows) = (Space::new(b, self.p), Criteria::new(b), b.input_i64("rows"));
            let observations = Observations::declare(space, &self.model, loss, weighted);
            let (first, count) = (rows.get(0), rows.get(1) - rows.get(0));
            let count = Int::select(count.gt(LONGEST_FUSED), 0, count);
            let descent = Descent::new(space, criteria, count);
            descent.start_at(b.input("start"));
            b.iterate(
                criteria.max_iterations + 1,
                || descent.is_running(),
                |_| descent.advance(observations.pass(space, &criteria, &descent.trial, first, count)),
            );
            descent.store_results();
        })
    }
}
