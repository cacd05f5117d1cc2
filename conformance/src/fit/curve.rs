//! Levenberg-Marquardt finds the right answer.

use la_core::program::Expr;
use la_core::{Context, Scalar, Status, Vector};
use la_solve::fit::{CurveFit, FitData, FitOptions, SuppliedFit};

use super::support::*;
use crate::harness::Outcome;

pub fn weighted_lines_match_the_closed_form<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = line()?;
    for count in [3, 7, 8, 9, 37] {
        let x: Vec<f64> = (0..count).map(|at| at as f64).collect();
        let y: Vec<f64> =
            noise(1, 5 * count).iter().zip(x.iter().cycle()).map(|(noise, x)| 9.0 - 2.0 * x + noise).collect();
        let sigma: Vec<f64> = noise(2, count).iter().map(|noise| 1.5 + noise).collect();
        let columns = [vector::<T, C>(context, 5, &y)?, vector(context, 1, &x)?, vector(context, 1, &sigma)?];
        let data = FitData::new(&columns[0]).predictor(&columns[1]).sigma(&columns[2]);
        let start = vector(context, 1, &[0.0, 0.0])?;
        let scaled = lanes(&model.fit(&data, &start)?)?;
        let absolute = lanes(&model.fit_with(&data, &start, &FitOptions::new().absolute_sigma(true))?)?;
        for (lane, y) in y.chunks(count).enumerate() {
            let expected = regression(&x, y, &sigma);
            assert_same_fit(&scaled[lane], &expected, tolerance::<T>(1e-11, 1e-4));
            let unscaled = expected.errors.iter().map(|error| error / (expected.rss / (count - 2) as f64).sqrt());
            assert_near(&absolute[lane].errors, &unscaled.collect::<Vec<_>>(), tolerance::<T>(1e-11, 1e-4));
        }
    }
    Ok(())
}

/// The further the points lie from 0, the more digits the normal equations would lose: all of them in the last lanes.
pub fn lines_are_accurate_at_any_conditioning<C: Context>(context: &C) -> Outcome {
    let (count, offsets) = (24, (0..15).map(|power| 4_f64.powi(power)).collect::<Vec<_>>());
    let x: Vec<f64> = offsets.iter().flat_map(|offset| (0..count).map(move |at| offset + at as f64)).collect();
    let y: Vec<f64> = noise(8, count).iter().enumerate().map(|(at, noise)| 0.5 * at as f64 + noise).collect();
    let (x_column, y_column) = (vector::<f64, C>(context, offsets.len(), &x)?, vector(context, 1, &y)?);
    let start = vector(context, offsets.len(), &vec![1.0; 2 * offsets.len()])?;
    let fits = lanes(&line()?.fit(&FitData::new(&y_column).predictor(&x_column), &start)?)?;
    for ((fit, x), offset) in fits.iter().zip(x.chunks(count)).zip(offsets) {
        assert_same_fit(fit, &regression(x, &y, &vec![1.0; count]), 1e-9 + 1e-14 * offset);
    }
    Ok(())
}

pub fn rounding_does_not_build_up_over_the_rows<C: Context>(context: &C) -> Outcome {
    for count in [500, 1500, 2048, 5000] {
        let x: Vec<f64> = (0..count).map(|at| f64::from(1e4 + at as f32 / count as f32)).collect();
        let y: Vec<f64> = x.iter().zip(noise(9, count)).map(|(x, noise)| x - 1e4 + 0.125 * noise).collect();
        let (x_column, y_column) = (vector::<f32, C>(context, 1, &x)?, vector(context, 1, &y)?);
        let fits = line()?.fit(&FitData::new(&y_column).predictor(&x_column), &vector(context, 1, &[1.0, 1.0])?)?;
        let (fit, expected) = (&lanes(&fits)?[0], regression(&x, &y, &vec![1.0; count]));
        assert_eq!(fit.status, Status::Success);
        assert_near(&fit.errors, &expected.errors, 0.05);
    }
    Ok(())
}

