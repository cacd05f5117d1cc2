//! Orders of convergence and tolerances.

use la_core::{Context, Result, Scalar, Status};
use la_solve::ode::{Ode, OdeMethod};

use super::{METHODS, STIFF_METHODS, distance, solve, tight};
use crate::harness::Outcome;

/// A nonlinear spiral that depends on the time. From (0.5, 0), its radius is `1 / (2 − sin t)` and
/// its angle `t + t²/2`.
fn spiral() -> Result<Ode> {
    Ode::new(2, 0, |t, y, _| {
        let growth = t.cos() * (y[0] * y[0] + y[1] * y[1]).sqrt();
        [growth * y[0] - (1.0 + t) * y[1], growth * y[1] + (1.0 + t) * y[0]]
    })
}

fn spiral_at(times: &[f64]) -> Vec<f64> {
    let point = |t: f64| [(t + t * t / 2.0).cos(), (t + t * t / 2.0).sin()].map(|x| x / (2.0 - t.sin()));
    times.iter().flat_map(|&t| point(t)).collect()
}

pub fn errors_fall_with_the_tolerance<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (ode, times) = (spiral()?, [0.0, 0.3, 1.0, 1.0, 2.2, 3.0]);
    let tolerances: &[f64] = if size_of::<T>() == 8 { &[1e-3, 1e-6, 1e-9, 1e-12] } else { &[1e-2, 1e-5] };
    for method in METHODS {
        let mut previous = f64::INFINITY;
        for &tolerance in tolerances {
            let solver = ode.solver::<T, C>(method).rtol(tolerance).atol(tolerance).max_step(f64::INFINITY);
            let (solved, _) = solve(context, solver, &[[0.5, 0.0]], &[[]], &[times])?;
            let error = distance(&solved.states[0], &spiral_at(&times));
            let slack = if method == OdeMethod::Bdf { 1000.0 } else { 20.0 };
            assert!(error < previous / 20.0 && error < slack * tolerance, "{method:?} at {tolerance:e}: {error:e}");
            previous = error;
        }
    }
    Ok(())
}

pub fn one_step_methods_and_their_interpolants_have_their_orders<C: Context>(context: &C) -> Outcome {
    let ode = spiral()?;
    for method in [OdeMethod::Tsit5, OdeMethod::Rosenbrock] {
        // With so loose a tolerance, every step has the longest length allowed.
        let error = |h: f64, times: [f64; 3], judged: usize| -> Result<f64> {
            let solver = ode.solver::<f64, C>(method).atol(1e9).first_step(h).max_step(h);
            let (solved, _) = solve(context, solver, &[spiral_at(&times[..1])], &[[]], &[times])?;
            assert_eq!(solved.reports[0].steps as f64, (times[2] - times[0]) / h);
            Ok(distance(&solved.states[0][2 * judged..][..2], &spiral_at(&times[judged..=judged])))
        };
        let global = |h| error(h, [0.0, 0.0, 2.0], 2);
        let order = (global(1.0 / 32.0)? / global(1.0 / 64.0)?).log2();
        assert!((4.7..5.9).contains(&order), "{method:?} has order {order}");
        let within_a_step = |h| error(h, [0.5, 0.5 + 0.3 * h, 0.5 + h], 1);
        let order = (within_a_step(1.0 / 32.0)? / within_a_step(1.0 / 64.0)?).log2() - 1.0;
        assert!((3.7..4.5).contains(&order), "the interpolant of {method:?} has order {order}");
    }
    Ok(())
}

pub fn vern9_and_its_interpolant_have_high_orders<C: Context>(context: &C) -> Outcome {
    let ode = spiral()?;
    let error_in_one_step = |h: f64, judged: usize| -> Result<f64> {
        let solver = ode.solver::<f64, C>(OdeMethod::Vern9).atol(1e9).first_step(h).max_step(h);
        let times = [0.5, 0.5 + 0.3 * h, 0.5 + h];
        let (solved, _) = solve(context, solver, &[spiral_at(&times[..1])], &[[]], &[times])?;
        assert_eq!(solved.reports[0].steps, 1);
        Ok(distance(&solved.states[0][2 * judged..][..2], &spiral_at(&times[judged..=judged])))
    };
    for (judged, least) in [(2, 8.5), (1, 7.5)] {
        let order = (error_in_one_step(0.5, judged)? / error_in_one_step(0.25, judged)?).log2() - 1.0;
        assert!(order > least, "output {judged} has order {order}");
    }
    Ok(())
}

