//! `solve`.

use std::ops::Range;
use std::path::PathBuf;

use la_core::backend::check;
use la_core::solver::DenseShape;
use la_io::{Array, Inputs, NpyWriter, OutputDir};
use manylane::dense::{self, Method, RowMajor};
use manylane::{Context, Job, Vector, Work};

use super::{PIECE_VALUES, Stored, read, shown};
use crate::failure::{Failure, Result};
use crate::report::{Report, Tally};
use crate::session::{Dtype, Session};

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// The matrices, (lanes, n, n) and indexed [lane, row, column], or one (n, n); `qr` also takes taller ones
    #[arg(long, value_name = "A")]
    matrix: PathBuf,
    /// The right-hand sides: (lanes, n), (lanes, n, sides), or one (n,)
    #[arg(long, value_name = "B")]
    rhs: PathBuf,
    /// How to factor the matrices
    #[arg(long, value_enum, default_value_t)]
    method: MethodName,
    /// The type to compute and write in
    #[arg(long, value_enum, default_value_t)]
    pub(super) dtype: Dtype,
    /// The folder for x.npy, status.npy and failed_pivot.npy
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum MethodName {
    /// Any square matrix
    #[default]
    Lu,
    /// A symmetric positive definite matrix; only the lower triangle is read
    Cholesky,
    /// Least squares, with at least as many rows as columns
    Qr,
}

/// A file of one row-major matrix for each lane.
struct Lanes {
    array: Array,
    lanes: usize,
    rows: usize,
    cols: usize,
}

impl Lanes {
    fn new(array: Array, [lanes, rows, cols]: [usize; 3]) -> Result<Self> {
        if rows == 0 || cols == 0 {
            return Err(array.error(format!("the shape is {}, so a lane has no values", shown(array.shape()))).into());
        }
        Ok(Self { array, lanes, rows, cols })
    }

    fn len(&self) -> usize {
        self.rows.saturating_mul(self.cols)
    }

    /// What `piece` of `all` lanes reads.
    fn upload<T: Stored, C: Context>(&self, context: &C, piece: &Range<usize>, all: usize) -> Result<Vector<T, C>> {
        let repeat = all / self.lanes;
        let own = piece.start / repeat..piece.end.div_ceil(repeat);
        Ok(Vector::from_vec(context, self.len(), own.len(), read(&self.array, &own, self.len())?)?)
    }
}

/// The pieces that `lanes` are solved in. Each has whole groups of the `repeat` lanes that share an
/// operand's lane, or lies within one group.
fn pieces(lanes: usize, repeat: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    let group = repeat.max(most - most % repeat);
    (0..lanes).step_by(group).flat_map(move |start| {
        let end = lanes.min(start + group);
        (start..end).step_by(most).map(move |first| first..end.min(first + most))
    })
}

struct Solve<'a, T> {
    method: Method,
    matrices: &'a Lanes,
    rhs: &'a Lanes,
    lanes: usize,
    x: NpyWriter<T>,
    status: NpyWriter<i64>,
    failed_pivot: NpyWriter<i64>,
}

