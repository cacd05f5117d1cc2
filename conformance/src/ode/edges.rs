//! States at the edge of what error control sees: tiny ones, ones near zero, and ones between steps.

use std::f64::consts::PI;

use la_core::program::Expr;
use la_core::{Context, Matrix, Scalar, Status};
use la_solve::ode::{Crossing, Ode};

use super::{METHODS, STIFF_METHODS, assert_solved, by_default, distance, solve};
use crate::harness::Outcome;

pub fn the_default_tolerance_follows_each_state<T: Scalar, C: Context>(context: &C) -> Outcome {
    // A slow state of size 1 drives an oscillator, which starts from rest and has the size p₀.
    let ode = Ode::new(3, 1, |_, y, p| [0.0 * y[0], y[2], 25.0 * (p[0] * y[0] - y[1])])?;
    let decay = Ode::new(1, 0, |_, y, _| [-0.7 * y[0]])?;
    let sizes = [[1.0], [4e-12], [1e-20], [1e9]];
    for method in METHODS {
        let (solved, _) = solve(context, ode.solver::<T, C>(method), &[[1.0, 0.0, 0.0]], &sizes, &[[0.0, 3.0]])?;
        for (lane, [size]) in sizes.into_iter().enumerate() {
            let expected = [1.0, size * (1.0 - 15_f64.cos()), size * 5.0 * 15_f64.sin()];
            assert_solved(&solved, lane, &expected, 1e-2, method);
        }
        let (solved, _) = solve(context, decay.solver::<T, C>(method), &sizes, &[[]], &[[0.0, 6.0]])?;
        (0..4).for_each(|lane| assert_solved(&solved, lane, &[sizes[lane][0] * (-4.2_f64).exp()], 1e-2, method));
    }
    Ok(())
}

pub fn a_given_tolerance_is_kept<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 0, |_, y, _| [y[1], -y[0]])?;
    for method in METHODS {
        let steps =
            |solver| solve(context, solver, &[[1e-15, 0.0]], &[[]], &[[0.0, 30.0]]).map(|run| run.0.reports[0].steps);
        let (scaled, given) = (steps(by_default(&ode, method))?, steps(by_default(&ode, method).atol(1e-9))?);
        assert!(2 * given < scaled, "{method:?}: {given} and {scaled}");
    }
    Ok(())
}

pub fn a_population_recovers_from_a_deep_trough<C: Context>(context: &C) -> Outcome {
    // The first state falls to e⁻⁴⁰ and comes back, as the second turns through a circle.
    let ode = Ode::new(3, 0, |_, y, _| [-20.0 * y[1] * y[0], y[2], -y[1]])?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[1.0, 0.0, 1.0]], &[[]], &[[0.0, 1.75 * PI]])?;
        let half_root = 0.5_f64.sqrt();
        assert_solved(&solved, 0, &[(20.0 * (half_root - 1.0)).exp(), -half_root, half_root], 2e-3, method);
    }
    Ok(())
}

pub fn states_that_make_each_other_recover_together<C: Context>(context: &C) -> Outcome {
    // Their sum falls to e⁻⁴⁰ and comes back, while their difference only falls.
    let ode = Ode::new(2, 0, |t, y, _| {
        let gain = t.lt(40.0).select(0.0, 2.0);
        [gain * y[1] - y[0], gain * y[0] - y[1]]
    })?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[1.0, 3.0]], &[[]], &[[0.0, 80.0]])?;
        assert_solved(&solved, 0, &[2.0, 2.0], 2e-3, method);
    }
    Ok(())
}

pub fn a_state_that_is_only_rounding_error_stops_no_lane<T: Scalar, C: Context>(context: &C) -> Outcome {
    // The first two states are equal but for rounding, and the third sums their difference.
    let noisy = Ode::new(4, 0, |_, y, _| [-0.3 * y[0], -0.1 * y[1] - 0.2 * y[1], y[0] - y[1], 0.0 * y[3]])?;
    // The second state is zero until the first passes 1, and then its rate jumps.
    let gated = Ode::new(3, 0, |_, y, _| [1.0.into(), y[0].gt(1.0).select(1e-3, 0.0), 0.0 * y[2]])?;
    for method in METHODS {
        let (solved, _) =
            solve(context, noisy.solver::<T, C>(method), &[[1.0, 1.0, 0.0, 1e-15]], &[[]], &[[0.0, 9.0]])?;
        let report = solved.reports[0];
        assert!(report.status.is_success() && report.steps < 1000, "{method:?}: {report:?}");
        assert!(solved.states[0][6].abs() < 100.0 * T::epsilon().widen(), "{method:?}: {:?}", solved.states);
        let (solved, _) = solve(context, gated.solver::<T, C>(method), &[[0.0, 0.0, 1e-15]], &[[]], &[[0.0, 3.0]])?;
        assert_solved(&solved, 0, &[3.0, 2e-3, 1e-15], 1e-2, method);
    }
    Ok(())
}

