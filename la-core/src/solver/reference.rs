//! Textbook factorisations of one column-major matrix, for the portable kernel bodies.

use super::rounding::Failure;
use crate::{Scalar, Status};

type Outcome = Result<(), Failure>;

fn check_rank<T: Scalar>(pivot: T, negligible: T, k: usize) -> Outcome {
    if !pivot.is_finite() {
        Err((Status::NotFinite, k))
    } else if pivot.abs() <= negligible {
        Err((Status::Singular, k))
    } else {
        Ok(())
    }
}

/// Replaces `a`, of which the lower triangle is read, with its Cholesky factor.
pub(super) fn cholesky<T: Scalar>(a: &mut [T], n: usize) -> Outcome {
    for k in 0..n {
        let (done, rest) = a.split_at_mut(k * n);
        let column = &mut rest[..n];
        column[..k].fill(T::zero());
        for earlier in done.chunks_exact(n) {
            subtract_multiple(&mut column[k..], earlier[k], &earlier[k..]);
        }
        if !(column[k].is_finite() && column[k] > T::zero()) {
            return Err((Status::NotPositiveDefinite, k));
        }
        let root = column[k].sqrt();
        column[k] = root;
        column[k + 1..].iter_mut().for_each(|x| *x /= root);
    }
    Ok(())
}

/// Replaces `a` with `L` (below the diagonal) and `U`. Row `i` of `LU` is row `order[i]` of `a`.
///
/// Each pivot is the candidate of highest `rank`, which is given an entry and the row that it began in.
pub(super) fn lu<T: Scalar>(a: &mut [T], n: usize, order: &mut [u32], rank: impl Fn(T, u32) -> T) -> Outcome {
    order.iter_mut().zip(0..).for_each(|(slot, row)| *slot = row);
    for k in 0..n {
        let (mut best, mut highest) = (k, T::neg_infinity());
        for i in k..n {
            let rank = rank(a[k * n + i], order[i]);
            if rank > highest || rank.is_nan() {
                (best, highest) = (i, rank);
            }
        }
        order.swap(k, best);
        a.chunks_exact_mut(n).for_each(|column| column.swap(k, best));
        let (column, rest) = a[k * n..].split_at_mut(n);
        let pivot = column[k];
        check_rank(pivot, T::zero(), k)?;
        column[k + 1..].iter_mut().for_each(|x| *x /= pivot);
        for later in rest.chunks_exact_mut(n) {
            let amount = later[k];
            subtract_multiple(&mut later[k + 1..], amount, &column[k + 1..]);
        }
    }
    Ok(())
}

/// Replaces the `m`-row `a` with `R` and, below it, the tails of the reflections that make `Q`.
pub(super) fn qr<T: Scalar>(a: &mut [T], m: usize, tolerance: T, scales: &mut [T]) -> Outcome {
    for (k, scale) in scales.iter_mut().enumerate() {
        let (above, below) = a[k * m..][..m].split_at(k);
        let norm = column_norm(below);
        check_rank(norm, tolerance * largest(above), k)?;
        *scale = qr_step(a, m, k, norm);
    }
    Ok(())
}

/// Step `k` of [`qr`], given the `norm` of column `k` from the diagonal down. Returns the reflection's scale.
pub(super) fn qr_step<T: Scalar>(a: &mut [T], m: usize, k: usize, norm: T) -> T {
    let (column, rest) = a[k * m..].split_at_mut(m);
    let head = column[k];
    let diagonal = if head < T::zero() { norm } else { -norm };
    let scale = (diagonal - head) / diagonal;
    column[k] = diagonal;
    column[k + 1..].iter_mut().for_each(|x| *x /= head - diagonal);
    rest.chunks_exact_mut(m).for_each(|later| reflect(&column[k + 1..], scale, &mut later[k..]));
    scale
}

/// The Euclidean norm, summed in units of the largest entry so that squares stay in range.
pub(super) fn column_norm<T: Scalar>(column: &[T]) -> T {
    let unit = largest(column).max(T::min_positive_value());
    unit * column.iter().map(|&x| (x / unit).powi(2)).sum::<T>().sqrt()
}

/// The largest size among `values`, ignoring NaN.
pub(super) fn largest<T: Scalar>(values: &[T]) -> T {
    values.iter().fold(T::zero(), |largest, x| largest.max(x.abs()))
}

/// `x -= scale · v vᵀ x`, where `v` is 1 followed by `tail`.
pub(super) fn reflect<T: Scalar>(tail: &[T], scale: T, x: &mut [T]) {
    let amount = scale * (x[0] + dot(tail, &x[1..]));
    x[0] -= amount;
    subtract_multiple(&mut x[1..], amount, tail);
}

/// `x = L⁻¹ x`, taking the diagonal for ones if `unit`.
pub(super) fn solve_lower<T: Scalar>(lower: &[T], unit: bool, x: &mut [T]) {
    let n = x.len();
    for k in 0..n {
        if !unit {
            x[k] /= lower[k * n + k];
        }
        let known = x[k];
        subtract_multiple(&mut x[k + 1..], known, &lower[k * n + k + 1..]);
    }
}

/// `x = L⁻ᵀ x`, where `L` is the top left of an `n`-row matrix.
pub(super) fn solve_lower_transposed<T: Scalar>(lower: &[T], n: usize, x: &mut [T]) {
    for k in (0..x.len()).rev() {
        x[k] = (x[k] - dot(&lower[k * n + k + 1..], &x[k + 1..])) / lower[k * n + k];
    }
}

/// `x = U⁻¹ x`, where `U` is the top of an `m`-row matrix.
pub(super) fn solve_upper<T: Scalar>(upper: &[T], m: usize, x: &mut [T]) {
    for k in (0..x.len()).rev() {
        let known = x[k] / upper[k * m + k];
        x[k] = known;
        subtract_multiple(&mut x[..k], known, &upper[k * m..]);
    }
}

/// `Σ log |a[k, k]|`.
pub(super) fn log_diagonal<T: Scalar>(a: &[T], n: usize) -> f64 {
    (0..n).fold(0.0, |sum, k| sum + a[k * n + k].widen().abs().ln())
}

/// The sum of products over the shorter of the two.
pub(super) fn dot<T: Scalar>(x: &[T], y: &[T]) -> T {
    x.iter().zip(y).map(|(&x, &y)| x * y).sum()
}

fn subtract_multiple<T: Scalar>(y: &mut [T], amount: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y -= amount * x);
}
