//! Moving entries about: diagonals, chosen entries and the transpose.

use super::kernels::Transpose;
use super::transfer::position;
use super::{Matrix, MatrixBase, MatrixView};
use crate::backend::{Checked, Positions, Source, check};
use crate::vector::{Data, DataMut};
use crate::{Context, Error, Indices, Result, Scalar, Vector, VectorView};

/// Distinct `(row, column)` positions within a matrix, kept on a context and shared by all lanes.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let corners = manylane::Entries::new(&cpu, 2, 2, &[(1, 0), (0, 1)])?;
/// let mut a = Matrix::identity(&cpu, 2, 1)?;
/// a.set_entries(&corners, &Vector::from_slice(&cpu, 2, 1, &[7.0, 8.0])?)?;
/// assert_eq!(a.to_vec()?, [1.0, 7.0, 8.0, 1.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct Entries<C: Context> {
    indices: Indices<C>,
    rows: usize,
    cols: usize,
}

impl<C: Context> Entries<C> {
    /// Positions in matrices of this size. One that is out of range or repeated is an error.
    pub fn new(context: &C, rows: usize, cols: usize, pairs: &[(usize, usize)]) -> Result<Self> {
        let operation = "Entries::new";
        let len = check::count(operation, &[rows, cols])?;
        let flat: Vec<_> = pairs.iter().map(|&pair| position(operation, (rows, cols), pair)).collect::<Result<_>>()?;
        let indices = Indices::new(context, len, &flat)?;
        match indices.repeated() {
            Some(at) => Err(Error::invalid(operation, format!("entry ({}, {}) is repeated", at % rows, at / rows))),
            None => Ok(Self { indices, rows, cols }),
        }
    }
}

impl<T: Scalar, C: Context> Matrix<T, C> {
    /// `lanes` identity matrices of order `n`.
    pub fn identity(context: &C, n: usize, lanes: usize) -> Result<Self> {
        let mut matrix = Self::zeros(context, n, n, lanes)?;
        matrix.entries.copy_indexed(matrix.diagonal_positions(), Source::Value(T::one()), n)?;
        Ok(matrix)
    }

    /// Square matrices with each lane of `diagonal` on the diagonal, and zeros elsewhere.
    pub fn from_diagonal<'a>(diagonal: impl Into<VectorView<'a, T, C>>) -> Result<Self> {
        let diagonal = diagonal.into();
        let mut matrix = Self::zeros(diagonal.context(), diagonal.len(), diagonal.len(), diagonal.lanes())?;
        matrix.set_diagonal(diagonal)?;
        Ok(matrix)
    }
}

impl<T: Scalar, C: Context, D: Data<Scalar = T, Context = C>> MatrixBase<D> {
    /// A copy of each lane's diagonal.
    pub fn diagonal(&self) -> Result<Vector<T, C>> {
        let len = self.rows.min(self.cols);
        let mut diagonal = Vector::scratch(self.context(), len, self.lanes())?;
        let source = Source::Elements(self.entries.operand(), self.diagonal_positions());
        diagonal.copy_indexed(Positions::Every(1), source, len)?;
        Ok(diagonal)
    }

    /// The transpose of each lane, as a new matrix.
    pub fn transpose(&self) -> Result<Matrix<T, C>> {
        let mut transpose = Matrix::scratch(self.context(), self.cols, self.rows, self.lanes())?;
        transpose.transpose_from(self)?;
        Ok(transpose)
    }

    fn diagonal_positions(&self) -> Positions<'static, C> {
        Positions::Every(self.rows.saturating_add(1))
    }
}

impl<T: Scalar, C: Context, D: DataMut<Scalar = T, Context = C>> MatrixBase<D> {
    /// Overwrites the diagonal, and leaves the other entries.
    pub fn set_diagonal<'a>(&mut self, diagonal: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        let len = self.rows.min(self.cols);
        let source = Source::Elements(self.entries.accept("set_diagonal", diagonal.into(), len)?, Positions::Every(1));
        self.entries.copy_indexed(self.diagonal_positions(), source, len)
    }

    /// Sets the `i`-th of the entries `at` to `values[i]`.
    pub fn set_entries<'a>(&mut self, at: &Entries<C>, values: impl Into<VectorView<'a, T, C>>) -> Result<()> {
        self.check_size("set_entries", at.rows, at.cols)?;
        self.entries.scatter(&at.indices, values)
    }

    /// `self = aᵀ`.
    pub fn transpose_from<'a>(&mut self, a: impl Into<MatrixView<'a, T, C>>) -> Result<()> {
        let a = a.into();
        a.check_size("transpose", self.cols, self.rows)?;
        let (rows, cols, source) = (a.rows, a.cols, a.entries);
        let a = self.entries.accept("transpose", source, source.len())?;
        if self.is_empty() {
            return Ok(());
        }
        source.context().transpose(Checked::new(Transpose { out: self.entries.target()?, a, rows, cols }))
    }
}
