//! Events that cascade, and the log of firings.

use std::f64::consts::PI;

use la_core::program::{Condition, Expr};
use la_core::{Context, Matrix, Result, Status};
use la_solve::ode::{Crossing, Ode, OdeMethod, Trigger};

use super::{METHODS, by_default, distance, solve, tight};
use crate::harness::Outcome;

fn above(a: Expr, b: impl Into<Expr>) -> (Condition, Expr) {
    let b = b.into();
    (a.gt(b), a - b)
}

fn reaches(a: Expr, b: impl Into<Expr>) -> (Condition, Expr) {
    let b = b.into();
    (a.ge(b), a - b)
}

/// Adds an event that remembers nothing, and sets one state.
fn set_when(
    ode: Ode,
    trigger: Trigger,
    test: impl FnOnce(Expr, &[Expr], &[Expr]) -> (Condition, Expr),
    state: usize,
    value: impl FnOnce(&[Expr]) -> Expr,
) -> Result<Ode> {
    let reset = |_, y: &[Expr], _: &[Expr], _: &[Expr]| [&y[..state], &[value(y)], &y[state + 1..]].concat();
    ode.reset_when(trigger, test, |_, _, _| [], reset)
}

/// A clock, and then states that stand still.
fn clock_and(still: usize) -> Result<Ode> {
    Ode::new(1 + still, 1, |_, _, _| (0..=still).map(|i| Expr::from(if i == 0 { 1.0 } else { 0.0 })))
}

pub fn the_log_holds_each_firing_of_a_passive_event<C: Context>(context: &C) -> Outcome {
    const ROOTS: usize = 40;
    let ode = Ode::new(2, 0, |_, y, _| [y[1], -y[0]])?
        .stop_at(Crossing::Rising, |t, _, _| t - (ROOTS as f64 + 0.5) * PI)?
        .reset_at(Crossing::Any, |_, y, _| y[0], |_, y, _| y.to_vec())?;
    for method in METHODS {
        let solver = tight(&ode, method, 1e-9).record_events(ROOTS + 2).event_log(true);
        let (solved, solution) = solve(context, solver, &[[0.0, 1.0]], &[[]], &[[0.0, 200.0]])?;
        assert_eq!((solved.reports[0].status, solved.reports[0].events), (Status::Success, ROOTS + 1), "{method:?}");
        let (times, log) = (solution.event_times().to_vec()?, solution.event_log().to_vec()?);
        for k in 0..ROOTS {
            let speed = if k % 2 == 0 { -1.0 } else { 1.0 };
            assert!((times[k] - (k + 1) as f64 * PI).abs() < 1e-4, "{method:?}: {times:?}");
            assert!(distance(&log[3 * k..][..3], &[1.0, 0.0, speed]) < 1e-4, "{method:?}: {log:?}");
        }
        assert!(distance(&log[3 * ROOTS..][..3], &[0.0, 1.0, 0.0]) < 1e-4 && log[3 * ROOTS + 3].is_nan());
        assert_eq!(solution.end_times().to_vec()?, [times[ROOTS]]);

        let (solved, solution) = solve(context, by_default(&ode, method), &[[0.0, 1.0]], &[[]], &[[0.0, 200.0]])?;
        assert_eq!((solved.reports[0].events, solution.event_log().cols()), (ROOTS + 1, 0), "{method:?}");
    }
    Ok(())
}

/// The oscillation sinks far below the tolerance, where its roots are those of the error. The last lane is handed on.
pub fn a_passive_event_never_chatters<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(3, 1, |_, y, p| [y[1], -y[0] - y[1], p[0] * (y[0] - y[2])])?;
    let ode = ode.reset_at(Crossing::Any, |_, y, _| y[0], |_, y, _| y.to_vec())?;
    let first_root = 4.0 * PI / 27_f64.sqrt();
    for method in METHODS {
        let lags = [[1.0], [if method == OdeMethod::Auto { 1e6 } else { 10.0 }]];
        let solver = tight(&ode, method, 1e-6).event_log(true);
        let (solved, solution) = solve(context, solver, &[[1.0, 0.0, 1.0]], &lags, &[[0.0, 500.0]])?;
        assert!(solved.reports.iter().all(|report| report.status.is_success()), "{method:?}: {:?}", solved.reports);
        for firing in solution.event_log().to_vec()?.chunks(4) {
            assert!(distance(&firing[..3], &[0.0, 0.0, -(-0.5 * first_root).exp()]) < 1e-4, "{method:?}: {firing:?}");
        }
    }
    Ok(())
}

pub fn events_set_each_other_off<C: Context>(context: &C) -> Outcome {
    // The clock raises a flag, which moves a deadline into the past, which counts and lowers the flag.
    let plain = Trigger::new();
    let ode = set_when(clock_and(3)?, plain, |t, y, _| reaches(t, y[2]), 3, |y| y[3] + 1.0)?;
    let ode = set_when(ode, plain, |_, y, _| above(y[1], 0.5), 2, |_| 0.0.into())?;
    let ode = set_when(ode, plain, |_, y, p| above(y[0], p[0]), 1, |_| 1.0.into())?;
    let ode = set_when(ode, plain, |_, y, _| above(y[3], 0.5), 1, |_| 0.0.into())?;
    let dose = Matrix::from_slice(context, 5, 1, 1, &[1.0, 10.0, 0.0, 0.0, 0.0])?;
    for method in METHODS {
        let solver = tight(&ode, method, 1e-9).doses(&dose).record_events(4).event_log(true);
        let (solved, solution) = solve(context, solver, &[[0.0, 0.0, 9.0, 0.0]], &[[0.5], [5.0]], &[[0.0, 1.0]])?;
        for (states, report) in solved.states.iter().zip(&solved.reports) {
            assert!(distance(&states[4..], &[11.0, 0.0, 0.0, 1.0]) < 1e-9, "{method:?}: {states:?}");
            assert_eq!((report.status, report.events), (Status::Success, 4));
        }
        assert!(distance(&solution.event_times().to_vec()?, [[0.5; 4], [1.0; 4]].as_flattened()) < 1e-9);
        assert!(solution.event_log().to_vec()?.into_iter().step_by(5).eq([2.0, 1.0, 0.0, 3.0].repeat(2)));
    }
    Ok(())
}

