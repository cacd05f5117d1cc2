//! Operators.

use la_core::{Context, Scalar, Vector};

use crate::harness::Outcome;

/// Runs `$body` with `$name` bound to each form of an operand: owned, borrowed, and both kinds of view.
macro_rules! each_form {
    ($name:ident = $owned:expr => $body:expr) => {{
        let mut owner = $owned.try_clone()?;
        {
            let $name = &owner;
            $body;
        }
        {
            let $name = owner.view();
            $body;
        }
        {
            let $name = &owner.view();
            $body;
        }
        {
            let $name = owner.view_mut();
            $body;
        }
        {
            let $name = owner;
            $body;
        }
    }};
}

pub(crate) use each_form;

pub fn operators_for_every_pairing<T: Scalar, C: Context>(context: &C) -> Outcome {
    let make = |values: &[f64]| Vector::from_vec(context, 1, values.len(), values.iter().copied().map(T::of).collect());
    let (few, many, none) = (make(&[10.0, 20.0])?, make(&[1.0, 2.0, 3.0, 4.0])?, make(&[])?);
    let is = |found: Vector<T, C>, expected: &[f64]| -> Outcome {
        assert_eq!(found.to_vec()?.into_iter().map(T::widen).collect::<Vec<_>>(), expected);
        Ok(())
    };
    for (a, b, sum, difference) in [
        (&few, &many, &[11.0, 12.0, 23.0, 24.0][..], &[9.0, 8.0, 17.0, 16.0][..]),
        (&many, &few, &[11.0, 12.0, 23.0, 24.0], &[-9.0, -8.0, -17.0, -16.0]),
        (&few, &few, &[20.0, 40.0], &[0.0, 0.0]),
        (&few, &none, &[], &[]),
        (&none, &few, &[], &[]),
    ] {
        each_form!(y = b => is(a.try_clone()? + y, sum)?);
        each_form!(y = b => is(a - y, difference)?);
        each_form!(x = a => is(x - b.try_clone()?, difference)?);
        each_form!(x = a => is(x + b, sum)?);
    }
    each_form!(x = few => is(x * T::of(0.5), &[5.0, 10.0])?);
    each_form!(x = few => is(x / T::of(4.0), &[2.5, 5.0])?);
    each_form!(x = few => is(-x, &[-10.0, -20.0])?);

    let mut out = many.try_clone()?;
    each_form!(x = few => out += x);
    out *= T::of(2.0);
    let mut view = out.view_mut();
    each_form!(x = few => view -= x);
    view /= T::of(2.0);
    is(out, &[26.0, 27.0, 53.0, 54.0])
}
