//! Curve fits and Newton's method. `peers/fit_scipy.py` times SciPy on the same data.

use manylane::fit::{CurveFit, FitData, FitOptions};
use manylane::newton::Newton;
use manylane::program::Expr;
use manylane::{Context, Scalar, Status, Vector};
use serde_json::json;

use crate::harness::{Backend, Bench, Group, Outcome};

pub(crate) const GROUPS: &[Group] = &[Group { name: "fit", run }];

const REPEATS: usize = 5;
/// The accuracy is measured on this many lanes, which the peer fits too.
const CHECKED_LANES: usize = 2000;
/// The least arithmetic of one point in one iteration: the peak, and the products of five columns.
const POINT_OPERATIONS: usize = 7 + 5 * 6;

fn run(bench: &Bench) -> Outcome {
    match &bench.backend {
        Backend::Cpu(cpu) => cases(bench, cpu),
        Backend::Cuda(cuda) => cases(bench, cuda),
    }
}

fn cases<C: Context>(bench: &Bench, context: &C) -> Outcome {
    for (lanes, points) in [(100_000, 64), (1_000_000, 64), (1, 1_000_000)] {
        peaks::<f64, C>(bench, context, lanes, points)?;
        peaks::<f32, C>(bench, context, lanes, points)?;
    }
    spectrum(bench, context)?;
    orthogonal_lines(bench, context, 10_000, 64)?;
    kepler(bench, context, 1_000_000)
}

/// Draw number `index` of SplitMix64 in (−1, 1), which the peer script can compute too.
fn draw(index: usize) -> f64 {
    let mut bits = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 52) as f64 - 1.0
}

fn share_converged(statuses: &[Status]) -> f64 {
    statuses.iter().filter(|status| status.is_success()).count() as f64 / statuses.len() as f64
}

fn mean(counts: &[usize]) -> f64 {
    counts.iter().sum::<usize>() as f64 / counts.len() as f64
}

pub(crate) fn peak_model() -> manylane::Result<CurveFit> {
    CurveFit::new(1, 4, |x, b| b[0] * (-0.5 * ((x[0] - b[1]) / b[2]).powi(2)).exp() + b[3])
}

/// Gaussian peaks on a background, all from one start. `error` is the largest distance of a
/// parameter from the true minimum, in standard errors.
fn peaks<T: Scalar, C: Context>(bench: &Bench, context: &C, lanes: usize, points: usize) -> Outcome {
    let case = format!("fit/gaussian/{}/lanes{lanes}/points{points}", std::any::type_name::<T>());
    if !bench.wants(&case) {
        return Ok(());
    }
    let position = |at: usize| 64.0 * at as f64 / points as f64;
    let value = |lane: usize, at: usize| {
        let u = |k: usize| draw(lane * (points + 4) + k);
        let (height, centre, width) = (10.0 + 4.0 * u(0), 32.0 + 3.0 * u(1), 5.0 + u(2));
        height * (-0.5 * ((position(at) - centre) / width).powi(2)).exp() + 2.0 + u(3) + 0.3 * u(4 + at)
    };
    fn inputs<S: Scalar, C: Context>(
        context: &C,
        [points, lanes]: [usize; 2],
        position: impl Fn(usize) -> f64,
        value: impl Fn(usize, usize) -> f64,
    ) -> Outcome<[Vector<S, C>; 3]> {
        Ok([
            Vector::from_fn(context, points, 1, |_, at| S::of(position(at)))?,
            Vector::from_fn(context, points, lanes, |lane, at| S::of(value(lane, at)))?,
            Vector::from_slice(context, 4, 1, &[10.0, 32.0, 5.0, 2.0].map(S::of))?,
        ])
    }
    let model = peak_model()?;
    let [x, y, start] = inputs::<f64, C>(context, [points, lanes.min(CHECKED_LANES)], position, value)?;
    let minimum = model.fit_with(&FitData::new(&y).predictor(&x), &start, &FitOptions::new().tolerance(0.0))?;
    let (best, errors) = (minimum.parameters().to_vec()?, minimum.standard_errors().to_vec()?);

    let [x, y, start] = inputs::<T, C>(context, [points, lanes], position, value)?;
    let data = FitData::new(&y).predictor(&x);
    for (name, options) in [("manylane", FitOptions::new()), ("manylane-looser", FitOptions::new().tolerance(3e-5))] {
        let ms = bench.median_ms(REPEATS, || model.fit_with(&data, &start, &options))?;
        let fits = model.fit_with(&data, &start, &options)?;
        let found = fits.parameters().to_vec()?;
        let distances =
            found.iter().zip(&best).zip(&errors).map(|((found, best), error)| (found.widen() - best).abs() / error);
        let iterations = fits.iterations()?;
        let operations = iterations.iter().sum::<usize>() * points * POINT_OPERATIONS;
        let more = json!({
            format!("{}_operations", std::any::type_name::<T>()): operations,
            "bytes": lanes * points * size_of::<T>(),
            "fits_per_s": (lanes as f64 / ms * 1e3).round(),
            "converged": share_converged(&fits.statuses()?),
            "iterations": mean(&iterations),
            "error": distances.fold(0.0, Scalar::max_or_nan),
        });
        bench.report(&case, name, ms, more);
    }
    Ok(())
}