pub fn peaks_are_stationary_and_near_the_truth<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (count, points) = (300, 64);
    let bump = |x: f64, b: &[f64]| (-0.5 * ((x - b[1]) / b[2]).powi(2)).exp();
    let truth: Vec<[f64; 4]> =
        noise(3, 4 * count).chunks(4).map(|u| [10.0 + 4.0 * u[0], 32.0 + 3.0 * u[1], 2.5 + u[2], u[3]]).collect();
    let x: Vec<f64> = (0..points).map(|at| at as f64).collect();
    let clean = truth.iter().flat_map(|b| x.iter().map(move |&x| b[0] * bump(x, b) + b[3]));
    let y: Vec<f64> = clean.zip(noise(4, count * points)).map(|(y, noise)| y + 0.3 * noise).collect();
    let (y_column, x_column) = (vector::<T, C>(context, count, &y)?, vector(context, 1, &x)?);
    let data = FitData::new(&y_column).predictor(&x_column);
    let fits = CurveFit::new(1, 4, peak)?.fit(&data, &vector(context, 1, &[8.0, 32.0, 3.0, 0.0])?)?;
    for ((fit, truth), y) in lanes(&fits)?.iter().zip(&truth).zip(y.chunks(points)) {
        let b = &fit.parameters;
        assert_eq!(fit.status, Status::Success);
        for j in 0..4 {
            // The width's sign is arbitrary.
            assert!((b[j].abs() - truth[j].abs()).abs() < 5.0 * fit.errors[j], "{fit:?} for {truth:?}");
            let derivative = |x: f64| {
                let (u, height) = ((x - b[1]) / b[2], b[0] * bump(x, b));
                [bump(x, b), height * u / b[2], height * u * u / b[2], 1.0][j]
            };
            let slope: f64 = x.iter().zip(y).map(|(&x, y)| derivative(x) * (y - b[0] * bump(x, b) - b[3])).sum();
            let length = x.iter().map(|&x| derivative(x).powi(2)).sum::<f64>().sqrt();
            assert!(slope.abs() < tolerance::<T>(1e-7, 1e-3) * length * fit.rss.sqrt(), "{fit:?}");
        }
    }
    Ok(())
}

pub fn lines_fit_in_chunks<T: Scalar, C: Context>(context: &C) -> Outcome {
    let x = Vector::from_fn(context, 8, 1000, |k, j| T::of((k + j) as f64))?;
    let y = Vector::from_fn(context, 8, 1000, |k, j| T::of((k + 2 * (k + j)) as f64))?;
    let (model, start) = (line()?, vector(context, 1, &[1.0, 1.0])?);
    for first in (0..1000).step_by(300) {
        let chunk = first..(first + 300).min(1000);
        let data = FitData::new(y.lane_range(chunk.clone())?).predictor(x.lane_range(chunk.clone())?);
        let fits = lanes(&model.fit(&data, &start)?)?;
        assert_eq!(fits.len(), chunk.len());
        for (k, fit) in chunk.zip(fits) {
            assert_near(
                &[fit.parameters[0] + 1.0, fit.parameters[1]],
                &[k as f64 + 1.0, 2.0],
                tolerance::<T>(1e-11, 1e-3),
            );
        }
    }
    Ok(())
}

pub fn unequal_lengths_give_the_bits_of_each_alone<T: Scalar, C: Context>(context: &C) -> Outcome {
    let sets = [5, 0, 64, 2500, 1, 13, 9000, 8].map(|count| decay_points(count as u64, count));
    let (model, start) = (decay()?, vector::<T, C>(context, 1, &[1.0, 1.0])?);
    let mut offsets = vec![0];
    sets.iter().for_each(|(x, _)| offsets.push(offsets[offsets.len() - 1] + x.len()));
    let x = vector(context, 1, &sets.iter().flat_map(|set| set.0.clone()).collect::<Vec<_>>())?;
    let y = vector(context, 1, &sets.iter().flat_map(|set| set.1.clone()).collect::<Vec<_>>())?;
    let together = lanes(&model.fit(&FitData::new(&y).predictor(&x).offsets(&offsets), &start)?)?;
    for ((x, y), fit) in sets.iter().zip(together) {
        let (x, y) = (vector(context, 1, x)?, vector(context, 1, y)?);
        assert_eq!(fit.bits(), lanes(&model.fit(&FitData::new(&y).predictor(&x), &start)?)?[0].bits());
        if x.len() < 2 {
            assert_eq!(fit.status, Status::TooFewPoints);
        } else {
            assert_near(&fit.parameters, &[3.0, 0.7], 0.03);
        }
    }
    Ok(())
}

