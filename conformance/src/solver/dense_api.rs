//! The forms of the dense solves: right-hand sides, broadcasting, views, flags and refusals.

use la_core::solver::{DenseShape, Factorization};
use la_core::{Buffer, Context, Error, Matrix, Scalar, Status, Vector};
use la_solve::dense::{self, Factors, Method};

use super::dense::{FEW_SIZES, solve};
use super::oracle::bits;
use super::problems::{Dense, METHODS};
use crate::harness::Outcome;
use crate::support::{rng, uniform};

fn each_kernel() -> impl Iterator<Item = (Method, usize)> {
    METHODS.into_iter().flat_map(|method| FEW_SIZES.map(|n| (method, n)))
}

/// The systems in which lane `b` has matrix `b / repeat` of `systems`, and its own part of `rhs`.
fn repeated<T: Scalar>(systems: &Dense<T>, repeat: usize, rhs: &[T]) -> Dense<T> {
    let a = systems.a.chunks(systems.rows * systems.cols).flat_map(|a| a.repeat(repeat)).collect();
    Dense { lanes: systems.lanes * repeat, a, b: rhs.to_vec(), ..systems.clone() }
}

pub fn every_way_to_solve_gives_the_same_bits<T: Scalar, C: Context>(context: &C) -> Outcome {
    let squares = each_kernel().map(|(method, n)| (method, n, n));
    for (method, m, n) in squares.chain([(Method::Qr, 8, 2), (Method::Qr, 50, 20)]) {
        let (lanes, sides) = (if m < 10 { 37 } else { 3 }, 3);
        let (systems, rhs) =
            (Dense::<T>::random(1, method, (m, n), lanes), uniform::<T>(&mut rng(2), m * sides * lanes));
        let expected = bits(&solve(context, &repeated(&systems, sides, &rhs))?.x);
        let (a, mut b) = (systems.upload(context)?.0, Matrix::from_slice(context, m, sides, lanes, &rhs)?);
        let factors = Factors::new(method, &a)?;
        let mut solution = dense::solve(method, &a, &b)?;
        assert_eq!((solution.x().rows(), solution.x().cols(), solution.x().lanes()), (n, sides, lanes));
        assert_eq!(bits(&solution.x().to_vec()?), expected, "{method:?}, {m} × {n}");
        *solution.x_mut() = Matrix::zeros(context, n, sides, lanes)?;
        factors.solve_into(&b, &mut solution)?;
        assert_eq!(bits(&solution.x().to_vec()?), expected, "{method:?}, {m} × {n}");
        if m == n {
            factors.solve_in_place(&mut b)?;
            assert_eq!(bits(&b.to_vec()?), expected, "{method:?}, n = {n}");
        }
    }
    Ok(())
}

pub fn lanes_broadcast<T: Scalar, C: Context>(context: &C) -> Outcome {
    for ((method, n), own) in each_kernel().flat_map(|kernel| [(kernel, 1), (kernel, 3)]) {
        let repeat = if n < 10 { 35 } else { 3 };
        let mut systems = Dense::<T>::random(3, method, (n, n), own);
        if own > 1 {
            systems.matrix_mut(1)[n..2 * n].fill(T::zero());
        }
        let all = repeated(&systems, repeat, &uniform(&mut rng(4), n * own * repeat));
        let ((few_a, few_b), (many_a, many_b)) = (systems.upload(context)?, all.upload(context)?);

        let (solution, expected) = (dense::solve(method, &few_a, &many_b)?, solve(context, &all)?);
        assert_eq!(bits(&solution.x().to_vec()?), bits(&expected.x), "{method:?}, n = {n}");
        assert_eq!((solution.statuses()?, solution.failed_pivots()?), (expected.statuses, expected.pivots));

        let expected: Vec<u64> = bits(&solve(context, &systems)?.x).chunks(n).flat_map(|x| x.repeat(repeat)).collect();
        assert_eq!(bits(&dense::solve(method, &many_a, &few_b)?.x().to_vec()?), expected, "{method:?}, n = {n}");
        let mut factors = Factors::empty(context, method, n, n, own * repeat)?;
        factors.refactor(&few_a)?;
        assert_eq!(bits(&factors.solve(&few_b)?.x().to_vec()?), expected, "{method:?}, n = {n}");
    }
    Ok(())
}

