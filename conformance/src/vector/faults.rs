//! Refusals, which change nothing and leave the context usable.

use la_core::{Buffer, Context, Error, Indices, Matrix, Vector};

use crate::harness::Outcome;

macro_rules! refused {
    ($pattern:pat, $($call:expr),+ $(,)?) => {$(
        let outcome = $call.map(drop);
        assert!(matches!(outcome, Err($pattern)), "{} gave {outcome:?}", stringify!($call));
    )+};
}

pub(crate) use refused;

fn ones<C: Context>(context: &C, len: usize, lanes: usize) -> la_core::Result<Vector<f64, C>> {
    Vector::constant(context, len, lanes, 1.0)
}

/// Checks that `x` still holds ones, and still computes.
fn intact<C: Context>(x: &Vector<f64, C>) -> Outcome {
    assert_eq!((2.0 * x).to_vec()?, vec![2.0; x.len() * x.lanes()]);
    Ok(())
}

pub fn bad_broadcasts_are_refused<C: Context>(context: &C) -> Outcome {
    let (mut six, four, at) = (ones(context, 3, 6)?, ones(context, 3, 4)?, Indices::new(context, 3, &[0, 1, 2])?);
    refused!(
        Error::Broadcast { destination: 6, operand: 4, .. },
        six.copy_from(&four),
        six.axpby(2.0, &four, 2.0),
        six.axpby_per_lane(&ones(context, 1, 4)?, &ones(context, 3, 1)?, 2.0),
        six.component_div_assign(&four),
        four.try_add(&six),
        six.gather(&four, &at),
        six.scatter(&at, &four),
        six.dot(&four).max(),
        six.error_norm(&six, &four, 1.0).per_lane(),
        four.roots(&six),
        six.gemv(1.0, &Matrix::zeros(context, 3, 3, 4)?, &ones(context, 3, 1)?, 0.0),
    );
    refused!(Error::Broadcast { destination: 6, operand: 12, .. }, six.try_add_assign(&ones(context, 3, 12)?));
    refused!(Error::Broadcast { destination: 6, operand: 0, .. }, six.try_add_assign(&ones(context, 3, 0)?));
    let message = six.copy_from(&four).unwrap_err().to_string();
    assert!(message.contains("4 lanes into 6"), "{message}");
    intact(&six)
}

pub fn bad_lengths_are_refused<C: Context>(context: &C) -> Outcome {
    let (mut x, short) = (ones(context, 3, 2)?, ones(context, 2, 2)?);
    refused!(
        Error::Shape { .. },
        Vector::from_slice(context, 3, 2, &[1.0; 5]),
        x.copy_from(&short),
        x.copy_from_slice(&[1.0; 7]),
        x.axpby_per_lane(&short, &ones(context, 3, 2)?, 1.0),
        x.try_sub(&short),
        x.try_sub(&ones(context, 2, 0)?),
        x.dot(&short).max(),
        x.sum().write_to(&mut ones(context, 2, 2)?),
        x.roots(&short),
        x.view().reshape(4, 2),
    );
    refused!(Error::Invalid { .. }, x.norm_lk(0).max());
    intact(&x)
}

pub fn bad_indices_are_refused<C: Context>(context: &C) -> Outcome {
    let (mut x, y) = (ones(context, 3, 2)?, ones(context, 2, 2)?);
    refused!(
        Error::Index { .. },
        Indices::new(context, 3, &[0, 3]),
        x.get(2, 0),
        x.set(0, 3, 0.0),
        x.set_in_every_lane(3, 0.0),
        x.lane(2),
        x.lane(usize::MAX),
        x.elements(1..4),
        x.lane_range(3..),
    );
    let (repeated, for_longer) = (Indices::new(context, 3, &[1, 1])?, Indices::new(context, 9, &[8, 0])?);
    refused!(
        Error::Invalid { .. },
        x.scatter(&repeated, &y),
        x.copy_between(&repeated, &ones(context, 3, 1)?, &repeated)
    );
    refused!(
        Error::Shape { .. },
        x.scatter(&for_longer, &y),
        x.fill_at(&for_longer, 0.0),
        x.elements_mut(..2)?.gather(&y, &for_longer),
        x.gather(&ones(context, 3, 2)?, &repeated),
    );
    intact(&x)
}

pub fn failed_allocations_leave_the_context_usable<C: Context>(context: &C) -> Outcome {
    let x = ones(context, 3, 2)?;
    refused!(
        Error::Allocation { .. },
        Vector::<f64, C>::zeros(context, 1 << 28, 1 << 28),
        ones(context, usize::MAX / 2, 1)
    );
    refused!(Error::Invalid { .. }, ones(context, usize::MAX, 2), Matrix::<f32, C>::zeros(context, usize::MAX, 2, 1));
    intact(&x)
}

pub fn two_contexts_do_not_mix<C: Context>(context: &C, other: &C) -> Outcome {
    let (mut x, y) = (ones(context, 2, 2)?, ones(other, 2, 2)?);
    refused!(
        Error::ContextMismatch { .. },
        x.copy_from(&y),
        x.try_add(&y),
        x.dot(&y).max(),
        x.sum().write_to(&mut ones(other, 1, 2)?),
        x.fill_at(&Indices::new(other, 2, &[0])?, 0.0),
        x.roots(&y),
        x.gemv(1.0, &Matrix::zeros(other, 2, 2, 1)?, &ones(context, 2, 1)?, 0.0),
        Buffer::<u8, C>::zeros(context, 1)?.copy_from(0, &Buffer::zeros(other, 1)?, 0, 1),
    );
    x.copy_from(&ones(&context.clone(), 2, 1)?)?;
    intact(&x).and(intact(&y))
}

pub fn buffers_copy_and_count_bytes<C: Context>(context: &C) -> Outcome {
    // Larger than any staging area, and not a multiple of its size.
    let values: Vec<u32> = (0..3_000_001).collect();
    let before = context.traffic();
    let mut buffer = Buffer::from_slice(context, &values)?;
    assert!(buffer.to_vec()? == values);
    let moved = context.traffic().since(before);
    assert_eq!((moved.uploaded, moved.downloaded), (12_000_004, 12_000_004));

    buffer.copy_from(1, &buffer.try_clone()?, 3_000_000, 1)?;
    let mut head = [0; 3];
    buffer.read(0, &mut head)?;
    assert_eq!(head, [0, 3_000_000, 2]);
    refused!(Error::Index { .. }, buffer.read(2_999_999, &mut head), buffer.write(usize::MAX, &head));
    Ok(())
}
