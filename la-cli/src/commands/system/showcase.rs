//! The demo's problems. Each is built so that its answer is known without the solver.

use std::time::Instant;

use manylane::arrow::{ArrowBatch, ArrowShape, ArrowSystem};
use manylane::dense::{self, Method};
use manylane::fit::{CurveFit, FitData};
use manylane::newton::Newton;
use manylane::ode::{Ode, OdeMethod};
use manylane::sae::Dictionary;
use manylane::{Context, Matrix, Result, Scalar, Vector};

pub struct Outcome {
    pub solver: &'static str,
    pub problem: String,
    pub ms: f64,
    /// The largest distance from the known answer. A failed lane makes it NaN.
    pub error: f64,
    pub tolerance: f64,
}

impl Outcome {
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }
}

pub fn all<C: Context>() -> Vec<fn(&C) -> Result<Outcome>> {
    vec![route, arrow, solve, newton, fit, ode]
}

/// Runs `solver` twice and times the second run, because a GPU's first may compile kernels.
fn timed<C: Context, R>(context: &C, mut solver: impl FnMut() -> Result<R>) -> Result<(R, f64)> {
    solver()?;
    context.synchronize()?;
    let start = Instant::now();
    let result = solver()?;
    context.synchronize()?;
    Ok((result, start.elapsed().as_secs_f64() * 1e3))
}

fn largest(errors: impl IntoIterator<Item = f64>) -> f64 {
    errors.into_iter().map(f64::abs).fold(0.0, f64::max_or_nan)
}

/// A value in (−1, 1) that looks random, and depends only on `index`.
fn scatter(index: usize) -> f64 {
    ((index as f64 * 12.9898).sin() * 43_758.545_3).fract()
}

/// Every 64th row is compared with plain loops, which must give the same atoms and the same bits.
fn route<C: Context>(context: &C) -> Result<Outcome> {
    let (count, width, atom_count, k) = (4096, 256, 8192, 16);
    let values = |first, len| (first..first + len).map(|index| scatter(index) as f32).collect::<Vec<_>>();
    let (atoms, rows) = (values(0, atom_count * width), values(1 << 22, count * width));
    let dictionary = Dictionary::new(context, &atoms, width)?;
    let (routing, ms) = timed(context, || dictionary.route(&rows, k))?;
    let errors = routing.iter().zip(rows.chunks(width)).step_by(64).map(|(routed, row)| {
        let gate = |atom: &[f32]| row.iter().zip(atom).fold(0.0_f32, |sum, (x, d)| sum + x * d).abs();
        let mut ranked: Vec<(u32, f32)> = (0..).zip(atoms.chunks(width).map(gate)).collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let found = routed.indices.iter().zip(routed.gates).zip(ranked);
        largest(
            found.map(|((&index, &gate), best)| if index == best.0 { (gate - best.1).into() } else { f64::INFINITY }),
        )
    });
    let problem = format!("top {k} of {atom_count} atoms for {count} rows of width {width}");
    Ok(Outcome { solver: "route", problem, ms, error: largest(errors), tolerance: 0.0 })
}

/// The gradients are minus the sums of the matrix's rows, so every step is 1.
fn arrow<C: Context>(context: &C) -> Result<Outcome> {
    let (count, rows, k) = (2000, 200, 8);
    let (blocks, couplings) = (vec![3.0; rows], (0..rows * k).map(scatter).collect::<Vec<_>>());
    let diagonal = (rows * k) as f64;
    let border: Vec<_> = (0..k * k).map(|at| if at % k == at / k { diagonal } else { 0.0 }).collect();
    let gradients: Vec<_> = couplings.chunks(k).map(|row| -3.0 - row.iter().sum::<f64>()).collect();
    let border_gradient: Vec<_> =
        (0..k).map(|col| -diagonal - couplings[col..].iter().step_by(k).sum::<f64>()).collect();
    let system = ArrowSystem::new(ArrowShape { rows, d: 1, k })
        .rows(&blocks, &couplings, &gradients)
        .border(&border, &border_gradient);
    let mut batch = ArrowBatch::from_systems(context, &vec![system; count])?;
    let ((), ms) = timed(context, || batch.solve())?;
    let solutions = batch.read()?;
    let steps = solutions.iter().flat_map(|solution| solution.row_steps.iter().chain(solution.border_step));
    let problem = format!("{count} systems of {rows} rows with a border of {k}");
    Ok(Outcome { solver: "arrow", problem, ms, error: largest(steps.map(|step| step - 1.0)), tolerance: 1e-12 })
}

