//! Starts that are far off, on a plateau, or where a derivative is nothing but rounding.

use la_core::program::{Expr, Function};
use la_core::{Context, Result, Scalar, Status};
use la_solve::fit::{CurveFit, FitData, FitOptions, Loss, SuppliedFit};

use super::support::*;
use crate::harness::Outcome;

fn fit_one<T: Scalar, C: Context>(
    context: &C,
    model: &CurveFit,
    x: &[f64],
    curve: impl Fn(f64) -> f64,
    start: &[f64],
    options: &FitOptions,
) -> Result<Lane> {
    let y = vector::<T, C>(context, 1, &x.iter().map(|&x| curve(x)).collect::<Vec<_>>())?;
    let (x, start) = (vector(context, 1, x)?, vector(context, 1, start)?);
    Ok(lanes(&model.fit_with(&FitData::new(&y).predictor(&x), &start, options)?)?.remove(0))
}

fn grid(count: usize, first: f64, last: f64) -> Vec<f64> {
    (0..count).map(|at| first + (last - first) * at as f64 / (count - 1) as f64).collect()
}

fn saturation() -> Result<CurveFit> {
    CurveFit::new(1, 2, |x, b| b[0] * x[0] / (b[1] + x[0]))
}

pub fn every_kind_of_fit_finds_a_far_amplitude<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (model, truth, close) = (saturation()?, [500.0, 8.0], tolerance::<T>(1e-7, 1e-3));
    let curve = |x: f64| truth[0] * x / (truth[1] + x);
    for rows in [8, 2500] {
        for loss in [Loss::Squares, Loss::Cauchy(1.0), Loss::Poisson] {
            let (x, options) = (grid(rows, 0.25, 40.0), FitOptions::new().loss(loss));
            assert_near(&fit_one::<T, C>(context, &model, &x, curve, &[1.0, 1.0], &options)?.parameters, &truth, close);
        }
    }

    let x = grid(8, 0.25, 40.0);
    let y = vector::<T, C>(context, 1, &x.iter().map(|&x| curve(x)).collect::<Vec<_>>())?;
    let (x, sigma) = (vector(context, 1, &x)?, vector(context, 1, &[0.01; 8])?);
    let starts = vector(context, 2, &[1.0, 1.0, 450.0, 7.0])?;
    for orthogonal in lanes(&model.fit(&FitData::new(&y).predictor_with_sigma(&x, &sigma), &starts)?)? {
        assert_near(&orthogonal.parameters, &truth, close);
    }

    // Eleven parameters take the looped form of the algorithm.
    let waves = |x: Expr, b: &[Expr]| (2..11).map(|k| b[k] * (x * k as f64).sin()).sum::<Expr>();
    let wide = CurveFit::new(1, 11, |x, b| b[0] * x[0] / (b[1] + x[0]) + waves(x[0], b))?;
    let fit = fit_one::<T, C>(context, &wide, &grid(60, 0.25, 40.0), curve, &[1.0; 11], &FitOptions::new())?;
    assert_near(&fit.parameters[..2], &truth, close);
    Ok(())
}

/// The data come from the far side of the pole, so every long step is tempted across.
pub fn no_step_crosses_a_pole<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = saturation()?;
    let starts: Vec<f64> = noise(1, 200).iter().map(|u| (4.0 * u).exp()).collect();
    let starts = vector::<T, C>(context, 100, &starts)?;
    for rows in [8, 2100] {
        let x = grid(rows, 1.0, 8.0);
        let y = vector(context, 1, &x.iter().map(|x| 20.0 * x / (x - 2.5001)).collect::<Vec<_>>())?;
        let (x, sigma) = (vector(context, 1, &x)?, vector(context, 1, &vec![0.0; rows])?);
        let mut kinds = vec![FitData::new(&y).predictor(&x)];
        kinds.extend((rows == 8).then(|| FitData::new(&y).predictor_with_sigma(&x, &sigma)));
        for data in kinds {
            let last =
                widened(model.fit_with(&data, &starts, &FitOptions::new().max_iterations(30))?.last_parameters())?;
            assert!(last.chunks(2).all(|b| b[1] >= -1.0), "{last:?}");
        }
    }
    Ok(())
}

