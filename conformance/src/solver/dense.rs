//! The accuracy and the statuses of dense solves. Cholesky's inputs have NaN above the diagonal.

use la_core::Status::{NotFinite, NotPositiveDefinite, Singular, Success};
use la_core::{Context, Matrix, Result, Scalar, Status, Vector};
use la_solve::dense::{self, Factors, Method};

use super::oracle::{bits, eliminate, largest, product, relative_error, widen};
use super::problems::{Dense, METHODS};
use crate::harness::Outcome;
use crate::support::for_all;

/// Sizes on both sides of each change of kernel.
const SIZES: [usize; 14] = [1, 2, 3, 4, 7, 8, 9, 13, 16, 23, 32, 37, 64, 65];

/// One size for each kind of kernel.
pub(super) const FEW_SIZES: [usize; 5] = [3, 8, 13, 37, 65];

pub(super) struct Solved<T> {
    pub(super) x: Vec<T>,
    pub(super) statuses: Vec<Status>,
    pub(super) pivots: Vec<Option<usize>>,
}

/// Solves in one pass, and checks that stored factors give the same.
pub(super) fn solve<T: Scalar, C: Context>(context: &C, systems: &Dense<T>) -> Result<Solved<T>> {
    let (a, b) = systems.upload(context)?;
    let [fused, staged] = [dense::solve(systems.method, &a, &b)?, Factors::new(systems.method, &a)?.solve(&b)?];
    let solved = Solved { x: fused.x().to_vec()?, statuses: fused.statuses()?, pivots: fused.failed_pivots()? };
    let case = (systems.method, systems.rows, systems.cols);
    assert_eq!((&solved.statuses, &solved.pivots), (&staged.statuses()?, &staged.failed_pivots()?), "{case:?}");
    assert!(bits(&solved.x) == bits(&staged.x().to_vec()?), "{case:?}: stored factors give other bits");
    for (x, status) in solved.x.chunks(systems.cols).zip(&solved.statuses) {
        assert!(x.iter().all(|x| if status.is_success() { x.is_finite() } else { x.is_nan() }), "{case:?}: {status}");
    }
    Ok(solved)
}

fn norm(a: &[f64], rows: usize) -> f64 {
    largest((0..rows).map(|i| a[i..].iter().step_by(rows).map(|x| x.abs()).sum()))
}

/// The normwise backward error of each lane is at most `2 (n + 1) ε`.
fn check_backward_error<T: Scalar, C: Context>(context: &C, systems: &Dense<T>) -> Outcome {
    let (n, solved) = (systems.rows, solve(context, systems)?);
    for (lane, x) in solved.x.chunks(n).enumerate() {
        let (a, b, x) = (systems.matrix(lane), systems.rhs(lane), widen(x));
        let residual = largest(product(&a, n, &x).iter().zip(&b).map(|(ax, b)| ax - b));
        let error = residual / (norm(&a, n) * largest(x) + largest(b)) / T::epsilon().widen();
        assert!(error <= 2.0 * (n + 1) as f64, "{:?}, n = {n}, lane {lane}: {error} ε", systems.method);
    }
    Ok(())
}

fn is_backward_stable<T: Scalar, C: Context>(context: &C, method: Method) -> Outcome {
    SIZES.into_iter().try_for_each(|n| {
        for_all(3, (0..u64::MAX, 1..4 + 400 / n, 0.0..4.0), |(seed, lanes, decades): (u64, usize, f64)| {
            // Rows and columns of graded size make the matrices ill conditioned.
            let mut systems = Dense::<T>::random(seed, method, (n, n), lanes);
            let grade = |index: usize| 10_f64.powf(decades * (index * 7 % n) as f64 / n as f64);
            systems.a.iter_mut().enumerate().for_each(|(at, x)| *x *= T::of(grade(at / n % n)));
            if method != Method::Qr {
                systems.a.iter_mut().enumerate().for_each(|(at, x)| *x *= T::of(grade(at % n)));
            }
            check_backward_error(context, &systems)
        })
    })
}

