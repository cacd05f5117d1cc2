//! QR of matrices whose rows differ widely in size, against closed forms.

use la_core::Status::{NotFinite, Singular, Success};
use la_core::{Buffer, Context, Matrix, Scalar, Vector};
use la_solve::dense::{self, Factors, Method, RowMajor};
use rand::Rng;
use rand::seq::SliceRandom;

use super::dense::{FEW_SIZES, qr_product, solve};
use super::oracle::{bits, eliminate, product, relative_error, widen};
use super::problems::Dense;
use super::rounding::regular;
use crate::harness::Outcome;
use crate::support::{rng, uniform};

/// A weight that leaves nothing of 1 when added to it.
fn heavy<T: Scalar>() -> f64 {
    256.0 / T::epsilon().widen()
}

/// Powers of two, which scale exactly, up to [`heavy`] and down to its reciprocal.
fn weights<T: Scalar>(rng: &mut impl Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| (heavy::<T>().log2() * rng.random_range(-1.0..1.0)).round().exp2()).collect()
}

fn no_systems<T>(rows: usize, cols: usize) -> Dense<T> {
    Dense { method: Method::Qr, rows, cols, lanes: 0, a: Vec::new(), b: Vec::new() }
}

/// Adds the lane `a x = b`, with each row multiplied by its weight.
fn push<T: Scalar>(systems: &mut Dense<T>, a: &[f64], b: &[f64], weights: &[f64]) {
    systems.a.extend(a.iter().zip(weights.iter().cycle()).map(|(entry, weight)| T::of(entry * weight)));
    systems.b.extend(b.iter().zip(weights).map(|(entry, weight)| T::of(entry * weight)));
    systems.lanes += 1;
}

/// Checks that every lane solves to its part of `expected`.
fn check_solutions<T: Scalar, C: Context>(context: &C, systems: &Dense<T>, expected: &[f64]) -> Outcome {
    let (solved, Dense { rows, cols, .. }) = (solve(context, systems)?, systems);
    assert_eq!(solved.statuses, vec![Success; systems.lanes], "{rows} × {cols}");
    for (lane, (x, expected)) in solved.x.chunks(*cols).zip(expected.chunks(*cols)).enumerate() {
        let error = relative_error(&widen(x), expected);
        assert!(error <= 16.0 * T::epsilon().widen().sqrt(), "{rows} × {cols}, lane {lane}: off by {error:e}");
    }
    Ok(())
}

/// Regular systems of order `n`. The rows of the odd lanes are scaled, and lane 1 has a heavy last row.
fn mixed<T: Scalar>(seed: u64, n: usize, lanes: usize) -> Dense<T> {
    let (mut rng, mut systems) = (rng(seed), no_systems(n, n));
    for lane in 0..lanes {
        let weights = match lane {
            1 => (0..n).map(|row| if row == n - 1 { heavy::<T>() } else { 1.0 }).collect(),
            _ if lane % 2 == 1 => weights::<T>(&mut rng, n),
            _ => vec![1.0; n],
        };
        push(&mut systems, &regular(&mut rng, n, n), &uniform(&mut rng, n), &weights);
    }
    systems
}

pub fn a_heavy_row_does_not_swamp_a_light_one<T: Scalar, C: Context>(context: &C) -> Outcome {
    // In the last two, `R` is well conditioned once its columns are scaled, and shows nothing amiss.
    let matrices = [[2.0, 1.0, 1.0, 3.0], [1.0, 1.0, 1.0, 0.0], [0.0, 1.0, 1.0, 0.0]];
    let mut systems = no_systems::<T>(2, 2);
    for a in matrices {
        for weights in [[heavy::<T>(), 1.0], [1.0, heavy::<T>()]] {
            push(&mut systems, &a, &product(&a, 2, &[1.0, 2.0]), &weights);
        }
    }
    check_solutions(context, &systems, &[1.0, 2.0].repeat(systems.lanes))
}

/// Powell and Reid's example, which needs exchanges of rows.
pub fn heavy_rows_act_as_constraints<T: Scalar, C: Context>(context: &C) -> Outcome {
    let a = [[0.0, 1.0, 1.0, 0.0], [2.0, 1.0, 0.0, 1.0], [1.0, 0.0, 1.0, 1.0]].concat();
    let mut systems = no_systems::<T>(4, 3);
    push(&mut systems, &a, &[1.0, 3.0, 3.0, 5.0], &[1.0, heavy::<T>(), heavy::<T>(), 1.0]);
    // The heavy rows make `x = (3 - t, t, t)`, and `(3t - 1)² + (2t - 5)²` is least at `t = 1`.
    check_solutions(context, &systems, &[2.0, 1.0, 1.0])
}

