//! Arrow systems. Every input has NaN above its diagonals, which must never be read.

use la_core::{Buffer, Context, Error, Scalar, Status};
use la_solve::arrow::{self, ArrowBatch, ArrowShape, ArrowSolution, ArrowSystem};
use proptest::collection::vec;

use super::oracle::{bits, eliminate, largest, relative_error, widen};
use super::problems::Arrow;
use crate::harness::Outcome;
use crate::support::for_all;

fn tolerance<T: Scalar>() -> f64 {
    if size_of::<T>() == 8 { 1e-12 } else { 2e-5 }
}

fn step<T: Scalar>(solution: ArrowSolution<'_, T>) -> Vec<f64> {
    widen(&[solution.row_steps, solution.border_step].concat())
}

fn all_bits<T: Scalar>(solution: ArrowSolution<'_, T>) -> Vec<u64> {
    bits(&[solution.row_steps, solution.border_step, solution.border_factor, &[solution.log_det]].concat())
}

fn assert_matches_dense<T: Scalar>(system: &Arrow<T>, solution: ArrowSolution<'_, T>) {
    let (rhs, shape @ ArrowShape { k, .. }) = (system.rhs(), system.shape);
    let n = rhs.len();
    let mut matrix = vec![0.0; n * n];
    system.for_each_entry(|i, j, value| matrix[j * n + i] = value);
    let expected = eliminate(&matrix, &rhs);
    assert_eq!((solution.status, solution.failed_row), (Status::Success, None), "{shape:?}");
    let error = relative_error(&step(solution), &expected.x);
    assert!(error <= tolerance::<T>(), "{shape:?}: the step is off by {error:e}");
    let error = relative_error(&[solution.log_det.widen()], &[expected.log_det]);
    assert!(error <= tolerance::<T>(), "{shape:?}: the log-determinant is off by {error:e}");

    // With no row gradients the border's step solves the Schur complement alone.
    let (factor, border_rhs) = (widen(solution.border_factor), &rhs[n - k..]);
    let x = eliminate(&matrix, &[&vec![0.0; n - k], border_rhs].concat()).x.split_off(n - k);
    let half: Vec<f64> = (0..k).map(|j| (0..k).map(|i| factor[j * k + i] * x[i]).sum()).collect();
    let error = relative_error(&super::oracle::product(&factor, k, &half), border_rhs);
    assert!(error <= tolerance::<T>(), "{shape:?}: the border's factor is off by {error:e}");
}

fn assert_small_residual<T: Scalar>(system: &Arrow<T>, solution: ArrowSolution<'_, T>) {
    let (x, mut residual) = (step(solution), system.rhs());
    system.for_each_entry(|i, j, value| residual[i] -= value * x[j]);
    let error = largest(residual);
    assert_eq!(solution.status, Status::Success);
    assert!(error <= tolerance::<T>(), "{:?}: the residual is {error:e}", system.shape);
}

fn match_dense<T: Scalar, C: Context>(context: &C, systems: &[Arrow<T>]) -> Outcome {
    let solutions = arrow::solve(context, &Arrow::borrowed(systems))?;
    assert_eq!(solutions.len(), systems.len());
    systems.iter().zip(solutions.iter()).for_each(|(system, solution)| assert_matches_dense(system, solution));
    Ok(())
}

pub fn ragged_batches_match_a_dense_solve<T: Scalar, C: Context>(context: &C) -> Outcome {
    let shapes = vec((0..40_usize, 0..7_usize, 0..36_usize), 0..7);
    for_all(12, (shapes, 0..u64::MAX), |(shapes, seed)| match_dense(context, &Arrow::<T>::several(seed, shapes)))
}

pub fn every_tuned_shape_matches_a_dense_solve<T: Scalar, C: Context>(context: &C) -> Outcome {
    let shapes = (1..=4).flat_map(|d| [1, 7, 8, 9, 16, 17, 24, 31, 32].map(|k| (26 + d + k % 7, d, k)));
    match_dense(context, &Arrow::<T>::several(1, shapes.chain([(257, 1, 3)])))
}

pub fn large_blocks_and_borders_match_a_dense_solve<T: Scalar, C: Context>(context: &C) -> Outcome {
    match_dense(context, &Arrow::<T>::several(2, [(9, 5, 3), (20, 2, 33), (17, 9, 0), (3, 40, 11), (4, 3, 260)]))
}

pub fn systems_may_lack_rows_or_a_border<T: Scalar, C: Context>(context: &C) -> Outcome {
    match_dense::<T, C>(context, &[])?;
    match_dense(context, &Arrow::<T>::several(3, [(0, 0, 0)]))?;
    match_dense(context, &Arrow::<T>::several(4, [(0, 2, 5), (7, 3, 0), (0, 0, 0), (5, 0, 2), (0, 1 << 40, 40)]))
}