/// BDF chooses its own orders, so this measures how its error falls with its number of steps.
pub fn bdf_and_its_interpolant_reach_order_five<C: Context>(context: &C) -> Outcome {
    let (ode, times): (_, Vec<f64>) = (spiral()?, (0..=300).map(|k| f64::from(k) / 100.0).collect());
    let measure = |tolerance| -> Result<[f64; 3]> {
        let (solved, _) = solve(
            context,
            tight(&ode, OdeMethod::Bdf, tolerance).max_step(f64::INFINITY),
            &[[0.5, 0.0]],
            &[[]],
            &[&times],
        )?;
        let (found, exact) = (&solved.states[0], spiral_at(&times));
        Ok([solved.reports[0].steps as f64, distance(&found[600..], &exact[600..]), distance(found, &exact)])
    };
    let (coarse, fine) = (measure(1e-7)?, measure(1e-12)?);
    for k in [1, 2] {
        let order = (coarse[k] / fine[k]).ln() / (fine[0] / coarse[0]).ln();
        assert!((4.5..5.9).contains(&order), "order {order}");
    }
    Ok(())
}

pub fn stiff_problems_take_few_steps<C: Context>(context: &C) -> Outcome {
    // Kaps's problem has the solution (e^−2t, e^−t) at every stiffness.
    let ode = Ode::new(2, 1, |_, y, p| [p[0] * y[1] * y[1] - (p[0] + 2.0) * y[0], y[0] - y[1] * (1.0 + y[1])])?;
    for method in STIFF_METHODS {
        let (solved, _) =
            solve(context, tight(&ode, method, 1e-8), &[[1.0, 1.0]], &[[1.0], [1e4], [1e9]], &[[0.0, 2.0]])?;
        for (states, report) in solved.states.iter().zip(solved.reports) {
            assert!(distance(&states[2..], &[(-4.0_f64).exp(), (-2.0_f64).exp()]) < 2e-7, "{method:?}: {states:?}");
            let most_factorizations = if method == OdeMethod::Bdf { report.steps / 3 } else { 150 };
            assert!(report.steps < 150 && (1..most_factorizations).contains(&report.factorizations), "{report:?}");
        }
    }
    Ok(())
}

pub fn each_state_has_its_own_tolerance<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 0, |t, _, _| [1.0.into(), 1e-12 * 20.0 * (20.0 * t).cos()])?;
    for method in METHODS {
        let error = |atol: &[f64]| -> Result<f64> {
            let solver = ode.solver::<f64, C>(method).atol_per_state(atol).max_step(f64::INFINITY);
            let (solved, _) = solve(context, solver, &[[0.0, 0.0]], &[[]], &[[0.0, 3.0]])?;
            Ok((solved.states[0][3] * 1e12 - 60.0_f64.sin()).abs())
        };
        assert!(error(&[1e-3, 1e-19])? < 1e-3 && error(&[1e-19, 1e-3])? > 1e-2, "{method:?}");
    }
    Ok(())
}

pub fn a_trial_step_may_leave_the_domain<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(1, 0, |_, y, _| [-y[0].sqrt()])?;
    for method in METHODS {
        let (solved, _) = solve(context, tight(&ode, method, 1e-10).first_step(1.9), &[[1.0]], &[[]], &[[0.0, 1.9]])?;
        let report = solved.reports[0];
        assert!(report.status == Status::Success && report.rejected_steps > 0, "{method:?}: {report:?}");
        assert!((solved.states[0][1] - 0.0025).abs() < 1e-8, "{method:?}: {:?}", solved.states);
    }
    Ok(())
}
