//! Row-major matrices and right-hand sides give the bits of column-major ones.

use la_core::{Buffer, Context, Error, Matrix, Result, Scalar, Status, Vector};
use la_solve::dense::{self, Factors, Method, RowMajor};

use super::dense::{FEW_SIZES, solve};
use super::oracle::bits;
use super::problems::{Dense, METHODS};
use crate::harness::Outcome;
use crate::support::{rng, uniform};
use crate::vector::refused;

/// Column-major matrices, reordered on the host.
fn by_rows<T: Copy>(by_columns: &[T], rows: usize, cols: usize) -> Vec<T> {
    let lanes = by_columns.chunks(rows * cols);
    lanes.flat_map(|lane| (0..rows * cols).map(|at| lane[at % cols * rows + at / cols])).collect()
}

fn upload<T: Scalar, C: Context>(
    context: &C,
    by_columns: &[T],
    rows: usize,
    cols: usize,
) -> Result<RowMajor<Buffer<T, C>>> {
    let lanes = by_columns.len() / (rows * cols);
    RowMajor::new(rows, cols, Vector::from_vec(context, rows * cols, lanes, by_rows(by_columns, rows, cols))?)
}

/// Random systems, of which lane 1 fails and lane 2 has rows of such different sizes that LU is reviewed.
fn systems<T: Scalar>(method: Method, rows: usize, cols: usize) -> Dense<T> {
    let mut systems = Dense::<T>::random(1, method, (rows, cols), if rows < 10 { 70 } else { 5 });
    systems.matrix_mut(1)[(cols - 1) * rows..].fill(T::zero());
    if method == Method::Lu {
        let scale = |row: usize| T::of([1e12, 1.0, 1e-12][row % 3]);
        systems.matrix_mut(2).iter_mut().enumerate().for_each(|(at, entry)| *entry *= scale(at % rows));
    }
    systems
}

pub fn matrices_give_the_same_bits<T: Scalar, C: Context>(context: &C) -> Outcome {
    let squares = METHODS.into_iter().flat_map(|method| FEW_SIZES.map(|n| (method, n, n)));
    let tall = [(5, 1), (8, 2), (15, 3), (50, 20), (150, 30)].map(|(rows, cols)| (Method::Qr, rows, cols));
    for (method, rows, cols) in squares.chain(tall) {
        let (systems, case) = (systems::<T>(method, rows, cols), format!("{method:?}, {rows} × {cols}"));
        let (expected, (by_columns, b)) = (solve(context, &systems)?, systems.upload(context)?);
        assert!(expected.statuses[0] == Status::Success && expected.statuses[1] != Status::Success, "{case}");
        let a = upload(context, &systems.a, rows, cols)?;

        let start = context.traffic();
        let (solution, factors) = (dense::solve(method, &a, &b)?, Factors::new(method, &a)?);
        let moved = context.traffic().since(start);
        assert_eq!((moved.uploaded, moved.downloaded), (0, 0), "{case}");

        assert!(bits(&solution.x().to_vec()?) == bits(&expected.x), "{case}: the solutions differ");
        assert_eq!((solution.statuses()?, solution.failed_pivots()?), (expected.statuses, expected.pivots), "{case}");
        let expected = Factors::new(method, &by_columns)?;
        assert!(bits(&factors.packed().to_vec()?) == bits(&expected.packed().to_vec()?), "{case}: the factors differ");
        assert_eq!(factors.row_order().to_vec()?, expected.row_order().to_vec()?, "{case}");
    }
    Ok(())
}

pub fn right_sides_give_row_major_solutions<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, rows, cols) in [(Method::Lu, 3, 3), (Method::Cholesky, 13, 13), (Method::Qr, 8, 2)] {
        for sides in [1, 4] {
            let systems = systems::<T>(method, rows, cols);
            let rhs = uniform::<T>(&mut rng(2), rows * sides * systems.lanes);
            let by_columns = Matrix::from_slice(context, rows, sides, systems.lanes, &rhs)?;
            let expected = dense::solve(method, &systems.upload(context)?.0, &by_columns)?;
            let x = bits(&by_rows(&expected.x().to_vec()?, cols, sides));

            let (a, mut b) = (upload(context, &systems.a, rows, cols)?, upload(context, &rhs, rows, sides)?);
            let factors = Factors::new(method, &a)?;
            for solution in [dense::solve(method, &a, &b)?, factors.solve(&b)?] {
                assert_eq!((solution.x().rows(), solution.x().cols()), (cols, sides));
                assert_eq!(bits(&solution.x().as_vector().to_vec()?), x, "{method:?}, {sides} sides");
                assert_eq!(solution.statuses()?, expected.statuses()?);
            }
            if rows == cols {
                let (flags, len) = ((0..systems.lanes).map(|lane| i32::from(lane > 0)).collect(), rows * sides);
                factors.solve_in_place_where(&mut b, &Buffer::from_vec(context, flags)?)?;
                let first_untouched = [&bits(&by_rows(&rhs[..len], rows, sides)), &x[len..]].concat();
                assert_eq!(bits(&b.into_vector().to_vec()?), first_untouched, "{method:?}, {sides} sides");
            }
        }
    }
    Ok(())
}

pub fn views_broadcast_and_bad_shapes_are_named<C: Context>(context: &C) -> Outcome {
    // Two matrices, [[2, 1], [0, 4]] and [[1, 0], [3, 1]], with a gap before each.
    let padded = Vector::from_slice(context, 5, 2, &[9.0, 2.0, 1.0, 0.0, 4.0, 9.0, 1.0, 0.0, 3.0, 1.0])?;
    let a = RowMajor::new(2, 2, padded.elements(1..)?)?;
    assert_eq!(a.to_matrix()?.to_vec()?, [2.0, 0.0, 1.0, 4.0, 1.0, 3.0, 0.0, 1.0]);
    let b = Vector::from_slice(context, 2, 4, &[3.0, 4.0, 4.0, 8.0, 1.0, 4.0, 2.0, 6.0])?;
    let expected = [1.0, 1.0, 1.0, 2.0, 1.0, 1.0, 2.0, 0.0];
    let is_expected = |x: Vec<f64>| x.len() == 8 && x.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-14);
    assert!(is_expected(dense::solve(Method::Lu, &a, &b)?.x().to_vec()?));
    let mut factors = Factors::empty(context, Method::Lu, 2, 2, 4)?;
    factors.refactor(&a)?;
    assert!(is_expected(factors.solve(&b)?.x().to_vec()?));

    let none = RowMajor::new(2, 2, padded.elements(1..)?.into_lane_range(..0)?)?;
    assert_eq!(dense::solve(Method::Lu, &none, &none)?.x().lanes(), 0);

    let six = Vector::zeros(context, 6, 1)?;
    let (wide, tall) = (RowMajor::new(2, 3, six.view())?, RowMajor::new(3, 2, six.view())?);
    refused!(Error::Invalid { .. }, Factors::new(Method::Qr, &wide));
    refused!(Error::Shape { .. }, RowMajor::new(2, 2, six.view()), factors.refactor(&tall), factors.solve(&tall));
    Ok(())
}
