//! Sums and norms.

use la_core::vector::Reduction;
use la_core::{Context, Scalar, Vector, VectorView};

use super::batch::{Batch, Expected, Setup, check_vector, for_each_setup};
use crate::harness::Outcome;

const RTOL: f64 = 0.25;

type Reducer<T, C> = for<'a> fn(&'a [VectorView<'a, T, C>; 3]) -> Reduction<'a, T, C>;
/// The result for one lane's `(x, y, atol)`.
type Oracle = fn(&mut dyn Iterator<Item = (f64, f64, f64)>) -> Expected;

fn all_reducers<T: Scalar, C: Context>() -> [Reducer<T, C>; 7] {
    [
        |[x, ..]| x.sum(),
        |[x, y, _]| x.dot(y),
        |[x, ..]| x.norm_l1(),
        |[x, ..]| x.norm_l2(),
        |[x, ..]| x.norm_lk(3),
        |[x, ..]| x.norm_max(),
        |[x, y, atol]| x.error_norm(y, atol, T::of(RTOL)),
    ]
}

/// Checks a reduction into a view, into a new vector and as the maximum over lanes, in every setup.
fn check<T: Scalar, C: Context>(context: &C, reducer: Reducer<T, C>, oracle: Oracle) -> Outcome {
    for_each_setup(&|setup| {
        let (x, y) = (Batch::new(context, setup, 0)?, Batch::new(context, setup, 1)?);
        let atol = Batch::new(context, setup, 2)?.map(|atol| atol.abs() + 0.5)?;
        let of_lane = |lane| oracle(&mut (0..setup.len).map(|at| (x.at(lane, at), y.at(lane, at), atol.at(lane, at))));
        let expected: Vec<_> = (0..setup.lanes()).map(of_lane).collect();
        let views = [x.view(), y.view(), atol.view()];

        let mut out = Batch::with_len(context, setup, 0, 1)?;
        reducer(&views).write_to(out.view_mut())?;
        out.check(&|lane, _| expected[lane])?;
        let per_lane = reducer(&views).per_lane()?;
        check_vector(&per_lane, (1, setup.lanes()), &|lane, _| expected[lane])?;
        let largest = per_lane.to_vec()?.into_iter().reduce(T::max).unwrap_or(T::zero());
        Expected::exactly(largest.widen()).check(reducer(&views).max()?)
    })
}

pub fn sum<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, |[x, ..]| x.sum(), |lane| Expected::sum(lane.map(|(x, ..)| x)))?;
    let negative = Vector::from_fn(context, 2, 3000, |lane, _| T::of(-1.0 - lane as f64))?;
    Expected::exactly(-2.0).check(negative.sum().max()?)
}

pub fn dot<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, |[x, y, _]| y.dot(x), |lane| Expected::sum(lane.map(|(x, y, _)| x * y)))
}

pub fn norm_l1<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, |[x, ..]| x.norm_l1(), |lane| Expected::sum(lane.map(|(x, ..)| x.abs())))
}

pub fn norm_l2<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, |[x, ..]| x.norm_l2(), |lane| Expected::sum(lane.map(|(x, ..)| x * x)).then(f64::sqrt))
}

pub fn norm_lk<T: Scalar, C: Context>(context: &C) -> Outcome {
    let oracle: Oracle = |lane| Expected::sum(lane.map(|(x, ..)| x.abs().powi(5))).then(|sum| sum.powf(0.2));
    check::<T, C>(context, |[x, ..]| x.norm_lk(5), oracle)
}

pub fn norm_max<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(
        context,
        |[x, ..]| x.norm_max(),
        |lane| Expected::exactly(lane.fold(0.0, |most, (x, ..)| x.abs().max(most))),
    )
}

pub fn error_norm<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(
        context,
        |[x, y, atol]| x.error_norm(y, atol, T::of(RTOL)),
        |lane| {
            let len = lane.size_hint().0 as f64;
            Expected::sum(lane.map(|(x, y, atol)| (x / (y.abs() * RTOL + atol)).powi(2) / len))
        },
    )
}

pub fn reductions_keep_nan<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (len, lanes) in [(1, 5000), (3, 70), (33, 9), (300, 9), (3000, 3), (40_000, 3)] {
        let clean = Batch::<T, C>::new(context, Setup::whole(len, lanes), 0)?;
        let ones = Vector::constant(context, len, 1, T::one())?;
        for (bad_lane, index) in [(0, 0), (lanes / 2, len / 2), (lanes - 1, len - 1)] {
            let mut x = clean.view().to_vector()?;
            x.set(bad_lane, index, T::nan())?;
            let [views, clean_views] = [x.view(), clean.view()].map(|x| [x, ones.view(), ones.view()]);
            for reducer in all_reducers::<T, C>() {
                let without = reducer(&clean_views).per_lane()?.to_vec()?;
                let expected =
                    |lane: usize, _| Expected::exactly(if lane == bad_lane { f64::NAN } else { without[lane].widen() });
                check_vector(&reducer(&views).per_lane()?, (1, lanes), &expected)?;
                Expected::exactly(f64::NAN).check(reducer(&views).max()?)?;
            }
        }
    }
    Ok(())
}

/// Lanes whose squares overflow or underflow, among ordinary ones.
pub fn norms_of_extreme_values<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (large, small) = if size_of::<T>() == 8 { (1e200, 1e-200) } else { (1e30, 1e-30) };
    let sizes =
        [large, 1.0, small, 0.0, T::min_positive_value().widen(), f64::INFINITY, 2.0].map(|size| T::of(size).widen());
    for len in [1, 3, 33, 300, 3000, 40_000] {
        let x = Vector::from_fn(context, len, sizes.len(), |lane, index| {
            T::of(if index % 2 == 0 { -sizes[lane] } else { sizes[lane] })
        })?;
        for k in [2, 3, 1000] {
            let expected =
                |lane: usize, _| Expected::sum(vec![1.0; len]).then(|len| sizes[lane] * len.powf(f64::from(k).recip()));
            check_vector(&x.norm_lk(k).per_lane()?, (1, sizes.len()), &expected)?;
            expected(0, 0).check(x.lane_range(..5)?.norm_lk(k).max()?)?;
        }
    }
    Ok(())
}

pub fn a_lane_reduces_alike_in_any_batch<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (len, lanes) in [(5, 1000), (30, 1000), (300, 100), (40_000, 3)] {
        let batch = Batch::<T, C>::new(context, Setup::whole(len, lanes), 0)?;
        let (all, lane) = (batch.view(), lanes - 2);
        let alone = all.lane(lane)?.to_vector()?;
        for reducer in all_reducers::<T, C>() {
            assert_eq!(
                reducer(&[all; 3]).per_lane()?.get(lane, 0)?,
                reducer(&[alone.view(); 3]).max()?,
                "length {len}"
            );
        }
    }
    Ok(())
}