impl<T: Stored> Job for Solve<'_, T> {
    type Output = Result<Tally>;

    fn work(&self) -> Work {
        let Lanes { lanes, rows, cols, .. } = *self.matrices;
        let more_values = (self.lanes as f64 * self.rhs.cols as f64 - lanes as f64).max(0.0) * rows as f64;
        let work = Work::dense(rows, cols, lanes) + Work::new(2.0 * more_values * cols as f64, 16.0 * more_values);
        work.in_precision(T::KIND)
    }

    fn run<C: Context>(mut self, context: &C) -> Result<Tally> {
        let Self { matrices, rhs, lanes, .. } = self;
        let mut tally = Tally::default();
        let repeat = |operand: &Lanes| lanes.checked_div(operand.lanes).unwrap_or(1).max(1);
        let most = (PIECE_VALUES / (matrices.len() / repeat(matrices)).saturating_add(rhs.len())).max(1);
        for piece in pieces(lanes, repeat(matrices).max(repeat(rhs)), most) {
            let a = RowMajor::new(matrices.rows, matrices.cols, matrices.upload::<T, C>(context, &piece, lanes)?)?;
            let b = RowMajor::new(rhs.rows, rhs.cols, rhs.upload(context, &piece, lanes)?)?;
            let solution = dense::solve(self.method, &a, &b)?;
            self.x.write(&solution.x().as_vector().to_vec()?)?;
            self.status.write(&tally.add(&solution.statuses()?))?;
            let pivots: Vec<i64> =
                solution.failed_pivots()?.iter().map(|pivot| pivot.map_or(-1, |at| at as i64)).collect();
            self.failed_pivot.write(&pivots)?;
        }
        self.x.finish()?;
        self.status.finish()?;
        self.failed_pivot.finish()?;
        Ok(tally)
    }
}

pub(super) fn run<T: Stored>(arguments: &Arguments, session: &Session) -> Result<Report> {
    let method = match arguments.method {
        MethodName::Lu => Method::Lu,
        MethodName::Cholesky => Method::Cholesky,
        MethodName::Qr => Method::Qr,
    };
    let (matrices, rhs) = (Array::open(&arguments.matrix)?, Array::open(&arguments.rhs)?);
    let matrix_axes = match *matrices.shape() {
        [rows, cols] => [1, rows, cols],
        _ => matrices.axes(["lanes", "rows", "columns"])?,
    };
    let rhs_axes = match *rhs.shape() {
        [rows] => [1, rows, 1],
        [lanes, rows, sides] => [lanes, rows, sides],
        _ => rhs.axes(["lanes", "n"]).map(|[lanes, rows]| [lanes, rows, 1])?,
    };
    let (matrices, rhs) = (Lanes::new(matrices, matrix_axes)?, Lanes::new(rhs, rhs_axes)?);
    DenseShape::new(method, matrices.rows, matrices.cols)
        .map_err(|error| Failure::from(error).at(matrices.array.place()))?;
    if rhs.rows != matrices.rows {
        let cause = format!("a right-hand side has {} values, but a matrix has {} rows", rhs.rows, matrices.rows);
        return Err(rhs.array.error(cause).into());
    }
    let lanes = check::result_lanes([matrices.lanes, rhs.lanes]);
    for operand in [&matrices, &rhs] {
        check::broadcast("solve", lanes, operand.lanes)
            .map_err(|error| Failure::from(error).at(operand.array.place()))?;
    }

    let mut out = OutputDir::create(&arguments.out)?.sparing(Inputs::new([&arguments.matrix, &arguments.rhs]));
    let shape = [lanes, matrices.cols, rhs.cols];
    let x = out.npy::<T>("x.npy", &shape[..rhs.array.shape().len().max(2)])?;
    let (status, failed_pivot) = (out.npy("status.npy", &[lanes])?, out.npy("failed_pivot.npy", &[lanes])?);
    let tally = session.run(Solve { method, matrices: &matrices, rhs: &rhs, lanes, x, status, failed_pivot })?;
    out.commit()?;
    Ok(Report::new().lanes("lanes", &tally).field("n", matrices.cols))
}

#[cfg(test)]
mod tests {
    use super::pieces;

    #[test]
    fn pieces_respect_the_groups_that_share_a_lane() {
        assert_eq!(pieces(7, 1, 3).collect::<Vec<_>>(), [0..3, 3..6, 6..7]);
        assert_eq!(pieces(10, 2, 5).collect::<Vec<_>>(), [0..4, 4..8, 8..10]);
        assert_eq!(pieces(10, 5, 3).collect::<Vec<_>>(), [0..3, 3..5, 5..8, 8..10]);
        assert_eq!(pieces(0, 1, 3).count(), 0);
    }
}