pub fn a_rate_that_cancels_at_the_start_takes_few_steps<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(1, 0, |t, _, _| [1400.0 * (-0.2 * t).exp() - 1400.0 * (-0.8 * t).exp()])?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[0.0]], &[[]], &[[0.0, 200.0]])?;
        assert_solved(&solved, 0, &[5250.0], 1e-4, method);
        assert!(solved.reports[0].steps < 600, "{method:?}: {:?}", solved.reports);
    }
    Ok(())
}

pub fn a_trace_is_not_buried_by_the_states_that_it_drives<C: Context>(context: &C) -> Outcome {
    // The first state acts on the second so strongly that its column's largest entry is in that row.
    let ode = Ode::new(3, 0, |_, y, _| [-y[0], 1e9 * y[0] + y[2], -y[1]])?;
    for method in STIFF_METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[1e-40, 0.0, 1e6]], &[[]], &[[0.0, 4.0]])?;
        assert_solved(&solved, 0, &[1e-40 * (-4_f64).exp(), 1e6 * 4_f64.sin(), 1e6 * 4_f64.cos()], 1e-3, method);
        assert!(solved.reports[0].steps < 300, "{method:?}: {:?}", solved.reports);
    }
    Ok(())
}

pub fn stiff_states_are_right_between_steps<C: Context>(context: &C) -> Outcome {
    // The first state follows sin t, where t is the time or a second state.
    let timed = Ode::new(1, 0, |t, y, _| [t.sin() - y[0]])?;
    let autonomous = Ode::new(2, 0, |_, y, _| [y[1].sin() - y[0], 1.0.into()])?;
    let times = [0.0, 5.0, 10.0, 15.0, 20.0, 24.0];
    for (method, mass) in STIFF_METHODS.into_iter().flat_map(|method| [(method, 0.0), (method, 1e-6)]) {
        for ode in [timed.clone().with_mass(&[mass])?, autonomous.clone().with_mass(&[mass, 0.0, 0.0, 1.0])?] {
            let (n, start) = (ode.states(), vec![0.0; ode.states()]);
            let (solved, _) = solve(context, by_default(&ode, method), &[&start], &[[]], &[times])?;
            let found: Vec<_> = solved.states[0].iter().copied().step_by(n).collect();
            assert!(distance(&found, &times.map(f64::sin)) < 1e-4, "{method:?} with mass {mass}: {found:?}");
            let watched = ode.stop_at(Crossing::Any, |_, y, _| y[0] + 0.5)?;
            let (_, solution) =
                solve(context, by_default(&watched, method).max_step(24.0), &[start], &[[]], &[[0.0, 24.0]])?;
            assert!(distance(&solution.event_times().to_vec()?, &[7.0 * PI / 6.0]) < 1e-4, "{method:?}");
        }
    }
    Ok(())
}

pub fn an_infinite_slope_holds_no_state_still<C: Context>(context: &C) -> Outcome {
    let filling = Ode::new(1, 1, |_, y, p| [1.0 - (y[0] - p[0]).sqrt()])?;
    let dissolving = Ode::new(2, 0, |_, y, _| [-3.0, 3.0].map(|k| k * y[0].max(0.0).powf(1.0 / 3.0)))?;
    let falling = Ode::new(2, 0, |_, y, _| {
        let drag = 0.1 * (y[0] * y[0] + y[1] * y[1]).sqrt();
        [-drag * y[0], -9.81 - drag * y[1]]
    })?;
    let level = 0.487_609_534_847_978_4;
    for method in METHODS {
        for solver in [by_default(&filling, method), by_default(&filling, method).atol(1e-9)] {
            let (start, floors) = ([[0.0], [1e-300], [2.0], [2.0_f64.next_up()]], [[0.0], [0.0], [2.0], [2.0]]);
            let (solved, _) = solve(context, solver, &start, &floors, &[[0.0, 1.0]])?;
            (0..4).for_each(|lane| assert_solved(&solved, lane, &[floors[lane][0] + level], 1e-4, method));
        }
        let (solved, _) = solve(context, by_default(&dissolving, method), &[[8.0, 0.0]], &[[]], &[[0.0, 1.0, 5.0]])?;
        let left = 8_f64.sqrt();
        assert!(
            distance(&solved.states[0][2..], &[left, 8.0 - left, 0.0, 8.0]) < 1e-3,
            "{method:?}: {:?}",
            solved.states
        );
        let (solved, _) = solve(context, by_default(&falling, method), &[[0.0, 0.0]], &[[]], &[[0.0, 5.0]])?;
        assert_solved(&solved, 0, &[0.0, -98.1_f64.sqrt() * (5.0 * 0.981_f64.sqrt()).tanh()], 1e-4, method);
    }
    Ok(())
}

