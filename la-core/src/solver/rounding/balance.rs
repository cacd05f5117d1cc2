//! The scales of the rows and of the columns of a matrix, each regardless of the others.

use crate::Scalar;

/// Writes the binary logarithm of each column's scale, and of each row's largest entry once the columns
/// are divided by their scales.
///
/// `logs` is working memory for a matrix.
pub(super) fn balance<T: Scalar>(matrix: &[T], rows: &mut [T], columns: &mut [T], logs: &mut [T]) {
    let (m, n) = (rows.len(), columns.len());
    logs.iter_mut().zip(matrix).for_each(|(log, entry)| *log = entry.abs().log2());
    // Scales spread from one column along the entries that are not zero, so that each is relative to
    // that column's. NaN marks those that are still unknown.
    columns.fill(T::nan());
    let known = |columns: &[T]| columns.iter().filter(|column| !column.is_nan()).count();
    while let Some(unknown) = columns.iter().position(|column| column.is_nan()) {
        let known_before = known(columns);
        for (i, row) in rows.iter_mut().enumerate() {
            *row = finite_mean((0..n).map(|j| logs[j * m + i] - columns[j])).unwrap_or(T::nan());
        }
        for (j, column) in columns.iter_mut().enumerate() {
            *column = finite_mean((0..m).map(|i| logs[j * m + i] - rows[i])).unwrap_or(*column);
        }
        if known(columns) == known_before {
            columns[unknown] = T::zero();
        }
    }
    for (i, row) in rows.iter_mut().enumerate() {
        *row = (0..n).map(|j| logs[j * m + i] - columns[j]).fold(T::min_value(), T::max);
    }
}

/// The mean of those values that are finite, if any is.
fn finite_mean<T: Scalar>(values: impl Iterator<Item = T>) -> Option<T> {
    let (sum, count) = values.filter(|x| x.is_finite()).fold((T::zero(), 0), |(sum, count), x| (sum + x, count + 1));
    (count > 0).then(|| sum / T::of(f64::from(count)))
}
