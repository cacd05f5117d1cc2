//! Seeded random curves: ordinary starts reach the minimum, and no success is wrong.

use la_core::{Context, Scalar};
use la_solve::fit::{FitData, FitOptions, Loss};
use rand::Rng;
use rand_distr::StandardNormal;

use super::curves::{Curve, FAMILIES, Family, PEAK, log_uniform};
use super::support::*;
use crate::harness::Outcome;
use crate::support::rng;

const CURVES: usize = 200;

fn draw_curves(family: &Family, seed: u64, largest_offset: f64) -> Vec<Curve> {
    let mut rng = rng(seed);
    (0..CURVES).map(|at| family.draw(&mut rng, 10 + at % 20, largest_offset)).collect()
}

fn ones(curve: &Curve) -> Vec<f64> {
    vec![1.0; curve.truth.len()]
}

#[track_caller]
fn assert_nearly_all(family: &Family, reached: impl Iterator<Item = bool>) {
    let count = reached.filter(|&reached| reached).count();
    assert!(100 * count >= 97 * CURVES, "{}: {count} of {CURVES}", family.formula);
}

pub fn ones_reach_the_minimum_of_each_family<T: Scalar, C: Context>(context: &C) -> Outcome {
    for (seed, family) in (0..).zip(&FAMILIES) {
        let curves = draw_curves(family, seed, tolerance::<T>(1e3, 10.0));
        let fits = family.fit::<T, C>(context, &curves, ones, &FitOptions::new())?;
        let reached = |(curve, fit): (&Curve, &Lane)| {
            family.rss(curve, &fit.parameters) < family.least_rss(curve, &curve.truth) + tolerance::<T>(1e-6, 0.1)
        };
        assert_nearly_all(family, curves.iter().zip(&fits).map(reached));
    }
    Ok(())
}

/// The reference is the same fit from the true parameters.
pub fn ones_do_as_well_with_bounds_and_outliers<C: Context>(context: &C) -> Outcome {
    let positive = (0..3).fold(FitOptions::new(), |options, j| options.bound(j, 0.0, f64::INFINITY));
    for (family, options) in [
        (&FAMILIES[0], positive.clone().bound(3, 1.0, 1.0)),
        (&FAMILIES[0], FitOptions::new().loss(Loss::Cauchy(2.5))),
        (&FAMILIES[3], FitOptions::new().bound(0, 0.0, 100.0).loss(Loss::SoftL1(2.0))),
        (&FAMILIES[7], positive.loss(Loss::Huber(2.0))),
    ] {
        let mut curves = draw_curves(family, 20, 100.0);
        if options != options.clone().loss(Loss::Squares) {
            curves.iter_mut().for_each(|curve| curve.y[5] += 15.0 * curve.noise);
        }
        let found = family.fit::<f64, C>(context, &curves, ones, &options)?;
        let best = family.fit::<f64, C>(context, &curves, |curve| curve.truth.clone(), &options)?;
        assert_nearly_all(family, found.iter().zip(&best).map(|(found, best)| found.rss <= best.rss * (1.0 + 1e-6)));
    }
    Ok(())
}