/// The angle of a round spot has a derivative of rounding errors.
pub fn a_round_start_finds_a_tilted_spot<T: Scalar, C: Context>(context: &C) -> Outcome {
    let spot = Function::trace(8, |all| {
        let (u, v, b) = (all[0] - all[3], all[1] - all[4], &all[2..]);
        let (along, across) = (u * b[5].cos() + v * b[5].sin(), v * b[5].cos() - u * b[5].sin());
        [b[0] / (1.0 + along.powi(2) / b[3].powi(2) + across.powi(2) / b[4].powi(2))]
    })?;
    let on_grid = |function: &Function, b: &[f64]| -> Result<Vec<Vec<f64>>> {
        (0..49).map(|at| function.evaluate(&[&[f64::from(at % 7), f64::from(at / 7)], b].concat())).collect()
    };
    let values = on_grid(&spot, &[40.0, 3.0, 3.2, 2.0, 1.0, 0.6])?.concat();
    let y: Vec<f64> = values.iter().zip(noise(2, 49)).map(|(y, noise)| y + 0.1 * noise).collect();
    let column = |of: fn(u8) -> u8| vector::<T, C>(context, 1, &(0..49).map(|at| of(at).into()).collect::<Vec<_>>());
    let (u, v, y) = (column(|at| at % 7)?, column(|at| at / 7)?, vector(context, 1, &y)?);
    let start = vector(context, 1, &[30.0, 2.8, 3.1, 1.3, 1.3, 0.0])?;

    let traced = CurveFit::from_function(&spot, 6)?.fit(&FitData::new(&y).predictor(&u).predictor(&v), &start)?;
    let derivatives = spot.jacobian(2..8)?;
    let supplied = SuppliedFit::new(6)?.fit(&FitData::new(&y), &start, |parameters, values, jacobian| {
        let b = widened(parameters)?;
        let rows = on_grid(&derivatives, &b)?;
        let by_columns: Vec<T> = (0..6).flat_map(|j| rows.iter().map(move |row| T::of(row[j]))).collect();
        values.copy_from_slice(&on_grid(&spot, &b)?.concat().into_iter().map(T::of).collect::<Vec<_>>())?;
        jacobian.as_vector_mut().copy_from_slice(&by_columns)
    })?;
    for fit in lanes(&traced)?.iter().chain(&lanes(&supplied)?) {
        assert_near(&fit.parameters[..3], &[40.0, 3.0, 3.2], 0.01);
        assert!(fit.rss < 0.3 && fit.parameters[5].abs() < 7.0, "{fit:?}");
    }
    Ok(())
}

pub fn redundant_parameters_converge_from_their_bounds<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = CurveFit::new(1, 4, |x, b| b[0] / b[2] * (1.0 - (-b[2] * x[0] / b[1]).exp()).powf(b[3]))?;
    let options = FitOptions::new().bound(0, 60.0, 150.0).bound(1, 500.0, 8e4).bound(2, 0.4, 2.0).bound(3, 0.5, 2.0);
    let curve = |x: f64| 85.0 * (1.0 - (-x / 2e4).exp()).powf(0.7);
    let fit = fit_one::<T, C>(context, &model, &grid(14, 400.0, 4e4), curve, &[60.0, 5e3, 0.4, 0.5], &options)?;
    let b = &fit.parameters;
    assert_near(&[b[0] / b[2], b[1] / b[2], b[3]], &[85.0, 2e4, 0.7], tolerance::<T>(1e-8, 1e-3));
    Ok(())
}

/// Only the first row feels the decay, so its two parameters mimic each other from the start.
pub fn a_start_on_a_plateau_is_not_taken_for_redundancy<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, curve) = (grid(8, 2.0, 422.0), |x: f64| 3.0 * (-0.01 * x).exp());
    let fit = fit_one::<T, C>(context, &decay()?, &x, curve, &[1.0, 1.0], &FitOptions::new())?;
    if fit.status != Status::Undetermined {
        assert_near(&fit.parameters, &[3.0, 0.01], 1e-4);
    }
    Ok(())
}

/// In `f32`, the position of this peak moves in steps of 128.
pub fn a_position_that_cannot_be_resolved_is_no_success<C: Context>(context: &C) -> Outcome {
    let x = grid(20, 1.7e9, 1.7e9 + 19.0 * 128.0);
    let y: Vec<f64> = x.iter().map(|x| 7.0 * (-0.5 * ((x - 1.7e9 - 1200.0) / 300.0).powi(2)).exp()).collect();
    let column = |values: &[f64]| vector::<f32, C>(context, 1, values);
    let (x, y, exact) = (column(&x)?, column(&y)?, column(&[0.0; 20])?);
    let (model, start) = (CurveFit::new(1, 4, peak)?, column(&[5.0, 1.7e9 + 1024.0, 400.0, 0.0])?);
    for data in [FitData::new(&y).predictor(&x), FitData::new(&y).predictor_with_sigma(&x, &exact)] {
        assert!(!model.fit(&data, &start)?.statuses()?[0].is_success());
    }
    // To f32 these times are as good as constant, but a line through them is not redundant.
    let sloped = column(&grid(20, 0.0, 19.0))?;
    let fit = lanes(&line()?.fit(&FitData::new(&sloped).predictor(&x), &column(&[0.0, 0.0])?)?)?.remove(0);
    assert_eq!(fit.status, Status::Undetermined);
    Ok(())
}

