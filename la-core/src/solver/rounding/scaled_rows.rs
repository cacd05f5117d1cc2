//! The review of QR for rows of very different sizes.
//!
//! A reflection leaves errors in proportion to a whole column, which can swamp its light rows. Where that
//! costs the solution its digits, the lane solves with a [`PivotedQr`] instead.

use super::balance::balance;
use super::cholesky_qr::squared_norm;
use super::{PIVOTING_GAIN, PivotedQr, screen_limit};
use crate::backend::host_zeros;
use crate::solver::reference::{column_norm, largest, qr_step, solve_upper};
use crate::solver::{DenseShape, Method};
use crate::{Result, Scalar};

/// The pivoted factors of `matrix`, if they are sound and much better than the `plain` ones, which are
/// `None` if they failed.
pub fn pivot_if_better<T: Scalar>(
    shape: DenseShape,
    matrix: &[T],
    plain: Option<&[T]>,
) -> Result<Option<PivotedQr<T>>> {
    let (DenseShape { rows, cols, .. }, gain) = (shape, T::of(PIVOTING_GAIN));
    // The row order has 32 bits for each row.
    if u32::try_from(rows).is_err() || (plain.is_some() && is_well_scaled(matrix, rows)) {
        return Ok(None);
    }
    let mut units = host_zeros::<T>(cols)?;
    balance(matrix, &mut host_zeros(rows)?, &mut units, &mut host_zeros(rows * cols)?);
    units.iter_mut().for_each(|exponent| *exponent = exponent.round().exp2());
    let to_beat = plain.map_or(Ok(T::infinity()), |factors| plain_amplification(factors, rows, &units))?;
    if to_beat < screen_limit(Method::Qr) {
        return Ok(None);
    }
    // Balancing takes small entries for a sign of small units, which in a sparse matrix they need not be.
    // So the columns keep the units that they came in, unless the balanced ones are much better.
    let balanced = PivotedQr::new(shape, matrix, &units)?;
    units.fill(T::one());
    let as_given = PivotedQr::new(shape, matrix, &units)?;
    let best = if balanced.amplification() * gain < as_given.amplification() { balanced } else { as_given };
    Ok((best.amplification() * gain < to_beat).then_some(best))
}

/// Writes `A = QR` without judging its pivots. These are the factors that a pivoted lane shows.
pub fn qr_of_any_rank<T: Scalar>(shape: DenseShape, matrix: &[T], factors: &mut [T], scales: &mut [T]) {
    factors.copy_from_slice(matrix);
    for (k, scale) in scales.iter_mut().enumerate() {
        let norm = column_norm(&factors[k * shape.rows..][k..shape.rows]);
        *scale = if norm < T::min_positive_value() { T::zero() } else { qr_step(factors, shape.rows, k, norm) };
    }
}

/// Whether the rows that are not zero have largest entries of like size, and so have the columns.
fn is_well_scaled<T: Scalar>(matrix: &[T], rows: usize) -> bool {
    let least = largest(matrix) / T::of(PIVOTING_GAIN);
    let of_row = |i: usize| matrix[i..].iter().step_by(rows).fold(T::zero(), |size, x| size.max(x.abs()));
    (0..rows).map(of_row).chain(matrix.chunks_exact(rows).map(largest)).all(|size| size == T::zero() || size >= least)
}

/// The largest amplification of any pivot, if every column has errors as large as the largest column's,
/// when each is measured in its unit. That bounds the error of a solution whose entries all matter alike.
fn plain_amplification<T: Scalar>(factors: &[T], rows: usize, units: &[T]) -> Result<T> {
    let (mut sizes, mut z) = (host_zeros::<T>(units.len())?, host_zeros::<T>(units.len())?);
    let norms = units.iter().enumerate().map(|(k, &unit)| column_norm(&factors[k * rows..][..=k]) / unit);
    let largest_norm = norms.fold(T::zero(), T::max);
    sizes.iter_mut().zip(units).for_each(|(size, &unit)| *size = largest_norm * unit);
    let squares = (0..units.len()).map(|k| squared_norm(&sizes[..=k], &mut z[..=k], |z| solve_upper(factors, rows, z)));
    let squares = squares.fold(T::zero(), T::max_or_nan);
    Ok(if squares.is_nan() { T::infinity() } else { squares.sqrt() })
}
