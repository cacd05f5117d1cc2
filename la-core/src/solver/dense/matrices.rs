//! Matrices to be factored, whose entries may come row after row.

use super::{DenseShape, Method};
use crate::backend::Operand;
use crate::{Context, Matrix, MatrixView, Result, Scalar};

/// A batch of matrices in either order.
#[derive(Debug)]
pub struct Matrices<'a, T: Scalar, C: Context> {
    /// The matrices, or if `row_major` their transposes, which have the same entries in the same places.
    stored: MatrixView<'a, T, C>,
    row_major: bool,
}

impl<'a, T: Scalar, C: Context> Matrices<'a, T, C> {
    /// Ordinary matrices.
    pub fn column_major(matrices: MatrixView<'a, T, C>) -> Self {
        Self { stored: matrices, row_major: false }
    }

    /// The matrices whose rows are the columns of `transposes`.
    pub fn row_major(transposes: MatrixView<'a, T, C>) -> Self {
        Self { stored: transposes, row_major: true }
    }

    /// The context that holds the entries.
    pub fn context(&self) -> &C {
        self.stored.context()
    }

    /// The rows of each matrix.
    pub fn rows(&self) -> usize {
        if self.row_major { self.stored.cols() } else { self.stored.rows() }
    }

    /// The columns of each matrix.
    pub fn cols(&self) -> usize {
        if self.row_major { self.stored.rows() } else { self.stored.cols() }
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.stored.lanes()
    }

    pub(super) fn shape(&self, method: Method) -> Result<DenseShape> {
        DenseShape::new(method, self.rows(), self.cols())
    }

    /// The entries in an order that the backend reads. If that takes a transpose, `copy` holds it.
    pub(super) fn readable<'b>(self, copy: &'b mut Option<Matrix<T, C>>) -> Result<Readable<'b, T, C>>
    where
        'a: 'b,
    {
        // A single row or column is the same in both orders.
        let row_major = self.row_major && self.rows() > 1 && self.cols() > 1;
        if row_major && !C::READS_ROW_MAJOR {
            return Ok(Readable { entries: copy.insert(self.stored.transpose()?).entries.operand(), row_major: false });
        }
        Ok(Readable { entries: self.stored.entries.into_operand(), row_major })
    }
}

/// The matrices of a kernel's argument.
pub(super) struct Readable<'a, T: Scalar, C: Context> {
    pub(super) entries: Operand<'a, T, C>,
    pub(super) row_major: bool,
}
