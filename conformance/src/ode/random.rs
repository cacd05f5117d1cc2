//! Models with closed forms, at random rates, scales and offsets. No lane may succeed with a wrong answer.

use la_core::program::Expr;
use la_core::{Context, Scalar};
use la_solve::ode::{Ode, OdeMethod};
use rand::Rng;

use super::{EXPLICIT_METHODS, METHODS, affordable, solve};
use crate::harness::Outcome;
use crate::support::rng;

const OUTPUTS: usize = 9;

/// One lane. Its rates are in units of the span.
#[derive(Clone, Copy, Debug)]
struct Draw {
    first_time: f64,
    span: f64,
    /// The size of the first state, and of the second.
    size: f64,
    other_size: f64,
    slow: f64,
    fast: f64,
    /// A share of the span, from 0.1 to 0.8.
    moment: f64,
}

/// The same as symbols, with `elapsed` from 0 to 1.
struct Symbols {
    elapsed: Expr,
    size: Expr,
    other_size: Expr,
    slow: Expr,
    fast: Expr,
    moment: Expr,
}

struct Family {
    name: &'static str,
    /// The change of two states over the span.
    rate: fn(&Symbols, Expr, Expr) -> [Expr; 2],
    /// The states once this share of the span has elapsed.
    exact: fn(&Draw, f64) -> [f64; 2],
}

const PULSE_LENGTH: f64 = 1.0 / 512.0;

const FAMILIES: [Family; 7] = [
    Family {
        name: "absorption",
        rate: |p, gut, blood| [-p.fast * gut, p.fast * gut * (p.other_size / p.size) - p.slow * blood],
        exact: |p, t| {
            let (absorbed, cleared) = ((-p.fast * t).exp(), (-p.slow * t).exp());
            [p.size * absorbed, p.other_size * p.fast / (p.fast - p.slow) * (cleared - absorbed)]
        },
    },
    Family {
        name: "logistic growth from a trace, and dimerisation",
        rate: |p, x, y| [8.0 * p.slow * x * (1.0 - x / p.size), -p.fast * y * (y / p.other_size)],
        exact: |p, t| [p.size / (1.0 + 1e6 * (-8.0 * p.slow * t).exp()), p.other_size / (1.0 + p.fast * t)],
    },
    Family {
        name: "oscillation",
        rate: |p, x, y| [3.0 * p.slow * y * (p.size / p.other_size), -3.0 * p.slow * x * (p.other_size / p.size)],
        exact: |p, t| [p.size * (3.0 * p.slow * t).sin(), p.other_size * (3.0 * p.slow * t).cos()],
    },
    Family {
        name: "following a wave",
        rate: |p, x, _| {
            let angle = 4.0 * p.slow * p.elapsed;
            [p.fast * (p.size * angle.sin() - x) + 4.0 * p.slow * p.size * angle.cos(), p.other_size]
        },
        exact: |p, t| [p.size * (4.0 * p.slow * t).sin(), p.other_size * t],
    },
    Family {
        name: "a short infusion",
        rate: |p, x, _| {
            let is_on = p.elapsed.gt(p.moment) & p.elapsed.lt(p.moment + PULSE_LENGTH);
            [is_on.select(p.size / PULSE_LENGTH, 0.0) - p.slow * x, is_on.select(p.other_size / PULSE_LENGTH, 0.0)]
        },
        exact: |p, t| {
            let infused = (t - p.moment).clamp(0.0, PULSE_LENGTH);
            let left = -(-p.slow * infused).exp_m1() / p.slow * (-p.slow * (t - p.moment - infused)).exp();
            [p.size * left / PULSE_LENGTH, p.other_size * infused / PULSE_LENGTH]
        },
    },
    Family {
        name: "a tank that runs dry",
        rate: |p, x, _| {
            let outflow = 2.0 / p.moment * (x / p.size).sqrt();
            [-p.size * outflow, p.other_size * outflow]
        },
        exact: |p, t| {
            let level = (1.0 - t / p.moment).max(0.0).powi(2);
            [p.size * level, p.other_size * (1.0 - level)]
        },
    },
    Family {
        name: "a power of a washout",
        rate: |p, x, _| [-p.fast * x, p.other_size * 0.7 * p.fast * (x / p.size).powf(0.7)],
        exact: |p, t| [p.size * (-p.fast * t).exp(), -p.other_size * (-0.7 * p.fast * t).exp_m1()],
    },
];

impl Draw {
    /// Every value is one that `T` holds exactly.
    fn new<T: Scalar>(rng: &mut impl Rng, method: OdeMethod) -> Self {
        let is_double = size_of::<T>() == 8;
        let mut power_of_ten = |low: f64, high: f64| T::of(10_f64.powf(rng.random_range(low..high))).widen();
        let smallest = if is_double { -18.0 } else { -10.0 };
        let (size, other_size) = (power_of_ten(smallest, 8.0), power_of_ten(smallest, 8.0));
        let slow = power_of_ten(-1.0, 0.6);
        let fast = power_of_ten(0.7, if EXPLICIT_METHODS.contains(&method) || !is_double { 2.5 } else { 7.0 });
        let span = 2_f64.powi(rng.random_range(-20..30));
        let offset = 2_f64.powi(rng.random_range(0..if is_double { 25 } else { 4 }));
        let first_time = span * offset * f64::from(rng.random_range(-1..=1));
        Self { first_time, span, size, other_size, slow, fast, moment: T::of(rng.random_range(0.1..0.8)).widen() }
    }
}

pub fn random_models_have_no_wrong_success<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (mut rng, lanes) = (rng(13), affordable(context, 100)?);
    let shares: [f64; OUTPUTS] = std::array::from_fn(|k| k as f64 / (OUTPUTS - 1) as f64);
    let allowed = if size_of::<T>() == 8 { 3e-4 } else { 2e-2 };
    for family in FAMILIES {
        let ode = Ode::new(2, 7, |t, y, p| {
            let elapsed = (t - p[0]) / p[1];
            let symbols = Symbols { elapsed, size: p[2], other_size: p[3], slow: p[4], fast: p[5], moment: p[6] };
            (family.rate)(&symbols, y[0], y[1]).map(|change| change / p[1])
        })?;
        for method in METHODS {
            let draws: Vec<_> = (0..lanes).map(|_| Draw::new::<T>(&mut rng, method)).collect();
            let start: Vec<_> = draws.iter().map(|draw| (family.exact)(draw, 0.0)).collect();
            let parameters: Vec<_> =
                draws.iter().map(|p| [p.first_time, p.span, p.size, p.other_size, p.slow, p.fast, p.moment]).collect();
            let times: Vec<_> = draws.iter().map(|p| shares.map(|share| p.first_time + share * p.span)).collect();
            let (solved, _) = solve(context, ode.solver::<T, C>(method), &start, &parameters, &times)?;
            for ((draw, found), report) in draws.iter().zip(&solved.states).zip(&solved.reports) {
                assert!(report.status.is_success(), "{}, {method:?}: {report:?} for {draw:?}", family.name);
                let exact = shares.map(|share| (family.exact)(draw, share));
                for state in 0..2 {
                    let peak = exact.iter().map(|y| y[state].abs()).fold(0.0, f64::max);
                    let errors = exact.iter().zip(found.chunks(2)).map(|(exact, y)| (y[state] - exact[state]).abs());
                    let error = errors.fold(0.0, Scalar::max_or_nan) / peak;
                    assert!(
                        error < allowed,
                        "{}, {method:?}: state {state} is off by {error:e} for {draw:?}",
                        family.name
                    );
                }
            }
        }
    }
    Ok(())
}