/// Offsets go up to where the scalar type loses the curve, and starts from good to hopeless.
pub fn no_success_is_wrong<T: Scalar, C: Context>(context: &C) -> Outcome {
    let largest_offset = tolerance::<T>(1e9, 1e7);
    for (seed, family) in (40..).zip(FAMILIES.iter().chain([&PEAK])) {
        let (mut curves, mut rng) = (draw_curves(family, seed, largest_offset), rng(seed + 100));
        for curve in &mut curves {
            if family.formula == PEAK.formula {
                let shift = curve.truth[2] * log_uniform(&mut rng, 1.0, largest_offset);
                curve.x.iter_mut().chain([&mut curve.truth[1]]).for_each(|x| *x += shift);
            }
            curve.x.iter_mut().chain(&mut curve.y).for_each(|value| *value = T::of(*value).widen());
        }
        // Rounding has left nothing of these, so every shape fits them as well as any other.
        curves.retain(|curve| curve.y.iter().any(|&y| y != curve.y[0]));
        let start = |curve: &Curve| {
            let error = log_uniform(&mut rng, 1e-8, 1e4).min(5.0);
            curve.truth.iter().map(|value| value * (error * rng.random_range(-1.0..1.0)).exp()).collect()
        };
        let fits = family.fit::<T, C>(context, &curves, start, &FitOptions::new())?;
        let successes: Vec<_> = curves.iter().zip(&fits).filter(|(_, fit)| fit.status.is_success()).collect();
        assert!(successes.len() > CURVES / 5, "{}: {} successes", family.formula, successes.len());
        for (curve, fit) in successes {
            // A point two standard errors from a minimum has this much more than its sum of squares. The
            // solver allows itself half of one, by residuals whose rounding may be as large as the noise.
            let rss = family.rss(curve, &fit.parameters);
            let allowed = 4.0 * rss / (curve.x.len() - curve.truth.len()) as f64;
            let excess = rss - family.least_rss(curve, &fit.parameters);
            let has_errors = fit.errors.iter().all(|error| error.is_finite());
            assert!(excess <= allowed && has_errors, "{}: {excess} in {fit:?} for {:?}", family.formula, curve.truth);
        }
    }
    Ok(())
}

/// The mean standard error of each parameter, over the spread of its estimates.
fn error_ratios(fits: &[Lane]) -> Vec<f64> {
    let mean = |term: &dyn Fn(&Lane) -> f64| fits.iter().map(term).sum::<f64>() / fits.len() as f64;
    let ratio = |j: usize| {
        let centre = mean(&|fit| fit.parameters[j]);
        mean(&|fit| fit.errors[j]) / mean(&|fit| (fit.parameters[j] - centre).powi(2)).sqrt()
    };
    (0..fits[0].errors.len()).map(ratio).collect()
}

pub fn robust_errors_match_the_spread_of_the_estimates<C: Context>(context: &C) -> Outcome {
    let (count, rows, sigma) = (3000, 60, 0.02);
    let (mut rng, model) = (rng(7), decay()?);
    let x: Vec<f64> = (0..rows).map(|row| 3.0 * row as f64 / rows as f64).collect();
    let mut observe = |sigma_x: f64, outliers: f64| {
        let mut point = |x: &f64| {
            let [shift, miss] = [(); 2].map(|()| rng.sample::<f64, _>(StandardNormal));
            3.0 * (-0.7 * (x + sigma_x * shift)).exp()
                + sigma * miss * if rng.random_bool(outliers) { 5.0 } else { 1.0 }
        };
        vector::<f64, C>(context, count, &x.iter().cycle().take(count * rows).map(&mut point).collect::<Vec<_>>())
    };
    let (clean, spoilt, shifted) = (observe(0.0, 0.0)?, observe(0.0, 0.1)?, observe(sigma, 0.0)?);
    let (x, sigmas) = (vector(context, 1, &x)?, vector(context, 1, &vec![sigma; rows])?);
    let start = vector(context, 1, &[3.0, 0.7])?;
    for loss in [Loss::Huber(1.0), Loss::SoftL1(1.0), Loss::Cauchy(1.0)] {
        let options = FitOptions::new().loss(loss).tolerance(1e-3);
        for (name, data, absolute) in [
            ("clean", FitData::new(&clean).predictor(&x), false),
            ("absolute", FitData::new(&clean).predictor(&x), true),
            ("outliers", FitData::new(&spoilt).predictor(&x), false),
            ("orthogonal", FitData::new(&shifted).predictor_with_sigma(&x, &sigmas), false),
        ] {
            let fits = model.fit_with(&data.sigma(&sigmas), &start, &options.clone().absolute_sigma(absolute))?;
            let ratios = error_ratios(&lanes(&fits)?);
            println!("{loss:?}, {name}: {ratios:.3?}");
            assert!(ratios.iter().all(|ratio| (0.95..1.1).contains(ratio)), "{loss:?}, {name}: {ratios:?}");
        }
    }
    Ok(())
}
