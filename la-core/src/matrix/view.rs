//! Borrowed parts of a batch of matrices. None of them copies.

use std::ops::RangeBounds;

use super::{MatrixBase, MatrixView, MatrixViewMut};
use crate::backend::check;
use crate::vector::{Data, DataMut, VectorBase, resolve};
use crate::{Context, Result, Scalar, VectorView, VectorViewMut};

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// A shared view of everything.
    pub fn view(&self) -> MatrixView<'_, T, C> {
        self.with(self.entries.view())
    }

    /// One lane, as a batch of one.
    pub fn lane(&self, lane: usize) -> Result<MatrixView<'_, T, C>> {
        self.lane_range(lane..=lane)
    }

    /// Some consecutive lanes.
    pub fn lane_range(&self, lanes: impl RangeBounds<usize>) -> Result<MatrixView<'_, T, C>> {
        Ok(self.with(self.entries.lane_range(lanes)?))
    }

    /// One column of every lane.
    pub fn column(&self, col: usize) -> Result<VectorView<'_, T, C>> {
        Ok(self.columns(col..=col)?.entries)
    }

    /// Some consecutive columns of every lane.
    pub fn columns(&self, cols: impl RangeBounds<usize>) -> Result<MatrixView<'_, T, C>> {
        let (start, cols) = resolve("column", cols, self.cols)?;
        let entries = self.entries.view_at(self.entries.layout.narrow(start * self.rows, cols * self.rows));
        Ok(MatrixBase { entries, rows: self.rows, cols })
    }

    /// Each lane's entries as one vector, column after column.
    pub fn as_vector(&self) -> VectorView<'_, T, C> {
        self.entries.view()
    }

    /// The consuming form of [`as_vector`](Self::as_vector).
    pub fn into_vector(self) -> VectorBase<D> {
        self.entries
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// A mutable view of everything.
    pub fn view_mut(&mut self) -> MatrixViewMut<'_, T, C> {
        MatrixBase { rows: self.rows, cols: self.cols, entries: self.entries.view_mut() }
    }

    /// The mutable form of [`lane`](Self::lane).
    pub fn lane_mut(&mut self, lane: usize) -> Result<MatrixViewMut<'_, T, C>> {
        self.lane_range_mut(lane..=lane)
    }

    /// The mutable form of [`lane_range`](Self::lane_range).
    pub fn lane_range_mut(&mut self, lanes: impl RangeBounds<usize>) -> Result<MatrixViewMut<'_, T, C>> {
        Ok(MatrixBase { rows: self.rows, cols: self.cols, entries: self.entries.lane_range_mut(lanes)? })
    }

    /// The mutable form of [`column`](Self::column).
    pub fn column_mut(&mut self, col: usize) -> Result<VectorViewMut<'_, T, C>> {
        Ok(self.columns_mut(col..=col)?.entries)
    }

    /// The mutable form of [`columns`](Self::columns).
    pub fn columns_mut(&mut self, cols: impl RangeBounds<usize>) -> Result<MatrixViewMut<'_, T, C>> {
        let MatrixBase { entries: VectorBase { layout, .. }, rows, cols } = self.columns(cols)?;
        Ok(MatrixBase { entries: self.entries.view_mut_at(layout), rows, cols })
    }

    /// The mutable form of [`as_vector`](Self::as_vector).
    pub fn as_vector_mut(&mut self) -> VectorViewMut<'_, T, C> {
        self.entries.view_mut()
    }
}

/// These keep the lifetime of the view, where the methods that borrow it would shorten that.
impl<T: Scalar, C: Context> MatrixView<'_, T, C> {
    /// The consuming form of [`lane_range`](Self::lane_range).
    pub fn into_lane_range(self, lanes: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { entries: self.entries.into_lane_range(lanes)?, ..self })
    }

    /// The consuming form of [`columns`](Self::columns).
    pub fn into_columns(self, cols: impl RangeBounds<usize>) -> Result<Self> {
        let MatrixBase { entries: VectorBase { layout, .. }, rows, cols } = self.columns(cols)?;
        Ok(Self { entries: VectorBase { data: self.entries.data, layout }, rows, cols })
    }
}

impl<D: Data> VectorBase<D> {
    /// Each lane as a matrix, whose columns follow one another in the vector.
    pub fn into_matrix(self, rows: usize, cols: usize) -> Result<MatrixBase<D>> {
        check::size("into_matrix", "the number of entries", self.len(), check::count("into_matrix", &[rows, cols])?)?;
        Ok(MatrixBase { entries: self, rows, cols })
    }
}

impl<'a, T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> From<&'a MatrixBase<D>> for MatrixView<'a, T, C> {
    fn from(matrix: &'a MatrixBase<D>) -> Self {
        matrix.view()
    }
}

impl<'a, T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> From<&'a mut MatrixBase<D>> for MatrixView<'a, T, C> {
    fn from(matrix: &'a mut MatrixBase<D>) -> Self {
        matrix.view()
    }
}

impl<'a, T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> From<&'a mut MatrixBase<D>>
    for MatrixViewMut<'a, T, C>
{
    fn from(matrix: &'a mut MatrixBase<D>) -> Self {
        matrix.view_mut()
    }
}
