//! Newton's method.

use la_core::program::Expr;
use la_core::{Context, Scalar, Status, Vector};
use la_solve::newton::{Newton, NewtonOptions};

use super::support::{assert_near, noise, tolerance, vector, widened};
use crate::harness::Outcome;

/// Two numbers from their sum and product, with the second equation in far larger units.
pub fn roots_match_closed_forms<T: Scalar, C: Context>(context: &C) -> Outcome {
    let newton = Newton::new(2, 2, |x, p| [x[0] + x[1] - p[0], 1e6 * (x[0] * x[1] - p[1])])?;
    let expected: Vec<f64> = noise(1, 400).chunks(2).flat_map(|u| [5.0 + u[0], -2.0 + u[1]]).collect();
    let parameters: Vec<f64> = expected.chunks(2).flat_map(|x| [x[0] + x[1], x[0] * x[1]]).collect();
    let parameters = vector::<T, C>(context, 200, &parameters)?;
    let roots = newton.solve(&vector(context, 1, &[1.0, 0.0])?, &parameters)?;
    assert_near(&widened(roots.x())?, &expected, tolerance::<T>(1e-14, 1e-5));
    assert!(roots.iterations()?.iter().all(|count| (2..12).contains(count)));

    let again = newton.solve(roots.x(), &parameters)?;
    assert_near(&widened(again.x())?, &expected, tolerance::<T>(1e-14, 1e-5));
    assert!(again.iterations()?.iter().all(|&count| count <= 1));
    let watched = newton.solve_with_progress(roots.x(), &parameters, &NewtonOptions::new(), |progress| {
        assert!(progress.done <= 200 && progress.total == 200);
        std::ops::ControlFlow::Continue(())
    })?;
    assert_eq!(watched.x().to_vec()?, again.x().to_vec()?);
    assert!(Newton::new(2, 0, |x, _| [x[0]]).is_err() && newton.solve(&parameters, parameters.elements(..1)?).is_err());
    Ok(())
}

pub fn the_line_search_tames_overshoot<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (none, close) = (Vector::<T, C>::zeros(context, 0, 1)?, tolerance::<T>(1e-12, 1e-5));
    let solve = |f: fn(Expr) -> Expr, starts: &[f64]| {
        widened(Newton::new(1, 0, |x, _| [f(x[0])])?.solve(&vector(context, starts.len(), starts)?, &none)?.x())
    };
    // Full steps diverge on the first, and leave the domain of the second.
    assert!(solve(Expr::atan, &[1.5, -40.0, 1e3])?.iter().all(|x| x.abs() < close));
    assert_near(&solve(|x| x.ln() - 1.0, &[1e-20, 30.0, 1e6])?, &[std::f64::consts::E; 3], close);
    assert!(solve(|x| x * x, &[1.0])?[0].abs() < 10.0 * close);
    Ok(())
}

pub fn failures_get_reasons<T: Scalar, C: Context>(context: &C) -> Outcome {
    let newton = Newton::new(1, 1, |x, p| [x[0].cos() - p[0]])?;
    let starts = vector::<T, C>(context, 6, &[1.0, 0.0, 1.0, 1.0, 1e-12, 1.0])?;
    let parameters = vector(context, 6, &[0.25, 0.25, f64::NAN, -2.0, -2.0, 0.25])?;
    let roots = newton.solve(&starts, &parameters)?;
    let (statuses, x) = (roots.statuses()?, widened(roots.x())?);
    assert_eq!(statuses[..3], [Status::Success, Status::Singular, Status::NotFinite]);
    assert!(statuses[3..5].iter().all(|status| !status.is_success()) && x[1..5].iter().all(|x| x.is_nan()), "{x:?}");
    assert_near(&x[..1], &[0.25f64.acos()], tolerance::<T>(1e-14, 1e-6));
    assert_eq!(x[0], x[5]);
    assert!(widened(roots.max_residuals())?[3] >= 1.0);

    let cut_short = newton.solve_with(&starts, &parameters, &NewtonOptions::new().max_iterations(1))?;
    assert_eq!(cut_short.statuses()?[0], Status::IterationLimit);
    assert!(newton.solve_with(&starts, &parameters, &NewtonOptions::new().rtol(f64::NAN)).is_err());
    Ok(())
}

/// A discretised `u'' = exp(u) − f`, with `f` made from a chosen solution.
pub fn a_large_system_solves<T: Scalar, C: Context>(context: &C) -> Outcome {
    const N: usize = 24;
    let newton = Newton::new(N, N, |u, f| {
        let at = |i: usize| u.get(i).copied().unwrap_or(0.0.into());
        (0..N).map(|i| 2.0 * u[i] - at(i.wrapping_sub(1)) - at(i + 1) + u[i].exp() - f[i]).collect::<Vec<_>>()
    })?;
    let u: Vec<f64> = noise(2, N).iter().map(|u| u + 2.0).collect();
    let at = |i: usize| u.get(i).copied().unwrap_or(0.0);
    let f: Vec<f64> = (0..N).map(|i| 2.0 * u[i] - at(i.wrapping_sub(1)) - at(i + 1) + u[i].exp()).collect();
    let roots = newton.solve(&Vector::<T, C>::zeros(context, N, 3)?, &vector(context, 1, &f)?)?;
    assert_near(&widened(roots.x())?, &u.repeat(3), tolerance::<T>(1e-13, 1e-5));
    Ok(())
}

/// These sizes take both the unrolled and the looped factorisation.
pub fn linear_systems_are_pivoted<T: Scalar, C: Context>(context: &C) -> Outcome {
    const LANES: usize = 50;
    for n in [1, 3, 8, 11] {
        let row = |x: &[Expr], p: &[Expr], i: usize| (0..n).map(|j| p[i + j * n] * x[j]).sum::<Expr>() - p[n * n + i];
        let system = Newton::new(n, n * n + n, |x, p| (0..n).map(|i| row(x, p, i)).collect::<Vec<_>>())?;
        let mut entries: Vec<f64> = noise(2, (n * n + n) * LANES).into_iter().map(|x| T::of(x).widen()).collect();
        // The first lane is singular, and the second has a zero where its first pivot would be.
        entries[..n].fill(0.0);
        entries[n * n + n] = f64::from(n == 1);
        let roots = system.solve(&Vector::<T, C>::zeros(context, n, 1)?, &vector(context, LANES, &entries)?)?;
        assert_eq!(roots.statuses()?[0], Status::Singular);
        for (p, x) in entries.chunks(n * n + n).zip(widened(roots.x())?.chunks(n)).skip(1) {
            let size: f64 = x.iter().map(|x| x.abs()).sum();
            for i in 0..n {
                let residual = (0..n).map(|j| p[i + j * n] * x[j]).sum::<f64>() - p[n * n + i];
                assert!(residual.abs() <= 4.0 * n as f64 * T::epsilon().widen() * size, "n = {n}: {residual}");
            }
        }
    }
    Ok(())
}
