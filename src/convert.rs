//! Conversions between batches and the matrices of faer and nalgebra, one matrix a lane.

use la_core::backend::check;
use la_core::matrix::MatrixBase;
use la_core::vector::{Data, VectorBase};
use la_core::{Context, Matrix, Result, Scalar, Vector};

/// A dense matrix or column on the host, which can stand for one lane.
///
/// Implemented for faer's `Mat` and `Col` (feature `faer-0_24`), and for nalgebra's owned matrices and
/// vectors of fixed or dynamic size (feature `nalgebra-0_35`).
pub trait HostLane<T>: Sized {
    /// The number of rows, then of columns.
    fn size(&self) -> (usize, usize);

    /// One entry.
    fn entry(&self, row: usize, col: usize) -> T;

    /// The value with these column-major entries, or an error if the type cannot have this size.
    fn from_columns(rows: usize, cols: usize, entries: &[T]) -> Result<Self>;
}

mod sealed {
    pub trait Batch {}

    impl<D> Batch for super::VectorBase<D> {}
    impl<D> Batch for super::MatrixBase<D> {}
}

/// Builds a batch from one host value a lane.
///
/// ```
/// use manylane::prelude::*;
///
/// let a = Matrix::from_lanes(&Cpu::new()?, &[faer::mat![[1.0, 2.0]], faer::mat![[3.0, 4.0]]])?;
/// assert_eq!(a.transpose()?.to_lanes::<faer::Col<f64>>()?[1], faer::col![3.0, 4.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
pub trait FromLanes<T, C>: Sized + sealed::Batch {
    /// A copy of `lanes`, which must all have one size. With no lanes, the size is zero.
    fn from_lanes<L: HostLane<T>>(context: &C, lanes: &[L]) -> Result<Self>;
}

/// Turns a batch into one host value a lane.
pub trait ToLanes<T>: sealed::Batch {
    /// A copy of each lane. A vector's lanes are columns.
    fn to_lanes<L: HostLane<T>>(&self) -> Result<Vec<L>>;
}

impl<T: Scalar, C: Context> FromLanes<T, C> for Matrix<T, C> {
    fn from_lanes<L: HostLane<T>>(context: &C, lanes: &[L]) -> Result<Self> {
        let (rows, cols) = lanes.first().map_or((0, 0), L::size);
        for (lane_rows, lane_cols) in lanes.iter().map(L::size) {
            check::size("from_lanes", "a lane's number of rows", rows, lane_rows)?;
            check::size("from_lanes", "a lane's number of columns", cols, lane_cols)?;
        }
        Self::from_fn(context, rows, cols, lanes.len(), |lane, row, col| lanes[lane].entry(row, col))
    }
}

impl<T: Scalar, C: Context> FromLanes<T, C> for Vector<T, C> {
    fn from_lanes<L: HostLane<T>>(context: &C, lanes: &[L]) -> Result<Self> {
        check::size("from_lanes", "a lane's number of columns", 1, lanes.first().map_or(1, |lane| lane.size().1))?;
        Matrix::from_lanes(context, lanes).map(Matrix::into_vector)
    }
}

impl<D: Data> ToLanes<D::Scalar> for MatrixBase<D> {
    fn to_lanes<L: HostLane<D::Scalar>>(&self) -> Result<Vec<L>> {
        let (entries, len) = (self.to_vec()?, self.rows() * self.cols());
        (0..self.lanes()).map(|lane| L::from_columns(self.rows(), self.cols(), &entries[lane * len..][..len])).collect()
    }
}

impl<D: Data> ToLanes<D::Scalar> for VectorBase<D> {
    fn to_lanes<L: HostLane<D::Scalar>>(&self) -> Result<Vec<L>> {
        self.view().into_matrix(self.len(), 1)?.to_lanes()
    }
}

#[cfg(feature = "faer-0_24")]
impl<T: Scalar> HostLane<T> for faer::Mat<T> {
    fn size(&self) -> (usize, usize) {
        self.shape()
    }

    fn entry(&self, row: usize, col: usize) -> T {
        self[(row, col)]
    }

    fn from_columns(rows: usize, cols: usize, entries: &[T]) -> Result<Self> {
        Ok(Self::from_fn(rows, cols, |row, col| entries[col * rows + row]))
    }
}

#[cfg(feature = "faer-0_24")]
impl<T: Scalar> HostLane<T> for faer::Col<T> {
    fn size(&self) -> (usize, usize) {
        (self.nrows(), 1)
    }

    fn entry(&self, row: usize, _col: usize) -> T {
        self[row]
    }

    fn from_columns(rows: usize, cols: usize, entries: &[T]) -> Result<Self> {
        check::size("to_lanes", "the number of columns", 1, cols)?;
        Ok(Self::from_fn(rows, |row| entries[row]))
    }
}

#[cfg(feature = "nalgebra-0_35")]
impl<T: Scalar, R: nalgebra::Dim, K: nalgebra::Dim, S> HostLane<T> for nalgebra::Matrix<T, R, K, S>
where
    S: nalgebra::RawStorage<T, R, K>,
    nalgebra::DefaultAllocator: nalgebra::allocator::Allocator<R, K, Buffer<T> = S>,
{
    fn size(&self) -> (usize, usize) {
        self.shape()
    }

    fn entry(&self, row: usize, col: usize) -> T {
        self[(row, col)]
    }

    fn from_columns(rows: usize, cols: usize, entries: &[T]) -> Result<Self> {
        check::size("to_lanes", "the number of rows", R::try_to_usize().unwrap_or(rows), rows)?;
        check::size("to_lanes", "the number of columns", K::try_to_usize().unwrap_or(cols), cols)?;
        Ok(nalgebra::OMatrix::from_column_slice_generic(R::from_usize(rows), K::from_usize(cols), entries))
    }
}