pub fn long_systems_leave_a_small_residual<T: Scalar, C: Context>(context: &C) -> Outcome {
    let systems = Arrow::<T>::several(5, [(20_001, 2, 9), (3, 2, 9), (4096, 3, 2), (2049, 1, 32), (17_000, 5, 2)]);
    let solutions = arrow::solve(context, &Arrow::borrowed(&systems))?;
    systems.iter().zip(solutions.iter()).for_each(|(system, solution)| assert_small_residual(system, solution));
    Ok(())
}

pub fn seventy_thousand_systems<C: Context>(context: &C) -> Outcome {
    match_dense(context, &Arrow::<f64>::several(6, (0..70_000).map(|index| (index % 4, 1 + index % 2, index % 3))))
}

pub fn a_million_rows<C: Context>(context: &C) -> Outcome {
    let system = &Arrow::<f64>::several(7, [(1_000_000, 2, 3)])[0];
    let solutions = arrow::solve(context, &[system.system()])?;
    let solution = solutions.get(0).ok_or("no solution")?;
    assert_small_residual(system, solution);

    let ridge = system.ridges[0];
    let logs: Vec<f64> =
        system.blocks.chunks(4).map(|a| ((a[0] + ridge) * (a[3] + ridge) - a[1] * a[1]).ln()).collect();
    let rows: f64 = logs.chunks(1000).map(|logs| logs.iter().sum::<f64>()).sum();
    let border: f64 = solution.border_factor.iter().step_by(4).map(|root| 2.0 * root.ln()).sum();
    assert!(relative_error(&[solution.log_det], &[rows + border]) <= 1e-12);
    Ok(())
}

fn assert_failed<T: Scalar>(solution: ArrowSolution<'_, T>, status: Status, row: Option<usize>) {
    assert_eq!((solution.status, solution.failed_row), (status, row));
    assert!(all_bits(solution).into_iter().all(|bits| f64::from_bits(bits).is_nan()), "{status} left a number");
}

pub fn an_indefinite_system_fails_alone_until_its_ridge_is_raised<T: Scalar, C: Context>(context: &C) -> Outcome {
    let mut systems = Arrow::<T>::several(8, [(30, 2, 5), (50, 2, 5), (9, 3, 12)]);
    let healthy = arrow::solve(context, &Arrow::borrowed(&systems))?;
    for row in [41, 17] {
        systems[1].blocks[row * 4 + 3] = T::of(-3.0);
    }
    let mut batch = ArrowBatch::from_systems(context, &Arrow::borrowed(&systems))?;
    batch.solve()?;
    let solutions = batch.read()?;
    assert_failed(solutions.get(1).ok_or("no solution")?, Status::NotPositiveDefinite, Some(17));
    assert_eq!([solutions.get(0), solutions.get(2)], [healthy.get(0), healthy.get(2)]);

    systems[1].ridges = [T::of(5.0), T::zero()];
    batch.set_ridges(1, T::of(5.0), T::zero())?;
    batch.solve()?;
    systems.iter().zip(batch.read()?.iter()).for_each(|(system, solution)| assert_matches_dense(system, solution));
    Ok(())
}

pub fn each_fault_gets_its_status<T: Scalar, C: Context>(context: &C) -> Outcome {
    use Status::{BorderNotPositiveDefinite, NotFinite, NotPositiveDefinite};

    for shape @ (rows, d, k) in [(40, 2, 3), (17_000, 1, 2), (300, 5, 2), (3, 18, 40)] {
        let (healthy, row) = (Arrow::<T>::several(9, [shape]).remove(0), rows - 2);
        let mut systems = vec![healthy; 10];
        systems[1].blocks[row * d * d] = T::nan();
        systems[1].blocks[(row + 1) * d * d] = T::nan();
        systems[2].blocks[(row + 1) * d * d - 1] = T::infinity();
        systems[3].blocks[row * d * d] = -systems[3].ridges[0];
        systems[4].ridges[0] = T::nan();
        systems[5].border[k * k - 1] = T::of(-1.0);
        systems[6].couplings[row * d * k] = T::nan();
        systems[7].row_gradients[row * d] = T::nan();
        systems[8].border_gradient[0] = T::infinity();
        let solutions = arrow::solve(context, &Arrow::borrowed(&systems))?;
        let solutions: Vec<_> = solutions.iter().collect();
        (1..=3).for_each(|index| assert_failed(solutions[index], NotPositiveDefinite, Some(row)));
        assert_failed(solutions[4], NotPositiveDefinite, Some(0));
        (5..=6).for_each(|index| assert_failed(solutions[index], BorderNotPositiveDefinite, None));
        (7..=8).for_each(|index| assert_failed(solutions[index], NotFinite, None));
        assert_small_residual(&systems[0], solutions[0]);
        assert_eq!(solutions[0], solutions[9]);

        // Without a border, only the rows' own steps can show the fault.
        let mut system = Arrow::<T>::several(9, [(rows, d, 0)]).remove(0);
        system.row_gradients[row * d] = T::nan();
        assert_failed(arrow::solve(context, &[system.system()])?.get(0).ok_or("no solution")?, NotFinite, None);
    }
    Ok(())
}

