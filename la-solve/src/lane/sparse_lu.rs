//! LU with fixed pivots, unrolled over the entries that are not always zero.

use std::collections::BTreeMap;

use la_core::program::{Condition, Expr};

use super::algebra::all;
use super::elimination::{Elimination, Pivot};

/// One pivot's row of `L·D·U`, in the order of its [`Pivot`]. Both triangles have a
/// unit diagonal, so each unknown of a solve waits only one operation for the one before.
struct Row {
    lower: Vec<Expr>,
    reciprocal: Expr,
    upper: Vec<Expr>,
}

pub(crate) struct SparseLu<'a> {
    elimination: &'a Elimination,
    rows: Vec<Row>,
}

impl<'a> SparseLu<'a> {
    /// Factors the matrix with these entries, by row and column, and says whether its pivots were sound.
    ///
    /// They are if none has grown to `most_growth` times its entry in the matrix. A tiny pivot does harm by
    /// swamping the entries that it updates, and every cycle of entries through it ends up on a later pivot.
    /// Unlike a bound on the multipliers, this does not depend on the units of the rows and columns.
    pub fn factor(
        elimination: &'a Elimination,
        matrix: &BTreeMap<(usize, usize), Expr>,
        most_growth: Expr,
    ) -> (Self, Condition) {
        let pivots = &elimination.pivots;
        let mut positions = vec![0; pivots.len()];
        pivots.iter().enumerate().for_each(|(position, pivot)| positions[pivot.column] = position);
        // Subtracting from −0 is only a negation.
        let (zero, mut rows) = (Expr::from(-0.0), Vec::<Row>::new());
        let mut row = vec![zero; pivots.len()];
        let factor_row = |(own, pivot): (usize, &Pivot)| {
            for (&(_, column), &entry) in matrix.range((pivot.row, 0)..(pivot.row + 1, 0)) {
                let position = positions[column];
                let side = if position < own { &pivot.lower } else { &pivot.upper };
                assert!(position == own || side.binary_search(&position).is_ok(), "an entry lies outside the pattern");
                row[position] = entry;
            }
            let original = row[own];
            for &earlier in &pivot.lower {
                for (&later, &above) in pivots[earlier].upper.iter().zip(&rows[earlier].upper) {
                    row[later] = row[later] - row[earlier] * above;
                }
                row[earlier] *= rows[earlier].reciprocal;
            }
            // This also fails for an infinite pivot, which would make solutions zero. One of zero makes them NaN.
            let is_sound = row[own].abs().lt(most_growth * original.abs());
            let mut take = |&position: &usize| std::mem::replace(&mut row[position], zero);
            let (lower, reciprocal) = (pivot.lower.iter().map(&mut take).collect(), take(&own).recip());
            let upper = pivot.upper.iter().map(|later| take(later) * reciprocal).collect();
            rows.push(Row { lower, reciprocal, upper });
            is_sound
        };
        let is_sound = all(pivots.iter().enumerate().map(factor_row));
        (Self { elimination, rows }, is_sound)
    }

    /// The reciprocals of the pivots.
    pub fn reciprocals(&self) -> Vec<Expr> {
        self.rows.iter().map(|row| row.reciprocal).collect()
    }

    /// All [`Elimination::entries`], for a later program.
    pub fn entries(&self) -> Vec<Expr> {
        self.rows.iter().flat_map(|row| [&[row.reciprocal], row.lower.as_slice(), &row.upper].concat()).collect()
    }

    /// The factors whose [`entries`](Self::entries) these are.
    pub fn from_entries(elimination: &'a Elimination, entries: Vec<Expr>) -> Self {
        let mut entries = entries.into_iter();
        let mut take = |count: usize| entries.by_ref().take(count).collect::<Vec<_>>();
        let rows = elimination.pivots.iter().map(|pivot| Row {
            reciprocal: take(1)[0],
            lower: take(pivot.lower.len()),
            upper: take(pivot.upper.len()),
        });
        Self { elimination, rows: rows.collect() }
    }

    /// The `x` with `A·x = rhs`. Each sum takes its newest term last, so that little waits for it.
    pub fn solve(&self, rhs: &[Expr]) -> Vec<Expr> {
        let pivots = self.elimination.pivots.iter().zip(&self.rows);
        let mut x: Vec<Expr> = Vec::new();
        for (pivot, row) in pivots.clone() {
            x.push(pivot.lower.iter().zip(&row.lower).fold(rhs[pivot.row], |sum, (&k, entry)| sum - entry * x[k]));
        }
        let mut solution = x.clone();
        for (own, (pivot, row)) in pivots.enumerate().rev() {
            let terms = pivot.upper.iter().zip(&row.upper).rev();
            x[own] = terms.fold(x[own] * row.reciprocal, |sum, (&k, entry)| sum - entry * x[k]);
            solution[pivot.column] = x[own];
        }
        solution
    }
}
