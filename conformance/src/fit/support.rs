//! Models, data and oracles that the fit cases share.

use la_core::program::Expr;
use la_core::{Context, Result, Scalar, Status, Vector};
use la_solve::fit::{CurveFit, Fits};

use crate::support::{rng, uniform};

pub(super) fn vector<T: Scalar, C: Context>(context: &C, lanes: usize, values: &[f64]) -> Result<Vector<T, C>> {
    Vector::from_vec(context, values.len() / lanes, lanes, values.iter().map(|&value| T::of(value)).collect())
}

pub(super) fn widened<T: Scalar, C: Context>(vector: &Vector<T, C>) -> Result<Vec<f64>> {
    Ok(vector.to_vec()?.into_iter().map(T::widen).collect())
}

/// `count` values in (−1, 1) that both scalar types hold exactly.
pub(super) fn noise(seed: u64, count: usize) -> Vec<f64> {
    uniform::<f32>(&mut rng(seed), count).into_iter().map(f64::from).collect()
}

/// `wide` for `f64`, and `narrow` for `f32`.
pub(super) fn tolerance<T: Scalar>(wide: f64, narrow: f64) -> f64 {
    if size_of::<T>() == 8 { wide } else { narrow }
}

#[track_caller]
pub(super) fn assert_near(found: &[f64], expected: &[f64], relative: f64) {
    assert_eq!(found.len(), expected.len());
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= relative * b.abs();
    assert!(found.iter().zip(expected).all(near), "{found:?} is not within {relative} of {expected:?}");
}

/// One lane of a batch of fits, on the host.
#[derive(Clone, Debug)]
pub(super) struct Lane {
    pub status: Status,
    pub parameters: Vec<f64>,
    pub errors: Vec<f64>,
    pub covariance: Vec<f64>,
    pub rss: f64,
    pub iterations: usize,
}

impl Lane {
    /// Equal exactly when two lanes have the same values, NaN included.
    pub fn bits(&self) -> String {
        format!("{self:?}")
    }
}

pub(super) fn lanes<T: Scalar, C: Context>(fits: &Fits<T, C>) -> Result<Vec<Lane>> {
    let p = fits.parameters().len();
    let (parameters, errors, rss) =
        (widened(fits.parameters())?, widened(fits.standard_errors())?, widened(fits.rss())?);
    let (covariance, iterations) = (fits.covariance().to_vec()?, fits.iterations()?);
    let lane = |(lane, status)| Lane {
        status,
        parameters: parameters[lane * p..][..p].to_vec(),
        errors: errors[lane * p..][..p].to_vec(),
        covariance: covariance[lane * p * p..][..p * p].iter().map(|entry| entry.widen()).collect(),
        rss: rss[lane],
        iterations: iterations[lane],
    };
    Ok(fits.statuses()?.into_iter().enumerate().map(lane).collect())
}

pub(super) fn line() -> Result<CurveFit> {
    CurveFit::new(1, 2, |x, b| b[0] + b[1] * x[0])
}

pub(super) fn decay() -> Result<CurveFit> {
    CurveFit::new(1, 2, |x, b| b[0] * (-b[1] * x[0]).exp())
}

pub(super) fn peak(x: &[Expr], b: &[Expr]) -> Expr {
    b[0] * (-0.5 * ((x[0] - b[1]) / b[2]).powi(2)).exp() + b[3]
}

/// Points on `3·exp(−0.7·x)` from 0 to 4, with noise of up to 0.02.
pub(super) fn decay_points(seed: u64, count: usize) -> (Vec<f64>, Vec<f64>) {
    let x: Vec<f64> = (0..count).map(|at| 4.0 * at as f64 / count as f64).collect();
    let y = x.iter().zip(noise(seed, count)).map(|(x, noise)| 3.0 * (-0.7 * x).exp() + 0.02 * noise).collect();
    (x, y)
}

/// The textbook weighted regression line, with the covariance scaled by the scatter.
pub(super) fn regression(x: &[f64], y: &[f64], sigma: &[f64]) -> Lane {
    let sum = |term: &dyn Fn(usize) -> f64| (0..x.len()).map(|i| term(i) / sigma[i].powi(2)).sum::<f64>();
    let total = sum(&|_| 1.0);
    let (mean_x, mean_y) = (sum(&|i| x[i]) / total, sum(&|i| y[i]) / total);
    let spread = sum(&|i| (x[i] - mean_x).powi(2));
    let slope = sum(&|i| (x[i] - mean_x) * (y[i] - mean_y)) / spread;
    let intercept = mean_y - slope * mean_x;
    let rss = sum(&|i| (y[i] - intercept - slope * x[i]).powi(2));
    let unit = [spread / total + mean_x * mean_x, -mean_x, -mean_x, 1.0];
    let covariance = unit.map(|entry| entry / spread * rss / (x.len() - 2) as f64).to_vec();
    let errors = vec![covariance[0].sqrt(), covariance[3].sqrt()];
    Lane { status: Status::Success, parameters: vec![intercept, slope], errors, covariance, rss, iterations: 0 }
}

#[track_caller]
pub(super) fn assert_same_fit(found: &Lane, expected: &Lane, relative: f64) {
    assert_eq!((found.status, expected.status), (Status::Success, Status::Success));
    assert_near(&found.parameters, &expected.parameters, relative);
    assert_near(&found.errors, &expected.errors, 10.0 * relative);
    assert_near(&found.covariance, &expected.covariance, 10.0 * relative);
    assert_near(&[found.rss], &[expected.rss], 10.0 * relative);
}
