//! Every stop has the right reason, and lanes do not affect each other.

use la_core::{Context, Scalar, Status};
use la_solve::fit::{CurveFit, FitData, FitOptions, SuppliedFit};

use super::support::*;
use crate::harness::Outcome;

/// NIST's BoxBOD, whose cost is flat in the rate once that is large.
pub fn a_plateau_is_never_success<T: Scalar, C: Context>(context: &C) -> Outcome {
    let x = vector::<T, C>(context, 1, &[1.0, 2.0, 3.0, 5.0, 7.0, 10.0])?;
    let y = vector(context, 1, &[109.0, 149.0, 149.0, 191.0, 213.0, 224.0])?;
    let starts = vector(context, 5, &[1.0, 1.0, 172.5, 110.9, 172.5, 1e7, 1.0, 30.0, 100.0, 12.0])?;
    let model = CurveFit::new(1, 2, |x, b| b[0] * (1.0 - (-b[1] * x[0]).exp()))?;
    let fits = lanes(&model.fit(&FitData::new(&y).predictor(&x), &starts)?)?;
    assert_eq!((fits[0].status, fits[2].status), (Status::Success, Status::Undetermined));
    for fit in fits.iter().filter(|fit| fit.status.is_success()) {
        assert_near(&fit.parameters, &[213.809_408_89, 0.547_237_485_42], tolerance::<T>(1e-7, 1e-3));
    }
    Ok(())
}

pub fn bad_lanes_get_reasons_and_harm_no_other<T: Scalar, C: Context>(context: &C) -> Outcome {
    let ((times, y), model) = (decay_points(1, 10), decay()?);
    let (mut ys, mut sigmas, mut starts) = (y.repeat(7), vec![1.0; 70], [1.0, 1.0].repeat(7));
    (ys[13], ys[29], sigmas[34], sigmas[40], starts[10]) = (f64::NAN, f64::INFINITY, -1.0, 0.0, f64::NAN);
    let x = vector::<T, C>(context, 1, &times)?;
    let fit = |count: usize, options: FitOptions| {
        let (y, sigma) = (vector(context, count, &ys[..10 * count])?, vector(context, count, &sigmas[..10 * count])?);
        model.fit_with(
            &FitData::new(&y).predictor(&x).sigma(&sigma),
            &vector(context, count, &starts[..2 * count])?,
            &options,
        )
    };
    let (fits, alone) = (lanes(&fit(7, FitOptions::new())?)?, lanes(&fit(1, FitOptions::new())?)?);
    use Status::{InvalidInput, NotFinite, Success};
    let statuses: Vec<Status> = fits.iter().map(|fit| fit.status).collect();
    assert_eq!(statuses, [Success, NotFinite, NotFinite, InvalidInput, InvalidInput, NotFinite, Success]);
    assert_eq!([fits[0].bits(), fits[6].bits()], [alone[0].bits(), alone[0].bits()]);
    for fit in &fits[1..6] {
        assert!([&fit.parameters[..], &fit.errors, &fit.covariance, &[fit.rss]].concat().iter().all(|v| v.is_nan()));
    }

    let cut_short = fit(1, FitOptions::new().max_iterations(2))?;
    assert_eq!((cut_short.statuses()?[0], cut_short.iterations()?[0]), (Status::IterationLimit, 2));
    let rss = |b: &[f64]| times.iter().zip(&y).map(|(t, y)| (y - b[0] * (-b[1] * t).exp()).powi(2)).sum::<f64>();
    assert!(rss(&widened(cut_short.last_parameters())?) < rss(&starts[..2]));

    // The cost falls all the way to a kink, where the gradient is not zero.
    let kinked = CurveFit::new(0, 1, |_, b| (b[0] - 0.3).abs() + 1.0)?;
    let stuck = kinked.fit(&FitData::new(&vector::<T, C>(context, 1, &[0.0; 3])?), &vector(context, 1, &[1.0])?)?;
    assert_near(&widened(stuck.last_parameters())?, &[0.3], 1e-4);
    assert!([Status::NoProgress, Status::Undetermined].contains(&stuck.statuses()?[0]), "{:?}", stuck.statuses()?);
    Ok(())
}