pub fn a_zero_dose_or_an_onset_has_finite_derivatives<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, options, close) = ([0.0, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0], FitOptions::new(), tolerance::<T>(1e-7, 1e-3));
    let logistic = CurveFit::new(1, 3, |x, b| b[0] / (1.0 + (b[1] * (x[0].ln() - b[2].ln())).exp()))?;
    let fit = fit_one::<T, C>(context, &logistic, &x, |x| 90.0 / (1.0 + (x / 4.0).powf(1.3)), &[1.0; 3], &options)?;
    assert_near(&fit.parameters, &[90.0, 1.3, 4.0], close);

    let onset = CurveFit::new(1, 2, |x, b| b[0] * (x[0] - b[1]).max(0.0).sqrt())?;
    let fit = fit_one::<T, C>(context, &onset, &x, |x| 3.0 * (x - 2.0).max(0.0).sqrt(), &[1.0, 1.5], &options)?;
    assert_near(&fit.parameters, &[3.0, 2.0], close);
    Ok(())
}

/// From a rate of 1, only the first row feels the slow decay, and the fast one is as good as a line.
pub fn a_start_in_the_wrong_units_is_rescaled<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = CurveFit::new(1, 3, |x, b| b[0] * (-(x[0] / b[1]).powf(b[2])).exp())?;
    for tau in [2e-3, 300.0, 2000.0] {
        let (x, curve) = (grid(15, 0.0, 6.0 * tau), |x: f64| 40.0 * (-(x / tau).powf(0.8)).exp());
        let fit = fit_one::<T, C>(context, &model, &x, curve, &[1.0; 3], &FitOptions::new())?;
        assert_near(&fit.parameters, &[40.0, tau, 0.8], tolerance::<T>(1e-7, 1e-3));
    }
    Ok(())
}

/// With both parameters at 0, neither has a derivative.
pub fn a_dead_start_on_its_bounds_is_no_success<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = CurveFit::new(1, 2, |x, b| b[0] * (1.0 - (-b[1] * x[0]).exp()))?;
    let options = FitOptions::new().bound(0, 0.0, f64::INFINITY).bound(1, 0.0, f64::INFINITY);
    let column = |values: &[f64]| vector::<T, C>(context, 1, values);
    let (x, y) = (column(&[0.0, 10.0, 20.0, 40.0, 100.0])?, column(&[0.2, 39.1, 63.5, 86.2, 99.1])?);
    let sigma = column(&[0.1; 5])?;
    for data in [FitData::new(&y).predictor(&x), FitData::new(&y).predictor_with_sigma(&x, &sigma)] {
        assert_eq!(model.fit_with(&data, &column(&[0.0; 2])?, &options)?.statuses()?, [Status::Undetermined]);
    }
    Ok(())
}

/// A logistic curve becomes an exponential as its height and its midpoint grow, and a decay a line as its rate falls.
pub fn a_run_to_infinity_is_no_success<T: Scalar, C: Context>(context: &C) -> Outcome {
    let logistic = CurveFit::new(1, 3, |x, b| b[0] / (1.0 + (-b[1] * (x[0] - b[2])).exp()))?;
    let (x, options) = (grid(20, 0.0, 1.0), FitOptions::new());
    // The data curve upwards more than any logistic curve can.
    let fit = fit_one::<T, C>(context, &logistic, &x, |x| (2.0 * x + x * x).exp(), &[1.0; 3], &options)?;
    assert!(!fit.status.is_success(), "{fit:?}");

    let relaxation = CurveFit::new(1, 3, |x, b| b[0] * (1.0 + b[1] * (-b[2] * x[0]).exp()))?;
    let curve = |x: f64| 25_000.0 - 35.0 * (-6.0 * x).exp() + 0.3 * (400.0 * x).sin();
    let fit = fit_one::<T, C>(context, &relaxation, &x, curve, &[1.0; 3], &options)?;
    assert!(!fit.status.is_success() || fit.rss < 1.0, "{fit:?}");
    Ok(())
}