pub fn a_system_has_the_same_bits_anywhere<T: Scalar, C: Context>(context: &C) -> Outcome {
    let others = Arrow::<T>::several(10, (0..1000).map(|index| (index % 13, 1 + index % 3, index % 5)));
    for subject in Arrow::<T>::several(11, [(37, 2, 9), (9000, 3, 4), (5, 6, 35)]) {
        let alone = arrow::solve(context, &[subject.system()])?;
        let mut systems = Arrow::borrowed(&others);
        let places = [0, 1, 2, 3, 4, 5, 6, 7, 31, 32, 999];
        places.into_iter().for_each(|place| systems[place] = subject.system());
        let solutions = arrow::solve(context, &systems)?;
        for place in places {
            assert_eq!(
                solutions.get(place).map(all_bits),
                alone.get(0).map(all_bits),
                "{:?} at {place}",
                subject.shape
            );
        }
    }
    Ok(())
}

pub fn extreme_scales_keep_the_log_determinant<T: Scalar, C: Context>(context: &C) -> Outcome {
    for size in [T::max_value() / T::of(16.0), T::min_positive_value() * T::of(16.0)] {
        let (blocks, gradients) = ([size, T::zero(), T::zero(), size].repeat(500), vec![-size; 1000]);
        let system = ArrowSystem::new(ArrowShape { rows: 500, d: 2, k: 0 }).rows(&blocks, &[], &gradients);
        let solutions = arrow::solve(context, &[system])?;
        let solution = solutions.get(0).ok_or("no solution")?;
        assert!(relative_error(&step(solution), &[1.0; 1000]) <= tolerance::<T>());
        assert!(relative_error(&[solution.log_det.widen()], &[1000.0 * size.widen().ln()]) <= tolerance::<T>());
    }
    Ok(())
}

pub fn flags_choose_the_systems_and_nothing_moves<T: Scalar, C: Context>(context: &C) -> Outcome {
    let shapes = [(20, 2, 3), (17_000, 1, 2), (4, 5, 2)].repeat(2);
    let (old, new) = (Arrow::<T>::several(12, shapes.clone()), Arrow::<T>::several(13, shapes));
    let mut batch = ArrowBatch::from_systems(context, &Arrow::borrowed(&old))?;
    batch.solve()?;
    let before = batch.read()?;
    let mut source = ArrowBatch::from_systems(context, &Arrow::borrowed(&new))?;
    std::mem::swap(batch.inputs_mut(), source.inputs_mut());
    let flags = [1, 0, -1, 0, 7, 0];
    let active = Buffer::from_slice(context, &flags)?;

    let start = context.traffic();
    batch.solve_where(&active)?;
    let moved = context.traffic().since(start);
    assert_eq!((moved.uploaded, moved.downloaded), (0, 0));
    for (index, solution) in batch.read()?.iter().enumerate() {
        if flags[index] == 0 {
            assert_eq!(Some(solution), before.get(index));
        } else {
            assert_small_residual(&new[index], solution);
        }
    }
    Ok(())
}

pub fn bad_arguments_are_named<C: Context>(context: &C) -> Outcome {
    let mut systems = Arrow::<f64>::several(14, [(2, 2, 1), (3, 2, 4)]);
    let mut batch = ArrowBatch::from_systems(context, &Arrow::borrowed(&systems))?;
    systems[1].couplings.pop();
    assert_eq!(
        arrow::solve(context, &Arrow::borrowed(&systems)).unwrap_err().to_string(),
        "arrow: system 1 (rows = 3, d = 2, k = 4) needs 24 values for its couplings, but has 23"
    );
    assert!(matches!(batch.set_ridges(2, 0.0, 0.0), Err(Error::Index { index: 2, len: 2, .. })));
    assert!(matches!(batch.solve_where(&Buffer::zeros(context, 3)?), Err(Error::Shape { expected: 2, found: 3, .. })));
    batch.inputs_mut().blocks = Buffer::zeros(context, 19)?;
    assert_eq!(batch.solve().unwrap_err().to_string(), "arrow: the length of blocks is 19, but must be 20");
    let huge = ArrowShape { rows: usize::MAX / 2, d: 2, k: 1 };
    assert!(matches!(ArrowBatch::<f64, C>::zeros(context, &[huge]), Err(Error::Invalid { .. })));
    Ok(())
}

pub fn buffers_of_another_context_are_refused<C: Context>(context: &C, other: &C) -> Outcome {
    let mut batch = ArrowBatch::<f64, C>::zeros(context, &[ArrowShape { rows: 1, d: 1, k: 1 }])?;
    assert!(matches!(batch.solve_where(&Buffer::zeros(other, 1)?), Err(Error::ContextMismatch { .. })));
    batch.inputs_mut().borders = Buffer::zeros(other, 1)?;
    assert!(matches!(batch.solve(), Err(Error::ContextMismatch { .. })));
    Ok(())
}