pub fn lu_is_backward_stable<T: Scalar, C: Context>(context: &C) -> Outcome {
    is_backward_stable::<T, C>(context, Method::Lu)
}

pub fn cholesky_is_backward_stable<T: Scalar, C: Context>(context: &C) -> Outcome {
    is_backward_stable::<T, C>(context, Method::Cholesky)
}

pub fn qr_is_backward_stable<T: Scalar, C: Context>(context: &C) -> Outcome {
    is_backward_stable::<T, C>(context, Method::Qr)
}

fn check_least_squares<T: Scalar, C: Context>(context: &C, (m, n): (usize, usize), lanes: usize) -> Outcome {
    let systems = Dense::<T>::random(1, Method::Qr, (m, n), lanes);
    for (lane, x) in solve(context, &systems)?.x.chunks(n).enumerate() {
        let (a, b, x) = (systems.matrix(lane), systems.rhs(lane), widen(x));
        let residual: Vec<f64> = product(&a, m, &x).iter().zip(&b).map(|(ax, b)| ax - b).collect();
        let gradient = largest(a.chunks(m).map(|column| column.iter().zip(&residual).map(|(a, r)| a * r).sum()));
        let error = gradient / (m as f64 * (norm(&a, m) * largest(x) + largest(b))) / T::epsilon().widen();
        assert!(error <= 2.0 * (n + 1) as f64, "{m} × {n}, lane {lane}: {error} ε");
    }
    Ok(())
}

pub fn least_squares_leaves_an_orthogonal_residual<T: Scalar, C: Context>(context: &C) -> Outcome {
    [(2, 1), (8, 2), (16, 4), (17, 3), (24, 9), (50, 20), (64, 2), (65, 2), (700, 7)]
        .into_iter()
        .try_for_each(|size| check_least_squares::<T, C>(context, size, 35))
}

pub fn matrices_beyond_shared_memory<C: Context>(context: &C) -> Outcome {
    check_least_squares::<f64, C>(context, (30_000, 3), 2)?;
    METHODS
        .into_iter()
        .try_for_each(|method| check_backward_error(context, &Dense::<f64>::random(2, method, (180, 180), 2)))
}

/// `QR`, from the `packed` factors of a square matrix and the `scales` of its reflections.
pub(super) fn qr_product(packed: &[f64], scales: &[f64]) -> Vec<f64> {
    let n = scales.len();
    let column = |j: usize| {
        let mut x: Vec<f64> = (0..n).map(|i| if i <= j { packed[j * n + i] } else { 0.0 }).collect();
        for k in (0..n).rev() {
            let tail = &packed[k * n..][k + 1..n];
            let amount = -scales[k] * (x[k] + tail.iter().zip(&x[k + 1..]).map(|(v, x)| v * x).sum::<f64>());
            x[k] += amount;
            x[k + 1..].iter_mut().zip(tail).for_each(|(x, v)| *x += amount * v);
        }
        x
    };
    (0..n).flat_map(column).collect()
}

