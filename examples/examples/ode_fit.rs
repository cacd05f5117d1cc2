//! Fits the two rates of a drug's uptake and clearance to noisy data, for 10,000 patients at once.
//!
//! Each iteration of Levenberg-Marquardt solves every lane's equations with their sensitivities,
//! which are the Jacobian that the fit needs.

use manylane::prelude::*;
use rand::{Rng, SeedableRng};
use rand_distr::StandardNormal;

const PATIENTS: usize = 10_000;
const SAMPLES: usize = 13;
const RTOL: f64 = 1e-8;

fn main() -> manylane::Result<()> {
    let (cpu, mut rng) = (Cpu::new()?, rand_chacha::ChaCha8Rng::seed_from_u64(1));
    // The gut empties into the blood, which an enzyme clears at a rate that saturates.
    let ode = Ode::new(2, 2, |_t, y, p| [-p[0] * y[0], p[0] * y[0] - p[1] * y[1] / (0.5 + y[1])])?;
    let dose = Vector::from_slice(&cpu, 2, 1, &[1.0, 0.0])?;
    let hours = Vector::from_fn(&cpu, SAMPLES, 1, |_, k| 0.5 * k as f64)?;

    let truth = Vector::from_fn(&cpu, 2, PATIENTS, |_, k| [1.0, 0.3][k] * rng.random_range(0.5..2.0))?;
    let clean = ode.solver(OdeMethod::Tsit5).rtol(RTOL).solve(&dose, &truth, &hours)?;
    let mut measured =
        Vector::from_fn(&cpu, 2 * SAMPLES, PATIENTS, |_, _| 0.01 * rng.sample::<f64, _>(StandardNormal))?;
    measured += clean.states().as_vector();

    let (guess, options) = (Vector::from_slice(&cpu, 2, 1, &[1.0, 0.3])?, FitOptions::new().model_precision(RTOL));
    let fits =
        SuppliedFit::new(2)?.fit_with(&FitData::new(&measured), &guess, &options, |rates, values, jacobian| {
            let solution = ode.solver(OdeMethod::Tsit5).rtol(RTOL).sensitivities(true).solve(&dose, rates, &hours)?;
            values.copy_from(solution.states().as_vector())?;
            jacobian.copy_from(solution.sensitivities())
        })?;

    let converged = fits.statuses()?.iter().filter(|status| status.is_success()).count();
    let misses = fits.parameters().try_sub(&truth)?.component_div(fits.standard_errors())?.to_vec()?;
    let covered = misses.iter().filter(|miss| miss.abs() < 2.064).count() as f64 / misses.len() as f64;
    println!("{converged} of {PATIENTS} fits converged");
    println!("{:.1}% of the true rates lie within their 95% intervals", 100.0 * covered);
    Ok(())
}
