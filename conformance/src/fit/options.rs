//! Bounds, losses and refused arguments.

use la_core::{Context, Scalar, Status, Vector};
use la_solve::fit::{CurveFit, FitData, FitOptions, Loss};

use super::support::*;
use crate::harness::Outcome;

pub fn bounds_hold_and_fix_parameters<T: Scalar, C: Context>(context: &C) -> Outcome {
    let x: Vec<f64> = (0..12).map(|at| 10.0 + f64::from(at)).collect();
    let y: Vec<f64> = x.iter().zip(noise(1, 12)).map(|(x, noise)| 1.0 + 2.0 * x + 0.1 * noise).collect();
    let (x_column, y_column) = (vector::<T, C>(context, 1, &x)?, vector(context, 1, &y)?);
    let (data, model) = (FitData::new(&y_column).predictor(&x_column), line()?);
    let starts = vector(context, 4, &[0.0, 0.0, 50.0, 9.0, -30.0, 1.5, 4.0, -7.0])?;
    let fit = |options: FitOptions| lanes(&model.fit_with(&data, &starts, &options)?);
    let close = tolerance::<T>(1e-10, 1e-4);

    let intercept = x.iter().zip(&y).map(|(x, y)| y - 1.5 * x).sum::<f64>() / 12.0;
    for fit in fit(FitOptions::new().bound(1, f64::NEG_INFINITY, 1.5))? {
        assert_near(&fit.parameters, &[intercept, 1.5], close);
        assert!(fit.errors[0] > 0.0 && fit.errors[1].is_nan(), "{fit:?}");
    }
    for fit in fit(FitOptions::new().bound(1, 1.5, 1.5))? {
        assert_near(&fit.parameters, &[intercept, 1.5], close);
        assert_near(&fit.errors, &[(fit.rss / 11.0 / 12.0).sqrt(), 0.0], close);
    }
    for fit in fit(FitOptions::new().bound(0, -5.0, 4.0).bound(1, 0.0, 3.0))? {
        assert_same_fit(&fit, &regression(&x, &y, &[1.0; 12]), 10.0 * close);
    }
    for fit in fit(FitOptions::new().bound(0, -1.0, 2.0).bound(1, 0.0, 1.0))? {
        assert_eq!(fit.parameters, [2.0, 1.0]);
    }
    Ok(())
}

pub fn robust_losses_solve_their_equations<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, mut y) = decay_points(2, 40);
    (y[7], y[30]) = (9.0, -4.0);
    let (x_column, y_column) = (vector::<T, C>(context, 1, &x)?, vector(context, 1, &y)?);
    let (data, start) = (FitData::new(&y_column).predictor(&x_column), vector(context, 1, &[2.0, 1.0])?);
    const C: f64 = 0.05;
    type Rho = fn(f64) -> f64;
    let losses: [(Loss, Rho); 3] = [
        (Loss::Huber(C), |r| if r.abs() < C { r * r } else { 2.0 * C * r.abs() - C * C }),
        (Loss::SoftL1(C), |r| 2.0 * C * C * ((1.0 + (r / C).powi(2)).sqrt() - 1.0)),
        (Loss::Cauchy(C), |r| C * C * (1.0 + (r / C).powi(2)).ln()),
    ];
    for (loss, rho) in losses {
        let fit = lanes(&decay()?.fit_with(&data, &start, &FitOptions::new().loss(loss))?)?.remove(0);
        assert_near(&fit.parameters, &[3.0, 0.7], 0.01);
        let cost = |b0: f64, b1: f64| x.iter().zip(&y).map(|(x, y)| rho(y - b0 * (-b1 * x).exp())).sum::<f64>();
        let (b0, b1, h) = (fit.parameters[0], fit.parameters[1], tolerance::<T>(1e-6, 1e-4));
        assert_near(&[fit.rss], &[cost(b0, b1)], tolerance::<T>(1e-12, 1e-4));
        for neighbour in [cost(b0 + h, b1), cost(b0 - h, b1), cost(b0, b1 + h), cost(b0, b1 - h)] {
            assert!(neighbour > cost(b0, b1), "{loss:?}: {fit:?}");
        }
    }
    Ok(())
}

