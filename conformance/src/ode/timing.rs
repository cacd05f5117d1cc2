//! Rates and events that depend on the time, and spans that lie far from zero.

use std::f64::consts::{PI, TAU};

use la_core::program::{Condition, Expr};
use la_core::{Context, Matrix, Scalar, Status};
use la_solve::ode::{Crossing, Ode};

use super::{METHODS, assert_solved, by_default, distance, solve, tight};
use crate::harness::Outcome;

pub fn a_pulse_is_not_stepped_over<C: Context>(context: &C) -> Outcome {
    // The area of a bell of width p₁ at the time p₀.
    let ode = Ode::new(1, 2, |t, _, p| [(-((t - p[0]) / p[1]).powi(2)).exp() / (p[1] * PI.sqrt())])?;
    let fine: Vec<_> = (0..=1000).map(f64::from).collect();
    for method in METHODS {
        for (times, width) in [(&[0.0, 1000.0][..], 5.0), (&fine, 0.4)] {
            let pulses = [[100.3, width], [517.9, width], [940.0, width]];
            let (solved, _) = solve(context, by_default(&ode, method), &[[1.0]], &pulses, &[times])?;
            (0..3).for_each(|lane| assert_solved(&solved, lane, &[2.0], 1e-4, method));
        }
    }
    Ok(())
}

pub fn periodic_pulses_are_not_stepped_over<C: Context>(context: &C) -> Outcome {
    // A hundredth of the span is one period. The mean of sin²ⁿ is a central binomial coefficient over 4ⁿ.
    let ode = Ode::new(1, 1, |t, _, p| [(PI * t).sin().powi(2).powf(p[0])])?;
    let mean = |n: i32| (1..=n).map(|k| 1.0 - 0.5 / f64::from(k)).product::<f64>();
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[0.0]], &[[10.0], [100.0]], &[[0.0, 100.0]])?;
        assert_solved(&solved, 0, &[100.0 * mean(10)], 2e-3, method);
        assert_solved(&solved, 1, &[100.0 * mean(100)], 2e-3, method);
    }
    Ok(())
}

pub fn narrow_windows_of_curved_tests_are_found<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 0, |t, _, _| {
        let (cubic, bell) = ((t - 37.3) * (t - 37.4) * (t - 37.5), (-((t - 61.7) / 0.01).powi(2)).exp());
        [cubic.lt(0.0), bell.gt(0.5)].map(|test| test.select(1.0, 0.0))
    })?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[0.0; 2]], &[[]], &[[0.0, 100.0]])?;
        assert_solved(&solved, 0, &[37.4, 0.02 * 2_f64.ln().sqrt()], 1e-6, method);
    }
    Ok(())
}

pub fn a_system_at_rest_takes_few_steps<C: Context>(context: &C) -> Outcome {
    let (ode, times): (_, Vec<_>) = (Ode::new(1, 0, |_, y, _| [1.0 - y[0]])?, (0..=1000).map(f64::from).collect());
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[1.0]], &[[]], &[&times])?;
        assert!(solved.reports[0].steps < 30, "{method:?}: {:?}", solved.reports[0]);
    }
    Ok(())
}

pub fn a_test_of_the_time_ends_a_step<C: Context>(context: &C) -> Outcome {
    // Each test holds for a thousandth of a unit, once or once a day, and the rate is 1,000 while it does.
    type Test = fn(Expr, Expr) -> Condition;
    let tests: [(Test, f64); 5] = [
        (|t, at| t.gt(at) & t.lt(at + 1e-3), 1.0),
        (|t, at| (t - at).abs().le(5e-4), 1.0),
        (|t, at| (t - at).powi(2).lt(25e-8), 1.0),
        (|t, at| (t - at - 24.0 * ((t - at) / 24.0).floor()).lt(1e-3), 10.0),
        (|t, at| ((t - at) * (TAU / 24.0)).cos().gt((5e-4 * TAU / 24.0).cos()), 10.0),
    ];
    for (test, total) in tests {
        let ode = Ode::new(1, 1, |t, _, p| [test(t, p[0]).select(1000.0, 0.0)])?;
        for method in METHODS {
            let (moments, times) = ([[5.0], [17.123]], [[0.0, 240.0], [240.0, 0.0]]);
            let (solved, _) = solve(context, by_default(&ode, method), &[[0.0]], &moments, &times)?;
            assert_solved(&solved, 0, &[total], 1e-6, method);
            assert_solved(&solved, 1, &[-total], 1e-6, method);
        }
    }
    Ok(())
}

pub fn an_event_can_move_a_switch<C: Context>(context: &C) -> Outcome {
    // The second state is the time of the next infusion, which lasts a thousandth of a unit.
    let ode = Ode::new(2, 0, |t, y, _| [(t - (y[1] - 24.0)).lt(1e-3).select(1000.0, 0.0), 0.0.into()])?.reset_at(
        Crossing::Rising,
        |t, y, _| t - y[1],
        |_, y, _| [y[0], y[1] + 24.0],
    )?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[0.0, 0.0]], &[[]], &[[0.0, 100.0]])?;
        assert_solved(&solved, 0, &[5.0, 120.0], 1e-6, method);
    }
    Ok(())
}

