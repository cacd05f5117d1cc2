//! The lanes of QR whose rows differ so much in size that they need pivoting.

use std::sync::PoisonError;

use la_core::Result;
use la_core::backend::host_zeros;
use la_core::solver::{DenseShape, rounding};

use super::{Run, Source};
use crate::simd::Real;

impl<T: Real> Run<'_, T> {
    /// Gives a reviewed lane its result and outcome from pivoted factors of its `matrix`, if those are much better
    /// than the `plain` ones, which are `None` if they failed. Says whether it did.
    #[cold]
    pub(super) fn settle_pivoted(
        &mut self,
        lane: usize,
        matrix: &[T],
        plain: Option<&[T]>,
        rhs: Option<Source<'_, T>>,
    ) -> Result<bool> {
        let shape @ DenseShape { rows, cols, .. } = self.shape;
        let Some(factors) = rounding::pivot_if_better(shape, matrix, plain)? else { return Ok(false) };
        if let Some(rhs) = rhs {
            let mut x = host_zeros(rows)?;
            factors.solve(rhs.lane(lane), &mut x);
            self.result(lane).copy_from_slice(&x[..cols]);
        } else if let Some(pivoted) = self.pivoted {
            let index = self.index(lane);
            let (shown, scales) =
                (&mut self.results[index * self.stride..], &mut self.reflector_scales[index * cols..]);
            rounding::qr_of_any_rank(shape, matrix, &mut shown[..rows * cols], &mut scales[..cols]);
            pivoted.lock().unwrap_or_else(PoisonError::into_inner).insert(lane, factors);
        }
        self.settle(lane, None, rhs.is_some());
        Ok(true)
    }
}