pub fn flags_choose_the_lanes_and_nothing_moves<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, n) in each_kernel() {
        let lanes = if n < 10 { 100 } else { 9 };
        let [old, new] = [5, 6].map(|seed| Dense::<T>::random(seed, method, (n, n), lanes));
        let refactored: Vec<i32> =
            (0..lanes).map(|lane| i32::from(lane % 3 == 1 && !(32..64).contains(&lane))).collect();
        let solved: Vec<i32> = (0..lanes).map(|lane| lane as i32 % 4).collect();
        let (mut factors, (a, mut b)) = (Factors::new(method, &old.upload(context)?.0)?, new.upload(context)?);
        let flags = [Buffer::from_slice(context, &refactored)?, Buffer::from_slice(context, &solved)?];

        let start = context.traffic();
        factors.refactor_where(&a, &flags[0])?;
        factors.solve_in_place_where(&mut b, &flags[1])?;
        let moved = context.traffic().since(start);
        assert_eq!((moved.uploaded, moved.downloaded), (0, 0));

        let (with_new, with_old) = (solve(context, &new)?.x, solve(context, &Dense { b: new.b.clone(), ..old })?.x);
        for (lane, x) in b.to_vec()?.chunks(n).enumerate() {
            let expected = match (solved[lane], refactored[lane]) {
                (0, _) => &new.b,
                (_, 0) => &with_old,
                _ => &with_new,
            };
            assert_eq!(bits(x), bits(&expected[lane * n..][..n]), "{method:?}, n = {n}, lane {lane}");
        }
    }
    Ok(())
}

pub fn one_bad_right_hand_side_fails_its_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, n) in each_kernel() {
        let a = Dense::<T>::random(7, method, (n, n), 3).upload(context)?.0;
        let b = Matrix::from_fn(
            context,
            n,
            3,
            3,
            |lane, i, side| if (lane, i, side) == (1, 0, 1) { T::nan() } else { T::one() },
        )?;
        let solution = dense::solve(method, &a, &b)?;
        assert_eq!(solution.statuses()?, [Status::Success, Status::NotFinite, Status::Success]);
        assert!(solution.x().to_vec()?.iter().enumerate().all(|(at, x)| x.is_nan() == (at / (3 * n) == 1)));
        // Factors that were never computed solve nothing.
        assert_eq!(Factors::empty(context, method, n, n, 3)?.solve(&b)?.statuses()?, [Status::NotFinite; 3]);
    }
    Ok(())
}

pub fn views_leave_their_surroundings<C: Context>(context: &C) -> Outcome {
    for (method, n) in each_kernel() {
        let lanes = if n < 10 { 40 } else { 3 };
        let systems = Dense::<f64>::random(8, method, (n, n), lanes);
        let x = solve(context, &systems)?.x;
        // Each lane is a guard column, the matrix, the right-hand side and a guard, after one guard lane.
        let table = |last: &[f64]| {
            let lane = |lane: usize| {
                [&vec![7.0; n], &systems.a[lane * n * n..][..n * n], &last[lane * n..][..n], &vec![7.0; n]].concat()
            };
            vec![7.0; n * (n + 3)].into_iter().chain((0..lanes).flat_map(lane)).collect::<Vec<f64>>()
        };
        let mut all = Matrix::from_vec(context, n, n + 3, lanes + 1, table(&systems.b))?;
        let used = all.lane_range(1..)?;
        assert_eq!(dense::solve(method, used.columns(1..=n)?, &used.column(n + 1)?)?.x().to_vec()?, x);
        let factors = Factors::new(method, used.columns(1..=n)?)?;
        factors.solve_in_place(&mut all.lane_range_mut(1..)?.column_mut(n + 1)?)?;
        assert_eq!(bits(&all.to_vec()?), bits(&table(&x)), "{method:?}, n = {n}");
    }
    Ok(())
}

