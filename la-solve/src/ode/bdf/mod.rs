//! Backward differences of orders 1 to 5, in Shampine and Reichelt's form: a table of differences
//! at a constant step, which is resampled when the step changes.
//!
//! The vectors of all lanes go through the same few operations, round after round. A round is one
//! Newton iteration, and small lane programs between the operations decide what it means for each
//! lane: to iterate again, accept, reject, refactor or retire. So lanes keep their own steps and
//! orders, and none waits for another's iterations.

mod formulas;
mod newton;
mod stepping;
mod stragglers;

use la_core::program::build::{Launch, Program};
use la_core::{Buffer, Context, Matrix, OnProgress, Progress, Result, Scalar, Vector};

use self::formulas::{COLUMNS, USED_COLUMNS};
use super::model::Model;
use super::ports::PORTS;
use super::problem::Problem;
use super::solution::OdeSolution;
use crate::dense::{Factors, Method};
use crate::lane::{SavedBuffers, SavedLen};

/// Newton iterations between two readbacks of which lanes still run. Nothing else is read back.
const ITERATIONS_PER_READBACK: usize = 16;

#[derive(Debug)]
pub(super) struct Programs {
    begin: Program,
    advance: Program,
    linearize: Program,
    judge: Program,
    saved_len: SavedLen,
}

impl Programs {
    pub fn new(model: &Model<'_>) -> Result<Self> {
        let (begin, saved_len) = stepping::begin(model)?;
        let (linearize, judge) = (newton::linearize(model)?, newton::judge()?);
        Ok(Self { begin, advance: stepping::advance(model)?, linearize, judge, saved_len })
    }
}

/// The working memory of all lanes.
struct Batch<T: Scalar, C: Context> {
    table: Matrix<T, C>,
    /// Resamples the table for a new step. Mostly the identity.
    resampling: Matrix<T, C>,
    /// The weights of the table's columns in `iterate`, a column for each.
    weights: Matrix<T, C>,
    /// The predicted state and the history term of the formula, each plus the correction.
    iterate: Matrix<T, C>,
    /// The state's distance from the prediction.
    correction: Vector<T, C>,
    /// The residual, and then the Newton step: a column for each block.
    change: Matrix<T, C>,
    /// Entries that are always zero are never written.
    matrix: Matrix<T, C>,
    factors: Factors<T, C>,
    damping: Vector<T, C>,
    /// Each lane's absolute tolerances. Empty if all lanes have the user's.
    lane_atol: Vector<T, C>,
    /// The factors on the rows of `matrix`. Empty likewise.
    row_weights: Vector<T, C>,
    /// The mean squares of `change` and `correction`, in units of the tolerance.
    norms: Matrix<T, C>,
    saved: SavedBuffers<T, C>,
    running: Buffer<i32, C>,
    refactor: Buffer<i32, C>,
    /// The order of a step that was just accepted, or −1.
    accepted: Buffer<i32, C>,
}

impl<T: Scalar, C: Context> Batch<T, C> {
    fn new(programs: &Programs, problem: &Problem<'_, T, C>) -> Result<Self> {
        let (context, n, lanes) = (problem.context(), problem.states(), problem.lanes);
        let size = n * problem.blocks;
        Ok(Self {
            table: Matrix::zeros(context, size, COLUMNS, lanes)?,
            resampling: Matrix::zeros(context, USED_COLUMNS, USED_COLUMNS, lanes)?,
            weights: Matrix::zeros(context, USED_COLUMNS, 2, lanes)?,
            iterate: Matrix::zeros(context, size, 2, lanes)?,
            correction: Vector::zeros(context, size, lanes)?,
            change: Matrix::zeros(context, n, problem.blocks, lanes)?,
            matrix: Matrix::zeros(context, n, n, lanes)?,
            factors: Factors::empty(context, Method::Lu, n, n, lanes)?,
            damping: Vector::zeros(context, 1, lanes)?,
            lane_atol: Vector::zeros(context, if problem.settings.given.is_scaled() { size } else { 0 }, lanes)?,
            row_weights: Vector::zeros(context, if problem.settings.given.is_scaled() { n } else { 0 }, lanes)?,
            norms: Matrix::zeros(context, 1, 2, lanes)?,
            saved: SavedBuffers::scratch(context, PORTS.saved, programs.saved_len, lanes)?,
            running: Buffer::zeros(context, lanes)?,
            refactor: Buffer::zeros(context, lanes)?,
            accepted: Buffer::zeros(context, lanes)?,
        })
    }

