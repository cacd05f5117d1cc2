//! Mass matrices, sensitivities and systems of many states.

use std::f64::consts::PI;

use la_core::program::Expr;
use la_core::{Context, Matrix, Status};
use la_solve::ode::{Crossing, Ode, OdeMethod};

use super::events::bouncing;
use super::{METHODS, STIFF_METHODS, distance, solve, tight};
use crate::harness::Outcome;

pub fn mass_matrices_and_constraints<C: Context>(context: &C) -> Outcome {
    // M = [[2, 1], [0, 3]] times the harmonic oscillator.
    let regular = Ode::new(2, 0, |_, y, _| [2.0 * y[1] - y[0], -3.0 * y[0]])?.with_mass(&[2.0, 0.0, 1.0, 3.0])?;
    // The sum u = y₀ + y₁ decays, and twice the first row less the second says that y₁² = p·u.
    let singular = Ode::new(2, 1, |_, y, p| {
        let sum = y[0] + y[1];
        [-sum, y[1] * y[1] - (2.0 + p[0]) * sum]
    })?
    .with_mass(&[1.0, 2.0, 1.0, 2.0])?;
    let constrained = |u: f64| [u - (4.0 * u).sqrt(), (4.0 * u).sqrt()];
    let dose = Matrix::from_slice(context, 3, 1, 1, &[0.5, 1.0, 0.0])?;
    for method in STIFF_METHODS {
        let (solved, _) = solve(context, tight(&regular, method, 1e-9), &[[0.0, 1.0]], &[[]], &[[0.0, 2.0]])?;
        assert!(distance(&solved.states[0][2..], &[2.0_f64.sin(), 2.0_f64.cos()]) < 1e-6, "{method:?}");

        let solver = tight(&singular, method, 1e-9).doses(&dose).sensitivities(true);
        let (solved, solution) = solve(context, solver, &[[0.0, 1.0]], &[[4.0], [-4.0]], &[[0.0, 0.3, 1.0]])?;
        let sums = [1.0, (-0.3_f64).exp(), (-1.0_f64).exp() + (-0.5_f64).exp()];
        assert!(
            distance(&solved.states[0], sums.map(constrained).as_flattened()) < 1e-6,
            "{method:?}: {:?}",
            solved.states
        );
        let derivatives = sums.map(|u| [-u.sqrt() / 4.0, u.sqrt() / 4.0]);
        assert!(distance(&solution.sensitivities().to_vec()?[..6], derivatives.as_flattened()) < 1e-6, "{method:?}");
        assert!(solved.reports[1].status == Status::Inconsistent && solved.reports[1].valid_outputs == 0);
    }
    Ok(())
}

pub fn sensitivities_match_closed_forms<C: Context>(context: &C) -> Outcome {
    // Logistic growth at rate r to the level k, and its integral.
    let ode = Ode::new(2, 2, |_, y, p| [p[0] * y[0] * (1.0 - y[0] / p[1]), y[0]])?;
    let exact = |t: f64, r: f64, k: f64| {
        let grown = k - 1.0 + (r * t).exp();
        [k * (r * t).exp() / grown, k / r * (grown / k).ln()]
    };
    let (times, [r, k], h) = ([0.0, 0.7, 3.0], [1.3, 5.0], 1e-5);
    let by = |dr: f64, dk: f64| {
        times.map(|t| [0, 1].map(|i| (exact(t, r + dr, k + dk)[i] - exact(t, r - dr, k - dk)[i]) / (2.0 * h)))
    };
    for method in METHODS {
        let (solved, solution) =
            solve(context, tight(&ode, method, 1e-10).sensitivities(true), &[[1.0, 0.0]], &[[r, k]], &[times])?;
        assert!(distance(&solved.states[0], times.map(|t| exact(t, r, k)).as_flattened()) < 1e-7, "{method:?}");
        let expected = [by(h, 0.0), by(0.0, h)];
        assert!(
            distance(&solution.sensitivities().to_vec()?, expected.as_flattened().as_flattened()) < 1e-6,
            "{method:?}"
        );
    }
    Ok(())
}

pub fn sensitivities_pass_through_a_reset<C: Context>(context: &C) -> Outcome {
    // The level halves when it reaches p, so the time of that event moves with p.
    let halving = Ode::new(1, 1, |_, y, _| [y[0] + 1.0])?.reset_at(
        Crossing::Rising,
        |_, y, p| y[0] - p[0],
        |_, y, _| [0.5 * y[0]],
    )?;
    let level = |p: f64| 1.5_f64.exp() * (0.5 * p + 1.0) / (p + 1.0) - 1.0;
    for method in METHODS {
        let (solved, solution) =
            solve(context, tight(&halving, method, 1e-10).sensitivities(true), &[[0.0]], &[[3.0]], &[[0.0, 1.5]])?;
        assert!((solved.states[0][1] - level(3.0)).abs() < 1e-7, "{method:?}");
        assert!((solution.sensitivities().to_vec()?[1] + 0.5 * 1.5_f64.exp() / 16.0).abs() < 1e-7, "{method:?}");
        // One second after landing at 9.81 m/s, the height and speed both grow by 9.81 per unit kept.
        let ball = bouncing(Crossing::Falling)?;
        let (_, solution) =
            solve(context, tight(&ball, method, 1e-10).sensitivities(true), &[[4.905, 0.0]], &[[0.8]], &[[0.0, 2.0]])?;
        assert!(distance(&solution.sensitivities().to_vec()?[2..], &[9.81, 9.81]) < 1e-6, "{method:?}");
    }
    Ok(())
}

pub fn many_states_follow_the_heat_equation<C: Context>(context: &C) -> Outcome {
    for (method, n) in [(OdeMethod::Rosenbrock, 12), (OdeMethod::Bdf, 12), (OdeMethod::Bdf, 100)] {
        let cells = (n + 1) as f64;
        let ode = Ode::new(n, 1, |_, y, p| {
            let at = |i: usize| y.get(i).copied().unwrap_or(0.0.into());
            (0..n)
                .map(|i| p[0] * (cells * cells) * (at(i.wrapping_sub(1)) - 2.0 * y[i] + at(i + 1)))
                .collect::<Vec<Expr>>()
        })?;
        // Two modes of the discrete Laplacian, each decaying at its own rate.
        let exact = |diffused: f64| -> Vec<f64> {
            let mode = |m: f64, i: usize| {
                let rate = (2.0 * cells * (m * PI / cells / 2.0).sin()).powi(2);
                (m * PI * (i + 1) as f64 / cells).sin() * (-rate * diffused).exp()
            };
            (0..n).map(|i| mode(1.0, i) + mode(9.0, i)).collect()
        };
        let (solved, _) =
            solve(context, tight(&ode, method, 1e-7), &[exact(0.0)], &[[0.1], [1.0]], &[[0.0, 0.01, 0.2]])?;
        for (states, diffusivity) in solved.states.iter().zip([0.1, 1.0]) {
            assert!(
                distance(states, &[0.0, 0.01, 0.2].map(|t| exact(diffusivity * t)).concat()) < 1e-5,
                "{method:?}, {n}"
            );
        }
    }
    Ok(())
}