pub fn empty_batches_are_valid<C: Context>(context: &C) -> Outcome {
    for method in METHODS {
        for (n, a_lanes, b_lanes, lanes) in [(3, 0, 0, 0), (3, 1, 0, 0), (3, 0, 1, 0), (0, 2, 4, 4)] {
            let a = Matrix::<f64, C>::zeros(context, n, n, a_lanes)?;
            let solution = dense::solve(method, &a, &Vector::zeros(context, n, b_lanes)?)?;
            assert_eq!((solution.x().len(), solution.statuses()?), (n, vec![Status::Success; lanes]));
        }
        let det = Factors::new(method, &Matrix::<f64, C>::zeros(context, 0, 0, 2)?)?.log_det()?;
        assert_eq!((det.log.to_vec()?, det.sign.to_vec()?), (vec![0.0; 2], vec![1.0; 2]));
    }
    let (a, no_sides) = (Matrix::from_slice(context, 1, 1, 2, &[2.0, 0.0])?, Matrix::zeros(context, 1, 0, 4)?);
    let statuses = dense::solve(Method::Lu, &a, &no_sides)?.statuses()?;
    assert_eq!(statuses, [Status::Success, Status::Success, Status::Singular, Status::Singular]);
    Ok(())
}

pub fn bad_arguments_are_named<C: Context>(context: &C) -> Outcome {
    let matrix = |rows, cols, lanes| Matrix::<f64, C>::zeros(context, rows, cols, lanes);
    let refusal =
        |method, a: Matrix<f64, C>, b: Matrix<f64, C>| dense::solve(method, &a, &b).map(drop).unwrap_err().to_string();
    assert_eq!(
        refusal(Method::Lu, matrix(3, 2, 1)?, matrix(3, 1, 1)?),
        "LU: the matrix is 3 × 2, but this method needs a square matrix"
    );
    assert_eq!(
        refusal(Method::Qr, matrix(2, 3, 1)?, matrix(2, 1, 1)?),
        "QR: the matrix is 2 × 3, but this method needs at least as many rows as columns"
    );
    assert_eq!(
        refusal(Method::Cholesky, matrix(3, 3, 1)?, matrix(4, 1, 1)?),
        "Cholesky: the length of a right-hand side is 4, but must be 3"
    );
    assert!(refusal(Method::Lu, matrix(2, 2, 2)?, matrix(2, 1, 3)?).contains("cannot broadcast 2 lanes into 3"));

    let mut factors = Factors::empty(context, Method::Qr, 3, 2, 2)?;
    assert!(matches!(factors.refactor(&matrix(3, 3, 2)?), Err(Error::Shape { .. })));
    assert!(matches!(factors.refactor(&matrix(3, 2, 4)?), Err(Error::Broadcast { .. })));
    assert!(matches!(factors.refactor_where(&matrix(3, 2, 2)?, &Buffer::zeros(context, 1)?), Err(Error::Shape { .. })));
    assert!(matches!(factors.solve_in_place(&mut matrix(3, 1, 2)?), Err(Error::Shape { .. })));
    assert!(matches!(factors.log_det(), Err(Error::Shape { .. })));
    let mut altered = DenseShape::new(Method::Lu, 64, 64)?;
    altered.cols = 2;
    assert!(matches!(Factorization::<f64, C>::zeros(context, altered, 1), Err(Error::Invalid { .. })));
    let mut solution = factors.solve(&matrix(3, 1, 2)?)?;
    *solution.x_mut() = matrix(2, 1, 4)?;
    assert!(matches!(factors.solve_into(&matrix(3, 1, 4)?, &mut solution), Err(Error::Shape { .. })));
    Ok(())
}

pub fn operands_of_another_context_are_refused<C: Context>(context: &C, other: &C) -> Outcome {
    let (here, mut there) = (Matrix::<f64, C>::zeros(context, 2, 2, 1)?, Matrix::zeros(other, 2, 2, 1)?);
    let mut factors = Factors::new(Method::Lu, &here)?;
    for result in [
        dense::solve(Method::Lu, &here, &there).map(drop),
        factors.solve(&there).map(drop),
        factors.solve_in_place(&mut there),
        factors.refactor(&there),
        factors.refactor_where(&here, &Buffer::zeros(other, 1)?),
    ] {
        assert!(matches!(result, Err(Error::ContextMismatch { .. })), "{result:?}");
    }
    Ok(())
}
