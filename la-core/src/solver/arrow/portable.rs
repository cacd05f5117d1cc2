//! The arrow step as it is defined, one row after another.

use super::{ArrowPlace, ArrowShape, ArrowStep};
use crate::backend::{Checked, host_zeros};
use crate::solver::active_lanes;
use crate::solver::reference::{cholesky, dot, log_diagonal, solve_lower, solve_lower_transposed};
use crate::solver::rounding::{ArrowMatrix, review_cholesky, tolerance};
use crate::{Buffer, Context, Result, Scalar, Status};

impl<T: Scalar, C: Context> Checked<ArrowStep<'_, T, C>> {
    /// Does the work on the host.
    pub fn portable(self) -> Result<()> {
        let ArrowStep { places, inputs, outputs, active, .. } = self.into_inner();
        let whole = |buffer| Buffer::host(buffer, 0..Buffer::len(buffer));
        let (blocks, couplings, borders) = (whole(&inputs.blocks)?, whole(&inputs.couplings)?, whole(&inputs.borders)?);
        let (row_gradients, border_gradients) = (whole(&inputs.row_gradients)?, whole(&inputs.border_gradients)?);
        let (row_ridges, border_ridges) = (whole(&inputs.row_ridges)?, whole(&inputs.border_ridges)?);
        let mut row_steps = outputs.row_steps.host_mut(0..row_gradients.len())?;
        let mut border_steps = outputs.border_steps.host_mut(0..border_gradients.len())?;
        let mut border_factors = outputs.border_factors.host_mut(0..borders.len())?;
        let mut log_dets = outputs.log_dets.host_mut(0..places.len())?;
        let mut status_codes = outputs.status_codes.host_mut(0..places.len())?;
        let mut failed_rows = outputs.failed_rows.host_mut(0..places.len())?;

        for index in active_lanes(places.len(), active)? {
            let place = &places[index];
            let mut system = System {
                place,
                blocks: &blocks[place.blocks.clone()],
                couplings: &couplings[place.couplings.clone()],
                row_gradients: &row_gradients[place.row_vectors.clone()],
                border: &borders[place.border.clone()],
                border_gradient: &border_gradients[place.border_vector.clone()],
                row_ridge: row_ridges[index],
                border_ridge: border_ridges[index],
                row_steps: &mut row_steps.all()[place.row_vectors.clone()],
                border_step: &mut border_steps.all()[place.border_vector.clone()],
                border_factor: &mut border_factors.all()[place.border.clone()],
            };
            let (log_det, status, failed_row) = match system.solve()? {
                Ok(log_det) => (T::of(log_det), Status::Success, None),
                Err((status, row)) => {
                    [system.row_steps, system.border_step, system.border_factor]
                        .into_iter()
                        .for_each(|x| x.fill(T::nan()));
                    (T::nan(), status, row)
                }
            };
            log_dets.all()[index] = log_det;
            status_codes.all()[index] = status.code();
            failed_rows.all()[index] = failed_row.map_or(-1, |row| row as i64);
        }
        [row_steps, border_steps, border_factors, log_dets].into_iter().try_for_each(|host| host.commit())?;
        status_codes.commit()?;
        failed_rows.commit()
    }
}

struct System<'a, T> {
    place: &'a ArrowPlace,
    blocks: &'a [T],
    couplings: &'a [T],
    row_gradients: &'a [T],
    border: &'a [T],
    border_gradient: &'a [T],
    row_ridge: T,
    border_ridge: T,
    row_steps: &'a mut [T],
    border_step: &'a mut [T],
    border_factor: &'a mut [T],
}

/// The log-determinant, or the status and the row that failed.
type Outcome = std::result::Result<f64, (Status, Option<usize>)>;

impl<T: Scalar> System<'_, T> {
    fn solve(&mut self) -> Result<Outcome> {
        let (rows, ArrowShape { d, k, .. }) = (self.place.live_rows(), self.place.shape);
        // Each row's `L`, and its `Y` with `u` as a last column.
        let mut factors = host_zeros::<T>(self.blocks.len())?;
        let mut solved = host_zeros::<T>(rows * d * (k + 1))?;
        // `[Y u]ᵀ[Y u]` but for its last row, in f64 so that a long f32 system keeps its digits.
        let mut sums = host_zeros::<f64>(k * (k + 1))?;
        let mut log_det = 0.0;
        let order = if rows == 0 { 0 } else { d };
        let (mut sizes, mut work) = (host_zeros::<T>(order)?, host_zeros::<T>(order)?);
        factors.copy_from_slice(self.blocks);
        for row in 0..rows {
            let factor = &mut factors[row * d * d..][..d * d];
            (0..d).for_each(|a| factor[a * d + a] += self.row_ridge);
            (0..d).for_each(|a| sizes[a] = factor[a * d + a].sqrt());
            if cholesky(factor, d).is_err() || review_cholesky(factor, d, &sizes, tolerance(d), &mut work).is_some() {
                return Ok(Err((Status::NotPositiveDefinite, Some(row))));
            }
            log_det += 2.0 * log_diagonal(factor, d);
            let y = &mut solved[row * d * (k + 1)..][..d * (k + 1)];
            for (j, column) in y.chunks_exact_mut(d).enumerate() {
                for (a, x) in column.iter_mut().enumerate() {
                    *x = if j < k { self.couplings[(row * d + a) * k + j] } else { self.row_gradients[row * d + a] };
                }
                solve_lower(factor, false, column);
            }
            for (entry, sum) in sums.iter_mut().enumerate() {
                *sum += dot(&y[entry % k * d..][..d], &y[entry / k * d..]).widen();
            }
        }

        for (entry, schur) in self.border_factor.iter_mut().enumerate() {
            let ridge = if entry % k == entry / k { self.border_ridge } else { T::zero() };
            *schur = self.border[entry] + ridge - T::of(sums[entry]);
        }
        let Self { blocks, couplings, border, row_ridge, border_ridge, .. } = *self;
        let matrix =
            ArrowMatrix { shape: ArrowShape { rows, d, k }, blocks, couplings, border, row_ridge, border_ridge };
        if cholesky(self.border_factor, k).is_err() || matrix.border_has_lost_pivot(self.border_factor)? {
            return Ok(Err((Status::BorderNotPositiveDefinite, None)));
        }
        for (j, x) in self.border_step.iter_mut().enumerate() {
            *x = T::of(sums[k * k + j]) - self.border_gradient[j];
        }
        solve_lower(self.border_factor, false, self.border_step);
        solve_lower_transposed(self.border_factor, k, self.border_step);

        for row in 0..rows {
            let y = &solved[row * d * (k + 1)..];
            let step = &mut self.row_steps[row * d..][..d];
            for (a, x) in step.iter_mut().enumerate() {
                *x = -y[k * d + a] - (0..k).map(|j| y[j * d + a] * self.border_step[j]).sum::<T>();
            }
            solve_lower_transposed(&factors[row * d * d..], d, step);
        }
        if !self.row_steps.iter().chain(&*self.border_step).all(|x| x.is_finite()) {
            return Ok(Err((Status::NotFinite, None)));
        }
        Ok(Ok(log_det + 2.0 * log_diagonal(self.border_factor, k)))
    }
}