pub fn a_trigger_fires_exactly_where_its_test_becomes_true<C: Context>(context: &C) -> Outcome {
    let (plain, eager, count) = (Trigger::new(), Trigger::new().at_start(true), |i| move |y: &[Expr]| y[i] + 1.0);
    let ode = set_when(clock_and(5)?, eager, |t, _, _| reaches(t, 0.0), 1, count(1))?;
    let ode = set_when(ode, plain, |t, _, _| reaches(t, 0.0), 2, count(2))?;
    let ode = set_when(ode, eager, |_, y, _| above(y[0], 0.0), 3, count(3))?;
    let ode = set_when(ode, plain, |t, _, p| reaches(t, p[0]), 4, count(4))?;
    let ode = set_when(ode, plain, |t, _, p| above(t, p[0]), 5, count(5))?;
    let expected = [[0.0, 1.0, 0.0, 0.0, 0.0, 0.0], [0.3, 1.0, 0.0, 1.0, 1.0, 0.0], [1.0, 1.0, 0.0, 1.0, 1.0, 1.0]];
    for method in METHODS {
        let (solved, _) = solve(context, tight(&ode, method, 1e-9), &[[0.0; 6]], &[[0.3]], &[[0.0, 0.3, 1.0]])?;
        assert!(distance(&solved.states[0], expected.as_flattened()) < 1e-9, "{method:?}: {:?}", solved.states);
    }
    Ok(())
}

pub fn simultaneous_triggers_take_turns<C: Context>(context: &C) -> Outcome {
    // The first event makes the test of all four fail.
    let test = |_, y: &[Expr], _: &[Expr]| above(y[0], 1.0);
    let ode = set_when(clock_and(3)?, Trigger::new(), test, 0, |_| (-5.0).into())?;
    let ode = ode.reset_when(Trigger::new(), test, |_, y, _| [y[0]], |_, y, _, kept| [y[0], kept[0], y[2], y[3]])?;
    let ode = set_when(ode, Trigger::new(), test, 2, |y| y[0])?;
    let ode = set_when(ode, Trigger::new().persistent(false), test, 3, |_| 7.0.into())?;
    for method in METHODS {
        let (solved, _) = solve(context, tight(&ode, method, 1e-9), &[[0.0; 4]], &[[0.0]], &[[0.0, 2.0]])?;
        assert!(distance(&solved.states[0][4..], &[-4.0, 1.0, -5.0, 0.0]) < 1e-9, "{method:?}: {:?}", solved.states);
    }
    let with_sensitivities = tight(&ode, OdeMethod::Tsit5, 1e-9).sensitivities(true);
    assert!(solve(context, with_sensitivities, &[[0.0; 4]], &[[0.0]], &[[0.0, 2.0]]).is_err());
    Ok(())
}

pub fn an_endless_cascade_is_chatter<C: Context>(context: &C) -> Outcome {
    let plain = Trigger::new();
    let flipping = set_when(clock_and(1)?, plain, |_, y, p| above(y[0], p[0]), 1, |_| 1.0.into())?;
    let flipping = set_when(flipping, plain, |_, y, _| above(y[1], 0.5), 1, |_| (-1.0).into())?;
    let flipping = set_when(flipping, plain, |_, y, _| above(-y[1], 0.5), 1, |_| 1.0.into())?;
    let clamped = set_when(clock_and(1)?, plain, |_, y, _| above(y[0], 1.0), 0, |_| 1.0.into())?;
    for method in METHODS {
        let (solved, _) = solve(context, tight(&flipping, method, 1e-9), &[[0.0; 2]], &[[1.0], [3.0]], &[[0.0, 2.0]])?;
        assert!(solved.reports.iter().map(|report| report.status).eq([Status::Chatter, Status::Success]), "{method:?}");
        let (solved, _) = solve(context, tight(&clamped, method, 1e-9), &[[0.0; 2]], &[[0.0]], &[[0.0, 2.0]])?;
        assert_eq!(solved.reports[0].status, Status::Chatter, "{method:?}");
    }
    Ok(())
}

/// After a bounce the test still holds by a rounding error, and must be ready to fire again.
pub fn a_trigger_sees_every_bounce<C: Context>(context: &C) -> Outcome {
    let falling = Ode::new(2, 0, |_, y, _| [y[1], (-2.0).into()])?;
    let ode = set_when(falling, Trigger::new(), |_, y, _| reaches(-y[0], 0.0), 1, |y| -0.5 * y[1])?;
    let exact: Vec<_> = (0..10).map(|k| 3.0 - 2.0 * 0.5_f64.powi(k)).collect();
    for method in METHODS {
        let solver = tight(&ode, method, 1e-11).record_events(10);
        let (solved, solution) = solve(context, solver, &[[1.0, 0.0]], &[[]], &[[0.0, 2.997]])?;
        assert_eq!((solved.reports[0].status, solved.reports[0].events), (Status::Success, 10), "{method:?}");
        assert!(distance(&solution.event_times().to_vec()?, &exact) < 1e-6, "{method:?}");
    }
    Ok(())
}
