//! The review of LU.
//!
//! Partial pivoting follows the units of the rows. In a large row it can prefer an entry of rounding
//! error to a sound one in a small row, and so spoil the factors of a regular matrix. A matrix is
//! therefore singular only if it also fails with pivots that are chosen regardless of units.

use super::balance::balance;
use super::{BALANCING_GAIN, Failure, lu_tolerance, norm, screen_limit, survives};
use crate::solver::Method;
use crate::solver::reference::{dot, lu};
use crate::{Scalar, Status};

/// The largest amplification of any pivot, or the first pivot that failed.
type Verdict<T> = Result<T, Failure>;

/// Writes the LU factors of `matrix` and their row order, or gives the first pivot at fault.
pub fn reviewed_lu<T: Scalar>(matrix: &[T], factors: &mut [T], order: &mut [u32], work: &mut [T]) -> Option<Failure> {
    let (exponents, work) = work.split_at_mut(order.len());
    let by_size = |entry: T, _| entry.abs();
    let plain = attempt(matrix, factors, order, work, by_size);
    match plain {
        Ok(amplification) if amplification < screen_limit(Method::Lu) => return None,
        Err((Status::NotFinite, _)) => return plain.err(),
        _ => {}
    }
    balance(matrix, exponents, &mut work[..order.len()], factors);
    let balanced = attempt(matrix, factors, order, work, |entry, row| entry.abs().log2() - exponents[row as usize]);
    if balanced.is_ok_and(|balanced| balanced * T::of(BALANCING_GAIN) < plain.unwrap_or(T::infinity())) {
        return None;
    }
    if let Err(failure) = plain {
        return Some(failure);
    }
    factors.copy_from_slice(matrix);
    lu(factors, order.len(), order, by_size).err()
}

/// Factors `matrix` with the pivots of highest `rank`, and judges them.
fn attempt<T: Scalar>(
    matrix: &[T],
    factors: &mut [T],
    order: &mut [u32],
    work: &mut [T],
    rank: impl Fn(T, u32) -> T,
) -> Verdict<T> {
    let n = order.len();
    factors.copy_from_slice(matrix);
    let outcome = lu(factors, n, order, rank);
    let (left, right) = work.split_at_mut(n);
    let mut largest = T::one();
    for k in 1..outcome.err().map_or(n, |(_, k)| k) {
        let amplification = amplification(factors, n, &mut left[..=k], &mut right[..=k]);
        if !survives(amplification, lu_tolerance(n)) {
            return Err((Status::Singular, k));
        }
        largest = largest.max(amplification);
    }
    outcome.map(|()| largest)
}

/// The amplification of pivot `k`, given two working vectors of length `k + 1`.
///
/// With `y` for row `k` of `L⁻¹` and `z` for column `k` of `U⁻¹`, a relative error in the product
/// `L[i, p] U[p, j]` reaches the pivot multiplied by `y[i] L[i, p] U[p, j] z[j]`. This is the norm of all
/// those multipliers.
fn amplification<T: Scalar>(factors: &[T], n: usize, left: &mut [T], right: &mut [T]) -> T {
    let k = left.len() - 1;
    let below_diagonal = |p: usize| &factors[p * n..][p + 1..=k];
    left[k] = T::one();
    for p in (0..k).rev() {
        left[p] = -dot(below_diagonal(p), &left[p + 1..]);
    }
    // Solving for this multiple of `z` keeps it in range at either end of the exponents.
    let unit = factors[k * n + k].abs().sqrt();
    // Each `y[p]` gives way to the norm of `y[i] L[i, p]` over `i`.
    for p in 0..=k {
        let products = below_diagonal(p).iter().zip(&left[p + 1..]).map(|(&entry, &y)| entry * y);
        left[p] = norm(products.chain([left[p]]));
    }
    right.fill(T::zero());
    right[k] = unit;
    let (per_unit, mut squares) = (unit.recip(), T::zero());
    for j in (0..=k).rev() {
        let (column, z) = (&factors[j * n..][..=j], right[j] / factors[j * n + j]);
        for ((sum, &entry), &weight) in right.iter_mut().zip(column).zip(&*left) {
            *sum -= entry * z;
            squares += (entry * z * weight * per_unit).powi(2);
        }
    }
    squares.sqrt()
}