pub fn factors_multiply_back_and_give_the_determinant<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, n) in METHODS.into_iter().flat_map(|method| FEW_SIZES.map(|n| (method, n))) {
        let systems = Dense::<T>::random(3, method, (n, n), 5);
        let factors = Factors::new(method, &systems.upload(context)?.0)?;
        let (packed, order) = (widen(&factors.packed().to_vec()?), factors.row_order().to_vec()?);
        let (scales, det) = (widen(&factors.reflector_scales().to_vec()?), factors.log_det()?);
        let (logs, signs) = (widen(&det.log.to_vec()?), widen(&det.sign.to_vec()?));
        for (lane, f) in packed.chunks(n * n).enumerate() {
            let column = |j: usize| {
                let mut x: Vec<f64> = (0..n).map(|i| if i <= j { f[j * n + i] } else { 0.0 }).collect();
                if method == Method::Cholesky {
                    return product(f, n, &(0..n).map(|p| f[p * n + j]).collect::<Vec<_>>());
                }
                for k in (0..n).rev() {
                    let (tail, amount) = (&f[k * n..][k + 1..n], x[k]);
                    x[k + 1..].iter_mut().zip(tail).for_each(|(x, v)| *x += amount * v);
                }
                let mut unordered = x.clone();
                order.iter().skip(lane * n).zip(x).for_each(|(&row, x)| unordered[row as usize] = x);
                unordered
            };
            let (a, tolerance) = (systems.matrix(lane), 8.0 * n as f64 * T::epsilon().widen());
            let found = match method {
                Method::Qr => qr_product(f, &scales[lane * n..][..n]),
                _ => (0..n).flat_map(column).collect(),
            };
            let error = relative_error(&found, &a);
            assert!(error <= tolerance, "{method:?}, n = {n}: the product is off by {error:e}");
            let expected = eliminate(&a, &systems.rhs(lane));
            assert_eq!(signs[lane], expected.sign, "{method:?}, n = {n}");
            assert!((logs[lane] - expected.log_det).abs() <= 100.0 * tolerance, "{method:?}, n = {n}");
        }
    }
    Ok(())
}

fn pairs<T: Scalar>(method: Method, matrices: &[[f64; 4]], b: [f64; 2]) -> Dense<T> {
    let (a, lanes) = (matrices.iter().flatten().map(|&x| T::of(x)).collect(), matrices.len());
    Dense { method, rows: 2, cols: 2, lanes, a, b: b.map(T::of).repeat(lanes) }
}

pub fn one_singular_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    for copies in [1, 11, 400] {
        let matrices = [[2.0, 1.0, 1.0, 3.0], [1.0, 0.0, 1.0, 0.0], [0.0, 1.0, 1.0, 0.0]].repeat(copies);
        let solved = solve(context, &pairs::<T>(Method::Lu, &matrices, [3.0, 4.0]))?;
        assert_eq!(solved.statuses, [Success, Singular, Success].repeat(copies));
        assert_eq!(solved.pivots, [None, Some(1), None].repeat(copies));
        assert!(widen(&solved.x).chunks(6).all(|x| x[..2] == [1.0, 1.0] && x[4..] == [4.0, 3.0]));
    }
    Ok(())
}

pub fn cholesky_names_the_failing_pivot<T: Scalar, C: Context>(context: &C) -> Outcome {
    let matrices = [[4.0, 2.0, 2.0, 10.0], [f64::NAN; 4], [1.0; 4], [-4.0, 0.0, 0.0, 1.0]];
    let factors =
        Factors::new(Method::Cholesky, &pairs::<T>(Method::Cholesky, &matrices, [0.0; 2]).upload(context)?.0)?;
    assert_eq!(factors.statuses()?, [Success, NotPositiveDefinite, NotPositiveDefinite, NotPositiveDefinite]);
    assert_eq!(factors.failed_pivots()?, [None, Some(0), Some(1), Some(0)]);
    let (packed, det) = (widen(&factors.packed().to_vec()?), factors.log_det()?);
    assert_eq!(packed[..4], [2.0, 1.0, 0.0, 3.0]);
    assert!(packed[4..].iter().all(|x| x.is_nan()));
    assert!(det.log.to_vec()?[1..].iter().chain(&det.sign.to_vec()?[1..]).all(|x| x.is_nan()));
    Ok(())
}

pub fn zero_leading_pivots_solve<T: Scalar, C: Context>(context: &C) -> Outcome {
    for n in FEW_SIZES {
        // Lane `s` shifts its vector by `s` places, so all but the first have a zero diagonal.
        let a = Matrix::from_fn(context, n, n, n, |shift, i, j| T::of(f64::from((i + shift) % n == j)))?;
        let b = Vector::from_fn(context, n, 1, |_, i| T::of(i as f64))?;
        let expected: Vec<f64> = (0..n * n).map(|at| ((at % n + n - at / n) % n) as f64).collect();
        assert_eq!(widen(&dense::solve(Method::Lu, &a, &b)?.x().to_vec()?), expected, "n = {n}");
    }
    Ok(())
}

