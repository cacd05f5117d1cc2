//! Events and doses.

use la_core::{Context, Matrix, Result, Status};
use la_solve::ode::{Crossing, Ode};

use super::{METHODS, affordable, distance, solve, tight};
use crate::harness::Outcome;

const GRAVITY: f64 = 9.81;

/// Height and speed. The parameter is the share of the speed that a bounce keeps.
fn falling() -> Result<Ode> {
    Ode::new(2, 1, |_, y, _| [y[1], (-GRAVITY).into()])
}

/// The reset leaves the height as it is, a rounding error below the floor.
pub(super) fn bouncing(crossing: Crossing) -> Result<Ode> {
    falling()?.reset_at(crossing, |_, y, _| y[0], |_, y, p| [y[0], -p[0] * y[1]])
}

pub fn events_stop_each_lane_at_its_own_time<C: Context>(context: &C) -> Outcome {
    let ode = falling()?.stop_at(Crossing::Any, |_, y, _| y[0])?;
    for method in METHODS {
        let start = [[1.0, 0.0], [10.0, 0.0], [100.0, 0.0]];
        let (solved, solution) = solve(context, tight(&ode, method, 1e-12), &start, &[[0.0]], &[[0.0, 1.0, 2.0, 3.0]])?;
        let times = solution.event_times().to_vec()?;
        assert!(
            distance(&times[..2], &[0.4515236409857309, 1.4278431229270645]) < 1e-10 && times[2].is_nan(),
            "{times:?}"
        );
        assert!(distance(&solved.states[2][6..], &[55.855, -29.43]) < 1e-8);
        assert!(distance(&solution.end_states().to_vec()?[..2], &[0.0, -GRAVITY * times[0]]) < 1e-9);
        for ((report, states), (valid, end)) in
            solved.reports.iter().zip(&solved.states).zip([(1, times[0]), (2, times[1]), (4, 3.0)])
        {
            assert_eq!((report.status, report.valid_outputs, report.end_time), (Status::Success, valid, end));
            assert!(states.iter().enumerate().all(|(k, value)| value.is_nan() == (k >= 2 * valid)));
        }
    }
    Ok(())
}

pub fn balls_bounce_at_the_analytic_times<C: Context>(context: &C) -> Outcome {
    let (ode, lanes) = (bouncing(Crossing::Falling)?, affordable(context, 10_000)?);
    let start: Vec<_> = (0..lanes).map(|lane| [1.0 + 9.0 * lane as f64 / lanes as f64, 0.0]).collect();
    for method in METHODS {
        let solver = tight(&ode, method, 1e-9).record_events(8);
        let (solved, solution) = solve(context, solver, &start, &[[0.8]], &[[0.0, 3.0]])?;
        for (([height, _], found), report) in
            start.iter().zip(solution.event_times().to_vec()?.chunks(8)).zip(solved.reports)
        {
            let fall = (2.0 * height / GRAVITY).sqrt();
            let exact: Vec<_> = (0..8).map(|k| fall * (9.0 - 8.0 * 0.8_f64.powi(k))).take_while(|&t| t < 3.0).collect();
            assert!(report.status.is_success() && report.events == exact.len(), "{method:?} from {height}: {report:?}");
            assert!(distance(&found[..exact.len()], &exact) < 1e-6, "{method:?} from {height}: {found:?}");
        }
    }
    Ok(())
}

pub fn an_event_on_its_surface_does_not_fire_on_the_spot<C: Context>(context: &C) -> Outcome {
    let ode = bouncing(Crossing::Any)?;
    for method in METHODS {
        // Thrown up from the floor, forwards and backwards in time; then at rest on it, and falling through.
        let (start, times) = ([[0.0, GRAVITY], [0.0, -GRAVITY], [0.0, 0.0]], [[0.0, 3.2], [0.0, -3.2], [0.0, 1.0]]);
        let (solved, solution) = solve(context, tight(&ode, method, 1e-10).record_events(2), &start, &[[0.5]], &times)?;
        assert!(
            solved
                .reports
                .iter()
                .map(|report| (report.status, report.events))
                .eq([2, 2, 0].map(|n| (Status::Success, n)))
        );
        assert!(distance(&solution.event_times().to_vec()?[..4], &[2.0, 3.0, -2.0, -3.0]) < 1e-7, "{method:?}");
    }
    Ok(())
}

