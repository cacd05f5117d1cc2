//! The dense methods, and the sizes that each accepts.

use crate::backend::check;
use crate::solver::{reference, rounding};
use crate::{Error, Result, Scalar};

/// How a matrix is factored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Method {
    /// `PA = LU` with partial pivoting, for any square matrix. `U` is stored on and above the
    /// diagonal, and `L`, whose diagonal is ones, below it.
    #[default]
    Lu,
    /// `A = LLᵀ`, for a symmetric positive definite matrix, of which only the lower triangle is
    /// read. `L` is stored with zeros above it.
    Cholesky,
    /// `A = QR` by Householder reflections, for a matrix with at least as many rows as columns.
    /// Solutions are those of least squares. `R` is stored on and above the diagonal. Reflection
    /// `k` is `I − s vvᵀ`, where `v` is 1 followed by column `k` below the diagonal.
    ///
    /// Where rows differ so much in size that these factors lose the small ones, a lane's solutions and
    /// determinant come from a second factorisation, with pivoting, which is not shown.
    Qr,
}

/// A method, with a matrix size that it accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct DenseShape {
    /// How the matrices are factored.
    pub method: Method,
    /// Their rows: as many as `cols`, or for QR at least as many.
    pub rows: usize,
    /// Their columns.
    pub cols: usize,
}

impl DenseShape {
    /// Checks that `method` accepts a matrix of this size.
    pub fn new(method: Method, rows: usize, cols: usize) -> Result<Self> {
        let shape = Self { method, rows, cols };
        check::count(shape.operation(), &[rows, cols])?;
        let needs = match method {
            Method::Lu | Method::Cholesky if rows != cols => "a square matrix",
            Method::Qr if rows < cols => "at least as many rows as columns",
            _ => return Ok(shape),
        };
        Err(Error::invalid(shape.operation(), format!("the matrix is {rows} × {cols}, but this method needs {needs}")))
    }

    pub(super) fn operation(self) -> &'static str {
        match self.method {
            Method::Lu => "LU",
            Method::Cholesky => "Cholesky",
            Method::Qr => "QR",
        }
    }

    /// The length of each lane's row order.
    pub fn order_len(self) -> usize {
        if self.method == Method::Lu { self.cols } else { 0 }
    }

    /// The number of each lane's reflections.
    pub fn reflections(self) -> usize {
        if self.method == Method::Qr { self.cols } else { 0 }
    }

    /// Copies one matrix on the host, whose entries come row after row, into column-major order.
    ///
    /// # Panics
    /// If either slice is shorter than a matrix.
    #[doc(hidden)]
    pub fn copy_to_column_major<T: Copy>(self, row_major: &[T], column_major: &mut [T]) {
        // So many rows are read together, so that both sides use their cache lines whole.
        const BAND: usize = 16;
        for first in (0..self.rows).step_by(BAND) {
            for col in 0..self.cols {
                for row in first..self.rows.min(first + BAND) {
                    column_major[col * self.rows + row] = row_major[row * self.cols + col];
                }
            }
        }
    }

    /// The relative error that rounding is taken to leave in the factors of QR or Cholesky. A pivot fails
    /// if errors of this size could account for all of it, as when a diagonal entry of QR's `R` is at most
    /// this fraction of the largest entry above it.
    pub fn rank_tolerance<T: Scalar>(self) -> T {
        rounding::tolerance(self.rows)
    }

    /// The logarithm of the size of one lane's determinant, and its sign, from factors on the host.
    pub fn log_det<T: Scalar>(self, factors: &[T], order: &[u32]) -> (T, T) {
        let n = self.cols;
        let log = reference::log_diagonal(factors, n) * if self.method == Method::Cholesky { 2.0 } else { 1.0 };
        // A cycle of the row order takes one exchange for each member but its lowest.
        let follows_lower = |&k: &usize| {
            let mut member = order[k] as usize;
            while member > k {
                member = order[member] as usize;
            }
            member < k
        };
        let negative = (0..n).filter(|k| factors[k * n + k] < T::zero()).count();
        let flips = negative + self.reflections() + (0..order.len()).filter(follows_lower).count();
        let sign = if flips.is_multiple_of(2) { 1.0 } else { -1.0 };
        (T::of(log), T::of(if log.is_nan() { log } else { sign }))
    }
}