pub fn repeated_rows_and_columns_are_singular<T: Scalar, C: Context>(context: &C) -> Outcome {
    for n in [2, 3, 8, 13, 37] {
        let mut systems = Dense::<T>::random(4, Method::Lu, (n, n), 20);
        systems.a.chunks_mut(n).for_each(|column| column[n - 1] = column[0]);
        assert_eq!(solve(context, &systems)?.statuses, [Singular; 20], "n = {n}");
    }
    for (m, n) in [(8, 2), (17, 3), (50, 20), (700, 7)] {
        let mut systems = Dense::<T>::random(5, Method::Qr, (m, n), 20);
        systems.a.chunks_mut(m * n).for_each(|a| a.copy_within(..m, m * (n - 1)));
        let solved = solve(context, &systems)?;
        assert_eq!((solved.statuses, solved.pivots), (vec![Singular; 20], vec![Some(n - 1); 20]), "{m} × {n}");
    }
    Ok(())
}

pub fn bad_lanes_change_no_other<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, n) in METHODS.into_iter().flat_map(|method| FEW_SIZES.map(|n| (method, n))) {
        let mut systems = Dense::<T>::random(6, method, (n, n), if n < 20 { 70 } else { 12 });
        let healthy = solve(context, &systems)?;
        let (middle, is_cholesky) = (n / 2, method == Method::Cholesky);
        systems.matrix_mut(0)[middle * n..][..n].fill(T::zero());
        systems.matrix_mut(3)[middle * n + n - 1] = T::nan();
        systems.matrix_mut(4)[if is_cholesky { n * n - 1 } else { n * (n - 1) }] = T::infinity();
        systems.b[7 * n + middle] = T::nan();
        let solved = solve(context, &systems)?;

        let mut expected = healthy.statuses.clone();
        [expected[0], expected[3], expected[4]] =
            if is_cholesky { [NotPositiveDefinite; 3] } else { [Singular, NotFinite, NotFinite] };
        expected[7] = NotFinite;
        assert_eq!(solved.statuses, expected, "{method:?}, n = {n}");
        assert_eq!((solved.pivots[0], solved.pivots[7]), (Some(middle), None), "{method:?}, n = {n}");
        for lane in (0..systems.lanes).filter(|&lane| expected[lane].is_success()) {
            assert_eq!(bits(&solved.x[lane * n..][..n]), bits(&healthy.x[lane * n..][..n]), "{method:?}, n = {n}");
        }
    }
    Ok(())
}

pub fn extreme_scales_solve<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (method, n) in METHODS.into_iter().flat_map(|method| FEW_SIZES.map(|n| (method, n))) {
        for power in [0.7, -0.7] {
            let (mut systems, scale) = (Dense::<T>::random(7, method, (n, n), 3), T::max_value().powf(T::of(power)));
            systems.a.iter_mut().chain(&mut systems.b).for_each(|x| *x *= scale);
            check_backward_error(context, &systems)?;
        }
    }
    Ok(())
}

pub fn lane_counts_past_the_launch_grid_limits<C: Context>(context: &C) -> Outcome {
    for (method, lanes) in [Method::Lu, Method::Cholesky]
        .into_iter()
        .flat_map(|method| [65_535, 65_536, 65_537, 524_281].map(|lanes| (method, lanes)))
    {
        let mut systems = pairs::<f64>(method, &vec![[2.0, 1.0, 1.0, 3.0]; lanes], [3.0, 4.0]);
        systems.b.iter_mut().enumerate().for_each(|(at, b)| *b *= (at / 2 + 1) as f64);
        let x = solve(context, &systems)?.x;
        let error = largest(x.iter().enumerate().map(|(at, x)| x / (at / 2 + 1) as f64 - 1.0));
        assert!(error <= if method == Method::Lu { 0.0 } else { 1e-15 }, "{method:?}, {lanes} lanes: {error:e}");
    }
    Ok(())
}