pub fn long_data_sets_match_the_closed_form<T: Scalar, C: Context>(context: &C) -> Outcome {
    let count = 20_011;
    let x: Vec<f64> = noise(5, count).iter().map(|x| x + 1.0).collect();
    let y: Vec<f64> =
        noise(6, 2 * count).iter().zip(x.iter().cycle()).map(|(noise, x)| 1.0 + 3.0 * x + noise).collect();
    let (y_column, x_column) = (vector::<T, C>(context, 2, &y)?, vector(context, 1, &x)?);
    let fits = line()?.fit(&FitData::new(&y_column).predictor(&x_column), &vector(context, 1, &[5.0, 5.0])?)?;
    for (fit, y) in lanes(&fits)?.iter().zip(y.chunks(count)) {
        assert_same_fit(fit, &regression(&x, y, &vec![1.0; count]), tolerance::<T>(1e-11, 1e-5));
    }
    Ok(())
}

pub fn supplied_derivatives_give_the_same_fit<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, first) = decay_points(7, 20);
    let y = vector::<T, C>(context, 2, &[first, decay_points(8, 20).1].concat())?;
    let start = vector(context, 2, &[1.0, 0.1, 3.0, 0.7])?;
    let supplied = SuppliedFit::new(2)?.fit(&FitData::new(&y), &start, |parameters, values, jacobian| {
        let (mut all_values, mut all_columns) = (Vec::new(), Vec::new());
        for b in widened(parameters)?.chunks(2) {
            let falling = || x.iter().map(|x| (-b[1] * x).exp());
            all_values.extend(falling().map(|e| T::of(b[0] * e)));
            all_columns.extend(falling().chain(falling().zip(&x).map(|(e, x)| -b[0] * x * e)).map(T::of));
        }
        values.copy_from_slice(&all_values)?;
        jacobian.as_vector_mut().copy_from_slice(&all_columns)
    })?;
    let traced = decay()?.fit(&FitData::new(&y).predictor(&vector(context, 1, &x)?), &start)?;
    for (found, expected) in lanes(&supplied)?.iter().zip(lanes(&traced)?) {
        assert_same_fit(found, &expected, tolerance::<T>(1e-9, 1e-4));
    }
    Ok(())
}

/// Twelve parameters take the looped form of the algorithm.
pub fn many_parameters_and_predictors_fit<T: Scalar, C: Context>(context: &C) -> Outcome {
    let model = CurveFit::new(2, 12, |x, b| {
        let waves = (0..10).map(|k| b[k] * (x[0] * (k + 1) as f64).sin()).sum::<Expr>();
        waves + b[10] * (b[11] * x[1]).exp()
    })?;
    let truth: Vec<f64> = (1..=12).map(|k| 1.0 + 0.1 * f64::from(k)).collect();
    for count in [45, 2100] {
        let (angle, z): (Vec<f64>, _) = (noise(9, count).iter().map(|u| 3.0 * u).collect(), noise(10, count));
        let waves = |x: f64| (0..10).map(|k| truth[k] * (x * (k + 1) as f64).sin()).sum::<f64>();
        let y: Vec<f64> = angle.iter().zip(&z).map(|(&x, z)| waves(x) + truth[10] * (truth[11] * z).exp()).collect();
        let columns = [vector::<T, C>(context, 1, &y)?, vector(context, 1, &angle)?, vector(context, 1, &z)?];
        let data = FitData::new(&columns[0]).predictor(&columns[1]).predictor(&columns[2]);
        let options = FitOptions::new().absolute_sigma(true).bound(3, truth[3], truth[3]);
        let fit = lanes(&model.fit_with(&data, &vector(context, 1, &[0.1; 12])?, &options)?)?.remove(0);
        assert_near(&fit.parameters, &truth, tolerance::<T>(1e-11, 1e-4));
        // The covariance times the normal matrix is the identity, but for the fixed parameter.
        let derivative = |j: usize, i: usize| match j {
            10 => (truth[11] * z[i]).exp(),
            11 => truth[10] * z[i] * (truth[11] * z[i]).exp(),
            _ => (angle[i] * (j + 1) as f64).sin(),
        };
        let normal = |j: usize| (0..count).map(|i| derivative(j, i) * derivative(11, i)).sum::<f64>();
        for (row, covariance) in fit.covariance.chunks(12).enumerate() {
            let product: f64 = covariance.iter().enumerate().map(|(j, entry)| entry * normal(j)).sum();
            assert!((product - f64::from(row == 11)).abs() < tolerance::<T>(1e-9, 1e-2), "row {row}: {product}");
        }
    }
    Ok(())
}

