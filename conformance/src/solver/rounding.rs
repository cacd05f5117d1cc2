//! Pivots that are nothing but rounding error fail, and the scales of rows and columns decide nothing.

use la_core::Status::{BorderNotPositiveDefinite, NotPositiveDefinite, Singular, Success};
use la_core::{Context, Scalar, Status};
use la_solve::arrow::{self, ArrowShape};
use la_solve::dense::Method;
use rand::Rng;
use rand::seq::SliceRandom;

use super::dense::solve;
use super::oracle::{bits, product, relative_error, widen};
use super::problems::{Arrow, Dense, METHODS};
use crate::harness::Outcome;
use crate::support::{rng, uniform};

/// The smallest sizes, and some for each kind of kernel.
const SIZES: [usize; 9] = [2, 3, 4, 8, 13, 23, 37, 65, 100];

fn shapes() -> impl Iterator<Item = (Method, usize, usize)> {
    let square = METHODS.into_iter().flat_map(|method| SIZES.map(|n| (method, n, n)));
    square.chain([(16, 4), (50, 20), (700, 7)].map(|(rows, cols)| (Method::Qr, rows, cols)))
}

fn failure_of(method: Method) -> Status {
    if method == Method::Cholesky { NotPositiveDefinite } else { Singular }
}

fn integers(rng: &mut impl Rng, count: usize, largest: i32) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.random_range(-largest..=largest))).collect()
}

fn transposed(a: &[f64], rows: usize) -> Vec<f64> {
    (0..rows).flat_map(|i| a[i..].iter().step_by(rows).copied()).collect()
}

/// `left · right`, where `left` has `rows` rows.
fn multiplied(left: &[f64], rows: usize, right: &[f64]) -> Vec<f64> {
    right.chunks(left.len() / rows).flat_map(|column| product(left, rows, column)).collect()
}

/// `aᵀ a`.
fn gram(a: &[f64], rows: usize) -> Vec<f64> {
    multiplied(&transposed(a, rows), a.len() / rows, a)
}

fn shuffled_columns(rng: &mut impl Rng, a: &[f64], rows: usize) -> Vec<f64> {
    let mut columns: Vec<_> = a.chunks(rows).collect();
    columns.shuffle(rng);
    columns.concat()
}

/// A well conditioned matrix of small integers. Many entries are zero, so many of its minors are singular.
pub(super) fn regular(rng: &mut impl Rng, rows: usize, cols: usize) -> Vec<f64> {
    let mut a = integers(rng, rows * cols, 2);
    (0..cols).for_each(|j| a[j * rows + j] = (3.0 + 4.0 * (cols as f64).sqrt()).round());
    shuffled_columns(rng, &a, rows)
}

/// Matrices whose columns are dependent, one of each kind.
fn deficient(rng: &mut impl Rng, rows: usize, cols: usize) -> Vec<Vec<f64>> {
    let rank = cols - 1;
    let mut matrices = vec![
        multiplied(&integers(rng, rows * rank, 9), rows, &integers(rng, rank * cols, 9)),
        multiplied(&uniform(rng, rows * rank), rows, &uniform(rng, rank * cols)),
    ];
    // One column is a sum of others. Where there are many zeros, the error reaches the pivot through
    // earlier steps, and nothing cancels in the pivot itself.
    for share_of_zeros in [0.0, 0.6] {
        let mut a = regular(rng, rows, rank);
        a.iter_mut().filter(|x| x.abs() <= 2.0 && rng.random_bool(share_of_zeros)).for_each(|x| *x = 0.0);
        a.extend((0..rows).map(|i| 3.0 * a[i] + a[rank / 2 * rows + i]).collect::<Vec<_>>());
        matrices.push(shuffled_columns(rng, &a, rows));
    }
    // The generator of a chain that drifts one way. Its null vector falls geometrically, so that in
    // a long chain no pivot is small.
    let mut chain = vec![0.0; rows * cols];
    for j in 0..rank {
        let (up, down) = (rng.random_range(1.0..2.0), rng.random_range(3.0..6.0));
        for (column, rate) in [(j, -up), (j + 1, down)] {
            chain[column * rows + j] += rate;
            chain[column * rows + j + 1] -= rate;
        }
    }
    matrices.push(chain);
    if rows == cols {
        matrices.extend(matrices.iter().map(|a| transposed(a, rows)).collect::<Vec<_>>());
    }
    matrices
}