    /// Runs `begin` or `advance`.
    fn steer(
        &mut self,
        program: &Program,
        problem: &Problem<'_, T, C>,
        solution: &mut OdeSolution<T, C>,
    ) -> Result<()> {
        solution
            .bind(self.saved.bind(problem.launch(program)))
            .output(PORTS.table, self.table.as_vector_mut())
            .output(PORTS.resampling, self.resampling.as_vector_mut())
            .output(PORTS.weights, self.weights.as_vector_mut())
            .output(PORTS.correction, &mut self.correction)
            .output(PORTS.lane_atol, &mut self.lane_atol)
            .output(PORTS.damping, &mut self.damping)
            .output_buffer(PORTS.running.output, &mut self.running)
            .output_buffer(PORTS.refactor.output, &mut self.refactor)
            .run()
    }

    /// One Newton iteration, and the table's update in the lanes where it ends a good step.
    fn round(&mut self, programs: &Programs, problem: &Problem<'_, T, C>) -> Result<()> {
        let (context, lanes, rtol) = (problem.context(), problem.lanes, problem.settings.rtol);
        self.table.columns_mut(..USED_COLUMNS)?.mix_columns_per_lane(&self.resampling)?;
        for k in 0..2 {
            let (history, weights) = (self.table.columns(..USED_COLUMNS)?, self.weights.column(k)?);
            self.iterate.column_mut(k)?.gemv(T::one(), history, weights, T::zero())?;
        }
        self.iterate.as_vector_mut().reshape(self.correction.len(), 2 * lanes)?.try_add_assign(&self.correction)?;
        self.saved
            .bind(problem.launch(&programs.linearize))
            .output(PORTS.lane_atol, &mut self.lane_atol)
            .output(PORTS.row_weights, &mut self.row_weights)
            .input(PORTS.iterate, self.iterate.as_vector())
            .input_buffer(PORTS.running.input, &self.running, lanes)
            .input_buffer(PORTS.refactor.input, &self.refactor, lanes)
            .output(PORTS.residual, self.change.as_vector_mut())
            .output(PORTS.matrix, self.matrix.as_vector_mut())
            .run()?;
        self.factors.refactor_where(&self.matrix, &self.refactor)?;
        self.factors.solve_in_place_where(&mut self.change, &self.running)?;
        let (change, state) = (self.change.as_vector(), self.iterate.column(0)?);
        self.correction.axpby_per_lane(&self.damping, change, T::one())?;
        let atol = if problem.settings.given.is_scaled() { &self.lane_atol } else { problem.atol };
        change.error_norm(state, atol, rtol).write_to(self.norms.column_mut(0)?)?;
        self.correction.error_norm(state, atol, rtol).write_to(self.norms.column_mut(1)?)?;
        self.saved
            .bind(Launch::new(&programs.judge, context, lanes))
            .input(PORTS.norms, self.norms.as_vector())
            .input_buffer(PORTS.running.input, &self.running, lanes)
            .output_buffer(PORTS.accepted, &mut self.accepted)
            .run()?;
        self.table.update_differences_per_lane(&self.accepted, &self.correction)
    }
}

pub(super) fn solve<T: Scalar, C: Context>(
    programs: &Programs,
    problem: &Problem<'_, T, C>,
    mut progress: Option<&mut OnProgress<'_>>,
) -> Result<OdeSolution<T, C>> {
    let total = problem.lanes as u64;
    let mut reported = 0;
    run(programs, problem, &mut |left| {
        reported = reported.max(total - left as u64);
        progress.as_mut().map_or(Ok(()), |callback| Progress::report(callback, reported, total))
    })
}

/// `report` is told how many lanes are left.
fn run<T: Scalar, C: Context>(
    programs: &Programs,
    problem: &Problem<'_, T, C>,
    report: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<OdeSolution<T, C>> {
    let (mut solution, mut batch) = (OdeSolution::scratch(problem)?, Batch::new(programs, problem)?);
    let (mut running, mut patience) = (vec![0; problem.lanes], stragglers::Patience::default());
    batch.steer(&programs.begin, problem, &mut solution)?;
    batch.steer(&programs.advance, problem, &mut solution)?;
    loop {
        batch.running.read(0, &mut running)?;
        let left = running.iter().filter(|&&flag| flag != 0).count();
        report(left)?;
        if left == 0 {
            return Ok(solution);
        }
        if patience.has_run_out(left, problem.lanes) {
            drop(batch);
            stragglers::solve_apart(problem, &running, &mut solution, &mut |few| run(programs, few, report))?;
            return Ok(solution);
        }
        for _ in 0..ITERATIONS_PER_READBACK {
            batch.round(programs, problem)?;
            batch.steer(&programs.advance, problem, &mut solution)?;
        }
    }
}
