//! Making matrices, moving their entries, and entrywise arithmetic.

use la_core::{Context, Entries, Error, Matrix, Scalar, Vector};

use super::{Matrices, width};
use crate::harness::Outcome;
use crate::vector::batch::{Batch, Expected, check_vector, for_each_setup};
use crate::vector::{each_form, refused};

fn numbers<T: Scalar, C: Context>(matrix: &Matrix<T, C>) -> la_core::Result<Vec<f64>> {
    Ok(matrix.to_vec()?.into_iter().map(T::widen).collect())
}

pub fn entries_are_column_major<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut a = Matrix::from_fn(context, 2, 2, 2, |lane, row, col| T::of((100 * lane + 10 * row + col) as f64))?;
    assert_eq!(numbers(&a)?, [0.0, 10.0, 1.0, 11.0, 100.0, 110.0, 101.0, 111.0]);
    assert_eq!(Matrix::from_slice(context, 2, 2, 2, &a.to_vec()?)?.get(1, 0, 1)?, T::of(101.0));
    a.set(0, 1, 0, T::of(-1.0))?;
    a.set_in_every_lane(0, 1, T::of(-2.0))?;
    assert_eq!(numbers(&a.lane(0)?.to_matrix()?)?, [0.0, -1.0, -2.0, 11.0]);
    a.resize_cols(3)?;
    assert_eq!(numbers(&a.lane(1)?.to_matrix()?)?, [100.0, 110.0, -2.0, 111.0, 0.0, 0.0]);
    a.resize_cols(1)?;
    a.lane_mut(0)?.fill(T::of(5.0))?;
    assert_eq!(numbers(&a)?, [5.0, 5.0, 100.0, 110.0]);
    assert_eq!(numbers(&Matrix::<T, C>::identity(context, 2, 2)?)?, [1.0, 0.0, 0.0, 1.0].repeat(2));
    Ok(())
}

pub fn column_views<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (mut a, x) = (Matrices::<T, C>::new(context, setup, 0, (setup.len, 3))?, Batch::new(context, setup, 2)?);
        let (rows, tail) = (setup.len, a.view().columns(1..)?.to_matrix()?.into_vector());
        check_vector(&tail, (2 * rows, setup.lanes()), &|lane, at| {
            Expected::exactly(a.at(lane, at % rows, 1 + at / rows))
        })?;
        a.view_mut().column_mut(1)?.copy_from(x.view())?;
        a.check(&|lane, row, col| Expected::exactly(if col == 1 { x.at(lane, row) } else { a.at(lane, row, col) }))
    })
}

pub fn diagonals<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let cols = width(setup, &[2, 5, 0, 40]);
        let len = cols.min(setup.len);
        let (mut a, x) =
            (Matrices::<T, C>::new(context, setup, 0, (setup.len, cols))?, Batch::with_len(context, setup, 1, len)?);
        let diagonal = a.view().diagonal()?;
        check_vector(&diagonal, (len, setup.lanes()), &|lane, index| Expected::exactly(a.at(lane, index, index)))?;
        check_vector(&Matrix::from_diagonal(&diagonal)?.into_vector(), (len * len, setup.lanes()), &|lane, at| {
            Expected::exactly(if at % len == at / len { a.at(lane, at % len, at % len) } else { 0.0 })
        })?;
        a.view_mut().set_diagonal(x.view())?;
        a.check(&|lane, row, col| Expected::exactly(if row == col { x.at(lane, row) } else { a.at(lane, row, col) }))
    })
}

pub fn set_entries<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let pairs: Vec<_> = (0..setup.len).rev().map(|row| (row, row % 2)).collect();
        let (mut a, values) =
            (Matrices::<T, C>::new(context, setup, 0, (setup.len, 2))?, Batch::new(context, setup, 1)?);
        a.view_mut().set_entries(&Entries::new(context, setup.len, 2, &pairs)?, values.view())?;
        a.check(&|lane, row, col| {
            Expected::exactly(if col == row % 2 { values.at(lane, setup.len - 1 - row) } else { a.at(lane, row, col) })
        })
    })
}

pub fn transpose<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let (rows, cols) = (setup.len, width(setup, &[2, 33, 1, 70, 0]));
        let (mut out, a) =
            (Matrices::<T, C>::new(context, setup, 0, (cols, rows))?, Matrices::new(context, setup, 1, (rows, cols))?);
        out.view_mut().transpose_from(a.view())?;
        out.check(&|lane, row, col| Expected::exactly(a.at(lane, col, row)))?;
        let back = out.view().transpose()?.into_vector();
        check_vector(&back, (rows * cols, setup.lanes()), &|lane, at| Expected::exactly(a.batch.at(lane, at)))
    })
}