/// The scale of each row and column of a matrix.
struct Scales {
    rows: Vec<f64>,
    cols: Vec<f64>,
}

impl Scales {
    /// Choice 0 scales nothing, and choices 1 to 3 scale the columns, the rows, and both, by up to
    /// 1e±100, or 1e±15 in `f32`. Cholesky stays symmetric.
    fn random<T: Scalar>(rng: &mut impl Rng, method: Method, rows: usize, cols: usize, choice: usize) -> Self {
        let decades = if size_of::<T>() == 8 { 100.0 } else { 15.0 };
        let mut draw = |count: usize, varies: bool| -> Vec<f64> {
            (0..count).map(|_| if varies { 10_f64.powf(rng.random_range(-decades..decades)) } else { 1.0 }).collect()
        };
        let cols = draw(cols, choice % 2 == 1);
        let rows = if method == Method::Cholesky { cols.clone() } else { draw(rows, choice % 4 > 1) };
        Self { rows, cols }
    }

    fn applied<T: Scalar>(&self, a: &[f64]) -> Vec<T> {
        let rows = self.rows.len();
        a.iter().enumerate().map(|(at, x)| T::of(x * self.rows[at % rows] * self.cols[at / rows])).collect()
    }
}

fn with_ones<T: Scalar>(method: Method, n: usize, matrices: &[f64]) -> Dense<T> {
    let (a, lanes) = (matrices.iter().map(|&x| T::of(x)).collect(), matrices.len() / (n * n));
    Dense { method, rows: n, cols: n, lanes, a, b: vec![T::one(); n * lanes] }
}

pub fn a_last_pivot_of_rounding_error_is_singular<T: Scalar, C: Context>(context: &C) -> Outcome {
    let pair =
        [[5.0, 1.0, 1.0, 1.0, 5.0, 1.0, 1.0, 1.0, 5.0], [3.0, 5.0, 7.0, 7.0, 2.0, 9.0, 10.0, 7.0, 16.0]].concat();
    for (method, copies) in [(Method::Lu, 1), (Method::Qr, 1), (Method::Lu, 5000)] {
        let solved = solve(context, &with_ones::<T>(method, 3, &pair.repeat(copies)))?;
        assert_eq!(solved.statuses, [Success, Singular].repeat(copies));
        assert_eq!(solved.pivots, [None, Some(2)].repeat(copies));
        assert!(relative_error(&widen(&solved.x[..3]), &[1.0 / 7.0; 3]) <= 8.0 * T::epsilon().widen());
    }
    Ok(())
}

pub fn singular_matrices_fail_alone_at_any_scale<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(1);
    for (method, rows, cols) in shapes() {
        let mut matrices = Vec::new();
        for choice in 0..if cols < 30 { 8 } else { 2 } {
            for a in deficient(&mut rng, rows, cols) {
                let a = if method == Method::Cholesky { gram(&a, rows) } else { a };
                matrices.push(Scales::random::<T>(&mut rng, method, rows, cols, 3 * choice).applied::<T>(&a));
            }
        }
        // Every third lane stays regular.
        let mut systems = Dense::<T>::random(2, method, (rows, cols), matrices.len() * 3 / 2);
        let (healthy, spoilt) = (solve(context, &systems)?, (0..systems.lanes).filter(|lane| lane % 3 != 2));
        spoilt.zip(&matrices).for_each(|(lane, a)| systems.matrix_mut(lane).copy_from_slice(a));
        let solved = solve(context, &systems)?;
        for lane in 0..systems.lanes {
            let expected = if lane % 3 == 2 { Success } else { failure_of(method) };
            assert_eq!(solved.statuses[lane], expected, "{method:?}, {rows} × {cols}, lane {lane}");
            let own = lane * cols..(lane + 1) * cols;
            assert!(expected != Success || bits(&solved.x[own.clone()]) == bits(&healthy.x[own]));
        }
    }
    Ok(())
}

