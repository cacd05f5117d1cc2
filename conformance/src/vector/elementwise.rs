//! Elementwise arithmetic.

use la_core::{Context, Result, Scalar, Vector, VectorView, VectorViewMut};

use super::batch::{Batch, Expected, LENGTHS, MANY_LANES, check_vector, for_each_setup};
use crate::harness::Outcome;

type Operation<'a, T, C> =
    dyn Fn(&mut VectorViewMut<'_, T, C>, VectorView<'_, T, C>, VectorView<'_, T, C>) -> Result<()> + 'a;

/// Checks `operation(out, x, y)` against `oracle(old, x, y)` in every setup.
fn check<T: Scalar, C: Context>(
    context: &C,
    operation: &Operation<'_, T, C>,
    oracle: fn(f64, f64, f64) -> Expected,
) -> Outcome {
    for_each_setup(&|setup| {
        let (mut out, x, y) =
            (Batch::new(context, setup, 0)?, Batch::new(context, setup, 1)?, Batch::new(context, setup, 2)?);
        operation(&mut out.view_mut(), x.view(), y.view())?;
        out.check(&|lane, index| oracle(out.at(lane, index), x.at(lane, index), y.at(lane, index)))
    })
}

pub fn fill<T: Scalar, C: Context>(context: &C) -> Outcome {
    check(context, &|out, _, _| out.fill(T::of(0.375)), |_, _, _| Expected::exactly(0.375))
}

pub fn copy<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, &|out, _, y| out.copy_from(y), |_, _, y| Expected::exactly(y))
}

pub fn scale_and_divide<T: Scalar, C: Context>(context: &C) -> Outcome {
    check(context, &|out, _, _| out.scale(T::of(-3.0)), |old, _, _| Expected::rounded(-3.0 * old))?;
    check(context, &|out, _, _| out.divide(T::of(3.0)), |old, _, _| {
        Expected::exactly((T::of(old) / T::of(3.0)).widen())
    })
}

pub fn add_and_subtract<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, &|out, x, y| out.try_add_assign(x).and(out.try_sub_assign(y)), |old, x, y| {
        Expected::sum([old, x, -y])
    })
}

pub fn axpby<T: Scalar, C: Context>(context: &C) -> Outcome {
    check(context, &|out, x, _| out.axpby(T::of(1.5), x, T::of(-0.75)), |old, x, _| {
        Expected::sum([1.5 * x, -0.75 * old])
    })
}

pub fn assign_axpby<T: Scalar, C: Context>(context: &C) -> Outcome {
    check(context, &|out, x, y| out.assign_axpby(T::of(1.5), x, T::of(-3.0), y), |_, x, y| {
        Expected::sum([1.5 * x, -3.0 * y])
    })
}

pub fn component_products<T: Scalar, C: Context>(context: &C) -> Outcome {
    check::<T, C>(context, &|out, x, y| out.component_mul_assign(x).and(out.component_div_assign(y)), |old, x, y| {
        Expected::rounded(old * x / y)
    })
}

pub fn axpby_per_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (x, alpha) = (Batch::new(context, setup, 2)?, Batch::with_len(context, setup, 1, 1)?);
        for beta in [0.5, 0.0] {
            let mut out = Batch::new(context, setup, 0)?;
            out.view_mut().axpby_per_lane(alpha.view(), x.view(), T::of(beta))?;
            out.check(&|lane, index| {
                Expected::sum([alpha.at(lane, 0) * x.at(lane, index), beta * out.at(lane, index)])
            })?;
        }
        Ok(())
    })
}

pub fn new_results_take_the_larger_lane_count<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (full, y) = (Batch::<T, C>::new(context, setup, 0)?, Batch::new(context, setup, 2)?);
        let check = |found: Vector<T, C>, oracle: fn(f64, f64) -> f64| {
            let expected = |lane, index| Expected::rounded(oracle(full.at(lane, index), y.at(lane, index)));
            check_vector(&found, (setup.len, setup.lanes()), &expected)
        };
        check(y.view().try_add(full.view())?, |full, y| y + full)?;
        check(y.view().try_sub(full.view())?, |full, y| y - full)?;
        check(full.view().component_mul(y.view())?, |full, y| full * y)?;
        check(y.view().component_div(full.view())?, |full, y| y / full)?;
        check(full.view().scaled(T::of(3.0))?, |full, _| 3.0 * full)
    })
}

pub fn broadcasting_is_grouped<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut out = Vector::zeros(context, 1, 6)?;
    out.copy_from(&Vector::from_slice(context, 1, 2, &[0.0, 1.0].map(T::of))?)?;
    assert_eq!(out.to_vec()?, [0.0, 0.0, 0.0, 1.0, 1.0, 1.0].map(T::of));
    Ok(())
}

pub fn zero_beta_does_not_read<T: Scalar, C: Context>(context: &C) -> Outcome {
    for len in [3, 300] {
        let nan = || Vector::constant(context, len, 5, T::nan());
        let (x, two) = (Vector::constant(context, len, 5, T::of(3.0))?, Vector::constant(context, 1, 5, T::of(2.0))?);
        let mut outs = [nan()?, nan()?, nan()?];
        outs[0].axpby(T::of(2.0), &x, T::zero())?;
        outs[1].axpby_per_lane(&two, &x, T::zero())?;
        outs[2].assign_axpby(T::of(2.0), &x, T::zero(), &nan()?)?;
        outs.iter().try_for_each(|out| check_vector(out, (len, 5), &|_, _| Expected::exactly(6.0)))?;
        // A zero α is no such shortcut.
        outs[0].axpby(T::zero(), &nan()?, T::one())?;
        check_vector(&outs[0], (len, 5), &|_, _| Expected::exactly(f64::NAN))?;
    }
    Ok(())
}

/// The large shapes that the setups leave out, with a closed form for an oracle.
pub fn many_lanes_of_every_length<T: Scalar, C: Context>(context: &C) -> Outcome {
    let weight = |lane: usize| (lane % 97) as f64;
    let weights = Vector::from_fn(context, 1, MANY_LANES, |lane, _| T::of(weight(lane)))?;
    for len in LENGTHS.into_iter().filter(|len| (31..=300).contains(len)) {
        let ramp = Vector::from_fn(context, len, 1, |_, index| T::of(index as f64))?;
        let mut x = Vector::constant(context, len, MANY_LANES, T::one())?;
        x.axpby_per_lane(&weights, &ramp, T::of(2.0))?;
        let total = |lane, _| Expected::exactly(weight(lane) * (len * (len - 1) / 2) as f64 + 2.0 * len as f64);
        check_vector(&x.sum().per_lane()?, (1, MANY_LANES), &total)?;
    }
    Ok(())
}