/// Each row of a regular matrix is observed several times. The solution then fits the weighted mean of each
/// row's observations exactly, and the heavy rows depend on each other and disagree.
pub fn repeated_observations_give_their_weighted_means<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(1);
    for (rows, cols) in [(4, 2), (16, 4), (48, 12), (700, 7)] {
        let (mut systems, mut expected) = (no_systems::<T>(rows, cols), Vec::new());
        for _ in 0..6 {
            let distinct = regular(&mut rng, cols, cols);
            let levels: Vec<f64> = (0..cols).map(|_| heavy::<T>().powi(rng.random_range(-1..=1))).collect();
            let mut observed: Vec<usize> = (0..rows).map(|row| row % cols).collect();
            observed.shuffle(&mut rng);
            let weights: Vec<f64> = observed.iter().map(|&i| levels[i] * f64::from(rng.random_range(1..4))).collect();
            let b: Vec<f64> = observed.iter().map(|_| f64::from(rng.random_range(1..10))).collect();
            let mean = |i: usize| {
                let own = (0..rows).filter(|&row| observed[row] == i);
                let total: f64 = own.clone().map(|row| weights[row].powi(2)).sum();
                own.map(|row| weights[row].powi(2) * b[row]).sum::<f64>() / total
            };
            expected.extend(eliminate(&distinct, &(0..cols).map(mean).collect::<Vec<_>>()).x);
            let a: Vec<f64> = distinct.chunks(cols).flat_map(|column| observed.iter().map(|&i| column[i])).collect();
            push(&mut systems, &a, &b, &weights);
        }
        check_solutions(context, &systems, &expected)?;
    }
    Ok(())
}

/// Pivoted factors get a second try at these, and their rounding must not build up over the rows.
pub fn long_dependent_columns_stay_singular<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (mut rng, rows) = (rng(7), 20_000);
    let mut systems = no_systems::<T>(rows, 2);
    for multiple in [3.0, 0.7, -1.3] {
        let column: Vec<f64> = uniform(&mut rng, rows);
        let a: Vec<f64> = column.iter().copied().chain(column.iter().map(|x| multiple * x)).collect();
        push(&mut systems, &a, &column, &vec![1.0; rows]);
    }
    assert_eq!(solve(context, &systems)?.statuses, [Singular; 3]);
    Ok(())
}

/// Balancing cannot find the units of these columns, since it takes the small entries for small units.
pub fn bidiagonal_matrices_solve_at_any_scale<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(2);
    for (n, offset) in [13, 37, 65].into_iter().flat_map(|n| [(n, 1), (n, n)]) {
        let units: Vec<f64> = weights::<T>(&mut rng, n);
        let entry = |at: usize| f64::from(at.is_multiple_of(n + 1)) + f64::from(at % (n + 1) == offset) / 8.0;
        let a: Vec<f64> = (0..n * n).map(entry).collect();
        let scaled: Vec<f64> = a.iter().enumerate().map(|(at, entry)| entry * units[at / n]).collect();
        let mut systems = no_systems::<T>(n, n);
        push(&mut systems, &scaled, &product(&a, n, &vec![1.0; n]), &weights::<T>(&mut rng, n));
        let x: Vec<f64> = solve(context, &systems)?.x.iter().zip(&units).map(|(x, unit)| x.widen() * unit).collect();
        let error = relative_error(&x, &vec![1.0; n]);
        assert!(error <= 8.0 * T::epsilon().widen(), "n = {n}: off by {error:e}");
    }
    Ok(())
}