pub fn a_dip_below_zero_ends_no_lane<C: Context>(context: &C) -> Outcome {
    let washout = Ode::new(3, 1, |_, y, p| {
        let effect = y[1].powf(1.7);
        [-p[0] * y[0], p[0] * y[0] - 0.4 * y[1], 2.0 * (1.0 - effect / (4.0 + effect)) - 0.02 * y[2]]
    })?;
    let draining = Ode::new(1, 1, |_, y, p| [-y[0].sqrt() - p[0]])?;
    for method in METHODS {
        for solver in [by_default(&washout, method), by_default(&washout, method).atol(1e-6)] {
            let (solved, _) = solve(context, solver, &[[250.0, 0.0, 100.0]], &[[1.5], [3.0]], &[[0.0, 336.0]])?;
            assert!(
                distance(&[solved.states[0][5], solved.states[1][5]], &[99.965_415, 99.966_690]) < 1e-3,
                "{method:?}"
            );
        }
        // The second tank has a pump, which takes it well below zero.
        let (solved, _) = solve(context, by_default(&draining, method), &[[1.0]], &[[0.0], [1.0]], &[[0.0, 10.0]])?;
        assert!(
            solved.reports[0].status.is_success() && solved.states[0][1].abs() < 1e-7,
            "{method:?}: {:?}",
            solved.reports
        );
        assert!(!solved.reports[1].status.is_success(), "{method:?}");
    }
    Ok(())
}

pub fn kinetics_do_not_run_away_below_zero<C: Context>(context: &C) -> Outcome {
    let robertson = Ode::new(3, 1, |_, y, p| {
        let (slow, back, fast) = (p[0] * y[0], 8000.0 * y[1] * y[2], 2e7 * y[1] * y[1]);
        [back - slow, slow - back - fast, fast]
    })?;
    let rates: Vec<_> = (0..16).map(|k| [0.03 + 0.002 * f64::from(k)]).collect();
    for method in STIFF_METHODS {
        for solver in [by_default(&robertson, method), by_default(&robertson, method).rtol(1e-3).atol(1e-7)] {
            let (solved, _) = solve(context, solver, &[[1.0, 0.0, 0.0]], &rates, &[[0.0, 1e16]])?;
            for (states, report) in solved.states.iter().zip(&solved.reports) {
                assert!(distance(&states[3..], &[0.0, 0.0, 1.0]) < 1e-4, "{method:?}: {states:?}, {report:?}");
            }
        }
    }
    Ok(())
}

pub fn a_state_that_is_meant_to_be_negative_stays_so<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 0, |_, y, _| [y[0], Expr::from(-1e-12)])?;
    for method in METHODS {
        let solver = by_default(&ode, method).atol(1e-9).max_step(0.01);
        let (solved, _) = solve(context, solver, &[[-1e-12, 0.0]], &[[]], &[[0.0, 2.0]])?;
        assert_solved(&solved, 0, &[-1e-12 * 2_f64.exp(), -2e-12], 1e-1, method);
    }
    Ok(())
}

pub fn a_chain_that_starts_empty_is_right_at_any_dose<T: Scalar, C: Context>(context: &C) -> Outcome {
    const LENGTH: usize = 8;
    let ode = Ode::new(LENGTH, 0, |_, y, _| {
        (0..LENGTH).map(|i| if i == 0 { -y[0] } else { y[i - 1] - y[i] }).collect::<Vec<_>>()
    })?;
    let amounts = [1e-14, 1.0, 1e6];
    let doses = Matrix::from_fn(context, 1 + LENGTH, 1, 3, |lane, row, _| {
        T::of([2.0, amounts[lane]].get(row).copied().unwrap_or(0.0))
    })?;
    for method in METHODS {
        let (solved, _) =
            solve(context, ode.solver::<T, C>(method).doses(&doses), &[[0.0; LENGTH]], &[[]], &[[0.0, 6.0]])?;
        for (lane, amount) in amounts.into_iter().enumerate() {
            let poisson = |i: usize| (1..=i).fold(amount * (-4_f64).exp(), |term, k| term * 4.0 / k as f64);
            assert_solved(&solved, lane, &(0..LENGTH).map(poisson).collect::<Vec<_>>(), 1e-2, method);
            assert!(
                solved.reports[lane].status == Status::Success && solved.reports[lane].steps < 1500,
                "{:?}",
                solved.reports
            );
        }
    }
    Ok(())
}
