//! Gathers and scatters.

use la_core::{Context, Indices, Scalar};
use rand::Rng;
use rand::seq::SliceRandom;

use super::batch::{Batch, Expected, for_each_setup};
use crate::harness::Outcome;
use crate::support::rng;

/// `count` positions below `len`, with repeats.
fn any_positions(len: usize, count: usize) -> Vec<usize> {
    let mut rng = rng(7);
    (0..count).map(|_| rng.random_range(0..len)).collect()
}

/// About half the positions below `len`, shuffled, each once.
fn distinct_positions(len: usize) -> Vec<usize> {
    let mut positions: Vec<_> = (0..len).collect();
    positions.shuffle(&mut rng(8));
    positions.split_off(len / 2)
}

/// Checks that position `to[i]` of `out` holds `value(lane, i)`, and that the rest is unchanged.
fn check_written<T: Scalar, C: Context>(
    out: &Batch<T, C>,
    to: &[usize],
    value: &dyn Fn(usize, usize) -> f64,
) -> Outcome {
    let mut writer = vec![None; out.view().len()];
    to.iter().enumerate().for_each(|(order, &position)| writer[position] = Some(order));
    out.check(&|lane, index| Expected::exactly(writer[index].map_or(out.at(lane, index), |order| value(lane, order))))
}

pub fn gather<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let source_len = setup.len / 2 + 2;
        let (mut out, x) = (Batch::<T, C>::new(context, setup, 0)?, Batch::with_len(context, setup, 1, source_len)?);
        let from = any_positions(source_len, setup.len);
        let indices = Indices::new(context, source_len, &from)?;
        assert_eq!(indices.to_vec()?, from);
        out.view_mut().gather(x.view(), &indices)?;
        out.check(&|lane, index| Expected::exactly(x.at(lane, from[index])))
    })
}

pub fn scatter<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let to = distinct_positions(setup.len);
        let (mut out, x) = (Batch::<T, C>::new(context, setup, 0)?, Batch::with_len(context, setup, 1, to.len())?);
        out.view_mut().scatter(&Indices::new(context, setup.len, &to)?, x.view())?;
        check_written(&out, &to, &|lane, order| x.at(lane, order))
    })
}

pub fn copy_at_and_between<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (x, to) = (Batch::<T, C>::new(context, setup, 2)?, distinct_positions(setup.len));
        let from = any_positions(setup.len, to.len());
        let (to_indices, from_indices) =
            (Indices::new(context, setup.len, &to)?, Indices::new(context, setup.len, &from)?);
        let mut out = Batch::new(context, setup, 0)?;
        out.view_mut().copy_at(&from_indices, x.view())?;
        check_written(&out, &from, &|lane, order| x.at(lane, from[order]))?;
        let mut out = Batch::new(context, setup, 0)?;
        out.view_mut().copy_between(&to_indices, x.view(), &from_indices)?;
        check_written(&out, &to, &|lane, order| x.at(lane, from[order]))
    })
}

pub fn fill_at<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (mut out, at) = (Batch::new(context, setup, 0)?, any_positions(setup.len, setup.len));
        out.view_mut().fill_at(&Indices::new(context, setup.len, &at)?, T::of(5.0))?;
        check_written(&out, &at, &|_, _| 5.0)
    })
}