pub fn factors_still_multiply_back_and_give_the_determinant<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(3);
    for n in FEW_SIZES {
        let (mut systems, mut expected) = (no_systems::<T>(n, n), Vec::new());
        for _ in 0..6 {
            let (a, weights) = (regular(&mut rng, n, n), weights::<T>(&mut rng, n));
            let unscaled = eliminate(&a, &weights);
            expected.push((unscaled.log_det + weights.iter().map(|weight| weight.ln()).sum::<f64>(), unscaled.sign));
            push(&mut systems, &a, &weights, &weights);
        }
        let factors = Factors::new(Method::Qr, &systems.upload(context)?.0)?;
        assert!(factors.row_order().is_empty());
        let (packed, scales) = (widen(&factors.packed().to_vec()?), widen(&factors.reflector_scales().to_vec()?));
        let det = factors.log_det()?;
        let (logs, signs) = (widen(&det.log.to_vec()?), widen(&det.sign.to_vec()?));
        for (lane, (log, sign)) in expected.into_iter().enumerate() {
            let found = qr_product(&packed[lane * n * n..][..n * n], &scales[lane * n..][..n]);
            let error = relative_error(&found, &systems.matrix(lane));
            assert!(error <= 8.0 * n as f64 * T::epsilon().widen(), "n = {n}: the product is off by {error:e}");
            assert_eq!(signs[lane], sign, "n = {n}, lane {lane}");
            assert!((logs[lane] - log).abs() <= 16.0 * T::epsilon().widen().sqrt(), "n = {n}, lane {lane}");
        }
    }
    Ok(())
}

pub fn every_way_to_solve_gives_the_same_bits<T: Scalar, C: Context>(context: &C) -> Outcome {
    for n in FEW_SIZES {
        let systems = mixed::<T>(4, n, if n < 10 { 37 } else { 3 });
        let (lanes, (a, b)) = (systems.lanes, systems.upload(context)?);
        let (expected, factors) = (bits(&solve(context, &systems)?.x), Factors::new(Method::Qr, &a)?);
        let by_row = |lane: usize, at: usize| systems.a[(lane * n + at % n) * n + at / n];
        let entries = Vector::from_fn(context, n * n, lanes, by_row)?;
        let row_major = dense::solve(Method::Qr, &RowMajor::new(n, n, entries)?, &b)?;
        assert_eq!(bits(&row_major.x().to_vec()?), expected, "n = {n}");

        // Each matrix serves two lanes of two right-hand sides, in place.
        let mut sides = Matrix::from_fn(context, n, 2, 2 * lanes, |lane, i, _| systems.b[lane / 2 * n + i])?;
        factors.solve_in_place(&mut sides)?;
        assert_eq!(bits(&sides.to_vec()?), expected.chunks(n).flat_map(|x| x.repeat(4)).collect::<Vec<_>>());

        let spoilt = Matrix::from_fn(context, n, 2, 1, |_, i, side| if i + side == 0 { T::nan() } else { T::one() })?;
        let solution = factors.solve(&spoilt)?;
        assert_eq!(solution.statuses()?, vec![NotFinite; lanes], "n = {n}");
        assert!(solution.x().to_vec()?.iter().all(|x| x.is_nan()), "n = {n}");
    }
    Ok(())
}

pub fn refactoring_replaces_only_the_chosen_lanes<T: Scalar, C: Context>(context: &C) -> Outcome {
    for n in FEW_SIZES {
        let (old, mut new) = (mixed::<T>(5, n, 8), mixed::<T>(6, n, 8));
        // Now the even lanes have the scaled rows.
        new.a.rotate_left(n * n);
        new.matrix_mut(1)[..n].fill(T::zero());
        let (refactored, solved) = ([1, 1, 0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 0, 1, 0, 0]);
        let (mut factors, (a, mut b)) = (Factors::new(Method::Qr, &old.upload(context)?.0)?, new.upload(context)?);
        factors.refactor_where(&a, &Buffer::from_slice(context, &refactored)?)?;
        assert_eq!(factors.statuses()?[..3], [Success, Singular, Success], "n = {n}");
        factors.solve_in_place_where(&mut b, &Buffer::from_slice(context, &solved)?)?;

        let (with_new, with_old) = (solve(context, &new)?.x, solve(context, &Dense { b: new.b.clone(), ..old })?.x);
        for (lane, x) in b.to_vec()?.chunks(n).enumerate() {
            let expected = match (solved[lane], refactored[lane]) {
                (0, _) => &new.b,
                (_, 0) => &with_old,
                _ => &with_new,
            };
            assert_eq!(bits(x), bits(&expected[lane * n..][..n]), "n = {n}, lane {lane}");
        }
    }
    Ok(())
}
