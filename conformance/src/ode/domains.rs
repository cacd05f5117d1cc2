//! Rates whose roots, logarithms and poles lie within a tolerance of the solution.

use la_core::program::Expr;
use la_core::{Context, Scalar};
use la_solve::ode::{Ode, OdeMethod};

use super::{METHODS, STIFF_METHODS, assert_solved, by_default, distance, solve};
use crate::harness::Outcome;

pub fn a_root_of_a_decaying_state_adds_up_rightly<T: Scalar, C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 1, |_, y, p| [-y[0], y[0].powf(p[0])])?;
    // The smallest `f32` has a tenth root that would add up too.
    let powers = [[if size_of::<T>() == 8 { 0.1 } else { 0.2 }], [0.3], [0.5]];
    for method in METHODS {
        let (solved, _) = solve(context, ode.solver::<T, C>(method), &[[1.0, 0.0]], &powers, &[[0.0, 1000.0]])?;
        let close = if size_of::<T>() == 8 { 1e-3 } else { 2e-2 };
        (0..3).for_each(|lane| assert_solved(&solved, lane, &[powers[lane][0].recip()], close, method));
    }
    Ok(())
}

pub fn a_logarithm_of_a_trace_is_right<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 0, |_, y, _| [-y[0], y[0].ln()])?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[1.0, 0.0]], &[[]], &[[0.0, 60.0]])?;
        assert_solved(&solved, 0, &[-1800.0], 1e-4, method);
    }
    Ok(())
}

pub fn a_root_may_vanish_at_any_state<T: Scalar, C: Context>(context: &C) -> Outcome {
    // Two tanks level out, and a reaction of half order runs to its end.
    let ode = Ode::new(3, 0, |_, y, _| {
        let flow = (y[0] - y[1]).sqrt();
        [-flow, flow, (1.0 - y[2]).sqrt()]
    })?;
    for method in METHODS {
        let (solved, _) = solve(context, ode.solver::<T, C>(method), &[[2.0, 0.0, 0.0]], &[[]], &[[0.0, 20.0]])?;
        assert_solved(&solved, 0, &[1.0; 3], if size_of::<T>() == 8 { 1e-4 } else { 1e-2 }, method);
    }
    Ok(())
}

/// The substrate runs out, or falls to where an inflow holds it, on a scale far below its tolerance.
pub fn saturated_rates_make_nothing_from_nothing<T: Scalar, C: Context>(context: &C) -> Outcome {
    let shares: [fn(Expr, Expr) -> Expr; 2] = [|s, k| s / (k + s), |s, _| s.gt(0.0).select(1.0, 0.0)];
    let parameters: Vec<_> = (0..12).map(|lane| [10_f64.powi(-3 - lane / 2), 0.2 * f64::from(lane % 2)]).collect();
    for (share, method) in shares.into_iter().flat_map(|share| METHODS.map(|method| (share, method))) {
        let ode = Ode::new(2, 2, |_, y, p| [p[1] - share(y[0], p[0]), share(y[0], p[0])])?;
        let solver = ode.solver::<T, C>(method).rtol(1e-4).atol(1e-4).max_steps(1500);
        let (solved, _) = solve(context, solver, &[[10.0, 0.0]], &parameters, &[[0.0, 20.0]])?;
        for ((states, report), [_, inflow]) in solved.states.iter().zip(&solved.reports).zip(&parameters) {
            let is_right = distance(&states[2..], &[0.0, 10.0 + 20.0 * inflow]) < 0.03;
            let may_fail = *inflow > 0.0 || method != OdeMethod::Auto;
            assert!(if report.status.is_success() { is_right } else { may_fail }, "{method:?}: {states:?}, {report:?}");
        }
    }
    Ok(())
}

pub fn saturated_elimination_stops_at_zero<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(2, 1, |_, y, p| [-1.0, 1.0].map(|sign| sign * y[0] / (p[0] + y[0])))?;
    let (starts, constants): (Vec<_>, Vec<_>) =
        (0..12).map(|lane| ([5.0 + 0.7 * f64::from(lane), 0.0], [10_f64.powi(-3 - lane % 4)])).unzip();
    for method in METHODS {
        // The explicit method is held to steps of about the constant once the substrate is gone.
        let (solved, _) =
            solve(context, by_default(&ode, method).max_steps(5000), &starts, &constants, &[[0.0, 20.0]])?;
        for ((states, report), [start, _]) in solved.states.iter().zip(&solved.reports).zip(&starts) {
            let is_right = distance(&states[2..], &[0.0, *start]) < 1e-3;
            assert!(
                is_right || !(STIFF_METHODS.contains(&method) || report.status.is_success()),
                "{method:?}: {states:?}"
            );
        }
    }
    Ok(())
}

pub fn a_constraint_keeps_to_its_side_of_a_pole<C: Context>(context: &C) -> Outcome {
    // Base is added to an acid, and the hydrogen ions balance the charges.
    let ode =
        Ode::new(2, 0, |_, y, _| [1e-3.into(), y[1] + y[0] - 1e-3 - 1e-14 / y[1]])?.with_mass(&[1.0, 0.0, 0.0, 0.0])?;
    for method in STIFF_METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[0.0, 1e-3]], &[[]], &[[0.0, 2.0]])?;
        assert_solved(&solved, 0, &[2e-3, 1e-11], 1e-2, method);
    }
    Ok(())
}

pub fn a_state_may_lie_beyond_a_pole<C: Context>(context: &C) -> Outcome {
    let ode = Ode::new(1, 0, |_, y, _| [(1.0 + y[0]).recip()])?;
    for method in METHODS {
        let (solved, _) = solve(context, by_default(&ode, method), &[[-3.0]], &[[]], &[[0.0, 6.0]])?;
        assert_solved(&solved, 0, &[-5.0], 1e-4, method);
    }
    Ok(())
}
