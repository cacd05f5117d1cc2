//! The iteration as separate launches: passes over the rows in parallel, then one step a lane.

use std::ops::Range;

use la_core::backend::check;
use la_core::program::build::Program;
use la_core::{Buffer, Context, Matrix, Result, Scalar, Vector};

use super::descent::Descent;
use super::pass::{Columns, Observations, Pass};
use super::threshold::Threshold;
use super::{Model, Plan, Setting};
use crate::fit::cells::Space;
use crate::fit::criteria::Criteria;
use crate::fit::problem::{Problem, until_all_stop};
use crate::fit::tree::{Span, Tree};
use crate::fit::{Fits, Loss, OPERATION};

/// Fills the values and the Jacobian of a supplied [`Model`] from the parameters.
pub(in crate::fit) type Supply<'a, T, C> =
    dyn FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()> + 'a;

#[derive(Debug)]
pub(super) struct Stages {
    begin: Program,
    pass: Program,
    merge: Program,
    advance: Program,
    /// The reals of a lane's state.
    state_len: usize,
    /// The reals of a pass over some rows.
    part_len: usize,
}

impl Stages {
    pub fn new(model: &Model, loss: Loss, weighted: bool) -> Result<Self> {
        let (p, mut state_len, mut part_len) = (model.p, 0, 0);
        let begin = Program::build(|b| {
            let rows = b.input_i64("rows");
            let descent = Descent::new(Setting::new(b, model, loss, rows.get(1) - rows.get(0)));
            descent.begin();
            descent.save(b.output("states"));
            state_len = descent.saved.len();
        })?;
        let pass = Program::build(|b| {
            let (space, span) = (Space::new(b, p), Span::declare(b));
            let columns = Columns::declare(b, model, weighted);
            let observations = Observations::declare(space, model, loss, &columns);
            span.when_running(b, || {
                let trials = b.input("trials");
                let trial = space.vector(|j| trials.get(span.lane * p + j));
                let threshold = match Threshold::varies(loss) {
                    true => b.input("thresholds").get(span.lane),
                    false => Criteria::new(b).threshold,
                };
                let pass = observations.pass(&trial, threshold, span.first, span.end - span.first);
                pass.store(b.output("parts"));
                part_len = pass.len();
            });
        })?;
        let merge = Program::build(|b| {
            let span = Span::declare(b);
            span.when_running(b, || Pass::merged(Space::new(b, p), model, loss, span).store(b.output("merged")));
        })?;
        let advance = Program::build(|b| {
            let (span, running) = (Span::declare(b), b.output_i32("running"));
            b.when(running.get(0).ne(0), || {
                let (rows, state) = (b.input_i64("rows"), b.output("states"));
                let setting = Setting::new(b, model, loss, rows.get(1) - rows.get(0));
                let descent = Descent::new(setting);
                let columns = Columns::declare(b, model, weighted);
                let spread = || columns.spread(b, loss, rows.get(0), setting.rows);
                descent.saved.load(state);
                b.when(descent.is_running(), || {
                    descent.advance(Pass::merged(setting.space, model, loss, span), &spread);
                });
                descent.save(state);
                b.when(!descent.is_running(), || {
                    running.set(0, 0);
                    descent.store_results();
                });
            });
        })?;
        Ok(Self { begin, pass, merge, advance, state_len, part_len })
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
        let mut states = Vector::scratch(context, self.state_len, lanes)?;
        let mut trials = Vector::scratch(context, p, lanes)?;
        let mut thresholds = Buffer::<T, C>::scratch(context, lanes)?;
        let begin = plan.launch(problem, &self.begin);
        begin
            .output("states", &mut states)
            .output("trials", &mut trials)
            .output_buffer("thresholds", &mut thresholds)
            .run()?;

        let mut supplied = supply.map(|supply| Supplied::new(problem, supply)).transpose()?;
        // The caller's model is likely to cost far more than a look at the flags.
        let interval = if supplied.is_some() { 1 } else { 4 };
        until_all_stop(&mut running, interval, |running| {
            let mut pass = problem.bind_columns(problem.launch(&self.pass, tree.leaves.workers()));
            pass = pass.input_buffer("thresholds", &thresholds, 1);
            if let Some(supplied) = &mut supplied {
                supplied.refresh(&trials)?;
                pass = pass.input("values", &supplied.values).input("jacobian", supplied.jacobian.as_vector());
            }
            parts
                .fill(pass.input("trials", trials.view().reshape(p * lanes, 1)?).input_buffer("running", running, 1))?;
            parts.merge(problem, &self.merge, running)?;
            let advance = fits.bind(parts.bind_roots(problem.bind_columns(plan.launch(problem, &self.advance))));
            advance
                .output("states", &mut states)
                .output("trials", &mut trials)
                .output_buffer("thresholds", &mut thresholds)
                .output_buffer("running", running)
                .run()
        })
    }
}

/// The caller's model, and where it puts its results.
struct Supplied<'a, 'b, T: Scalar, C: Context> {
    supply: &'a mut Supply<'b, T, C>,
    values: Vector<T, C>,
    jacobian: Matrix<T, C>,
}

impl<'a, 'b, T: Scalar, C: Context> Supplied<'a, 'b, T, C> {
    fn new(problem: &Problem<'_, T, C>, supply: &'a mut Supply<'b, T, C>) -> Result<Self> {
        let (context, rows, lanes) = (problem.context(), problem.data.y.len(), problem.layout.column_lanes());
        Ok(Self {
            supply,
            values: Vector::zeros(context, rows, lanes)?,
            jacobian: Matrix::zeros(context, rows, problem.p, lanes)?,
        })
    }

    fn refresh(&mut self, parameters: &Vector<T, C>) -> Result<()> {
        let (rows, lanes) = (self.values.len(), self.values.lanes());
        (self.supply)(parameters, &mut self.values, &mut self.jacobian)?;
        check::size(OPERATION, "the length of the supplied values", rows, self.values.len())?;
        check::size(OPERATION, "the lane count of the supplied values", lanes, self.values.lanes())?;
        check::size(OPERATION, "the row count of the supplied Jacobian", rows, self.jacobian.rows())?;
        check::size(OPERATION, "the column count of the supplied Jacobian", parameters.len(), self.jacobian.cols())?;
        check::size(OPERATION, "the lane count of the supplied Jacobian", lanes, self.jacobian.lanes())
    }
}
