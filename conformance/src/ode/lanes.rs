//! Lanes are independent: their spans, their failures and their bits.

use std::ops::ControlFlow;

use la_core::{Context, Error, Progress, Result, Scalar, Status, Vector};
use la_solve::ode::{Ode, OdeMethod};

use super::{EXPLICIT_METHODS, METHODS, affordable, distance, rows, solve, tight};
use crate::harness::Outcome;

fn bernoulli() -> Result<Ode> {
    Ode::new(1, 2, |_, y, p| [p[0] * y[0] + p[1] * y[0] * y[0]])
}

pub fn spans_differ_by_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (ode, times) = (bernoulli()?, [[0.0, 0.5, 1.0], [0.0, 0.0, 0.0], [-1.0, -2.0, -3.0]]);
    for method in METHODS {
        let (solved, _) = solve(context, ode.solver::<T, C>(method).rtol(1e-6), &[[1.0]], &[[-1.0, 0.0]], &times)?;
        for (states, times) in solved.states.iter().zip(times) {
            assert!(distance(states, &times.map(|t| (times[0] - t).exp())) < 3e-4, "{method:?}: {states:?}");
        }
        assert!(solved.states[1] == [1.0; 3] && solved.reports[1].steps == 0);
        assert!(solved.reports.iter().zip(times).all(|(report, times)| {
            (report.status, report.valid_outputs, report.end_time) == (Status::Success, 3, times[2])
        }));
    }
    Ok(())
}

pub fn bad_lanes_end_alone<C: Context>(context: &C) -> Outcome {
    let (ode, times) = (bernoulli()?, [[0.0, 0.5, 2.0]]);
    for method in METHODS {
        let run = |parameters: [[f64; 2]; 5]| {
            solve(context, tight(&ode, method, 1e-8).max_steps(3000), &[[1.0]], &parameters, &times)
        };
        let (mixed, _) = run([[-1.0, 0.0], [0.0, 1.0], [f64::NAN, 0.0], [-1e4, 0.0], [1.0, -2.0]])?;
        let (healthy, _) = run([[-1.0, 0.0], [0.0, 0.1], [0.2, 0.0], [-3.0, 0.0], [1.0, -2.0]])?;
        for lane in [0, 4] {
            assert!(mixed.states[lane] == healthy.states[lane] && mixed.reports[lane] == healthy.reports[lane]);
        }
        assert!((mixed.states[0][2] - (-2.0_f64).exp()).abs() < 1e-6);

        let [_, pole, nan, stiff, _] = mixed.reports[..] else { unreachable!() };
        assert!(pole.status == Status::StepTooSmall && (pole.end_time - 1.0).abs() < 1e-3, "{method:?}: {pole:?}");
        assert!(pole.valid_outputs == 2 && (mixed.states[1][1] - 2.0).abs() < 1e-5 && mixed.states[1][2].is_nan());
        assert_eq!((nan.status, nan.end_time, nan.steps), (Status::NotFinite, 0.0, 0));
        if EXPLICIT_METHODS.contains(&method) {
            assert!(stiff.status == Status::StepLimit && stiff.steps + stiff.rejected_steps == 3000, "{stiff:?}");
            assert!((0.5..1.5).contains(&stiff.end_time) && mixed.states[3][2].is_nan());
        } else {
            assert!(stiff.status == Status::Success && mixed.states[3][2].abs() < 1e-8, "{stiff:?}");
        }
    }
    Ok(())
}

/// The repeated problem is also far harder than the rest, so it outlasts them.
pub fn position_in_the_batch_changes_no_bit<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 1, |t, y, p| [p[0] * y[1], t.sin() - p[0] * y[0].tanh()])?;
    let lanes = affordable(context, 5000)?.min(1000);
    let places = [0, 31, 32, lanes - 1];
    let speeds: Vec<_> =
        (0..lanes).map(|lane| [if places.contains(&lane) { 30.0 } else { (lane % 17) as f64 / 50.0 }]).collect();
    for method in METHODS {
        let run =
            |speeds: &[[f64; 1]]| solve(context, tight(&ode, method, 1e-6), &[[1.0, 0.0]], speeds, &[[0.0, 0.7, 2.0]]);
        let ((batch, _), (alone, _)) = (run(&speeds)?, run(&[[30.0]])?);
        for lane in places {
            assert!(batch.states[lane] == alone.states[0] && batch.reports[lane] == alone.reports[0], "{method:?}");
        }
        assert!(batch.reports.iter().all(|report| report.status.is_success()));
        assert!(distance(&batch.states[17][4..], &[1.0, 1.0 - 2.0_f64.cos()]) < 1e-4);
    }
    Ok(())
}

