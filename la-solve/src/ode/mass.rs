//! A constant mass matrix, split once into its differential and algebraic parts.

use la_core::Result;
use la_core::program::Expr;

use super::invalid;

/// A matrix of constants, as the nonzero entries of each row.
#[derive(Clone, Debug)]
pub(super) struct Sparse(pub Vec<Vec<(usize, f64)>>);

impl Sparse {
    fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> f64) -> Self {
        let row = |i| (0..columns).map(|j| (j, entry(i, j))).filter(|&(_, value)| value != 0.0).collect();
        Self((0..rows).map(row).collect())
    }

    pub fn times(&self, x: &[Expr]) -> Vec<Expr> {
        self.0.iter().map(|row| row.iter().map(|&(j, value)| value * x[j]).sum()).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Mass {
    pub matrix: Sparse,
    /// `G` with `M·G·M = M`, so that `G·f` is a slope with `M·y' = f`.
    pub inverse: Sparse,
    /// `W` with `W·M = 0`. The constraints are `W·f = 0`.
    pub constraints: Sparse,
    /// `Z` with `M·Z = 0`: the directions in which the constraints may move the state.
    pub freedoms: Sparse,
}

impl Mass {
    pub fn new(n: usize, entries: &[f64]) -> Result<Self> {
        if entries.len() != n * n {
            return Err(invalid(format!("a mass matrix of {} entries for {n} states", entries.len())));
        }
        if let Some(k) = entries.iter().position(|value| !value.is_finite()) {
            return Err(invalid(format!("entry ({}, {}) of the mass matrix is not finite", k % n, k / n)));
        }
        // Gauss-Jordan on [M | I], each row scaled by its largest entry so that units do not
        // decide the rank.
        let mut rows: Vec<Vec<f64>> = (0..n)
            .map(|i| {
                let largest = (0..n).map(|j| entries[i + j * n].abs()).fold(0.0, f64::max);
                let scale = if largest > 0.0 { largest } else { 1.0 };
                let identity = (0..n).map(|j| f64::from(i == j));
                (0..n).map(|j| entries[i + j * n]).chain(identity).map(|value| value / scale).collect()
            })
            .collect();
        let mut pivot_rows = vec![None; n];
        let mut dependent = Vec::new();
        for i in 0..n {
            let size = |j: &usize| rows[i][*j].abs();
            let largest = (0..n).max_by(|a, b| size(a).total_cmp(&size(b)));
            let Some(column) = largest.filter(|j| size(j) > 8.0 * n as f64 * f64::EPSILON) else {
                dependent.push(i);
                continue;
            };
            pivot_rows[column] = Some(i);
            let pivot: Vec<f64> = rows[i].iter().map(|value| value / rows[i][column]).collect();
            for row in rows.iter_mut().filter(|row| row[column] != 0.0) {
                let factor = row[column];
                row.iter_mut().zip(&pivot).for_each(|(value, by)| *value -= factor * by);
            }
            rows[i] = pivot;
        }
        let free: Vec<usize> = (0..n).filter(|&j| pivot_rows[j].is_none()).collect();
        Ok(Self {
            matrix: Sparse::from_fn(n, n, |i, j| entries[i + j * n]),
            inverse: Sparse::from_fn(n, n, |i, j| pivot_rows[i].map_or(0.0, |row| rows[row][n + j])),
            constraints: Sparse::from_fn(free.len(), n, |i, j| rows[dependent[i]][n + j]),
            freedoms: Sparse::from_fn(n, free.len(), |i, k| {
                pivot_rows[i].map_or(f64::from(i == free[k]), |row| -rows[row][free[k]])
            }),
        })
    }
}