pub fn sensitivities_follow_a_switch<C: Context>(context: &C) -> Outcome {
    // An infusion from p₀ for the length p₁.
    let ode = Ode::new(1, 2, |t, y, p| [(t.ge(p[0]) & t.lt(p[0] + p[1])).select(1.0, 0.0) - y[0]])?;
    let (since_start, since_end) = ((-3.0_f64).exp(), (-1.0_f64).exp());
    for method in METHODS {
        let solver = tight(&ode, method, 1e-10).sensitivities(true);
        let (solved, solution) = solve(context, solver, &[[0.0]], &[[1.0, 2.0]], &[[0.0, 4.0]])?;
        assert_solved(&solved, 0, &[since_end - since_start], 1e-7, method);
        let expected = [0.0, since_end - since_start, 0.0, since_end];
        assert!(distance(&solution.sensitivities().to_vec()?, &expected) < 1e-7, "{method:?}");
    }
    Ok(())
}

pub fn brief_crossings_are_seen<C: Context>(context: &C) -> Outcome {
    let steady =
        Ode::new(1, 0, |_, _, _| [1.5.into()])?.stop_at(Crossing::Any, |_, y, _| (y[0] - 12.0) * (y[0] - 15.0))?;
    let thrown = Ode::new(2, 0, |_, y, _| [y[1], (-9.81).into()])?.stop_at(Crossing::Any, |_, y, _| y[0] - 10.0)?;
    for method in METHODS {
        let (_, solution) =
            solve(context, by_default(&steady, method), &[[-6.0], [0.0], [6.0]], &[[]], &[[0.0, 30.0]])?;
        assert!(distance(&solution.event_times().to_vec()?, &[12.0, 8.0, 4.0]) < 1e-6, "{method:?}");
        let (_, solution) = solve(context, by_default(&thrown, method), &[[0.0, 14.4]], &[[]], &[[0.0, 5.0]])?;
        assert!(distance(&solution.event_times().to_vec()?, &[1.127_353_861_600_610_2]) < 1e-4, "{method:?}");
    }
    Ok(())
}

pub fn timed_events_fire_every_time<C: Context>(context: &C) -> Outcome {
    let counter = || Ode::new(1, 1, |_, _, _| [0.0.into()]);
    let once = counter()?.reset_at(Crossing::Rising, |t, _, p| t - p[0], |_, y, _| [y[0] + 1.0])?;
    let daily = counter()?.reset_at(Crossing::Rising, |t, _, _| (t * (TAU / 24.0)).sin(), |_, y, _| [y[0] + 1.0])?;
    for method in METHODS {
        // An output at the time of the event includes it, even at the first and the last.
        let moments = [[-1.0], [0.1], [0.7], [2.3], [2.4]];
        let (solved, _) = solve(context, by_default(&once, method), &[[0.0]], &moments, &[[0.1, 0.7, 2.3]])?;
        let expected = [[0.0; 3], [1.0; 3], [0.0, 1.0, 1.0], [0.0, 0.0, 1.0], [0.0; 3]];
        assert_eq!(solved.states, expected, "{method:?}");
        let spans = [[1.0, 241.0], [0.0, 30.0], [72.0, 73.0], [1.0, 12_001.0]];
        let (solved, _) = solve(context, by_default(&daily, method), &[[0.0]], &[[0.0]], &spans)?;
        [10.0, 2.0, 1.0, 500.0]
            .iter()
            .enumerate()
            .for_each(|(lane, &n)| assert_solved(&solved, lane, &[n], 0.0, method));
    }
    Ok(())
}

pub fn a_span_may_start_anywhere<C: Context>(context: &C) -> Outcome {
    let (opening, settling) =
        (Ode::new(1, 0, |_, y, _| [2.0 / y[0]])?, Ode::new(1, 1, |_, y, p| [p[0] * (2.0 - y[0])])?);
    let towards_zero = Ode::new(1, 0, |t, _, _| [t.recip()])?;
    let unix = 1.6e9;
    let dose = Matrix::from_slice(context, 2, 1, 1, &[unix + 0.5, 1e6])?;
    for method in METHODS {
        let spans = [[0.0, 3.0], [5.0, 8.0], [-1e6, 3.0 - 1e6], [unix, unix + 3.0]];
        let (solved, _) = solve(context, by_default(&opening, method), &[[1e-9]], &[[]], &spans)?;
        assert!(solved.states.iter().all(|states| *states == solved.states[0]), "{method:?}");
        assert_solved(&solved, 0, &[12_f64.sqrt()], 1e-4, method);

        let solver = by_default(&settling, method).doses(&dose);
        let (solved, _) = solve(context, solver, &[[0.0]], &[[500.0]], &[[unix, unix + 60.0]])?;
        assert_solved(&solved, 0, &[2.0], 1e-4, method);
        assert_eq!(solved.reports[0].end_time, unix + 60.0);

        let (solved, _) = solve(context, by_default(&towards_zero, method), &[[0.0]], &[[]], &[[1.0, 1e-20]])?;
        assert_solved(&solved, 0, &[1e-20_f64.ln()], 1e-3, method);
    }
    Ok(())
}

pub fn a_time_too_coarse_for_the_rate_is_no_success<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (ode, first) = (Ode::new(1, 0, |t, _, _| [t.cos()])?, T::epsilon().recip().widen());
    for method in METHODS {
        let (solved, _) = solve(context, ode.solver::<T, C>(method), &[[0.0]], &[[]], &[[first, first + 8.0]])?;
        assert_eq!(solved.reports[0].status, Status::StepTooSmall, "{method:?}");
    }
    Ok(())
}
