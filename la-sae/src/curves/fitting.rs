//! Levenberg–Marquardt steps on many curves at once.
//!
//! A curve is one arrow system: a row for each code's angle, and the coefficients as its border.

use la_core::{Context, Result};
use la_solve::arrow::{self, ArrowShape, ArrowSystem};

use super::geometry::{Point, Series, dot, minus};

/// The most codes in one batch of systems.
const BATCH_ROWS: usize = 1 << 18;
const MAX_TRIES: usize = 8;

/// The penalty on a feature's coefficients, for each code. It removes the freedom to warp the angle.
pub(super) fn roughness(feature: usize) -> f64 {
    if feature == 0 { 0.0 } else { 1e-4 * (feature.div_ceil(2).pow(2) as f64 - 1.0).powi(2) }
}

/// A curve with the codes that it is fitted to.
#[derive(Clone)]
pub(super) struct Fit {
    pub(super) series: Series,
    pub(super) targets: Vec<Point>,
    pub(super) angles: Vec<f64>,
    damping: f64,
    /// The relative fall of the objective in the last step, or 0 if none was accepted.
    pub(super) gain: f64,
}

/// The parts of a fit's Gauss–Newton system.
struct Equations {
    speeds: Vec<f64>,
    couplings: Vec<f64>,
    row_gradients: Vec<f64>,
    border: Vec<f64>,
    border_gradient: Vec<f64>,
}

impl Fit {
    pub(super) fn new(series: Series, targets: Vec<Point>, angles: Vec<f64>) -> Self {
        Self { series, targets, angles, damping: 1e-2, gain: f64::INFINITY }
    }

    pub(super) fn objective(&self, penalty: f64) -> f64 {
        self.objective_at(&self.series, &self.angles, penalty)
    }

    fn objective_at(&self, series: &Series, angles: &[f64], penalty: f64) -> f64 {
        let errors = self.targets.iter().zip(angles).map(|(target, &angle)| minus(target, &series.at(angle).point));
        let rough = series
            .coefficients
            .chunks(series.block)
            .enumerate()
            .map(|(feature, code)| roughness(feature) * dot(code, code));
        errors.map(|error| dot(&error, &error)).sum::<f64>() + penalty * angles.len() as f64 * rough.sum::<f64>()
    }

    fn equations(&self, penalty: f64) -> Equations {
        let Series { block, ref coefficients } = self.series;
        let (count, size, features) = (self.angles.len() as f64, coefficients.len(), self.series.features());
        let weight = |at: usize| penalty * count * roughness(at / block);
        let mut parts = Equations {
            speeds: Vec::new(),
            couplings: Vec::with_capacity(self.angles.len() * size),
            row_gradients: Vec::new(),
            border: Vec::new(),
            border_gradient: (0..size).map(|at| weight(at) * coefficients[at]).collect(),
        };
        let mut moments = vec![0.0; features * features];
        for (target, &angle) in self.targets.iter().zip(&self.angles) {
            let local = self.series.at(angle);
            let error = minus(target, &local.point);
            parts.speeds.push(dot(&local.velocity, &local.velocity));
            parts.row_gradients.push(-dot(&local.velocity, &error));
            let sums = parts.border_gradient.chunks_exact_mut(block).zip(moments.chunks_exact_mut(features));
            for ((gradient, moments), feature) in sums.zip(local.features) {
                parts.couplings.extend(local.velocity[..block].iter().map(|velocity| feature * velocity));
                gradient.iter_mut().zip(error).for_each(|(gradient, error)| *gradient -= feature * error);
                moments.iter_mut().zip(local.features).for_each(|(moment, other)| *moment += feature * other);
            }
        }
        // Shifting every angle changes nothing, so the matching change of the coefficients is pinned.
        let shift: Vec<f64> = self.series.derivative().collect();
        let pin = count / (dot(&shift, &shift) + 1e-300);
        let entry = |i: usize, j: usize| {
            let moment = if i % block == j % block { moments[i / block * features + j / block] } else { 0.0 };
            moment + pin * shift[i] * shift[j] + if i == j { weight(i) } else { 0.0 }
        };
        parts.border = (0..size * size).map(|at| entry(at % size, at / size)).collect();
        parts
    }

    fn system<'a>(&self, parts: &'a Equations) -> ArrowSystem<'a, f64> {
        let (rows, count) = (self.angles.len(), self.angles.len() as f64);
        ArrowSystem::new(ArrowShape { rows, d: 1, k: parts.border_gradient.len() })
            .rows(&parts.speeds, &parts.couplings, &parts.row_gradients)
            .border(&parts.border, &parts.border_gradient)
            .ridges(self.damping * parts.speeds.iter().sum::<f64>() / count + 1e-300, self.damping * count)
    }

    /// Takes the step if it lowers the objective, and otherwise raises this curve's damping.
    fn try_step(&mut self, (angle_steps, border_step): (&[f64], &[f64]), before: f64, penalty: f64) -> bool {
        let added = |values: &[f64], steps: &[f64]| {
            values.iter().zip(steps).map(|(value, step)| value + step).collect::<Vec<_>>()
        };
        let series = Series { block: self.series.block, coefficients: added(&self.series.coefficients, border_step) };
        let angles = added(&self.angles, angle_steps);
        // A system that failed has steps of NaN, which lower nothing.
        let after = self.objective_at(&series, &angles, penalty);
        if after < before {
            (self.series, self.angles, self.gain, self.damping) =
                (series, angles, 1.0 - after / before, (self.damping / 3.0).max(1e-6));
        } else {
            (self.gain, self.damping) = (0.0, (4.0 * self.damping).min(1e3));
        }
        after < before
    }
}