pub fn counts_get_maximum_likelihood<T: Scalar, C: Context>(context: &C) -> Outcome {
    let counts = [41.0, 22.0, 16.0, 7.0, 2.0, 4.0, 0.0, 1.0, 0.0, 0.0];
    let mut negative = counts;
    negative[3] = -1.0;
    let x: Vec<f64> = (0..10).map(f64::from).collect();
    let (x_column, y) = (vector::<T, C>(context, 1, &x)?, vector(context, 2, &[counts, negative].concat())?);
    let (data, options) = (FitData::new(&y).predictor(&x_column), FitOptions::new().loss(Loss::Poisson));
    let fits = lanes(&decay()?.fit_with(&data, &vector(context, 1, &[5.0, 0.1])?, &options)?)?;
    assert_eq!(fits[1].status, Status::InvalidInput);

    // The likelihood equations of a log-linear model equate its first two moments with the data's.
    let b = &fits[0].parameters;
    let means: Vec<f64> = x.iter().map(|x| b[0] * (-b[1] * x).exp()).collect();
    let moments = |values: &[f64]| [0, 1, 2].map(|k| values.iter().zip(&x).map(|(v, x)| v * x.powi(k)).sum::<f64>());
    let ([total, first, second], close) = (moments(&means), tolerance::<T>(1e-7, 1e-4));
    assert_near(&[total, first], &moments(&counts)[..2], close);
    assert_near(&fits[0].errors[1..], &[(second - first * first / total).powf(-0.5)], close);
    let deviance =
        counts.iter().zip(&means).map(|(&y, mean)| mean - y + if y > 0.0 { y * (y / mean).ln() } else { 0.0 });
    assert_near(&[fits[0].rss], &[2.0 * deviance.sum::<f64>()], close);
    Ok(())
}

pub fn bad_arguments_are_refused<C: Context>(context: &C) -> Outcome {
    let zeros = |len, lanes| Vector::<f64, C>::zeros(context, len, lanes);
    let (y, flat, short, three, start) = (zeros(6, 2)?, zeros(6, 1)?, zeros(5, 1)?, zeros(6, 3)?, zeros(2, 1)?);
    let (model, good, plain) = (line()?, || FitData::new(&y).predictor(&flat), FitOptions::new);
    let cases = [
        (FitData::new(&y), plain(), "number of predictors"),
        (FitData::new(&y).predictor(&short), plain(), "length of a column"),
        (FitData::new(&y).predictor(&three), plain(), "broadcast"),
        (good().offsets(&[0, 6]), plain(), "lane count"),
        (FitData::new(&flat).predictor(&flat).offsets(&[0, 4, 2, 6]), plain(), "must rise"),
        (FitData::new(&flat).predictor(&flat).offsets(&[]), plain(), "must rise"),
        (good().sigma(&flat), plain().loss(Loss::Poisson), "Poisson"),
        (FitData::new(&y).predictor_with_sigma(&flat, &flat), plain().loss(Loss::Poisson), "Poisson"),
        (good().latent_start(&flat), plain(), "no latent values"),
        (good(), plain().bound(2, 0.0, 1.0), "parameter 2"),
        (good(), plain().bound(0, 1.0, f64::NAN), "bounds"),
        (good(), plain().tolerance(-1.0), "tolerance"),
        (good(), plain().loss(Loss::Huber(0.0)), "threshold"),
    ];
    for (data, options, cause) in cases {
        let message = model.fit_with(&data, &start, &options).err().ok_or(cause)?.to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(model.fit(&good(), &short).is_err());
    assert!(CurveFit::new(1, 0, |x, _| x[0]).is_err() && CurveFit::new(1, 1 << 20, |x, _| x[0]).is_err());
    assert!(model.fit(&FitData::new(&zeros(6, 0)?).predictor(&flat), &start)?.statuses()?.is_empty());
    Ok(())
}
