//! The review of Cholesky and QR, in which rounding changes each column of the upper factor `U` in
//! proportion to that column's norm.
//!
//! With those norms on the diagonal of `C`, the amplification of pivot `k` is the norm of column `k`
//! of `C U⁻¹` for QR, and the square of that for Cholesky.

use super::{Failure, norm, survives};
use crate::solver::reference::{solve_lower_transposed, solve_upper};
use crate::solver::{DenseShape, Method};
use crate::{Scalar, Status};

/// The first pivot at fault in a Cholesky or QR factorisation: one of rounding error, or else the
/// `failure` at which the factorisation stopped.
pub fn review<T: Scalar>(
    shape: DenseShape,
    factors: &[T],
    failure: Option<Failure>,
    work: &mut [T],
) -> Option<Failure> {
    let (DenseShape { method, rows, cols }, tolerance) = (shape, shape.rank_tolerance());
    let good = failure.map_or(cols, |(_, k)| k);
    let (sizes, work) = work.split_at_mut(good);
    if method == Method::Cholesky {
        for (k, size) in sizes.iter_mut().enumerate() {
            *size = norm((0..=k).map(|j| factors[j * rows + k]));
        }
        let lost = review_cholesky(factors, rows, sizes, tolerance, work);
        return lost.map(|k| (Status::NotPositiveDefinite, k)).or(failure);
    }
    for (k, size) in sizes.iter_mut().enumerate() {
        *size = norm(factors[k * rows..][..=k].iter().copied());
    }
    let squares = |k: usize| squared_norm(&sizes[..=k], &mut work[..=k], |z| solve_upper(factors, rows, z));
    let lost = (0..good).map(squares).position(|squares| !survives(squares.sqrt(), tolerance));
    lost.map(|k| (Status::Singular, k)).or(failure)
}

/// The first pivot of rounding error in the `n × n` factor `lower`, among as many as there are `sizes`.
///
/// The sizes are the roots of the matrix's diagonal, as it was before anything was subtracted from it.
pub(crate) fn review_cholesky<T: Scalar>(
    lower: &[T],
    n: usize,
    sizes: &[T],
    tolerance: T,
    work: &mut [T],
) -> Option<usize> {
    let squares = |k: usize| squared_norm(&sizes[..=k], &mut work[..=k], |z| solve_lower_transposed(lower, n, z));
    (0..sizes.len()).map(squares).position(|squares| !survives(squares, tolerance))
}

/// The squared norm of the last column of `C U⁻¹`, where `solve` applies `U⁻¹` to `z`.
pub(super) fn squared_norm<T: Scalar>(sizes: &[T], z: &mut [T], solve: impl FnOnce(&mut [T])) -> T {
    // Solving for this multiple of the column keeps `z` in range at either end of the exponents.
    let last = sizes.len() - 1;
    let (unit, per_unit) = (sizes[last].sqrt(), sizes[last].sqrt().recip());
    z.fill(T::zero());
    z[last] = unit;
    solve(z);
    z.iter().zip(sizes).map(|(&z, &size)| (z * size * per_unit).powi(2)).sum()
}
