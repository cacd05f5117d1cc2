//! Fits with latent values.

use la_core::{Context, Scalar, Status};
use la_solve::fit::{CurveFit, FitData, FitOptions, LatentFit};

use super::support::*;
use crate::harness::Outcome;

pub fn orthogonal_lines_match_deming<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (offsets, sigma_x, sigma_y) = ([0, 5, 45, 1500], 0.5, 0.25);
    let true_x: Vec<f64> = noise(1, 1500).iter().map(|u| 5.0 * u + 3.0).collect();
    let x: Vec<f64> = true_x.iter().zip(noise(2, 1500)).map(|(x, noise)| x + sigma_x * noise).collect();
    let y: Vec<f64> = true_x.iter().zip(noise(3, 1500)).map(|(x, noise)| 4.0 + 1.5 * x + sigma_y * noise).collect();
    let column = |values: &[f64]| vector::<T, C>(context, 1, values);
    let columns = [column(&y)?, column(&[sigma_y; 1500])?, column(&x)?, column(&[sigma_x; 1500])?];
    let data =
        FitData::new(&columns[0]).sigma(&columns[1]).predictor_with_sigma(&columns[2], &columns[3]).offsets(&offsets);
    let (model, start) = (line()?, column(&[1.0, 1.0])?);
    let fits = model.fit(&data, &start)?;
    let shifts = widened(fits.latents().ok_or("no latent values")?)?;
    let bounded = lanes(&model.fit_with(&data, &start, &FitOptions::new().bound(1, 0.0, 1.25))?)?;
    for (lane, fit) in lanes(&fits)?.iter().enumerate() {
        let rows = offsets[lane]..offsets[lane + 1];
        let (x, y, count) = (&x[rows.clone()], &y[rows.clone()], rows.len());
        let mean = |values: &[f64]| values.iter().sum::<f64>() / count as f64;
        let (mean_x, mean_y) = (mean(x), mean(y));
        let moment =
            |k: i32| x.iter().zip(y).map(|(x, y)| (x - mean_x).powi(2 - k) * (y - mean_y).powi(k)).sum::<f64>();
        let ratio = (sigma_y / sigma_x).powi(2);
        let gap = moment(2) - ratio * moment(0);
        let slope = (gap + (gap * gap + 4.0 * ratio * moment(1).powi(2)).sqrt()) / (2.0 * moment(1));
        let intercept = mean_y - slope * mean_x;

        // York: the covariance is that of a regression on the adjusted x, with the combined sigma.
        let sigma = sigma_y.hypot(slope * sigma_x);
        let misses: Vec<f64> = x.iter().zip(y).map(|(x, y)| (y - intercept - slope * x) / sigma).collect();
        let expected_shifts: Vec<f64> = misses.iter().map(|miss| miss * slope * sigma_x / sigma).collect();
        let adjusted: Vec<f64> = x.iter().zip(&expected_shifts).map(|(x, shift)| x + sigma_x * shift).collect();
        let lifted: Vec<f64> =
            adjusted.iter().zip(&misses).map(|(x, miss)| intercept + slope * x + sigma * miss).collect();
        assert_same_fit(fit, &regression(&adjusted, &lifted, &vec![sigma; count]), tolerance::<T>(1e-7, 1e-4));
        assert_near(&fit.parameters, &[intercept, slope], tolerance::<T>(1e-7, 1e-4));
        assert!(shifts[rows].iter().zip(expected_shifts).all(|(a, b)| (a - b).abs() < tolerance::<T>(1e-6, 1e-3)));
        assert_near(&bounded[lane].parameters, &[mean_y - 1.25 * mean_x, 1.25], tolerance::<T>(1e-7, 1e-4));
    }
    Ok(())
}

pub fn exact_predictors_give_the_ordinary_fit<C: Context>(context: &C) -> Outcome {
    let (x, y) = decay_points(4, 25);
    let (x, y, exact) = (vector::<f64, C>(context, 1, &x)?, vector(context, 1, &y)?, vector(context, 1, &[0.0; 25])?);
    let (model, starts) = (decay()?, vector(context, 3, &[1.0, 1.0, 20.0, 0.01, 0.5, 3.0])?);
    let ordinary = lanes(&model.fit(&FitData::new(&y).predictor(&x), &starts)?)?;
    for fit in lanes(&model.fit(&FitData::new(&y).predictor_with_sigma(&x, &exact), &starts)?)? {
        assert_same_fit(&fit, &ordinary[0], 1e-8);
    }
    Ok(())
}

