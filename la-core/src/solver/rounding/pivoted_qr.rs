//! QR by Givens rotations, with exchanges of rows and columns.
//!
//! Each pivot is the largest entry that is left, which keeps every row's errors in proportion to that row,
//! however the rows are weighted (Powell and Reid, 1969; Cox and Higham, 1998).
//!
//! A pivot row meets the others heaviest first, so heavy rows are reduced among themselves before they see a light
//! one. A reflection would mix all rows at once, and pass the residual of heavy rows that disagree on to the light.

use super::{norm, survives};
use crate::backend::host_zeros;
use crate::solver::reference::solve_upper;
use crate::solver::{DenseShape, Method};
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
    /// `R`, and below it the tangent of the rotation that cleared each entry.
    factors: Vec<T>,
    /// The matrix's rows, heaviest first, as they stood before any exchange.
    order: Vec<u32>,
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
        let order = heaviest_first(matrix, rows, units)?;
        let (factors, amplification) = (host_zeros(rows * cols)?, T::infinity());
        let mut qr = Self { shape, factors, order, exchanges: Vec::new(), amplification };
        let mut errors = ErrorSizes { entries: host_zeros(rows * cols)?, rows: host_zeros(rows)? };
        for (j, column) in qr.factors.chunks_exact_mut(rows).enumerate() {
            column
                .iter_mut()
                .zip(&qr.order)
                .for_each(|(entry, &row)| *entry = matrix[j * rows + row as usize] / units[j]);
        }
        if !qr.is_finite() {
            return Ok(qr);
        }
        // The first `exact` pivots are lone entries.
        let (mut units, mut exact, mut crowding) = (units.to_vec(), 0, T::one());
        for k in 0..cols {
            let lone = if exact == k { qr.find_lone_entry(k) } else { None };
            exact += usize::from(lone.is_some());
            let Some(exchange) = lone.or_else(|| qr.find_largest_entry(k, &mut errors)) else { return Ok(qr) };
            exchange.apply(k, &mut qr.factors, rows);
            exchange.apply(k, &mut errors.entries, rows);
            errors.rows.swap(k, exchange.row);
            units.swap(k, exchange.column);
            qr.exchanges.push(exchange);
            // Rows of like weight all take on the errors of their pivot row, so those add up. The pivot grows by
            // about the root of their number.
            let head = qr.factors[k * rows + k];
            qr.clear_column(k, &mut errors.entries);
            crowding = crowding.max(qr.factors[k * rows + k] / head);
        }
        qr.exchanges.iter().enumerate().rev().for_each(|(k, exchange)| errors.rows.swap(k, exchange.row));
        let amplification = crowding * qr.largest_amplification(exact, &errors.rows)?;
        for (k, &unit) in units.iter().enumerate() {
            qr.factors[k * rows..][..=k].iter_mut().for_each(|entry| *entry *= unit);
        }
        let is_sound = survives(amplification, shape.rank_tolerance()) && qr.is_finite();
        Ok(if is_sound { Self { amplification, ..qr } } else { qr })
    }

    fn is_finite(&self) -> bool {
        self.factors.iter().all(|x| x.is_finite())
    }

    /// The largest amplification of any pivot, or infinity if one failed, in which case the factors are of no use.
    pub(super) fn amplification(&self) -> T {
        self.amplification
    }

    /// Finds a column that has only one entry left at step `k`. It needs no rotation and rounds nothing,
    /// so a triangular matrix is solved by substitution alone, whatever its scales.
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

    /// Rotates each row below `k` with that one, so as to clear column `k`, and passes their errors along.
    fn clear_column(&mut self, k: usize, errors: &mut [T]) {
        let rows = self.shape.rows;
        let (tangents, later) = self.factors[k * rows..].split_at_mut(rows);
        let (tangent_errors, later_errors) = errors[k * rows..].split_at_mut(rows);
        let (mut top, mut pivot_error) = (tangents[k].widen(), tangent_errors[k]);
        for (entry, error) in tangents.iter_mut().zip(tangent_errors.iter_mut()).skip(k + 1) {
            let pivot = T::of(top);
            let tangent = *entry / pivot;
            let tangent_error = error.max(tangent.abs() * pivot_error) / pivot.abs();
            pivot_error = pivot_error.max(tangent.abs() * *error);
            rotate(tangent, &mut top, entry);
            (*entry, *error) = (tangent, tangent_error);
        }
        tangents[k] = T::of(top);
        for (x, errors) in later.chunks_exact_mut(rows).zip(later_errors.chunks_exact_mut(rows)) {
            let mut top = x[k].widen();
            for i in k + 1..rows {
                let passed_on = |entry: T, error: T| (tangents[i].abs() * error).max(tangent_errors[i] * entry.abs());
                let (to_top, to_other) = (passed_on(x[i], errors[i]), passed_on(T::of(top), errors[k]));
                (errors[k], errors[i]) = (errors[k].max(to_top), errors[i].max(to_other));
                rotate(tangents[i], &mut top, &mut x[i]);
            }
            x[k] = T::of(top);
        }
    }

    /// The largest amplification of any pivot after the `exact` ones.
    ///
    /// An error in entry `(i, j)` reaches pivot `k` multiplied by `Q[i, k] R⁻¹[j, k]`.
    fn largest_amplification(&self, exact: usize, row_errors: &[T]) -> Result<T> {
        let DenseShape { rows, cols, .. } = self.shape;
        let (mut x, mut largest) = (host_zeros::<T>(rows)?, T::one());
        for k in exact..cols {
            x.fill(T::zero());
            x[k] = T::one();
            for step in (0..=k).rev() {
                let mut top = x[step].widen();
                (step + 1..rows).rev().for_each(|i| rotate(-self.factors[step * rows + i], &mut top, &mut x[i]));
                x[step] = T::of(top);
                x.swap(step, self.exchanges[step].row);
            }
            let error = norm(x.iter().zip(row_errors).map(|(&q, &size)| q * size.max(T::min_positive_value())));
            // Solving for this multiple of the column of `R⁻¹` keeps it in range.
            let pivot = self.factors[k * rows + k].abs();
            x[..k].fill(T::zero());
            x[k] = pivot;
            solve_upper(&self.factors, rows, &mut x[..=k]);
            largest = largest.max_or_nan(error / pivot * norm(x[exact..=k].iter().copied()));
        }
        Ok(largest)
    }

    /// Writes the solution for `rhs` to the start of `x`, which is as long as `rhs`.
    pub fn solve(&self, rhs: &[T], x: &mut [T]) {
        let (DenseShape { rows, cols, .. }, steps) = (self.shape, self.exchanges.iter().enumerate());
        x.iter_mut().zip(&self.order).for_each(|(x, &row)| *x = rhs[row as usize]);
        for (k, exchange) in steps.clone() {
            x.swap(k, exchange.row);
            let mut top = x[k].widen();
            (k + 1..rows).for_each(|i| rotate(self.factors[k * rows + i], &mut top, &mut x[i]));
            x[k] = T::of(top);
        }
        solve_upper(&self.factors, rows, &mut x[..cols]);
        steps.rev().for_each(|(k, exchange)| x.swap(k, exchange.column));
    }

    /// The logarithm of the size of a square matrix's determinant, and its sign.
    pub(crate) fn log_det(&self) -> (T, T) {
        // Rotations have a determinant of 1, as LU's lower factor has.
        let (log, sign) = DenseShape { method: Method::Lu, ..self.shape }.log_det(&self.factors, &self.order);
        let flips = self.exchanges.iter().enumerate().filter(|&(k, to)| (to.row == k) != (to.column == k)).count();
        (log, if flips.is_multiple_of(2) { sign } else { -sign })
    }
}

