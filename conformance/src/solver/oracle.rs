//! Plain `f64` linear algebra that shares nothing with the kernels.

use la_core::Scalar;

pub(super) fn widen<T: Scalar>(values: &[T]) -> Vec<f64> {
    values.iter().map(|x| x.widen()).collect()
}

pub(super) fn bits<T: Scalar>(values: &[T]) -> Vec<u64> {
    values.iter().map(|x| x.widen().to_bits()).collect()
}

/// The largest size, or NaN if there is one.
pub(super) fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(0.0, |largest, x| largest.max_or_nan(x.abs()))
}

/// The largest difference over the largest expected value, or the difference itself if that is 0.
pub(super) fn relative_error(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let scale = largest(expected.iter().copied());
    largest(found.iter().zip(expected).map(|(x, y)| x - y)) / if scale == 0.0 { 1.0 } else { scale }
}

/// `a x` for a column-major `a` of `rows` rows.
pub(super) fn product(a: &[f64], rows: usize, x: &[f64]) -> Vec<f64> {
    (0..rows).map(|i| x.iter().enumerate().map(|(j, x)| a[j * rows + i] * x).sum()).collect()
}

pub(super) struct Eliminated {
    pub(super) x: Vec<f64>,
    pub(super) log_det: f64,
    pub(super) sign: f64,
}

/// Solves a column-major system by Gauss-Jordan elimination on its augmented rows.
pub(super) fn eliminate(a: &[f64], b: &[f64]) -> Eliminated {
    let n = b.len();
    let mut rows: Vec<Vec<f64>> = (0..n).map(|i| (0..n).map(|j| a[j * n + i]).chain([b[i]]).collect()).collect();
    let (mut log_det, mut sign) = (0.0, 1.0);
    for k in 0..n {
        let best = (k..n).max_by(|&i, &j| rows[i][k].abs().total_cmp(&rows[j][k].abs())).unwrap_or(k);
        rows.swap(k, best);
        let pivot = rows[k][k];
        log_det += pivot.abs().ln();
        sign *= if best == k { pivot.signum() } else { -pivot.signum() };
        let scaled: Vec<f64> = rows[k].iter().map(|x| x / pivot).collect();
        for row in rows.iter_mut().filter(|row| row[k] != 0.0) {
            let amount = row[k];
            row[k..].iter_mut().zip(&scaled[k..]).for_each(|(x, y)| *x -= amount * y);
        }
        rows[k] = scaled;
    }
    Eliminated { x: rows.iter().map(|row| row[n]).collect(), log_det, sign }
}
