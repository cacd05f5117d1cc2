//! The special functions, and derivatives where the chain rule meets zero times infinity.

use std::f64::consts::{FRAC_PI_3, FRAC_PI_4, FRAC_PI_6, LN_2, PI};

use la_core::program::{self, Formula, Function};
use la_core::{Context, Result, Scalar, Vector};

use crate::harness::Outcome;
use crate::support::close;

fn parsed(text: &str) -> Result<Function> {
    Formula::parse(text)?.function(&["x", "a"])
}

/// The functions' outputs on the backend, point after point.
fn run<T: Scalar, C: Context>(context: &C, functions: &[Function], points: &[[f64; 2]]) -> Result<Vec<Vec<f64>>> {
    let x = Vector::from_fn(context, 2, points.len(), |lane, k| T::of(points[lane][k]))?;
    let mut y = Vector::zeros(context, functions.len(), points.len())?;
    program::map_lanes([&mut y], [&x], |_, [x], [y]| {
        y.iter_mut().zip(functions).for_each(|(y, function)| *y = function.call(x)[0]);
    })?;
    Ok(y.to_vec()?.chunks(functions.len()).map(|lane| lane.iter().map(|y| y.widen()).collect()).collect())
}

pub fn special_functions_have_their_known_values<T: Scalar, C: Context>(context: &C) -> Outcome {
    // At x = 1/2 and a = 2.
    let known = [
        ("log2(x)", -1.0),
        ("log10(500*a)", 3.0),
        ("asin(x)", FRAC_PI_6),
        ("acos(x)", FRAC_PI_3),
        ("atan2(a, -a)", 3.0 * FRAC_PI_4),
        ("sinh(ln(a))", 0.75),
        ("cosh(ln(a))", 1.25),
        ("asinh(1.5*x)", LN_2),
        ("acosh(2.5*x)", LN_2),
        ("atanh(1.2*x)", LN_2),
        ("erf(x)", 0.520_499_877_813_046_5),
        ("erfc(a)", 0.004_677_734_981_047_266),
        ("gamma(-x)", -2.0 * PI.sqrt()),
        ("lgamma(3*a)", 120_f64.ln()),
        ("ceil(-3*x) + 10*sign(x - a)", -11.0),
    ];
    let functions = known.iter().map(|(text, _)| parsed(text)).collect::<Result<Vec<_>>>()?;
    for (found, (text, expected)) in run::<T, C>(context, &functions, &[[0.5, 2.0]])?[0].iter().zip(known) {
        assert!(close(*found, expected, 16.0 * T::epsilon().widen() * expected.abs()), "{text}: {found}");
    }
    Ok(())
}

pub fn special_functions_match_the_host<T: Scalar, C: Context>(context: &C) -> Outcome {
    let unary = ["log2", "log10", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma"];
    let texts: Vec<_> = unary.iter().map(|name| format!("{name}(x)")).chain(["atan2(x, a)".into()]).collect();
    let functions = texts.iter().map(|text| parsed(text)).collect::<Result<Vec<_>>>()?;
    let edges = [0.0, 1.0, 2.0, 1e-20, 1e12, 800.0, f64::INFINITY, f64::NAN];
    let sizes = edges.into_iter().chain((1..40).map(|k| 0.013 * f64::from(k * k)));
    let points: Vec<_> = sizes.flat_map(|x| [[x, 0.0], [x, -x], [-x, 0.3], [-x, -2.0]]).collect();
    for (found, point) in run::<T, C>(context, &functions, &points)?.iter().zip(&points) {
        for ((found, function), text) in found.iter().zip(&functions).zip(&texts) {
            let expected = function.evaluate(&point.map(T::of))?[0].widen();
            let size = if expected.is_finite() { expected.abs().max(T::min_positive_value().widen()) } else { 0.0 };
            assert!(close(*found, expected, 16.0 * T::epsilon().widen() * size), "{text} at {point:?}: {found}");
        }
    }
    Ok(())
}

pub fn derivatives_are_finite_at_a_zero_dose<T: Scalar, C: Context>(context: &C) -> Outcome {
    let texts = ["a*exp(-(x/a)^0.5)", "a/(1 + exp(a*log(x/a)))", "a + 1/(1 + (a/x)^a)", "a + sqrt(max(x - a, 0))"];
    let slopes = texts.iter().map(|text| parsed(text)?.jacobian(1..2)).collect::<Result<Vec<_>>>()?;
    assert_eq!(run::<T, C>(context, &slopes, &[[0.0, 0.5], [0.0, 3.0]])?, [[1.0; 4]; 2]);
    Ok(())
}

pub fn a_quotient_keeps_its_derivative_near_overflow<T: Scalar, C: Context>(context: &C) -> Outcome {
    let texts = ["exp(a*x)/(1 + exp(a*x))", "1/(1 + exp(a*x))"];
    let slopes = texts.iter().map(|text| parsed(text)?.jacobian(1..2)).collect::<Result<Vec<_>>>()?;
    let points = [8.0, 12.0, 20.0].map(|below| [T::max_value().widen().ln() - below, 1.0]);
    let found = run::<T, C>(context, &slopes, &points)?.concat();
    assert!(found.iter().all(|slope| slope.abs() < 1e-4), "{found:?}");
    Ok(())
}
