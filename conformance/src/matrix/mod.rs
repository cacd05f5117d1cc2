//! Every matrix operation against plain loops on the host.

mod entries;
mod products;

pub use entries::*;
use la_core::{Context, MatrixView, MatrixViewMut, Result, Scalar};
pub use products::*;

use crate::harness::Outcome;
use crate::vector::batch::{Batch, Expected, Setup};

#[doc(hidden)]
#[macro_export]
macro_rules! matrix_cases {
    ($settings:tt) => {
        $crate::cases!(
            $settings, matrix = $crate::matrix,
            per_scalar: [
                entries_are_column_major, column_views, diagonals, set_entries, transpose, entrywise_arithmetic,
                operators_for_every_pairing, gemv, combine_columns, gemm, large_products, add_outer, mix_columns,
                update_differences, products_treat_nan_by_the_rules,
            ],
            once: [bad_sizes_are_refused],
        );
    };
}

/// A [`Batch`] of matrices.
struct Matrices<T: Scalar, C: Context> {
    batch: Batch<T, C>,
    rows: usize,
    cols: usize,
}

impl<T: Scalar, C: Context> Matrices<T, C> {
    fn new(context: &C, setup: Setup, slot: usize, (rows, cols): (usize, usize)) -> Result<Self> {
        Ok(Self { batch: Batch::with_len(context, setup, slot, rows * cols)?, rows, cols })
    }

    fn view(&self) -> MatrixView<'_, T, C> {
        self.batch.view().into_matrix(self.rows, self.cols).expect("the sizes agree")
    }

    fn view_mut(&mut self) -> MatrixViewMut<'_, T, C> {
        self.batch.view_mut().into_matrix(self.rows, self.cols).expect("the sizes agree")
    }

    fn at(&self, lane: usize, row: usize, col: usize) -> f64 {
        self.batch.at(lane, col * self.rows + row)
    }

    /// Checks against `expected(lane, row, column)`.
    fn check(&self, expected: &dyn Fn(usize, usize, usize) -> Expected) -> Outcome {
        self.batch.check(&|lane, at| expected(lane, at % self.rows, at / self.rows))
    }
}

/// A number of columns from `choices` that varies with the setup, and is the first for large ones.
fn width(setup: Setup, choices: &[usize]) -> usize {
    if setup.len * setup.lanes() > 20_000 { choices[0] } else { choices[(setup.len + setup.lanes()) % choices.len()] }
}