pub fn position_in_the_batch_changes_no_bit<T: Scalar, C: Context>(context: &C) -> Outcome {
    let places = [0, 31, 32, 999];
    let seed = |lane: usize| if places.contains(&lane) { 0 } else { lane as u64 };
    let y: Vec<f64> = (0..1000).flat_map(|lane| decay_points(seed(lane), 11).1).collect();
    let starts: Vec<f64> = (0..1000).flat_map(|lane| noise(seed(lane), 2)).map(|u| (2.0 * u).exp()).collect();
    let (x, y) = (vector::<T, C>(context, 1, &decay_points(0, 11).0)?, vector(context, 1000, &y)?);
    let fits = lanes(&decay()?.fit(&FitData::new(&y).predictor(&x), &vector(context, 1000, &starts)?)?)?;
    assert!(places.iter().all(|&lane| fits[lane].bits() == fits[0].bits()));
    for fit in &fits {
        assert_near(&fit.parameters, &[3.0, 0.7], 0.03);
    }
    Ok(())
}

pub fn exact_and_redundant_fits_have_no_errors<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, y) = (vector::<T, C>(context, 1, &[1.0, 2.0, 4.0])?, vector(context, 1, &[2.0, 5.0, 7.5])?);
    let (start, close) = (vector(context, 1, &[1.0, 3.0])?, tolerance::<T>(1e-9, 1e-5));
    let exact = lanes(&line()?.fit(&FitData::new(y.elements(..2)?).predictor(x.elements(..2)?), &start)?)?.remove(0);
    assert_near(&exact.parameters, &[-1.0, 3.0], close);

    let product = CurveFit::new(1, 2, |x, b| b[0] * b[1] * x[0])?;
    let redundant = lanes(&product.fit(&FitData::new(&y).predictor(&x), &start)?)?.remove(0);
    assert_near(&[redundant.parameters.iter().product()], &[2.0], close);
    assert!(exact.errors.iter().chain(&redundant.errors).all(|error| error.is_nan()));
    Ok(())
}

/// The squares of the slope's column are just within range, and the square of its error is not.
pub fn a_line_is_right_at_the_ends_of_the_range<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (x, y) = decay_points(1, 10);
    let expected = regression(&x, &y, &[1.0; 10]);
    let length = x.iter().map(|x| x * x).sum::<f64>().sqrt();
    let (wide, low) = (0.9 * T::max_value().widen().sqrt() / length, 1e-6);
    let scaled = |values: &[f64], factor: f64| values.iter().map(|value| value * factor).collect::<Vec<_>>();
    let (x, y) = (vector::<T, C>(context, 1, &scaled(&x, wide))?, vector(context, 1, &scaled(&y, low))?);
    let start = vector(context, 1, &[2.0 * low, -0.4 * low / wide])?;
    // A supplied model always takes reflections.
    let supplied = SuppliedFit::new(2)?.fit(&FitData::new(&y), &start, |b, values, jacobian| {
        values.fill(b.get(0, 0)?)?;
        values.axpby(b.get(0, 1)?, &x, T::one())?;
        jacobian.column_mut(0)?.fill(T::one())?;
        jacobian.column_mut(1)?.copy_from(&x)
    })?;
    for fits in [line()?.fit(&FitData::new(&y).predictor(&x), &start)?, supplied] {
        let fit = &lanes(&fits)?[0];
        let unscaled = |values: &[f64]| [values[0] / low, values[1] / low * wide];
        assert_near(&unscaled(&fit.parameters), &expected.parameters, tolerance::<T>(1e-7, 1e-3));
        assert_near(&unscaled(&fit.errors), &expected.errors, tolerance::<T>(1e-7, 1e-3));
    }
    Ok(())
}
