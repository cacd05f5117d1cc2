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
use la_core::{Buffer, Context, Matrix, Result, Scalar, Vector};

use self::formulas::{COLUMNS, USED_COLUMNS};
use super::model::Model;
use super::ports::PORTS;
use super::problem::Problem;
use super::solution::OdeSolution;
use super::subset::{self, Scatter};
use crate::dense::{Factors, Method};
use crate::lane::{Elimination, SavedBuffers, SavedLen};

/// Newton iterations between two readbacks of which lanes still run. Nothing else is read back.
const ITERATIONS_PER_READBACK: usize = 16;

#[derive(Debug)]
pub(super) struct Programs {
    begin: Program,
    advance: Program,
    linearize: Program,
    judge: Program,
    saved_len: SavedLen,
    modes: usize,
    /// The entries of the factors, if the pivots are fixed.
    sparse_entries: Option<usize>,
}

impl Programs {
    pub fn new(model: &Model<'_>) -> Result<Self> {
        let (begin, saved_len) = stepping::begin(model)?;
        let (linearize, judge) = (newton::linearize(model)?, newton::judge()?);
        let sparse_entries = model.elimination.map(Elimination::entries);
        Ok(Self {
            begin,
            advance: stepping::advance(model)?,
            linearize,
            judge,
            saved_len,
            modes: model.tests.len(),
            sparse_entries,
        })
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
    /// With fixed pivots, the entries of the factors. Else the dense matrix, of which entries that are always
    /// zero are never written.
    matrix: Matrix<T, C>,
    /// `None` with fixed pivots.
    factors: Option<Factors<T, C>>,
    damping: Vector<T, C>,
    /// Each lane's absolute tolerances. Empty if all lanes have the user's.
    lane_atol: Vector<T, C>,
    modes: Vector<T, C>,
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
        let (matrix, factors) = match programs.sparse_entries {
            Some(entries) => (Matrix::zeros(context, entries, 1, lanes)?, None),
            None => (Matrix::zeros(context, n, n, lanes)?, Some(Factors::empty(context, Method::Lu, n, n, lanes)?)),
        };
        Ok(Self {
            table: Matrix::zeros(context, size, COLUMNS, lanes)?,
            resampling: Matrix::zeros(context, USED_COLUMNS, USED_COLUMNS, lanes)?,
            weights: Matrix::zeros(context, USED_COLUMNS, 2, lanes)?,
            iterate: Matrix::zeros(context, size, 2, lanes)?,
            correction: Vector::zeros(context, size, lanes)?,
            change: Matrix::zeros(context, n, problem.blocks, lanes)?,
            matrix,
            factors,
            damping: Vector::zeros(context, 1, lanes)?,
            lane_atol: Vector::zeros(context, if problem.settings.given.is_scaled() { size } else { 0 }, lanes)?,
            modes: Vector::zeros(context, programs.modes, lanes)?,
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
        handed_on: &mut Buffer<u8, C>,
    ) -> Result<()> {
        solution
            .bind(self.saved.bind(problem.launch(program)))
            .output(PORTS.table, self.table.as_vector_mut())
            .output(PORTS.resampling, self.resampling.as_vector_mut())
            .output(PORTS.weights, self.weights.as_vector_mut())
            .output(PORTS.correction, &mut self.correction)
            .output(PORTS.lane_atol, &mut self.lane_atol)
            .output(PORTS.modes, &mut self.modes)
            .output(PORTS.matrix, self.matrix.as_vector_mut())
            .output_buffer(PORTS.handed_on, handed_on)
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
            .output(PORTS.modes, &mut self.modes)
            .output(PORTS.row_weights, &mut self.row_weights)
            .input(PORTS.iterate, self.iterate.as_vector())
            .input_buffer(PORTS.running.input, &self.running, lanes)
            .input_buffer(PORTS.refactor.input, &self.refactor, lanes)
            .output(PORTS.residual, self.change.as_vector_mut())
            .output(PORTS.matrix, self.matrix.as_vector_mut())
            .run()?;
        if let Some(factors) = &mut self.factors {
            factors.refactor_where(&self.matrix, &self.refactor)?;
            factors.solve_in_place_where(&mut self.change, &self.running)?;
        }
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

/// `handed_on` has a flag for each lane if the pivots are fixed. `report` is told how many lanes are left.
pub(super) fn solve<T: Scalar, C: Context>(
    programs: &Programs,
    problem: &Problem<'_, T, C>,
    handed_on: &mut Buffer<u8, C>,
    report: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<OdeSolution<T, C>> {
    let (mut solution, mut batch) = (OdeSolution::scratch(problem)?, Batch::new(programs, problem)?);
    let (mut running, mut patience) = (vec![0; problem.lanes], stragglers::Patience::default());
    batch.steer(&programs.begin, problem, &mut solution, handed_on)?;
    batch.steer(&programs.advance, problem, &mut solution, handed_on)?;
    loop {
        batch.running.read(0, &mut running)?;
        let left = running.iter().filter(|&&flag| flag != 0).count();
        report(left)?;
        if left == 0 {
            return Ok(solution);
        }
        if patience.has_run_out(left, problem.lanes) {
            drop(batch);
            let chosen: Vec<_> = (0..problem.lanes).filter(|&lane| running[lane] != 0).collect();
            let mut flags = Buffer::zeros(problem.context(), left.min(handed_on.len()))?;
            let mut solved = subset::solve(problem, &chosen, |few| solve(programs, few, &mut flags, report))?;
            let scatter = Scatter::new(problem, &chosen)?;
            scatter.solution(&mut solved, &mut solution)?;
            scatter.flags::<T>(&flags, handed_on)?;
            return Ok(solution);
        }
        for _ in 0..ITERATIONS_PER_READBACK {
            batch.round(programs, problem)?;
            batch.steer(&programs.advance, problem, &mut solution, handed_on)?;
        }
    }
}
