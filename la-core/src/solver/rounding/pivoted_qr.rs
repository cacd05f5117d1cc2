//! Householder QR with exchanges of rows and columns, after Powell and Reid (1969).
//!
//! Each pivot is the largest entry that is left. Every row's errors are then in proportion to that row,
//! however the rows are weighted (Cox and Higham, 1998).

use super::{norm, survives};
use crate::backend::host_zeros;
use crate::solver::DenseShape;
use crate::solver::reference::{column_norm, qr_step, reflect, solve_upper};
use crate::{Result, Scalar};

/// The row and the column that a step exchanged with its own.
#[derive(Clone, Copy, Debug)]
struct Exchange {
    row: usize,
    column: usize,
}

/// The QR factors of one matrix, whose rows and columns were exchanged.
#[derive(Debug)]
pub struct PivotedQr<T> {
    shape: DenseShape,
    factors: Vec<T>,
    scales: Vec<T>,
    exchanges: Vec<Exchange>,
    amplification: T,
}

/// The sizes that rounding errors are in proportion to.
struct ErrorSizes<T> {
    /// For each entry, the largest term that went into it.
    entries: Vec<T>,
    /// For each row, the largest that any of its entries has had.
    rows: Vec<T>,
}

impl<T: Scalar> PivotedQr<T> {
    /// Factors `matrix`, comparing its columns in the given `units`, which are powers of two.
    pub(super) fn new(shape: DenseShape, matrix: &[T], units: &[T]) -> Result<Self> {
        let DenseShape { rows, cols, .. } = shape;
        let (factors, scales) = (host_zeros(rows * cols)?, host_zeros(cols)?);
        let mut qr = Self { shape, factors, scales, exchanges: Vec::new(), amplification: T::infinity() };
        let mut errors = ErrorSizes { entries: host_zeros(rows * cols)?, rows: host_zeros(rows)? };
        qr.factors.iter_mut().enumerate().for_each(|(at, entry)| *entry = matrix[at] / units[at / rows]);
        if !qr.is_finite() {
            return Ok(qr);
        }
        // The first `exact` pivots are lone entries.
        let (mut units, mut exact) = (units.to_vec(), 0);
        for k in 0..cols {
            let lone = if exact == k { qr.find_lone_entry(k) } else { None };
            exact += usize::from(lone.is_some());
            let Some(exchange) = lone.or_else(|| qr.find_largest_entry(k, &mut errors)) else { return Ok(qr) };
            exchange.apply(k, &mut qr.factors, rows);
            exchange.apply(k, &mut errors.entries, rows);
            errors.rows.swap(k, exchange.row);
            units.swap(k, exchange.column);
            qr.exchanges.push(exchange);
            let norm = column_norm(&qr.factors[k * rows..][k..rows]);
            qr.spread_errors(k, norm, &mut errors.entries);
            qr.scales[k] = qr_step(&mut qr.factors, rows, k, norm);
        }
        let amplification = qr.judge(exact, &errors.rows)?;
        for (k, &unit) in units.iter().enumerate() {
            qr.factors[k * rows..][..=k].iter_mut().for_each(|entry| *entry *= unit);
        }
        Ok(if qr.is_finite() { Self { amplification, ..qr } } else { qr })
    }

    fn is_finite(&self) -> bool {
        self.factors.iter().chain(&self.scales).all(|x| x.is_finite())
    }

    /// The largest amplification of any pivot, or infinity if one failed, in which case the factors are of no use.
    pub(super) fn amplification(&self) -> T {
        self.amplification
    }

    /// Finds a column that has only one entry left at step `k`. Its reflection changes no other row and
    /// rounds nothing, so a triangular matrix is solved by substitution alone, whatever its scales.
    fn find_lone_entry(&self, k: usize) -> Option<Exchange> {
        let DenseShape { rows, cols, .. } = self.shape;
        (k..cols).find_map(|column| {
            let mut filled = (k..rows).filter(|row| self.factors[column * rows + row] != T::zero());
            filled.next().filter(|_| filled.next().is_none()).map(|row| Exchange { row, column })
        })
    }

    /// Finds the largest entry that is left at step `k`, unless all are zero.
    ///
    /// A row that has nothing left but rounding error becomes zero first. Otherwise what is left of a heavy
    /// row that depends on other heavy rows would outweigh the light ones.
    fn find_largest_entry(&mut self, k: usize, errors: &mut ErrorSizes<T>) -> Option<Exchange> {
        let (DenseShape { rows, cols, .. }, tolerance) = (self.shape, self.shape.rank_tolerance::<T>());
        let (mut best, mut largest) = (None, T::zero());
        for row in k..rows {
            let places = (k..cols).map(|column| column * rows + row);
            for at in places.clone() {
                errors.entries[at] = errors.entries[at].max(self.factors[at].abs());
                errors.rows[row] = errors.rows[row].max(errors.entries[at]);
            }
            let is_spent = places.clone().all(|at| self.factors[at].abs() <= tolerance * errors.entries[at]);
            for at in places {
                if is_spent {
                    (self.factors[at], errors.entries[at]) = (T::zero(), T::zero());
                } else if self.factors[at].abs() > largest {
                    (best, largest) = (Some(Exchange { row, column: at / rows }), self.factors[at].abs());
                }
            }
        }
        best
    }

