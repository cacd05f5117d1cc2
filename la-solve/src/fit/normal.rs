//! The normal equations: half the work of reflections, for lanes whose conditioning allows them.

use la_core::program::build::Int;
use la_core::program::{Condition, Expr};

use super::criteria::Criteria;
use super::triangle::{Block, Triangle};
use crate::lane::{Unroller, known};

/// The normal matrix may lose this share of the scalar type's digits.
const DIGITS_LOST: f64 = 0.4;

/// The upper triangle of `JᵀJ`, with `Jᵀr` as a last column.
pub(super) struct NormalEquations<'b> {
    unroller: Unroller<'b>,
    sums: Triangle<'b>,
}

impl<'b> NormalEquations<'b> {
    pub fn empty(unroller: Unroller<'b>) -> Self {
        Self { unroller, sums: Triangle::empty(unroller, 0.0.into()) }
    }

    pub fn absorb(&self, block: &Block) {
        let (unroller, p) = (self.unroller, self.unroller.size);
        unroller.each(0, p, |j| {
            unroller.each(j, p + 1, |k| {
                let product = |row: Int| block.get(row, j) * block.get(row, k);
                self.sums.set(j, k, unroller.add(self.sums.get(j, k), 0, block.rows(), product));
            });
        });
    }

    /// Sets `triangle` to the Cholesky factor of the equations with each column of `J` multiplied by its scale, and
    /// says whether that is accurate.
    ///
    /// Scaled to a unit diagonal, the matrix has eigenvalues that add up to `p`. So all but the least have a
    /// product below e, and the least is over the determinant divided by e.
    pub fn factor_into(&self, triangle: &Triangle<'b>, scales: &[Expr], criteria: &Criteria) -> Condition {
        let (unroller, p, b) = (self.unroller, self.unroller.size, self.unroller.b);
        let (determinant, is_in_range) = (b.var(1.0), b.var_bool(true));
        let scale = |j: Int| scales.get(known(j)).copied().unwrap_or(1.0.into());
        let sum = |j: Int, k: Int| self.sums.get(j, k) * scale(j) * scale(k);
        unroller.each(0, p, |j| {
            let rest = |k: Int| unroller.add(sum(j, k), 0, j, |i| -(triangle.get(i, j) * triangle.get(i, k)));
            let (squares, pivot) = (sum(j, j), rest(j));
            determinant.set(determinant.get() * (pivot / squares));
            // Products that underflow must be far below the sum's rounding error.
            let least = (criteria.floor / criteria.epsilon).powi(2);
            is_in_range.set(is_in_range.get() & pivot.gt(least) & self.sums.get(j, j).gt(least));
            let diagonal: Expr = pivot.sqrt();
            triangle.set(j, j, diagonal);
            unroller.each(j + 1, p + 1, |k| triangle.set(j, k, rest(k) * diagonal.recip()));
        });
        is_in_range.get() & determinant.get().gt(criteria.epsilon.powf(DIGITS_LOST))
    }
}