/// All but the diagonal entries are equal, so their rounding errors add up rather than cancel.
pub fn laplacians_of_complete_graphs_are_singular<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(7);
    for (method, n) in METHODS.into_iter().flat_map(|method| [8, 37, 119].map(|n| (method, n))) {
        let laplacian =
            |weight: f64| (0..n * n).map(move |at| if at % (n + 1) == 0 { (n - 1) as f64 * weight } else { -weight });
        let matrices: Vec<f64> = (0..6).map(|_| rng.random_range(0.1..1.0)).chain([1.0]).flat_map(laplacian).collect();
        let solved = solve(context, &with_ones::<T>(method, n, &matrices))?;
        assert_eq!(solved.statuses, [failure_of(method); 7], "{method:?}, n = {n}");
    }
    Ok(())
}

pub fn the_first_dependent_column_is_named<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(3);
    for (method, rows, cols) in shapes() {
        let (rank, mut systems) = (cols / 2, Dense::<T>::random(4, method, (rows, cols), 5));
        for lane in 0..systems.lanes {
            let mut a = regular(&mut rng, rows, rank);
            a.extend(multiplied(&a, rows, &uniform(&mut rng, rank * (cols - rank))));
            let a = if method == Method::Cholesky { gram(&a, rows) } else { a };
            systems.matrix_mut(lane).iter_mut().zip(a).for_each(|(entry, x)| *entry = T::of(x));
        }
        assert_eq!(solve(context, &systems)?.pivots, [Some(rank); 5], "{method:?}, {rows} × {cols}");
    }
    Ok(())
}

pub fn regular_matrices_solve_at_any_scale<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(5);
    for (method, rows, cols) in shapes() {
        let lanes = 4 + 1000 / (rows + cols);
        let (mut systems, mut scales) = (Dense::<T> { method, rows, cols, lanes, a: vec![], b: vec![] }, Vec::new());
        for lane in 0..lanes {
            // At order 2, scaling both rows and columns can leave a well scaled matrix, whose solution has entries
            // of very different sizes. QR finds that only to within the rounding of the larger.
            let choice = if (method, cols) == (Method::Qr, 2) { lane % 3 } else { lane };
            let (a, own) = (regular(&mut rng, rows, cols), Scales::random::<T>(&mut rng, method, rows, cols, choice));
            let a = if method == Method::Cholesky { gram(&a, rows) } else { a };
            systems.a.extend(own.applied::<T>(&a));
            let b = product(&a, rows, &vec![1.0; cols]);
            systems.b.extend(b.iter().zip(&own.rows).map(|(b, scale)| T::of(b * scale)));
            scales.push(own.cols);
        }
        let solved = solve(context, &systems)?;
        for (lane, (x, scales)) in solved.x.chunks(cols).zip(scales).enumerate() {
            let case = format!("{method:?}, {rows} × {cols}, lane {lane}");
            assert_eq!(solved.statuses[lane], Success, "{case}");
            let unscaled: Vec<f64> = x.iter().zip(scales).map(|(x, scale)| x.widen() * scale).collect();
            let error = relative_error(&unscaled, &vec![1.0; cols]);
            assert!(error <= 4.0 * T::epsilon().widen().sqrt(), "{case}: off by {error:e}");
        }
    }
    Ok(())
}

pub fn hilbert_matrices_solve_while_digits_remain<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (solvable, hopeless) = if size_of::<T>() == 8 { ([8, 9, 10], 16) } else { ([2, 3, 4], 9) };
    for (method, n) in
        METHODS.into_iter().flat_map(|method| solvable.into_iter().chain([hopeless]).map(move |n| (method, n)))
    {
        let a: Vec<f64> = (0..n * n).map(|at| 1.0 / (at % n + at / n + 1) as f64).collect();
        let b = product(&a, n, &vec![1.0; n]).into_iter().map(T::of).collect();
        let solved = solve(context, &Dense { b, ..with_ones::<T>(method, n, &a) })?;
        assert_eq!(solved.statuses, [if n == hopeless { failure_of(method) } else { Success }], "{method:?}, n = {n}");
        assert!(n == hopeless || relative_error(&widen(&solved.x), &vec![1.0; n]) <= 1e-2, "{method:?}, n = {n}");
    }
    Ok(())
}