pub fn circles_fit_with_latent_angles<T: Scalar, C: Context>(context: &C) -> Outcome {
    let angles: Vec<f64> = (0..12).map(|at| f64::from(at) * std::f64::consts::FRAC_PI_6).collect();
    // Radii that alternate about 3 leave the centre at (1, −2), by symmetry.
    let radius = |at: usize| [3.25, 2.75][at % 2];
    let u: Vec<f64> = (0..12).map(|at| 1.0 + radius(at) * angles[at].cos()).collect();
    let v: Vec<f64> = (0..12).map(|at| -2.0 + radius(at) * angles[at].sin()).collect();
    let circle =
        LatentFit::new(2, 1, 3, |row, t, b| [b[0] + b[2] * t[0].cos() - row[0], b[1] + b[2] * t[0].sin() - row[1]])?;
    let guesses = vector::<T, C>(context, 12, &angles.iter().map(|angle| angle + 0.4).collect::<Vec<_>>())?;
    let (u, v) = (vector(context, 1, &u)?, vector(context, 1, &v)?);
    let fits =
        circle.fit(&FitData::new(&u).predictor(&v).latent_start(&guesses), &vector(context, 1, &[0.0, 0.0, 1.0])?)?;
    let (fit, close) = (lanes(&fits)?.remove(0), tolerance::<T>(1e-7, 1e-4));
    assert_near(&fit.parameters, &[1.0, -2.0, 3.0], close);
    assert_near(&[fit.rss, fit.errors[2]], &[0.75, (0.75f64 / 9.0 / 12.0).sqrt()], close);
    let found = widened(fits.latents().ok_or("no latent values")?)?;
    assert!(found.iter().zip(&angles).all(|(found, angle)| (found - angle).cos() > 1.0 - close), "{found:?}");
    Ok(())
}

/// Errors in `x` that are large beside the bends of the curve, where plain Gauss-Newton oscillates.
pub fn points_outside_sharp_bends_settle<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (count, points) = (8, 40);
    let (shifts, misses) = (noise(6, count * points), noise(7, count * points));
    let value = |at: usize| 5.0 * (0.3 * ((at % points) as f64 + 1.5 * shifts[at])).sin() + 0.4 * misses[at];
    let y: Vec<f64> = (0..count * points).map(value).collect();
    let x: Vec<f64> = (0..points).map(|at| at as f64).collect();
    let (y_column, x_column) = (vector::<T, C>(context, count, &y)?, vector(context, 1, &x)?);
    let (sigma_y, sigma_x) = (vector(context, 1, &[0.2; 40])?, vector(context, 1, &[1.0; 40])?);
    let data = FitData::new(&y_column).sigma(&sigma_y).predictor_with_sigma(&x_column, &sigma_x);
    let fits =
        CurveFit::new(1, 2, |x, b| b[0] * (b[1] * x[0]).sin())?.fit(&data, &vector(context, 1, &[4.0, 0.29])?)?;
    let latents = widened(fits.latents().ok_or("no latent values")?)?;
    for ((fit, y), latents) in lanes(&fits)?.iter().zip(y.chunks(points)).zip(latents.chunks(points)) {
        assert_near(&fit.parameters, &[5.0, 0.3], 0.06);
        let b = &fit.parameters;
        for ((x, y), t) in x.iter().zip(y).zip(latents) {
            let (sin, cos) = (b[1] * (x + t)).sin_cos();
            let gradient = (b[0] * sin - y) * b[0] * b[1] * cos / 0.04 + t;
            assert!(gradient.abs() < tolerance::<T>(1e-5, 0.1), "{gradient} in {fit:?}");
        }
    }
    Ok(())
}

pub fn failures_stay_in_their_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (good_x, good_y) = decay_points(5, 9);
    let (mut x, mut y, mut sigma) = (good_x.repeat(6), good_y.repeat(6), vec![0.1; 54]);
    (y[10], sigma[20]) = (f64::NAN, -0.1);
    x[27..36].fill(0.0);
    sigma[27..36].fill(0.0);
    let model = decay()?;
    let fit = |offsets: &[usize]| {
        let column = |values: &[f64]| vector::<T, C>(context, 1, &values[..offsets[offsets.len() - 1]]);
        let (x, y, sigma) = (column(&x)?, column(&y)?, column(&sigma)?);
        model
            .fit(&FitData::new(&y).predictor_with_sigma(&x, &sigma).offsets(offsets), &vector(context, 1, &[1.0, 1.0])?)
    };
    let together = fit(&[0, 9, 18, 27, 36, 45, 45, 46])?;
    use Status::{InvalidInput, NotFinite, Success, TooFewPoints, Undetermined};
    assert_eq!(
        together.statuses()?,
        [Success, NotFinite, InvalidInput, Undetermined, Success, TooFewPoints, TooFewPoints]
    );
    let (fits, alone) = (lanes(&together)?, lanes(&fit(&[0, 9])?)?);
    assert_eq!([fits[0].bits(), fits[4].bits()], [alone[0].bits(), alone[0].bits()]);
    let latents = widened(together.latents().ok_or("no latent values")?)?;
    assert!(latents[..9].iter().all(|t| t.is_finite()) && latents[9..36].iter().all(|t| t.is_nan()));
    assert_eq!(fit(&[0, 0])?.statuses()?, [TooFewPoints]);
    Ok(())
}
