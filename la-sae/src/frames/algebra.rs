//! Linear algebra on the few rows of one frame.

use la_core::dictionary::host::{add_scaled, dot, normalise};
use nalgebra::DMatrix;

/// An eigenvalue with its unit vector.
pub(crate) struct Eigenpair {
    pub(crate) value: f64,
    pub(crate) vector: Vec<f64>,
}

/// Those of a symmetric matrix, largest first. Empty if it is not finite.
pub(crate) fn eigenpairs(matrix: DMatrix<f64>) -> Vec<Eigenpair> {
    let finite = matrix.iter().all(|value| value.is_finite());
    let Some(eigen) = finite.then(|| matrix.try_symmetric_eigen(f64::EPSILON, 1000)).flatten() else {
        return Vec::new();
    };
    let vectors = eigen.eigenvectors.as_slice().chunks(eigen.eigenvalues.len()).map(Vec::from);
    let mut pairs: Vec<_> =
        eigen.eigenvalues.iter().zip(vectors).map(|(&value, vector)| Eigenpair { value, vector }).collect();
    pairs.sort_by(|a, b| b.value.total_cmp(&a.value));
    pairs
}

/// The products of each row of `left` with each row of `right`.
pub(crate) fn products(left: &[f32], right: &[f32], width: usize) -> DMatrix<f64> {
    let entry = |i: usize, j: usize| dot(&left[i * width..][..width], &right[j * width..][..width]).into();
    DMatrix::from_fn(left.len() / width, right.len() / width, entry)
}

/// Adds `weights · rows` to `sums`.
pub(crate) fn add_product(sums: &mut [f32], weights: &DMatrix<f64>, rows: &[f32], width: usize) {
    for (i, sum) in sums.chunks_exact_mut(width).enumerate() {
        rows.chunks_exact(width).enumerate().for_each(|(j, row)| add_scaled(sum, weights[(i, j)] as f32, row));
    }
}

/// Makes the rows orthonormal in turn. One that adds no direction is replaced by an axis that does.
pub(crate) fn orthonormalise(rows: &mut [f32], width: usize) {
    for at in (0..rows.len()).step_by(width) {
        let (earlier, rest) = rows.split_at_mut(at);
        let row = &mut rest[..width];
        let largest = row.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
        row.iter_mut().for_each(|value| *value /= largest);
        for axis in 0..=width {
            for other in earlier.chunks_exact(width).cycle().take(2 * at / width) {
                add_scaled(row, -dot(row, other), other);
            }
            if dot(row, row) > 1e-8 || axis == width {
                break;
            }
            row.fill(0.0);
            row[axis] = 1.0;
        }
        normalise(row);
    }
}

/// Replaces the rows by the nearest orthonormal ones.
pub(crate) fn polar(rows: &mut [f32], width: usize) {
    let count = rows.len() / width;
    let pairs = if count > 1 { eigenpairs(products(rows, rows, width)) } else { Vec::new() };
    if pairs.last().is_some_and(|smallest| smallest.value > 1e-6 * pairs[0].value) {
        let entry = |i: usize, j: usize| {
            pairs.iter().map(|Eigenpair { value, vector }| vector[i] * vector[j] / value.sqrt()).sum()
        };
        let old = rows.to_vec();
        rows.fill(0.0);
        add_product(rows, &DMatrix::from_fn(count, count, entry), &old, width);
    }
    orthonormalise(rows, width);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_polar_factor_of_a_stretched_rotation_is_the_rotation() {
        // [[2, 1], [1, 3]] times the rows (0.6, 0.8, 0) and (−0.8, 0.6, 0).
        let mut rows = [0.4, 2.2, 0.0, -1.8, 2.6, 0.0];
        polar(&mut rows, 3);
        assert!(
            rows.iter().zip([0.6, 0.8, 0.0, -0.8, 0.6, 0.0]).all(|(found, expected)| (found - expected).abs() < 1e-6)
        );
    }

    #[test]
    fn rows_that_span_too_little_are_completed() {
        for mut rows in [[0.0; 9], [1e30; 9], [1.0, 0.0, 0.0, 2.0, 0.0, 0.0, f32::NAN, 0.0, 0.0]] {
            polar(&mut rows, 3);
            assert!(
                (products(&rows, &rows, 3) - DMatrix::identity(3, 3)).iter().all(|error| error.abs() < 1e-6),
                "{rows:?}"
            );
        }
    }
}
