//! The review of the Schur complement on an arrow system's border.

use super::{MOST_SUMMED_TERMS, review_cholesky, tolerance};
use crate::backend::host_zeros;
use crate::solver::ArrowShape;
use crate::solver::reference::{cholesky, solve_lower, solve_lower_transposed};
use crate::{Result, Scalar};

/// The matrix of an arrow system whose blocks are positive definite. It has no rows unless they have unknowns.
#[derive(Clone, Copy, Debug)]
pub struct ArrowMatrix<'a, T> {
    /// Its sizes.
    pub shape: ArrowShape,
    /// Each row's `A`.
    pub blocks: &'a [T],
    /// Each row's `Bᵀ`.
    pub couplings: &'a [T],
    /// `C`.
    pub border: &'a [T],
    /// What is added to the diagonal of every `A`.
    pub row_ridge: T,
    /// What is added to the diagonal of `C`.
    pub border_ridge: T,
}

impl<T: Scalar> ArrowMatrix<'_, T> {
    /// Entry `j` of the border's diagonal, before the rows were subtracted from it.
    pub fn border_diagonal(&self, j: usize) -> T {
        self.border[j * self.shape.k + j] + self.border_ridge
    }

    /// Whether a pivot in the Schur complement's Cholesky `factor` is nothing but rounding error.
    ///
    /// Column `j` has errors in proportion to the border's diagonal, which the rows may cancel. It also
    /// has those of each block, weighted by the squares in column `j` of `A⁻¹B`.
    pub fn border_has_lost_pivot(&self, factor: &[T]) -> Result<bool> {
        let ArrowShape { rows, d, k } = self.shape;
        let (mut sizes, mut work) = (host_zeros::<T>(k)?, host_zeros::<T>(k)?);
        if rows > 0 && k > 0 {
            self.add_block_errors(&mut sizes)?;
        }
        let border_tolerance = tolerance::<T>(k + (rows * d).min(MOST_SUMMED_TERMS));
        let block_share = tolerance::<T>(d) / border_tolerance;
        for (j, size) in sizes.iter_mut().enumerate() {
            *size = (self.border_diagonal(j) + block_share * *size).sqrt();
        }
        Ok(review_cholesky(factor, k, &sizes, border_tolerance, &mut work).is_some())
    }

    /// Adds `A[a, a] (A⁻¹B)[a, j]²` to `sums[j]`, for every row and every `a`.
    fn add_block_errors(&self, sums: &mut [T]) -> Result<()> {
        let ArrowShape { d, k, .. } = self.shape;
        let (mut factor, mut x) = (host_zeros::<T>(d * d)?, host_zeros::<T>(d)?);
        for (block, coupling) in self.blocks.chunks_exact(d * d).zip(self.couplings.chunks_exact(d * k)) {
            let diagonal = |a: usize| block[a * d + a] + self.row_ridge;
            factor.copy_from_slice(block);
            (0..d).for_each(|a| factor[a * d + a] = diagonal(a));
            if cholesky(&mut factor, d).is_err() {
                sums.fill(T::nan());
            }
            for (j, sum) in sums.iter_mut().enumerate() {
                x.iter_mut().enumerate().for_each(|(a, x)| *x = coupling[a * k + j]);
                solve_lower(&factor, false, &mut x);
                solve_lower_transposed(&factor, d, &mut x);
                *sum += x.iter().enumerate().map(|(a, &x)| x * diagonal(a) * x).sum::<T>();
            }
        }
        Ok(())
    }
}
