//! The dense kernels, one lane after another on the host.

use super::{DenseFactor, DenseLogDet, DenseShape, DenseSubstitute, Method, Outcomes};
use crate::backend::{Checked, host_zeros};
use crate::solver::{active_lanes, reference, rounding};
use crate::{Context, Result, Scalar, Status};

/// Writes each listed lane's status code and failed pivot.
fn record<C: Context>(outcomes: &mut Outcomes<C>, ends: &[(usize, u32, i64)]) -> Result<()> {
    let lanes = outcomes.status_codes.len();
    let (mut codes, mut pivots) =
        (outcomes.status_codes.host_mut(0..lanes)?, outcomes.failed_pivots.host_mut(0..lanes)?);
    for &(lane, code, pivot) in ends {
        (codes.all()[lane], pivots.all()[lane]) = (code, pivot);
    }
    codes.commit()?;
    pivots.commit()
}

impl<T: Scalar, C: Context> Checked<DenseFactor<'_, T, C>> {
    /// Does the work on the host.
    pub fn portable(self) -> Result<()> {
        let DenseFactor { shape, matrices, row_major, factors, row_order, reflector_scales, pivoted, outcomes, active } =
            self.into_inner();
        let DenseShape { method, rows, cols } = shape;
        let lanes = factors.layout.lanes;
        let (matrices, mut factors) = (matrices.host()?, factors.host()?);
        let mut row_order = row_order.host_mut(0..row_order.len())?;
        let mut scales = reflector_scales.host_mut(0..reflector_scales.len())?;
        let mut work = host_zeros::<T>(rounding::work_len(cols))?;
        let mut reordered = host_zeros::<T>(if row_major { rows * cols } else { 0 })?;
        let mut ends = Vec::new();
        for lane in active_lanes(lanes, active)? {
            let (a, own) = (factors.lane(lane), lane * cols..(lane + 1) * cols);
            let mut matrix = matrices.lane(lane);
            if row_major {
                shape.copy_to_column_major(matrix, &mut reordered);
                matrix = &reordered;
            }
            let mut failure = if method == Method::Lu {
                rounding::reviewed_lu(matrix, a, &mut row_order.all()[own.clone()], &mut work)
            } else {
                a.copy_from_slice(matrix);
                let failure = match method {
                    Method::Qr => reference::qr(a, rows, shape.rank_tolerance(), &mut scales.all()[own.clone()]).err(),
                    _ => reference::cholesky(a, rows).err(),
                };
                rounding::review(shape, a, failure, &mut work)
            };
            if method == Method::Qr {
                let plain = failure.is_none().then_some(&*a);
                if let Some(better) = rounding::pivot_if_better(shape, matrix, plain)? {
                    rounding::qr_of_any_rank(shape, matrix, a, &mut scales.all()[own]);
                    pivoted.on_host.insert(lane, better);
                    failure = None;
                }
            }
            ends.push(match failure {
                None => (lane, Status::Success.code(), -1),
                Some((status, pivot)) => {
                    a.fill(T::nan());
                    (lane, status.code(), pivot as i64)
                }
            });
        }
        factors.commit()?;
        row_order.commit()?;
        scales.commit()?;
        record(outcomes, &ends)
    }
}

impl<T: Scalar, C: Context> Checked<DenseSubstitute<'_, T, C>> {
    /// Does the work on the host.
    pub fn portable(self) -> Result<()> {
        let DenseSubstitute {
            shape,
            factors,
            row_order,
            reflector_scales,
            factor_outcomes,
            sides,
            rhs,
            solutions,
            outcomes,
            active,
            ..
        } = self.into_inner();
        let DenseShape { method, rows, cols } = shape;
        let (lanes, own_lanes, repeat) = (solutions.layout.lanes, factors.layout.lanes, factors.layout.repeat);
        let (factors, mut solutions) = (factors.host()?, solutions.host()?);
        let rhs = rhs.map(|rhs| rhs.host()).transpose()?;
        let (row_order, scales) =
            (row_order.host(0..row_order.len())?, reflector_scales.host(0..reflector_scales.len())?);
        let codes = factor_outcomes.status_codes.host(0..own_lanes)?;
        let pivots = factor_outcomes.failed_pivots.host(0..own_lanes)?;
        let mut x = host_zeros::<T>(rows)?;
        let mut ends = Vec::new();
        for lane in active_lanes(lanes, active)? {
            let (a, own, solution) = (factors.lane(lane), lane / repeat, solutions.lane(lane));
            for side in 0..sides {
                let b = &rhs.as_ref().map_or(&*solution, |rhs| rhs.lane(lane))[side * rows..][..rows];
                x.copy_from_slice(b);
                match method {
                    Method::Lu => {
                        x.iter_mut().zip(&row_order[own * rows..]).for_each(|(x, &row)| *x = b[row as usize]);
                        reference::solve_lower(a, true, &mut x);
                        reference::solve_upper(a, rows, &mut x);
                    }
                    Method::Cholesky => {
                        reference::solve_lower(a, false, &mut x);
                        reference::solve_lower_transposed(a, rows, &mut x);
                    }
                    Method::Qr => {
                        for k in 0..cols {
                            reference::reflect(&a[k * rows..][k + 1..rows], scales[own * cols + k], &mut x[k..]);
                        }
                        reference::solve_upper(a, rows, &mut x[..cols]);
                    }
                }
                solution[side * cols..][..cols].copy_from_slice(&x[..cols]);
            }
            let mut code = codes[own];
            if !solution.iter().all(|x| x.is_finite()) {
                solution.fill(T::nan());
                code = if code == Status::Success.code() { Status::NotFinite.code() } else { code };
            }
            ends.push((lane, code, pivots[own]));
        }
        solutions.commit()?;
        outcomes.map_or(Ok(()), |outcomes| record(outcomes, &ends))
    }
}

impl<T: Scalar, C: Context> Checked<DenseLogDet<'_, T, C>> {
    /// Does the work on the host.
    pub fn portable(self) -> Result<()> {
        let DenseLogDet { shape, factors, row_order, logs, signs, .. } = self.into_inner();
        let (lanes, n) = (factors.layout.lanes, shape.cols);
        let (factors, row_order) = (factors.host()?, row_order.host(0..row_order.len())?);
        let (mut logs, mut signs) = (logs.host_mut(0..lanes)?, signs.host_mut(0..lanes)?);
        for lane in 0..lanes {
            let row_order = row_order.get(lane * n..(lane + 1) * n).unwrap_or_default();
            (logs.all()[lane], signs.all()[lane]) = shape.log_det(factors.lane(lane), row_order);
        }
        logs.commit()?;
        signs.commit()
    }
}
