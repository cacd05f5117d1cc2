//! The iteration as separate launches: passes over the rows in parallel, then one step a lane.

use std::ops::Range;

use la_core::backend::check;
use la_core::program::build::{Builder, Program};
use la_core::{Buffer, Context, Matrix, Result, Scalar, Vector};

use super::descent::Descent;
use super::pass::{Model, Observations, Pass};
use crate::fit::cells::Space;
use crate::fit::criteria::Criteria;
use crate::fit::problem::{Problem, until_all_stop};
use crate::fit::tree::{Span, Tree};
use crate::fit::{Fits, Loss, OPERATION};

/// Fills the values and the Jacobian of a [`Model::Supplied`] from the parameters.
pub(in crate::fit) type Supply<'a, T, C> =
    dyn FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()> + 'a;

#[derive(Debug)]
pub(super) struct Stages {
    begin: Program,
    pass: Program,
    merge: Program,
    advance: Program,
}

impl Stages {
    pub fn new(model: &Model, p: usize, loss: Loss, weighted: bool) -> Result<Self> {
        let begin = Program::build(|b| {
            let descent = lane_descent(b, p);
            descent.start_at(b.input("start"));
            descent.save(b.output("states"), b.output("trials"));
        })?;
        let pass = Program::build(|b| {
            let (space, criteria, span) = (Space::new(b, p), Criteria::new(b), Span::declare(b));
            let observations = Observations::declare(space, model, loss, weighted);
            span.when_running(b, || {
                let trials = b.input("trials");
                let trial = space.vector(|j| trials.get(span.lane * p + j));
                observations.pass(space, &criteria, &trial, span.first, span.end - span.first).store(b.output("parts"));
            });
        })?;
        let merge = Program::build(|b| {
            let span = Span::declare(b);
            span.when_running(b, || Pass::merged(Space::new(b, p), span).store(b.output("merged")));
        })?;
        let advance = Program::build(|b| {
            let (span, running) = (Span::declare(b), b.output_i32("running"));
            b.when(running.get(0).ne(0), || {
                let descent = lane_descent(b, p);
                let state = b.output("states");
                descent.load(state);
                b.when(descent.is_running(), || descent.advance(Pass::merged(Space::new(b, p), span)));
                descent.save(state, b.output("trials"));
                b.when(!descent.is_running(), || {
                    running.set(0, 0);
                    descent.store_results();
                });
            });
        })?;
        Ok(Self { begin, pass, merge, advance })
    }

    /// Fits the lanes that have at least `shortest` rows.
    pub fn run<T: Scalar, C: Context>(
        &self,
        problem: &Problem<'_, T, C>,
        shortest: usize,
        supply: Option<&mut Supply<'_, T, C>>,
        fits: &mut Fits<T, C>,
    ) -> Result<()> {
        let (context, lanes, p) = (problem.context(), problem.lanes(), problem.p);
        let chosen = |lane: usize| Some(problem.layout.rows(lane)).filter(|rows| rows.len() >= shortest);
        let rows: Vec<Range<usize>> = (0..lanes).map(|lane| chosen(lane).unwrap_or(0..0)).collect();
        // With this many rows to a leaf, the parts are a small share of the data.
        let tree = Tree::new(context, &rows, (16 * p).max(128))?;
        let mut parts = tree.parts(Pass::len(p))?;
        let mut running = Buffer::from_vec(context, (0..lanes).map(|lane| chosen(lane).is_some().into()).collect())?;
        let mut states = Vector::scratch(context, Descent::len(p), lanes)?;
        let mut trials = Vector::scratch(context, p, lanes)?;
        problem.launch_lanes(&self.begin).output("states", &mut states).output("trials", &mut trials).run()?;

        let mut supplied = supply.map(|supply| Supplied::new(problem, supply)).transpose()?;
        // The caller's model is likely to cost far more than a look at the flags.
        let interval = if supplied.is_some() { 1 } else { 4 };
        until_all_stop(&mut running, interval, |running| {
            let mut pass = problem.bind_columns(problem.launch(&self.pass, tree.leaves.workers()));
            if let Some(supplied) = &mut supplied {
                supplied.refresh(&trials)?;
                pass = pass.input("values", &supplied.values).input("jacobian", supplied.jacobian.as_vector());
            }
            parts
                .fill(pass.input("trials", trials.view().reshape(p * lanes, 1)?).input_buffer("running", running, 1))?;
            parts.merge(problem, &self.merge, running)?;
            let advance = fits.bind(parts.bind_roots(problem.launch_lanes(&self.advance)));
            advance.output("states", &mut states).output("trials", &mut trials).output_buffer("running", running).run()
        })
    }
}

fn lane_descent(b: &Builder, p: usize) -> Descent<'_> {
    let rows = b.input_i64("rows");
    Descent::new(Space::new(b, p), Criteria::new(b), rows.get(1) - rows.get(0))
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
