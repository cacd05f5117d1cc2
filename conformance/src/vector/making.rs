//! Making vectors, reading them, and views.

use la_core::{Context, Scalar, Vector};

use super::batch::{Batch, Expected, check_vector, for_each_setup};
use crate::harness::Outcome;

pub fn values_round_trip<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (mut out, shape) = (Batch::<T, C>::new(context, setup, 0)?, (setup.len, setup.lanes()));
        let original = |lane, index| Expected::exactly(out.at(lane, index));
        let values = out.view().to_vec()?;
        check_vector(&out.view().to_vector()?.try_clone()?, shape, &original)?;
        check_vector(&Vector::from_vec(context, shape.0, shape.1, values.clone())?, shape, &original)?;
        out.view_mut().copy_from_slice(&values.into_iter().map(|value| -value).collect::<Vec<_>>())?;
        out.check(&|lane, index| Expected::exactly(-out.at(lane, index)))
    })
}

pub fn zeros_and_constants<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (len, lanes) = (setup.len, setup.lanes());
        // The constant goes first, so that the zeros may be given its memory.
        check_vector(&Vector::constant(context, len, lanes, T::of(2.5))?, (len, lanes), &|_, _| {
            Expected::exactly(2.5)
        })?;
        check_vector(&Vector::<T, C>::zeros(context, len, lanes)?, (len, lanes), &|_, _| Expected::exactly(0.0))
    })
}

pub fn single_elements<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let mut out = Batch::<T, C>::new(context, setup, 0)?;
        let (Some(last_lane), Some(last)) = (setup.lanes().checked_sub(1), setup.len.checked_sub(1)) else {
            assert!(out.view().get(0, 0).is_err() && out.view_mut().set(0, 0, T::one()).is_err());
            return Ok(());
        };
        assert_eq!(out.view().get(last_lane, last)?.widen(), out.at(last_lane, last));
        out.view_mut().set_in_every_lane(last / 2, T::of(7.0))?;
        out.view_mut().set(last_lane, last, T::of(9.0))?;
        out.check(&|lane, index| match (lane, index) {
            at if at == (last_lane, last) => Expected::exactly(9.0),
            _ if index == last / 2 => Expected::exactly(7.0),
            _ => Expected::exactly(out.at(lane, index)),
        })
    })
}

pub fn views_select_the_right_elements<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut x = Vector::from_fn(context, 4, 3, |lane, index| T::of((10 * lane + index) as f64))?;
    let numbers = |values: Vec<T>| values.into_iter().map(T::widen).collect::<Vec<_>>();
    assert_eq!(numbers(x.lane(1)?.to_vec()?), [10.0, 11.0, 12.0, 13.0]);
    assert_eq!(numbers(x.lane_range(1..)?.elements(2..)?.to_vec()?), [12.0, 13.0, 22.0, 23.0]);
    assert_eq!(numbers(x.view().reshape(2, 6)?.lane(3)?.to_vec()?), [12.0, 13.0]);
    let corner = x.view().into_lane_range(1..2)?.into_elements(2..)?;
    assert_eq!(numbers(corner.to_vec()?), [12.0, 13.0]);
    let column = x.view().into_matrix(2, 2)?.into_lane_range(2..)?.into_columns(1..)?.into_vector();
    assert_eq!(numbers(column.to_vec()?), [22.0, 23.0]);
    assert!(x.elements(4..)?.lane_range(3..)?.to_vec()?.is_empty());
    assert!(x.elements(1..)?.reshape(9, 1).is_err());
    x.lane_mut(2)?.elements_mut(1..=2)?.fill(T::of(-1.0))?;
    assert_eq!(numbers(x.lane(2)?.to_vec()?), [20.0, -1.0, -1.0, 23.0]);
    Ok(())
}