/// The Gauss-Newton system of observations that each depend on one row's unknowns and on the border's.
/// Each of `jacobians` holds one row's observations, with its own `d` columns first.
fn normal_equations<T: Scalar>(
    rng: &mut impl Rng,
    shape: ArrowShape,
    jacobians: &[Vec<f64>],
    is_scaled: bool,
) -> Arrow<T> {
    let (ArrowShape { rows, d, k }, width) = (shape, shape.d + shape.k);
    let mut system = Arrow { ridges: [T::zero(); 2], ..Arrow::<T>::random(rng, (rows, d, k)) };
    let scales = Scales::random::<T>(rng, Method::Cholesky, width, width, usize::from(is_scaled));
    let mut border = vec![0.0; k * k];
    for (row, jacobian) in jacobians.iter().enumerate() {
        for (at, value) in scales.applied::<f64>(&gram(jacobian, jacobian.len() / width)).into_iter().enumerate() {
            match (at % width, at / width) {
                (i, j) if i < d && j < d => system.blocks[(row * d + j) * d + i] = T::of(value),
                (i, j) if j < d => system.couplings[(row * d + j) * k + i - d] = T::of(value),
                (i, j) if i >= d => border[(j - d) * k + i - d] += value,
                _ => {}
            }
        }
    }
    system.border = border.into_iter().map(T::of).collect();
    system
}

pub fn semidefinite_arrow_systems_fail_at_any_scale<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut rng = rng(6);
    for (rows, d, k) in [(9, 1, 1), (40, 2, 3), (3000, 2, 2), (33, 3, 9), (20, 4, 32), (9, 5, 3), (3, 18, 40)] {
        let (shape, width, bad_row) = (ArrowShape { rows, d, k }, d + k, rows * 2 / 3);
        let observations = width + 2;
        let (mut systems, mut expected) = (Vec::new(), Vec::new());
        for round in 0..if rows * k < 100 { 12 } else { 4 } {
            let is_scaled = round % 2 == 1;
            let sound: Vec<_> = (0..rows).map(|_| regular(&mut rng, observations, width)).collect();
            systems.push(normal_equations::<T>(&mut rng, shape, &sound, is_scaled));
            expected.push((Success, None));

            // The last column of one row's own depends on those before it.
            if d > 1 {
                let (mut jacobians, last) = (sound.clone(), (d - 1) * observations);
                let dependent = product(&sound[bad_row], observations, &uniform(&mut rng, d - 1));
                jacobians[bad_row][last..][..observations].copy_from_slice(&dependent);
                systems.push(normal_equations(&mut rng, shape, &jacobians, is_scaled));
                expected.push((NotPositiveDefinite, Some(bad_row)));
            }

            // The rows and the rest of the border can undo any change in the border's last unknown.
            // In some rounds the blocks are then made ill conditioned, which magnifies their errors.
            let (mut jacobians, weights) = (sound, uniform(&mut rng, width - 1));
            for jacobian in &mut jacobians {
                let dependent = product(jacobian, observations, &weights);
                jacobian[(width - 1) * observations..].copy_from_slice(&dependent);
                if d > 1 && round % 4 > 1 {
                    let nearness = if size_of::<T>() == 8 { 1e-3 } else { 0.05 };
                    for i in 0..observations {
                        jacobian[observations + i] = jacobian[i] + nearness * jacobian[observations + i];
                    }
                }
            }
            systems.push(normal_equations(&mut rng, shape, &jacobians, is_scaled));
            expected.push((BorderNotPositiveDefinite, None));
        }
        let solutions = arrow::solve(context, &Arrow::borrowed(&systems))?;
        let found: Vec<_> = solutions.iter().map(|solution| (solution.status, solution.failed_row)).collect();
        assert_eq!(found, expected, "{shape:?}");
    }
    Ok(())
}