/// With a sigma on one predictor the fit has latent values, and the most arrays of any.
pub fn the_most_predictors_fit<C: Context>(context: &C) -> Outcome {
    let (predictors, count) = (64, 20);
    let model = CurveFit::new(predictors, 2, |x, b| b[0] * x[0] + b[1] * x[1..].iter().copied().sum::<Expr>())?;
    let x: Vec<Vec<f64>> = (0..predictors).map(|seed| noise(seed as u64, count)).collect();
    let y: Vec<f64> = (0..count).map(|i| 2.0 * x[0][i] + 3.0 * x[1..].iter().map(|x| x[i]).sum::<f64>()).collect();
    let column = |values: &[f64]| vector::<f64, C>(context, 1, values);
    let (y, sigma, start) = (column(&y)?, column(&vec![0.1; count])?, column(&[1.0, 1.0])?);
    let x = x.iter().map(|x| column(x)).collect::<Result<Vec<_>, _>>()?;
    let observed = FitData::new(&y).sigma(&sigma);
    for first in [observed.clone().predictor(&x[0]), observed.predictor_with_sigma(&x[0], &sigma)] {
        let fits = model.fit(&x[1..].iter().fold(first, FitData::predictor), &start)?;
        assert_near(&fits.parameters().to_vec()?, &[2.0, 3.0], 1e-8);
    }
    Ok(())
}

/// Powers of two rescale every operation exactly, so the damping must follow them bit for bit.
pub fn units_do_not_change_the_path<C: Context>(context: &C) -> Outcome {
    let ((x, y), model) = (decay_points(11, 30), decay()?);
    let fit_in = |x_unit: f64, y_unit: f64| -> la_core::Result<_> {
        let scaled = |values: &[f64], unit: f64| {
            vector::<f64, C>(context, 1, &values.iter().map(|v| v * unit).collect::<Vec<_>>())
        };
        let start = vector(context, 1, &[0.01 * y_unit, 9.0 / x_unit])?;
        let fit =
            lanes(&model.fit(&FitData::new(&scaled(&y, y_unit)?).predictor(&scaled(&x, x_unit)?), &start)?)?.remove(0);
        Ok((fit.status, fit.iterations, fit.parameters[0] / y_unit, fit.parameters[1] * x_unit))
    };
    let plain = fit_in(1.0, 1.0)?;
    assert!(plain.0.is_success() && plain.1 > 5, "{plain:?}");
    assert_eq!(fit_in(2f64.powi(60), 2f64.powi(-90))?, plain);
    assert_eq!(fit_in(2f64.powi(-70), 2f64.powi(40))?, plain);
    Ok(())
}

/// Meyer's thermistor model from far away, where the first parameter crosses many powers of ten.
pub fn a_curved_valley_is_followed<C: Context>(context: &C) -> Outcome {
    let truth = [0.0056, 6181.0, 345.0];
    let x = Vector::from_fn(context, 16, 1, |_, at| 50.0 + 5.0 * at as f64)?;
    let y = Vector::from_fn(context, 16, 1, |_, at| truth[0] * (truth[1] / (50.0 + 5.0 * at as f64 + truth[2])).exp())?;
    let model = CurveFit::new(1, 3, |x, b| b[0] * (b[1] / (x[0] + b[2])).exp())?;
    let starts = vector(context, 2, &[2.0, 4e5, 2.5e4, 0.02, 4000.0, 250.0])?;
    for fit in lanes(&model.fit(&FitData::new(&y).predictor(&x), &starts)?)? {
        assert_near(&fit.parameters, &truth, 1e-9);
        assert!(fit.iterations < 400, "{fit:?}");
    }
    Ok(())
}

pub fn nothing_is_read_back<C: Context>(context: &C) -> Outcome {
    let (x, y) = decay_points(12, 30);
    let (x, y, start) = (vector::<f64, C>(context, 1, &x)?, vector(context, 1, &y)?, vector(context, 1, &[0.1, 5.0])?);
    let before = context.traffic();
    let fits = decay()?.fit(&FitData::new(&y).predictor(&x), &start)?;
    assert!(context.traffic().since(before).downloaded <= 16);
    assert!(fits.iterations()?[0] > 5);
    Ok(())
}