pub fn bad_times_and_options_are_refused<C: Context>(context: &C) -> Outcome {
    let ode = bernoulli()?;
    let times =
        [[0.0, 2.0, 1.0], [0.0, f64::NAN, 1.0], [0.0, 1.0, f64::INFINITY], [f64::NAN, 1.0, 2.0], [0.0, 1.0, 2.0]];
    for method in METHODS {
        let (solved, _) = solve(context, tight(&ode, method, 1e-6), &[[1.0]], &[[-1.0, 0.0]], &times)?;
        for (states, report) in solved.states.iter().zip(&solved.reports).take(4) {
            assert!(report.status == Status::InvalidInput && states.iter().all(|y| y.is_nan()), "{report:?}");
        }
        assert_eq!(solved.reports[4].status, Status::Success);
        let none = Vector::zeros(context, 2, 0)?;
        assert!(
            tight(&ode, method, 1e-6)
                .solve(&rows(context, &[[1.0]])?, &none, &rows(context, &times)?)?
                .reports()?
                .is_empty()
        );
    }
    let solver = || tight::<C>(&ode, OdeMethod::Tsit5, 1e-6);
    let cause = |solver, start: &[[f64; 1]], parameters: &[f64], times: &[f64]| {
        solve(context, solver, start, &[parameters; 6], &[times])
            .err()
            .map_or_else(String::new, |error| error.to_string())
    };
    for (solver, wanted) in [
        (solver().rtol(1e-17), "rtol is 1e-17"),
        (solver().rtol(f64::NAN), "rtol is NaN"),
        (solver().atol(-1.0), "atol is -1e0"),
        (solver().atol_per_state(&[1.0, 1.0]), "tolerances is 2, but must be 1"),
        (solver().max_step(0.0), "max_step is 0e0"),
    ] {
        assert!(cause(solver, &[[1.0]], &[0.0; 2], &[0.0]).contains(wanted), "{wanted}");
    }
    assert!(cause(solver(), &[[1.0]; 4], &[0.0; 2], &[0.0]).contains("4 lanes into 6"));
    assert!(cause(solver(), &[[1.0]], &[0.0], &[0.0]).contains("parameters is 1, but must be 2"));
    assert!(cause(solver(), &[[1.0]], &[0.0; 2], &[]).contains("no times"));
    let with_mass = ode.clone().with_mass(&[2.0])?;
    assert!(cause(tight(&with_mass, OdeMethod::Tsit5, 1e-6), &[[1.0]], &[0.0; 2], &[0.0]).contains("needs Rosenbrock"));
    assert!(Ode::new(2, 0, |t, _, _| [t]).is_err() && ode.clone().with_mass(&[f64::NAN]).is_err());
    Ok(())
}

pub fn progress_counts_lanes_and_can_cancel<C: Context>(context: &C) -> Outcome {
    let ode = bernoulli()?;
    for method in METHODS {
        let mut seen = Vec::new();
        let note = |progress: Progress| {
            seen.push(progress.done);
            ControlFlow::Continue(())
        };
        let solver = tight(&ode, method, 1e-6);
        let (start, parameters, times) =
            (rows(context, &[[1.0]; 5])?, rows(context, &[[-1.0, 0.0]])?, rows(context, &[[0.0, 1.0]])?);
        solver.solve_with_progress(&start, &parameters, &times, note)?;
        assert!(seen.is_sorted() && seen.first() == Some(&0) && seen.last() == Some(&5), "{seen:?}");
        let outcome = solver.solve_with_progress(&start, &parameters, &times, |_| ControlFlow::Break(()));
        assert_eq!(outcome.err(), Some(Error::Cancelled));
    }
    Ok(())
}
