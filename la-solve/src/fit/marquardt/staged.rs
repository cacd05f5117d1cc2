//! The iteration as separate launches: passes over the rows in parallel, then one step a lane.

use std::ops::Range;

use la_core::backend::check;
use la_core::program::build::{Launch, Program};
use la_core::{Buffer, Context, Matrix, Result, Scalar, Vector};

use super::descent::Descent;
use super::pass::{Columns, Observations, Pass};
use super::threshold::Threshold;
use super::{Model, Plan, Setting};
use crate::fit::criteria::Criteria;
use crate::fit::ports::{PORTS, build_program};
use crate::fit::problem::{LaneRows, Problem, until_all_stop};
use crate::fit::tree::{Span, Tree};
use crate::fit::{Fits, Loss, OPERATION, over_parameters};
use crate::lane::{SavedBuffers, SavedLen, SavedState};

/// Fills the values and the Jacobian of a supplied [`Model`] from the parameters.
pub(in crate::fit) type Supply<'a, T, C> =
    dyn FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()> + 'a;

#[derive(Debug)]
pub(super) struct Stages {
    begin: Program,
    pass: Program,
    merge: Program,
    advance: Program,
    saved_len: SavedLen,
    /// The reals of a pass over some rows.
    part_len: usize,
}

impl Stages {
    pub fn new(model: &Model, loss: Loss, weighted: bool) -> Result<Self> {
        let (p, mut saved_len, mut part_len) = (model.p, SavedLen::default(), 0);
        let begin = build_program(|b| {
            let mut saved = SavedState::fresh(b);
            let descent = Descent::new(Setting::new(b, model, loss, LaneRows::load().count), &mut saved);
            descent.begin();
            descent.store_trial();
            saved.store(PORTS.saved);
            saved_len = saved.len();
        })?;
        let pass = build_program(|b| {
            let (unroller, span) = (over_parameters(b, p), Span::load());
            let columns = Columns::new(model, weighted);
            let observations = Observations::new(unroller, model, loss, &columns);
            span.when_running(b, || {
                let trials = PORTS.trials.input;
                let trial = unroller.vector(|j| trials.get(span.lane * p + j));
                let threshold = match Threshold::varies(loss) {
                    true => PORTS.thresholds.input.get(span.lane),
                    false => Criteria::new().threshold,
                };
                let pass =
                    observations.pass(&trial, threshold, LaneRows { first: span.first, count: span.end - span.first });
                pass.store();
                part_len = pass.len();
            });
        })?;
        let merge = build_program(|b| {
            let span = Span::load();
            span.when_running(b, || Pass::merged(over_parameters(b, p), model, loss, span).store());
        })?;
        let advance = build_program(|b| {
            let (span, running) = (Span::load(), PORTS.running.output);
            b.when(running.get(0).ne(0), || {
                let (rows, mut saved) = (LaneRows::load(), SavedState::resumed(b, PORTS.saved));
                let setting = Setting::new(b, model, loss, rows.count);
                let descent = Descent::new(setting, &mut saved);
                let columns = Columns::new(model, weighted);
                let spread = || columns.spread(b, loss, rows);
                b.when(descent.controller.is_running(), || {
                    descent.advance(Pass::merged(setting.unroller, model, loss, span), &spread);
                });
                descent.store_trial();
                saved.store(PORTS.saved);
                b.when(!descent.controller.is_running(), || {
                    running.set(0, 0);
                    descent.store_results();
                });
            });
        })?;
        Ok(Self { begin, pass, merge, advance, saved_len, part_len })
    }