/// One fit of 33 peaks on a background, each started a little off. `rss` shows that a peer found the same minimum.
fn spectrum<C: Context>(bench: &Bench, context: &C) -> Outcome {
    const PEAKS: usize = 33;
    const POINTS: usize = 20_000;
    let case = format!("fit/spectrum/f64/parameters{}/points{POINTS}", 3 * PEAKS + 1);
    if !bench.wants(&case) {
        return Ok(());
    }
    let nominal = |peak: usize| [10.0, 10.0 * peak as f64 + 5.0, 2.0];
    let position = |at: usize| 10.0 * (PEAKS * at) as f64 / POINTS as f64;
    let value = |at: usize| {
        let peak = |peak: usize| {
            let [height, centre, width] = [0, 1, 2].map(|k| nominal(peak)[k] + [4.0, 1.0, 0.4][k] * draw(3 * peak + k));
            height * (-0.5 * ((position(at) - centre) / width).powi(2)).exp()
        };
        (0..PEAKS).map(peak).sum::<f64>() + 2.0 + 0.3 * draw(3 * PEAKS + at)
    };
    let model = CurveFit::new(1, 3 * PEAKS + 1, |x, b| {
        let peak = |b: &[Expr]| b[0] * (-0.5 * ((x[0] - b[1]) / b[2]).powi(2)).exp();
        b.chunks_exact(3).map(peak).sum::<Expr>() + b[3 * PEAKS]
    })?;
    let x = Vector::from_fn(context, POINTS, 1, |_, at| position(at))?;
    let y = Vector::from_fn(context, POINTS, 1, |_, at| value(at))?;
    let start = Vector::from_vec(context, 3 * PEAKS + 1, 1, (0..PEAKS).flat_map(nominal).chain([1.0]).collect())?;
    let data = FitData::new(&y).predictor(&x);
    let ms = bench.median_ms(3, || model.fit(&data, &start))?;
    let fits = model.fit(&data, &start)?;
    let more = json!({"converged": share_converged(&fits.statuses()?), "rss": fits.rss().get(0, 0)?});
    bench.report(&case, "manylane", ms, more);
    Ok(())
}

fn orthogonal_lines<C: Context>(bench: &Bench, context: &C, lanes: usize, points: usize) -> Outcome {
    let case = format!("fit/orthogonal-line/f64/lanes{lanes}/points{points}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let noise = |lane: usize, at: usize, axis: usize| draw(2 * (lane * points + at) + axis);
    let x = Vector::from_fn(context, points, lanes, |lane, at| at as f64 + noise(lane, at, 0))?;
    let y = Vector::from_fn(context, points, lanes, |lane, at| 3.0 + 0.5 * at as f64 + noise(lane, at, 1))?;
    let (sigma, start) = (Vector::constant(context, points, 1, 1.0)?, Vector::constant(context, 2, 1, 1.0)?);
    let (model, data) =
        (CurveFit::new(1, 2, |x, b| b[0] + b[1] * x[0])?, FitData::new(&y).predictor_with_sigma(&x, &sigma));
    let ms = bench.median_ms(REPEATS, || model.fit(&data, &start))?;
    let fits = model.fit(&data, &start)?;
    let more = json!({"converged": share_converged(&fits.statuses()?), "iterations": mean(&fits.iterations()?)});
    bench.report(&case, "manylane", ms, more);
    Ok(())
}

fn kepler<C: Context>(bench: &Bench, context: &C, lanes: usize) -> Outcome {
    let case = format!("newton/kepler/lanes{lanes}");
    if !bench.wants(&case) {
        return Ok(());
    }
    let orbits = Vector::from_fn(context, 2, lanes, |lane, k| [1.5, 0.45][k] * (1.0 + draw(2 * lane + k)))?;
    let equation = Newton::new(1, 2, |anomaly, orbit| [anomaly[0] - orbit[1] * anomaly[0].sin() - orbit[0]])?;
    let ms = bench.median_ms(REPEATS, || equation.solve(orbits.elements(..1)?, &orbits))?;
    let roots = equation.solve(orbits.elements(..1)?, &orbits)?;
    let more = json!({
        "converged": share_converged(&roots.statuses()?),
        "iterations": mean(&roots.iterations()?),
        "error": roots.max_residuals().norm_max().max()?,
    });
    bench.report(&case, "manylane", ms, more);
    Ok(())
}