pub fn entrywise_arithmetic<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        let new = |slot| Matrices::<T, C>::new(context, setup, slot, (setup.len, width(setup, &[1, 3])));
        let (mut a, x, y, alpha) = (new(0)?, new(1)?, new(2)?, Batch::with_len(context, setup, 3, 1)?);
        let mut out = a.view_mut();
        out.assign_axpby(T::one(), x.view(), T::of(-0.5), y.view())?;
        out.axpby(T::of(3.0), y.view(), T::of(2.0))?;
        out.axpby_per_lane(alpha.view(), x.view(), T::one())?;
        a.batch.check(&|lane, at| {
            let (x, y) = (x.batch.at(lane, at), y.batch.at(lane, at));
            Expected::sum([2.0 * x, -y, 3.0 * y, alpha.at(lane, 0) * x])
        })
    })
}

pub fn operators_for_every_pairing<T: Scalar, C: Context>(context: &C) -> Outcome {
    let a = Matrix::from_slice(context, 2, 2, 1, &[1.0, 3.0, 2.0, 4.0].map(T::of))?;
    let b = Matrix::from_slice(context, 2, 2, 2, &[0.0, 1.0, 1.0, 0.0, 2.0, 0.0, 0.0, 2.0].map(T::of))?;
    let x = Vector::from_slice(context, 2, 1, &[1.0, 10.0].map(T::of))?;
    let (sum, difference) = ([1.0, 4.0, 3.0, 4.0, 3.0, 3.0, 2.0, 6.0], [1.0, 2.0, 1.0, 4.0, -1.0, 3.0, 2.0, 2.0]);
    let product = [2.0, 4.0, 1.0, 3.0, 2.0, 6.0, 4.0, 8.0];
    each_form!(left = a => assert_eq!(numbers(&(left + &b))?, sum));
    each_form!(right = b => assert_eq!(numbers(&(&a - right))?, difference));
    each_form!(right = b => assert_eq!(numbers(&(&a * right))?, product));
    each_form!(left = a => assert_eq!((left * &x).to_vec()?, [21.0, 43.0].map(T::of)));
    each_form!(left = a => assert_eq!(numbers(&-(left * T::of(4.0) / T::of(2.0)))?, [-2.0, -6.0, -4.0, -8.0]));
    assert_eq!(numbers(&a.try_add(&b)?)?, sum);
    assert_eq!(numbers(&a.try_sub(&b)?)?, difference);
    let mut out = b.scaled(T::of(-2.0))?;
    out /= T::of(2.0);
    out += &a;
    assert_eq!(numbers(&out)?, difference);
    out -= a.view();
    out *= -T::one();
    assert_eq!(numbers(&out)?, numbers(&b)?);
    Ok(())
}

pub fn bad_sizes_are_refused<C: Context>(context: &C) -> Outcome {
    let (mut a, b) = (Matrix::constant(context, 2, 3, 2, 1.0_f32)?, Matrix::zeros(context, 3, 2, 2)?);
    let (mut two, three) = (Vector::zeros(context, 2, 2)?, Vector::zeros(context, 3, 2)?);
    refused!(
        Error::Shape { .. },
        a.copy_from(&b),
        a.try_add(&b),
        a.try_mul(&a),
        a.try_mul_vector(&two),
        a.gemm(1.0, &b, &a.try_clone()?, 0.0),
        a.transpose_from(&a.try_clone()?),
        a.set_diagonal(&three),
        a.set_entries(&Entries::new(context, 3, 2, &[(0, 0), (2, 1)])?, &two),
        a.mix_columns(&[1.0; 4]),
        a.mix_columns_per_lane(&b),
        a.add_outer(1.0, &three, &[1.0; 3]),
        a.update_differences(0, &three),
        two.combine_columns(1.0, &a, &[1.0; 2], 0.0),
        two.gemv(1.0, &b, &two.try_clone()?, 0.0),
    );
    refused!(
        Error::Index { .. },
        a.column(3),
        a.columns(2..5),
        a.get(0, 2, 0),
        a.set_in_every_lane(0, 3, 0.0),
        a.update_differences(1, &two),
        Entries::new(context, 2, 3, &[(2, 0)]),
    );
    refused!(Error::Invalid { .. }, Entries::new(context, 2, 3, &[(1, 2), (1, 2)]));
    assert_eq!(a.to_vec()?, [1.0; 12]);
    Ok(())
}