/// The right-hand sides are the sums of the matrices' rows, so every unknown is 1.
fn solve<C: Context>(context: &C) -> Result<Outcome> {
    let (lanes, n) = (50_000, 8);
    let entry =
        |lane, row, col| scatter((lane * n + row) * n + col) + if (row + 1) % n == col { n as f64 } else { 0.0 };
    let a = Matrix::from_fn(context, n, n, lanes, entry)?;
    let b = Vector::from_fn(context, n, lanes, |lane, row| (0..n).map(|col| entry(lane, row, col)).sum())?;
    let (solution, ms) = timed(context, || dense::solve(Method::Lu, &a, &b))?;
    let error = largest(solution.x().to_vec()?.into_iter().map(|x| x - 1.0));
    Ok(Outcome {
        solver: "solve",
        problem: format!("{lanes} systems of {n} equations, by LU"),
        ms,
        error,
        tolerance: 1e-12,
    })
}

/// Each orbit's mean anomaly is computed from an eccentric anomaly of 2.
fn newton<C: Context>(context: &C) -> Result<Outcome> {
    let lanes = 100_000;
    let orbits = Vector::from_fn(context, 2, lanes, |lane, index| {
        let eccentricity = 0.9 * lane as f64 / lanes as f64;
        [2.0 - eccentricity * 2_f64.sin(), eccentricity][index]
    })?;
    let kepler = Newton::new(1, 2, |anomaly, orbit| [anomaly[0] - orbit[1] * anomaly[0].sin() - orbit[0]])?;
    let (roots, ms) = timed(context, || kepler.solve(orbits.elements(..1)?, &orbits))?;
    let error = largest(roots.x().to_vec()?.into_iter().map(|anomaly| anomaly - 2.0));
    Ok(Outcome {
        solver: "newton",
        problem: format!("Kepler's equation for {lanes} orbits"),
        ms,
        error,
        tolerance: 1e-9,
    })
}

/// The data lie exactly on the model.
fn fit<C: Context>(context: &C) -> Result<Outcome> {
    let (lanes, points) = (10_000, 64);
    let truth =
        |lane: usize| [9.0 + scatter(3 * lane), 32.0 + 2.0 * scatter(3 * lane + 1), 5.0 + scatter(3 * lane + 2), 1.0];
    let x = Vector::from_fn(context, points, 1, |_, point| point as f64)?;
    let y = Vector::from_fn(context, points, lanes, |lane, point| {
        let [height, centre, width, floor] = truth(lane);
        height * (-0.5 * ((point as f64 - centre) / width).powi(2)).exp() + floor
    })?;
    let peak = CurveFit::new(1, 4, |x, b| b[0] * (-0.5 * ((x[0] - b[1]) / b[2]).powi(2)).exp() + b[3])?;
    let start = Vector::from_slice(context, 4, 1, &[10.0, 32.0, 5.0, 0.0])?;
    let (fits, ms) = timed(context, || peak.fit(&FitData::new(&y).predictor(&x), &start))?;
    let errors =
        fits.parameters().to_vec()?.into_iter().zip((0..lanes).flat_map(truth)).map(|(found, truth)| found - truth);
    let problem = format!("a Gaussian peak to each of {lanes} spectra of {points} points");
    Ok(Outcome { solver: "fit", problem, ms, error: largest(errors), tolerance: 1e-7 })
}

/// An oscillator of frequency `ω` that starts at rest at 1 is at `cos(ωt)`.
fn ode<C: Context>(context: &C) -> Result<Outcome> {
    let lanes = 100_000;
    let frequency = |lane: usize| 1.0 + 9.0 * lane as f64 / lanes as f64;
    let oscillator = Ode::new(2, 1, |_t, y, omega| [y[1], -omega[0] * omega[0] * y[0]])?;
    let (start, times) =
        (Vector::from_slice(context, 2, 1, &[1.0, 0.0])?, Vector::from_slice(context, 2, 1, &[0.0, 1.0])?);
    let frequencies = Vector::from_fn(context, 1, lanes, |lane, _| frequency(lane))?;
    let solver = || oscillator.solver(OdeMethod::Tsit5).rtol(1e-8).atol(1e-8);
    let (solution, ms) = timed(context, || solver().solve(&start, &frequencies, &times))?;
    let ends = solution.end_states().elements(..1)?.to_vec()?;
    let error = largest(ends.into_iter().enumerate().map(|(lane, end)| end - frequency(lane).cos()));
    Ok(Outcome {
        solver: "ode",
        problem: format!("{lanes} oscillators, each with its own steps"),
        ms,
        error,
        tolerance: 1e-6,
    })
}