impl Exchange {
    /// Brings this row and column of `matrix` to place `k`. The tangents of earlier steps stay where they are.
    fn apply<T>(self, k: usize, matrix: &mut [T], rows: usize) {
        matrix.chunks_exact_mut(rows).skip(k).for_each(|column| column.swap(k, self.row));
        (0..rows).for_each(|i| matrix.swap(k * rows + i, self.column * rows + i));
    }
}

/// The rows in falling order of their largest entries, with each column in its unit.
fn heaviest_first<T: Scalar>(matrix: &[T], rows: usize, units: &[T]) -> Result<Vec<u32>> {
    let (mut sizes, mut order) = (host_zeros::<T>(rows)?, host_zeros::<u32>(rows)?);
    for (column, &unit) in matrix.chunks_exact(rows).zip(units) {
        sizes.iter_mut().zip(column).for_each(|(size, entry)| *size = size.max(entry.abs() / unit));
    }
    order.iter_mut().zip(0..=u32::MAX).for_each(|(slot, row)| *slot = row);
    order.sort_by(|&i, &j| sizes[j as usize].widen().total_cmp(&sizes[i as usize].widen()));
    Ok(order)
}

/// Rotates an entry of the pivot row, `top`, with one of an `other` row. The tangent is at most 1 in size.
///
/// The pivot row takes a slight change from every row. In `f32` their rounding would build up over some
/// thousands of rows, and set dependent columns apart.
fn rotate<T: Scalar>(tangent: T, top: &mut f64, other: &mut T) {
    let (tangent, old) = (tangent.widen(), other.widen());
    let secant = (1.0 + tangent * tangent).sqrt();
    *other = T::of((old - tangent * *top) / secant);
    *top = (*top + tangent * old) / secant;
}
