//! `Auto` gives each lane a method of its own.

use la_core::program::Expr;
use la_core::{Context, Matrix, Result};
use la_solve::ode::{Crossing, Ode, OdeMethod};

use super::{distance, solve, tight};
use crate::harness::Outcome;

/// Kaps's problem has the solution (e^−2t, e^−t) at every stiffness.
fn kaps() -> Result<Ode> {
    Ode::new(2, 1, |_, y, p| [p[0] * y[1] * y[1] - (p[0] + 2.0) * y[0], y[0] - y[1] * (1.0 + y[1])])
}

pub fn each_lane_gets_the_method_that_suits_it<C: Context>(context: &C) -> Outcome {
    let (ode, stiffnesses) = (kaps()?, [[1.0], [1e9], [3.0], [f64::NAN], [1e5]]);
    for (tolerance, explicit) in [(1e-5, OdeMethod::Tsit5), (1e-10, OdeMethod::Vern9)] {
        let run = |stiffnesses: &[[f64; 1]]| {
            solve(context, tight(&ode, OdeMethod::Auto, tolerance), &[[1.0, 1.0]], stiffnesses, &[[0.0, 2.0]])
        };
        let (batch, _) = run(&stiffnesses)?;
        assert!(!batch.reports[3].status.is_success());
        for (lane, method) in [(0, explicit), (1, OdeMethod::Rosenbrock), (2, explicit), (4, OdeMethod::Rosenbrock)] {
            let (report, (alone, _)) = (batch.reports[lane], run(&stiffnesses[lane..=lane])?);
            assert!(report.status.is_success() && report.method == method && report.steps < 500, "{report:?}");
            assert!(distance(&batch.states[lane][2..], &[(-4.0_f64).exp(), (-2.0_f64).exp()]) < 20.0 * tolerance);
            assert!(batch.states[lane] == alone.states[0] && report == alone.reports[0], "lane {lane}");
        }
    }
    Ok(())
}

pub fn a_lane_that_is_handed_on_keeps_all_its_results<C: Context>(context: &C) -> Outcome {
    // The first state follows the second, which decays from 1 and a dose, and stops the lane at a quarter.
    let ode = Ode::new(2, 2, |_, y, p| [p[0] * (y[1] - y[0]), -p[1] * y[1]])?
        .stop_at(Crossing::Falling, |_, y, _| y[1] - 0.25)?;
    let doses = Matrix::from_slice(context, 3, 1, 2, &[0.0, 0.0, 1.0, 0.0, 0.0, 3.0])?;
    let parameters = [[2.0, 1.0], [1e8, 2.0], [1e7, 1.0], [3.0, 2.0]];
    let solver = tight(&ode, OdeMethod::Auto, 1e-9).doses(&doses).sensitivities(true);
    let (solved, solution) = solve(context, solver, &[[0.0, 1.0]], &parameters, &[[0.0, 0.5, 9.0]])?;
    let (event_times, sensitivities) = (solution.event_times().to_vec()?, solution.sensitivities().to_vec()?);
    for (lane, [follows, decay]) in parameters.into_iter().enumerate() {
        let (report, start) = (solved.reports[lane], [2.0, 4.0][lane / 2]);
        assert_eq!((report.method == OdeMethod::Rosenbrock, report.events), (follows > 100.0, 1), "{report:?}");
        let level = start * (-0.5 * decay).exp();
        let follower = follows / (follows - decay) * (level - start * (-0.5 * follows).exp());
        let found = [event_times[lane], solved.states[lane][2], solved.states[lane][3], sensitivities[12 * lane + 9]];
        assert!(distance(&found, &[(4.0 * start).ln() / decay, follower, level, -0.5 * level]) < 1e-6, "{found:?}");
    }
    Ok(())
}

pub fn a_quiet_phase_is_not_taken_for_stiffness<C: Context>(context: &C) -> Outcome {
    let van_der_pol = Ode::new(2, 1, |_, y, p| [y[1], p[0] * (1.0 - y[0] * y[0]) * y[1] - y[0]])?;
    let solver = tight(&van_der_pol, OdeMethod::Auto, 1e-8);
    let (solved, _) = solve(context, solver, &[[2.0, 0.0]], &[[10.0], [1e5]], &[[0.0, 200.0]])?;
    assert_eq!([0, 1].map(|lane| solved.reports[lane].method), [OdeMethod::Vern9, OdeMethod::Rosenbrock]);
    Ok(())
}

pub fn a_lane_out_of_steps_gets_another_method<C: Context>(context: &C) -> Outcome {
    let spring = Ode::new(2, 1, |_, y, p| [p[0] * y[1], -p[0] * y[0]])?;
    let solver = tight(&spring, OdeMethod::Auto, 1e-6).max_steps(200);
    let (solved, _) = solve(context, solver, &[[1.0, 0.0]], &[[1e4], [100.0], [1.0]], &[[0.0, 1.0]])?;
    let [hopeless, fast, slow] = solved.reports[..] else { unreachable!() };
    assert_eq!([hopeless, fast, slow].map(|report| report.status.is_success()), [false, true, true]);
    assert_eq!(
        [hopeless.method, fast.method, slow.method],
        [OdeMethod::Rosenbrock, OdeMethod::Vern9, OdeMethod::Tsit5]
    );
    assert!(distance(&solved.states[1][2..], &[100_f64.cos(), -100_f64.sin()]) < 1e-4);
    Ok(())
}

pub fn a_dense_stiff_system_goes_to_bdf<C: Context>(context: &C) -> Outcome {
    // Every state is drawn to the mean of all, which decays.
    let n = 24;
    let ode = Ode::new(n, 1, |_, y, p| {
        let mean = y.iter().copied().sum::<Expr>() / n as f64;
        y.iter().map(|y| p[0] * (mean - y) - mean).collect::<Vec<_>>()
    })?;
    let start: Vec<_> = (0..n).map(|k| 2.0 * k as f64 / (n - 1) as f64).collect();
    let (solved, _) = solve(context, tight(&ode, OdeMethod::Auto, 1e-6), &[&start], &[[1.0], [1e7]], &[[0.0, 1.0]])?;
    for (lane, (pull, method)) in [(1.0_f64, OdeMethod::Tsit5), (1e7, OdeMethod::Bdf)].into_iter().enumerate() {
        let exact: Vec<_> = start.iter().map(|y| (-1.0_f64).exp() + (y - 1.0) * (-pull).exp()).collect();
        assert!(solved.reports[lane].method == method && distance(&solved.states[lane][n..], &exact) < 1e-4);
    }
    Ok(())
}