/// Takes one accepted step on each of `fits`, if a few tries find one. `penalty` scales the roughness.
pub(super) fn improve<'a, C: Context>(
    context: &C,
    fits: impl Iterator<Item = &'a mut Fit>,
    penalty: f64,
) -> Result<()> {
    let mut fits = fits.peekable();
    while fits.peek().is_some() {
        let (mut open, mut rows) = (Vec::new(), 0);
        while let Some(fit) = fits.next_if(|_| rows < BATCH_ROWS) {
            rows += fit.angles.len();
            open.push((fit.equations(penalty), fit.objective(penalty), fit));
        }
        for _ in 0..MAX_TRIES {
            let solutions =
                arrow::solve(context, &open.iter().map(|(parts, _, fit)| fit.system(parts)).collect::<Vec<_>>())?;
            let mut steps = solutions.iter().map(|solution| (solution.row_steps, solution.border_step));
            open.retain_mut(|(_, before, fit)| steps.next().is_some_and(|step| !fit.try_step(step, *before, penalty)));
            if open.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use nalgebra::{DMatrix, DVector};

    use super::super::geometry::widened;
    use super::*;

    fn example() -> Fit {
        let series = Series { block: 3, coefficients: (0..15).map(|at| f64::from(at * at).sin()).collect() };
        let targets =
            (0..40).map(|row| widened(&[(row as f32).cos(), (row as f32).sin(), 0.01 * row as f32])).collect();
        Fit::new(series, targets, (0..40).map(|row| 0.9 * f64::from(row)).collect())
    }

    #[test]
    fn the_arrow_step_is_the_dense_damped_gauss_newton_step() {
        let fit = example();
        let residuals = |unknowns: &DVector<f64>| {
            let series = Series { block: 3, coefficients: unknowns.as_slice()[40..].into() };
            let errors = (0..120).map(|at| series.at(unknowns[at / 3]).point[at % 3] - fit.targets[at / 3][at % 3]);
            DVector::from_iterator(
                135,
                errors.chain((0..15).map(|at| (40.0 * roughness(at / 3)).sqrt() * unknowns[40 + at])),
            )
        };
        let start = DVector::from_iterator(55, fit.angles.iter().chain(&fit.series.coefficients).copied());
        // A stencil of fourth order is accurate to about 1e-12 at this step.
        let column = |at: usize| {
            let moved =
                |by: f64| residuals(&(&start + DVector::from_fn(55, |i, _| if i == at { by * 5e-4 } else { 0.0 })));
            ((moved(1.0) - moved(-1.0)) * 8.0 - moved(2.0) + moved(-2.0)) / 6e-3
        };
        let jacobian = DMatrix::from_columns(&(0..55).map(column).collect::<Vec<_>>());
        let mut matrix = jacobian.tr_mul(&jacobian);
        let mean_speed = (0..40).map(|row| matrix[(row, row)]).sum::<f64>() / 40.0;
        (0..55).for_each(|at| matrix[(at, at)] += 1e-2 * if at < 40 { mean_speed } else { 40.0 });
        let shift = DVector::from_iterator(55, [0.0; 40].into_iter().chain(fit.series.derivative())).normalize();
        matrix += 40.0 * &shift * shift.transpose();
        let expected = matrix.cholesky().unwrap().solve(&-jacobian.tr_mul(&residuals(&start)));

        let solutions = arrow::solve(&la_cpu::Cpu::new().unwrap(), &[fit.system(&fit.equations(1.0))]).unwrap();
        let step = solutions.get(0).unwrap();
        let found = DVector::from_iterator(55, step.row_steps.iter().chain(step.border_step).copied());
        assert!(
            (&found - &expected).norm() < 1e-10 * expected.norm(),
            "{:e}",
            (found - &expected).norm() / expected.norm()
        );
    }

    #[test]
    fn a_failed_system_raises_only_its_own_damping() {
        let cpu = la_cpu::Cpu::new().unwrap();
        let (mut together, mut alone) = ([example(), example()], example());
        together[0].angles[3] = f64::NAN;
        improve(&cpu, together.iter_mut(), 1.0).unwrap();
        improve(&cpu, [&mut alone].into_iter(), 1.0).unwrap();
        assert!(together[0].gain == 0.0 && together[0].damping > 100.0);
        assert!(alone.gain > 0.0 && (together[1].damping, &together[1].angles) == (alone.damping, &alone.angles));
    }
}