    /// Passes the entries' errors through reflection `k`, which is yet to be made from a column of this `norm`.
    fn spread_errors(&self, k: usize, norm: T, errors: &mut [T]) {
        let rows = self.shape.rows;
        let (pivots, later) = self.factors[k * rows..].split_at(rows);
        let (pivot_errors, later_errors) = errors[k * rows..].split_at_mut(rows);
        for (column, errors) in later.chunks_exact(rows).zip(later_errors.chunks_exact_mut(rows)) {
            // Each row loses its entry of the pivot column times `along / norm`, and both factors have errors.
            let (mut along, mut along_error) = (T::zero(), T::zero());
            for i in k..rows {
                let share = pivots[i] / norm;
                along += share * column[i];
                along_error = along_error.max(share.abs() * errors[i]).max(pivot_errors[i] / norm * column[i].abs());
            }
            for i in k + 1..rows {
                errors[i] =
                    errors[i].max((pivots[i] / norm).abs() * along_error).max(pivot_errors[i] / norm * along.abs());
            }
        }
    }

    /// The largest amplification of any pivot after the `exact` ones, or infinity if one fails.
    ///
    /// An error in entry `(i, j)` reaches pivot `k` multiplied by `Q[i, k] R⁻¹[j, k]`.
    fn judge(&self, exact: usize, row_errors: &[T]) -> Result<T> {
        let DenseShape { rows, cols, .. } = self.shape;
        let (mut q, mut z) = (host_zeros::<T>(rows)?, host_zeros::<T>(cols)?);
        let (mut largest, mut crowding) = (T::one(), T::one());
        for k in exact..cols {
            q.fill(T::zero());
            q[k] = T::one();
            (0..=k).rev().for_each(|step| self.reflect(step, &mut q));
            // Solving for this multiple of the column of `R⁻¹` keeps it in range.
            let pivot = self.factors[k * rows + k].abs();
            z.fill(T::zero());
            z[k] = pivot;
            solve_upper(&self.factors, rows, &mut z[..=k]);
            // Rows of like weight share the error of a reflection, so theirs add up. This is about the root of
            // their number: a column's norm over its largest entry.
            crowding = crowding.max((self.scales[k] - T::one()).recip());
            let error = norm(q.iter().zip(row_errors).map(|(&q, &size)| q * size.max(T::min_positive_value())));
            let amplification = crowding * (error / pivot) * norm(z[exact..].iter().copied());
            if !survives(amplification, self.shape.rank_tolerance()) {
                return Ok(T::infinity());
            }
            largest = largest.max(amplification);
        }
        Ok(largest)
    }

    fn reflect(&self, k: usize, x: &mut [T]) {
        let rows = self.shape.rows;
        reflect(&self.factors[k * rows..][k + 1..rows], self.scales[k], &mut x[k..]);
    }

    /// Replaces the start of the right-hand side `x` with its solution.
    pub fn solve(&self, x: &mut [T]) {
        let steps = self.exchanges.iter().enumerate();
        steps.clone().for_each(|(k, exchange)| x.swap(k, exchange.row));
        (0..self.shape.cols).for_each(|k| self.reflect(k, x));
        solve_upper(&self.factors, self.shape.rows, &mut x[..self.shape.cols]);
        steps.rev().for_each(|(k, exchange)| x.swap(k, exchange.column));
    }

    /// The logarithm of the size of a square matrix's determinant, and its sign.
    pub(crate) fn log_det(&self) -> (T, T) {
        let (log, sign) = self.shape.log_det(&self.factors, &[]);
        let flips = self.exchanges.iter().enumerate().filter(|&(k, to)| (to.row == k) != (to.column == k)).count();
        (log, if flips.is_multiple_of(2) { sign } else { -sign })
    }
}

impl Exchange {
    /// Brings this row and column of `matrix` to place `k`.
    fn apply<T>(self, k: usize, matrix: &mut [T], rows: usize) {
        matrix.chunks_exact_mut(rows).for_each(|column| column.swap(k, self.row));
        (0..rows).for_each(|i| matrix.swap(k * rows + i, self.column * rows + i));
    }
}
