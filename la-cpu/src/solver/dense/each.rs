//! A run of large lanes, one at a time.

use la_core::Result;
use la_core::solver::{DenseShape, Method, rounding};
use pulp::{Simd, WithSimd};

use super::{Job, Run};
use crate::simd::Real;
use crate::solver::scratch::Scratch;
use crate::solver::{single, take};

pub(super) struct Task<'a, T> {
    pub(super) job: Job<'a, T>,
    pub(super) run: Run<'a, T>,
    pub(super) scratch: &'a mut Scratch,
}

/// Copies `rhs` to `x`, in the row order of LU if there is one.
#[inline(always)]
fn arrange<T: Real>(x: &mut [T], rhs: &[T], order: &[u32]) {
    x.copy_from_slice(rhs);
    x.iter_mut().zip(order).for_each(|(x, &row)| *x = rhs[row as usize]);
}

impl<T: Real> WithSimd for Task<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Result<()> {
        let Self { job, mut run, scratch } = self;
        let shape @ DenseShape { rows, cols, .. } = run.shape;
        let (orders, reflections) = (shape.order_len(), shape.reflections());
        let (matrices, rhs) = match job {
            Job::Factor { matrices } => (matrices, None),
            Job::Solve { matrices, rhs } => (matrices, Some(rhs)),
            Job::Substitute { factors, sides, rhs } => {
                let x = scratch.scalars(rows)?;
                for lane in run.active_lanes() {
                    let owner = factors.owner(lane);
                    let scales = &factors.reflector_scales[owner * reflections..][..reflections];
                    for side in 0..sides {
                        let all = rhs.map_or(&*run.result(lane), |rhs| rhs.lane(lane));
                        arrange(x, &all[side * rows..][..rows], &factors.order[owner * orders..][..orders]);
                        single::substitute(simd, shape, factors.packed.lane(lane), scales, x);
                        run.result(lane)[side * cols..][..cols].copy_from_slice(&x[..cols]);
                    }
                    run.settle(lane, factors.failure(lane), true);
                }
                return Ok(());
            }
        };

        // The review of LU or QR needs a column-major matrix. Its room comes last, so that it moves nothing else.
        let work_len = rows * cols + rows + cols + single::work_len::<T>(cols);
        let reordered_len = if matrices.row_major && shape.method != Method::Cholesky { rows * cols } else { 0 };
        let (mut work, reordered) = scratch.scalars(work_len + reordered_len)?.split_at_mut(work_len);
        let (a, x, scales) = (take(&mut work, rows * cols), take(&mut work, rows), take(&mut work, reflections));
        let order = &mut bytemuck::cast_slice_mut(take(&mut work, orders))[..orders];
        for lane in run.active_lanes() {
            if matrices.row_major {
                shape.copy_to_column_major(matrices.lane(lane), a);
            } else {
                a.copy_from_slice(matrices.lane(lane));
            }
            let mut failure = match shape.method {
                Method::Lu => single::lu(a, rows, order, work),
                Method::Cholesky => single::cholesky(a, rows, work),
                _ => single::qr(simd, shape, a, scales),
            };
            let has_light_pivot_row = scales.iter().any(|&scale| scale <= rounding::least_reflector_scale());
            if failure.is_some() || has_light_pivot_row || !single::passes_screen(simd, shape, a, &mut x[..cols]) {
                failure = match shape.method {
                    Method::Lu => rounding::reviewed_lu(matrices.matrix(lane, shape, reordered), a, order, work),
                    _ => rounding::review(shape, a, failure, work),
                };
                let plain = failure.is_none().then_some(&*a);
                if shape.method == Method::Qr
                    && run.settle_pivoted(lane, matrices.matrix(lane, shape, reordered), plain, rhs)?
                {
                    continue;
                }
            }
            if let Some(rhs) = rhs {
                arrange(x, rhs.lane(lane), order);
                single::substitute(simd, shape, a, scales, x);
                run.result(lane).copy_from_slice(&x[..cols]);
            } else {
                let index = run.index(lane);
                run.result(lane).copy_from_slice(a);
                run.order[index * orders..][..orders].copy_from_slice(order);
                run.reflector_scales[index * reflections..][..reflections].copy_from_slice(scales);
            }
            run.settle(lane, failure, rhs.is_some());
        }
        Ok(())
    }
}