pub fn chatter_ends_with_a_status<C: Context>(context: &C) -> Outcome {
    let on_the_floor = falling()?.reset_at(Crossing::Falling, |_, y, _| y[0], |_, y, p| [0.0.into(), -p[0] * y[1]])?;
    let at_rest = 9.0 * (20.0 / GRAVITY).sqrt();
    for (ode, method) in
        [&bouncing(Crossing::Any)?, &on_the_floor].into_iter().flat_map(|ode| METHODS.map(|method| (ode, method)))
    {
        let (solved, _) = solve(context, tight(ode, method, 1e-9), &[[10.0, 0.0]], &[[0.8], [1.0]], &[[0.0, 20.0]])?;
        let [chattering, lively] = solved.reports[..] else { unreachable!() };
        assert!(
            chattering.status == Status::Chatter && (chattering.end_time - at_rest).abs() < 1e-2,
            "{method:?}: {chattering:?}"
        );
        assert_eq!((lively.status, lively.events), (Status::Success, 7));
    }
    Ok(())
}

pub fn the_earliest_event_wins_and_resets_read_the_old_state<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(3, 1, |_, _, _| [1.0.into(), 0.0.into(), 0.0.into()])?
        .stop_at(Crossing::Rising, |_, y, p| y[0] - p[0])?
        .stop_at(Crossing::Falling, |t, _, _| t - 0.25)?
        .reset_at(Crossing::Any, |_, y, _| y[0] - 1.0, |_, y, _| [y[0], y[2], y[2]])?
        .reset_at(Crossing::Rising, |_, y, _| y[0] - 1.0, |_, y, _| [y[0], y[1], y[1]])?;
    for method in METHODS {
        let solver = tight(&ode, method, 1e-8).first_step(2.0);
        let (solved, solution) = solve(context, solver, &[[0.0, 5.0, 7.0]], &[[0.999], [1.001]], &[[0.0, 2.0]])?;
        assert!(distance(&solution.end_states().to_vec()?, &[0.999, 5.0, 7.0, 1.001, 7.0, 5.0]) < 1e-10, "{method:?}");
        assert!(
            solved.reports.iter().map(|report| (report.events, report.last_event)).eq([(1, Some(0)), (3, Some(0))])
        );
    }
    Ok(())
}

pub fn doses_are_added_at_their_times<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(1, 0, |_, y, _| [-0.1 * y[0]])?;
    #[rustfmt::skip]
    let doses = Matrix::from_slice(context, 2, 4, 3, &[
        -1.0, 9.0, 8.0, 100.0, 16.0, 100.0, f64::INFINITY, 9.0,
        0.0, 1.0, 8.0, 2.0, 8.0, 3.0, 24.0, 4.0,
        9.0, 1.0, 8.0, 1.0, 10.0, 1.0, 11.0, 1.0,
    ])?;
    let decay = |hours: f64| (-0.1 * hours).exp();
    for method in METHODS {
        let (solved, _) =
            solve(context, tight(&ode, method, 1e-10).doses(&doses), &[[100.0]], &[[]], &[[0.0, 8.0, 24.0]])?;
        assert!(
            distance(&solved.states[0], &[100.0, 100.0 * decay(8.0) + 100.0, 74.19434354012894]) < 1e-6,
            "{method:?}"
        );
        let second = 101.0 * decay(8.0) + 5.0;
        assert!(distance(&solved.states[1], &[101.0, second, second * decay(16.0) + 4.0]) < 1e-6, "{method:?}");
        assert!(solved.reports.iter().map(|report| report.status).eq([
            Status::Success,
            Status::Success,
            Status::InvalidInput
        ]));
    }
    Ok(())
}