    /// Fits the lanes that have at least `shortest` rows.
    pub fn run<T: Scalar, C: Context>(
        &self,
        problem: &Problem<'_, T, C>,
        plan: Plan,
        shortest: usize,
        supply: Option<&mut Supply<'_, T, C>>,
        fits: &mut Fits<T, C>,
    ) -> Result<()> {
        let (context, lanes, p) = (problem.context(), problem.lanes(), problem.p);
        let chosen = |lane: usize| Some(problem.layout.rows(lane)).filter(|rows| rows.len() >= shortest);
        let rows: Vec<Range<usize>> = (0..lanes).map(|lane| chosen(lane).unwrap_or(0..0)).collect();
        // With this many rows to a leaf, the parts are a small share of the data.
        let tree = Tree::new(context, &rows, (16 * p).max(128))?;
        let mut parts = tree.parts(self.part_len)?;
        let mut running = Buffer::from_vec(context, (0..lanes).map(|lane| chosen(lane).is_some().into()).collect())?;
        let mut saved = SavedBuffers::scratch(context, PORTS.saved, self.saved_len, lanes)?;
        let mut trials = Vector::scratch(context, p, lanes)?;
        let mut thresholds = Buffer::<T, C>::scratch(context, lanes)?;
        saved
            .bind(plan.launch(problem, &self.begin))
            .output(PORTS.trials.output, &mut trials)
            .output_buffer(PORTS.thresholds.output, &mut thresholds)
            .run()?;

        let mut supplied = supply.map(|supply| Supplied::new(problem, supply)).transpose()?;
        // The caller's model is likely to cost far more than a look at the flags.
        let interval = if supplied.is_some() { 1 } else { 4 };
        until_all_stop(&mut running, interval, problem.report, |running| {
            let mut pass = problem.bind_columns(problem.launch(&self.pass, tree.leaves.workers()));
            pass = pass.input_buffer(PORTS.thresholds.input, &thresholds, 1);
            if let Some(supplied) = &mut supplied {
                supplied.refresh(&trials)?;
                pass = supplied.bind(pass);
            }
            parts.fill(pass.input(PORTS.trials.input, trials.view().reshape(p * lanes, 1)?).input_buffer(
                PORTS.running.input,
                running,
                1,
            ))?;
            parts.merge(problem, &self.merge, running)?;
            let advance = fits.bind(parts.bind_roots(problem.bind_columns(plan.launch(problem, &self.advance))));
            saved
                .bind(advance)
                .output(PORTS.trials.output, &mut trials)
                .output_buffer(PORTS.thresholds.output, &mut thresholds)
                .output_buffer(PORTS.running.output, running)
                .run()
        })
    }
}

/// The caller's model, and where it puts its results.
pub(super) struct Supplied<'a, 'b, T: Scalar, C: Context> {
    supply: &'a mut Supply<'b, T, C>,
    values: Vector<T, C>,
    jacobian: Matrix<T, C>,
}

impl<'a, 'b, T: Scalar, C: Context> Supplied<'a, 'b, T, C> {
    pub fn new(problem: &Problem<'_, T, C>, supply: &'a mut Supply<'b, T, C>) -> Result<Self> {
        let (context, rows, lanes) = (problem.context(), problem.data.y.len(), problem.layout.column_lanes());
        Ok(Self {
            supply,
            values: Vector::zeros(context, rows, lanes)?,
            jacobian: Matrix::zeros(context, rows, problem.p, lanes)?,
        })
    }

    pub fn supply(&mut self) -> &mut Supply<'b, T, C> {
        self.supply
    }

    pub fn bind<'l>(&'l self, launch: Launch<'l, T, C>) -> Launch<'l, T, C> {
        launch.input(PORTS.supplied_values, &self.values).input(PORTS.supplied_jacobian, self.jacobian.as_vector())
    }

    pub fn refresh(&mut self, parameters: &Vector<T, C>) -> Result<()> {
        let (rows, lanes) = (self.values.len(), self.values.lanes());
        (self.supply)(parameters, &mut self.values, &mut self.jacobian)?;
        check::size(OPERATION, "the length of the supplied values", rows, self.values.len())?;
        check::size(OPERATION, "the lane count of the supplied values", lanes, self.values.lanes())?;
        check::size(OPERATION, "the row count of the supplied Jacobian", rows, self.jacobian.rows())?;
        check::size(OPERATION, "the column count of the supplied Jacobian", parameters.len(), self.jacobian.cols())?;
        check::size(OPERATION, "the lane count of the supplied Jacobian", lanes, self.jacobian.lanes())
    }
}
