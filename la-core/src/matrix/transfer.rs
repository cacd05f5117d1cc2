//! Making matrices, and moving their entries to and from the host: lane after lane, column-major.

use super::{Matrix, MatrixBase};
use crate::backend::check;
use crate::vector::{Data, DataMut};
use crate::{Context, Result, Scalar, Vector};

impl<T: Scalar, C: Context> Matrix<T, C> {
    /// `lanes` matrices of zeros.
    pub fn zeros(context: &C, rows: usize, cols: usize, lanes: usize) -> Result<Self> {
        Self::build(rows, cols, |len| Vector::zeros(context, len, lanes))
    }

    /// Matrices of unspecified values, to be overwritten before they are read.
    pub fn scratch(context: &C, rows: usize, cols: usize, lanes: usize) -> Result<Self> {
        Self::build(rows, cols, |len| Vector::scratch(context, len, lanes))
    }

    /// Matrices with `value` in every entry.
    pub fn constant(context: &C, rows: usize, cols: usize, lanes: usize, value: T) -> Result<Self> {
        Self::build(rows, cols, |len| Vector::constant(context, len, lanes, value))
    }

    /// A copy of `values`, which holds lane after lane, each column after column.
    pub fn from_slice(context: &C, rows: usize, cols: usize, lanes: usize, values: &[T]) -> Result<Self> {
        Self::build(rows, cols, |len| Vector::from_slice(context, len, lanes, values))
    }

    /// Like [`from_slice`](Self::from_slice), without a copy where the context works in host memory.
    pub fn from_vec(context: &C, rows: usize, cols: usize, lanes: usize, values: Vec<T>) -> Result<Self> {
        Self::build(rows, cols, |len| Vector::from_vec(context, len, lanes, values))
    }

    /// Matrices whose entries are `entry(lane, row, column)`, computed on the host.
    pub fn from_fn(
        context: &C,
        rows: usize,
        cols: usize,
        lanes: usize,
        mut entry: impl FnMut(usize, usize, usize) -> T,
    ) -> Result<Self> {
        Self::build(rows, cols, |len| {
            Vector::from_fn(context, len, lanes, |lane, at| entry(lane, at % rows, at / rows))
        })
    }

    /// A copy on the same context.
    pub fn try_clone(&self) -> Result<Self> {
        self.to_matrix()
    }

    /// Drops the columns from `cols` on, or adds columns of zeros up to it.
    pub fn resize_cols(&mut self, cols: usize) -> Result<()> {
        let mut resized = Self::zeros(self.context(), self.rows, cols, self.lanes())?;
        let kept = cols.min(self.cols);
        resized.columns_mut(..kept)?.copy_from(self.columns(..kept)?)?;
        *self = resized;
        Ok(())
    }

    fn build(rows: usize, cols: usize, entries: impl FnOnce(usize) -> Result<Vector<T, C>>) -> Result<Self> {
        Ok(Self { entries: entries(check::count("making a matrix", &[rows, cols])?)?, rows, cols })
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// An owned copy on the same context.
    pub fn to_matrix(&self) -> Result<Matrix<T, C>> {
        Ok(self.with(self.entries.to_vector()?))
    }

    /// The entries on the host: lane after lane, each column after column.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.entries.to_vec()
    }

    /// One entry of one lane.
    pub fn get(&self, lane: usize, row: usize, col: usize) -> Result<T> {
        self.entries.get(lane, self.position("get", row, col)?)
    }

    fn position(&self, operation: &'static str, row: usize, col: usize) -> Result<usize> {
        position(operation, (self.rows, self.cols), (row, col))
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// Sets one entry of one lane.
    pub fn set(&mut self, lane: usize, row: usize, col: usize, value: T) -> Result<()> {
        self.entries.set(lane, self.position("set", row, col)?, value)
    }

    /// Sets one entry of every lane.
    pub fn set_in_every_lane(&mut self, row: usize, col: usize, value: T) -> Result<()> {
        self.entries.set_in_every_lane(self.position("set_in_every_lane", row, col)?, value)
    }
}

/// Where an entry lies within its lane.
pub(super) fn position(
    operation: &'static str,
    (rows, cols): (usize, usize),
    (row, col): (usize, usize),
) -> Result<usize> {
    check::index(operation, "row", row, rows)?;
    check::index(operation, "column", col, cols)?;
    Ok(col * rows + row)
}
