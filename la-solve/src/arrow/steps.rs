//! The results of a batch of arrow systems, on the host.

use la_core::{Context, Result, Scalar, Status};

use super::{ArrowOutputs, ArrowPlace};

/// The result of one arrow system. If it failed, every number is NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ArrowSolution<'a, T> {
    /// Success, [`NotPositiveDefinite`](Status::NotPositiveDefinite) for a row,
    /// [`BorderNotPositiveDefinite`](Status::BorderNotPositiveDefinite), or
    /// [`NotFinite`](Status::NotFinite) for a step that is not.
    pub status: Status,
    /// The first row that is not positive definite.
    pub failed_row: Option<usize>,
    /// `δtᵢ` for every row in turn.
    pub row_steps: &'a [T],
    /// `δβ`.
    pub border_step: &'a [T],
    /// The Cholesky factor of the Schur complement, `k × k` and column-major. The complement's
    /// inverse is the border's block of the inverse of the whole matrix.
    pub border_factor: &'a [T],
    /// The logarithm of the whole matrix's determinant, ridges included.
    pub log_det: T,
}

/// The results of a batch of arrow systems, in the order of the systems.
#[derive(Clone, Debug)]
pub struct ArrowSolutions<T> {
    places: Vec<ArrowPlace>,
    row_steps: Vec<T>,
    border_steps: Vec<T>,
    border_factors: Vec<T>,
    log_dets: Vec<T>,
    statuses: Vec<Status>,
    failed_rows: Vec<i64>,
}

impl<T: Scalar> ArrowSolutions<T> {
    pub(super) fn read<C: Context>(places: &[ArrowPlace], outputs: &ArrowOutputs<T, C>) -> Result<Self> {
        Ok(Self {
            places: places.to_vec(),
            row_steps: outputs.row_steps.to_vec()?,
            border_steps: outputs.border_steps.to_vec()?,
            border_factors: outputs.border_factors.to_vec()?,
            log_dets: outputs.log_dets.to_vec()?,
            statuses: Status::from_codes(&outputs.status_codes.to_vec()?)?,
            failed_rows: outputs.failed_rows.to_vec()?,
        })
    }

    /// The number of systems.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether there are no systems.
    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    /// The result of system `index`, if there is one.
    pub fn get(&self, index: usize) -> Option<ArrowSolution<'_, T>> {
        (index < self.len()).then(|| self.at(index))
    }

    /// Each system's result.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = ArrowSolution<'_, T>> {
        (0..self.len()).map(|index| self.at(index))
    }

    /// Each system's status.
    pub fn statuses(&self) -> &[Status] {
        &self.statuses
    }

    fn at(&self, index: usize) -> ArrowSolution<'_, T> {
        let place = &self.places[index];
        ArrowSolution {
            status: self.statuses[index],
            failed_row: usize::try_from(self.failed_rows[index]).ok(),
            row_steps: &self.row_steps[place.row_vectors.clone()],
            border_step: &self.border_steps[place.border_vector.clone()],
            border_factor: &self.border_factors[place.border.clone()],
            log_det: self.log_dets[index],
        }
    }
}
