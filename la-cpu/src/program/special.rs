//! The less common functions, vectorised like those of `math`.
//!
//! They are compiled once for each instruction set, apart from the evaluator, and work in `f64`.
//! `scripts/coefficients.py` makes the polynomials.

use std::f64::consts::{LN_2, LOG2_E, LOG10_2, LOG10_E, PI};

use la_core::program::ir::{Number, Op};
use pulp::Simd;

use super::math::{atan, exp, exp_m1, exp_of_sum, log, log_1p, logarithm, polynomial};

const LOG10_2_LOW: f64 = -2.803_728_127_785_170_4e-18;
/// Beyond this, adding 1 does not change the square of a number.
const LARGE: f64 = 1e9;

/// `erf(x)/x` as a polynomial in `x²`, for `abs(x) ≤ 1`.
#[expect(clippy::approx_constant, reason = "the fit finds 2/√π for itself")]
const ERF: [f64; 12] = [
    -7.795898827002142e-10,
    1.3720064546777686e-08,
    -1.6208483801871705e-07,
    1.6447424703317362e-06,
    -1.492473690741966e-05,
    0.00012055294904839707,
    -0.0008548325975389692,
    0.0052239776071164225,
    -0.02686617064323777,
    0.11283791670945006,
    -0.37612638903183543,
    1.1283791670955126,
];
/// `(1 + 2x)·exp(x²)·erfc(x)` in `(x − 4)/(x + 4)`, for `x` from 0 to 28.
const ERFC: [f64; 23] = [
    -1.8206098680308682e-09,
    -1.3670989863347383e-08,
    -7.71541861441783e-09,
    1.1534943745754157e-07,
    6.270727157198311e-08,
    -8.351619688696847e-07,
    3.0135049944875397e-07,
    5.7178872846321855e-06,
    -1.1224789135154701e-05,
    -2.4403169244974074e-05,
    0.000150622243948303,
    -0.00019925550755614952,
    -0.00075777334141333,
    0.005031969755895426,
    -0.016197734059115006,
    0.03716751556249286,
    -0.06633036581152939,
    0.09373283499679412,
    -0.10103906603635213,
    0.06809705425473732,
    0.01537965210262074,
    -0.1396211168405629,
    1.2329951186255526,
];

/// Replaces each of `values` by `op` of it and, if that takes two operands, the one in `others`.
#[inline(never)]
pub(super) fn apply<S: Simd>(simd: S, op: Op, values: &mut [f64], others: &[f64]) {
    macro_rules! each {
        ($function:ident) => {
            for value in values {
                *value = $function(*value);
            }
        };
    }
    simd.vectorize(
        #[inline(always)]
        || match op {
            // Without a vector instruction set there may be no fused multiply-add either.
            _ if S::IS_SCALAR => one_at_a_time(op, values, others),
            Op::Log2 => each!(log2),
            Op::Log10 => each!(log10),
            Op::Asin => each!(asin),
            Op::Acos => each!(acos),
            Op::Sinh => each!(sinh),
            Op::Cosh => each!(cosh),
            Op::Asinh => each!(asinh),
            Op::Acosh => each!(acosh),
            Op::Atanh => each!(atanh),
            Op::Erf => each!(erf),
            Op::Erfc => each!(erfc),
            Op::Atan2 => {
                for (value, &other) in values.iter_mut().zip(others) {
                    *value = atan2(*value, other);
                }
            }
            _ => one_at_a_time(op, values, others),
        },
    );
}

#[inline(never)]
fn one_at_a_time(op: Op, values: &mut [f64], others: &[f64]) {
    for (value, &other) in values.iter_mut().zip(others) {
        *value = portable(op, *value, other);
    }
}

/// What the portable body computes for a function of one or two reals.
fn portable(op: Op, x: f64, y: f64) -> f64 {
    match op.apply([x, y, y].map(Number::Real)) {
        Number::Real(result) => result,
        _ => f64::NAN,
    }
}

#[inline(always)]
fn log2(x: f64) -> f64 {
    logarithm(
        x,
        #[inline(always)]
        |k, mantissa| mantissa.mul_add(LOG2_E, k),
    )
}

#[inline(always)]
fn log10(x: f64) -> f64 {
    logarithm(
        x,
        #[inline(always)]
        |k, mantissa| k.mul_add(LOG10_2, k.mul_add(LOG10_2_LOW, mantissa * LOG10_E)),
    )
}

#[inline(always)]
fn asin(x: f64) -> f64 {
    atan(x / x.mul_add(-x, 1.0).sqrt())
}

#[inline(always)]
fn acos(x: f64) -> f64 {
    2.0 * atan(((1.0 - x) / (1.0 + x)).sqrt())
}

#[inline(always)]
fn atan2(y: f64, x: f64) -> f64 {
    let (rise, run) = (y.abs(), x.abs());
    // The quotient of two zeros or two infinities would be NaN.
    let diagonal = if rise > 0.0 { 1.0 } else { 0.0 };
    let acute = atan(if rise == run { diagonal } else { rise / run });
    (if x.is_sign_negative() { PI - acute } else { acute }).copysign(y)
}

/// `exp(x)/2`, which is finite a little beyond where `exp(x)` is.
#[inline(always)]
fn half_exp(x: f64) -> f64 {
    let root = exp(0.5 * x);
    (0.5 * root) * root
}

#[inline(always)]
fn sinh(x: f64) -> f64 {
    let e = exp_m1(x.abs());
    (if x.abs() > 700.0 { half_exp(x.abs()) } else { 0.5 * (e + e / (e + 1.0)) }).copysign(x)
}

#[inline(always)]
fn cosh(x: f64) -> f64 {
    let half = half_exp(x.abs());
    half + 0.25 / half
}

#[inline(always)]
fn asinh(x: f64) -> f64 {
    let size = x.abs();
    let excess = size + size * size / (1.0 + size.mul_add(size, 1.0).sqrt());
    (if size > LARGE { log(size) + LN_2 } else { log_1p(excess) }).copysign(x)
}

#[inline(always)]
fn acosh(x: f64) -> f64 {
    let above = if x < 1.0 { f64::NAN } else { x - 1.0 };
    if x > LARGE { log(x) + LN_2 } else { log_1p(above + (above * (x + 1.0)).sqrt()) }
}

#[inline(always)]
fn atanh(x: f64) -> f64 {
    let size = x.abs();
    (0.5 * log_1p(2.0 * size / (1.0 - size))).copysign(x)
}

/// `erfc(abs(x))`.
#[inline(always)]
fn upper_tail(x: f64) -> f64 {
    let size = x.abs().clamp(0.0, 28.0);
    let square = size * size;
    // The exponential would magnify the rounding of the square, so that is carried as well.
    let bell = exp_of_sum(-square, size.mul_add(-size, square));
    polynomial((size - 4.0) / (size + 4.0), &ERFC) / size.mul_add(2.0, 1.0) * bell
}

#[inline(always)]
fn erf(x: f64) -> f64 {
    if x.abs() <= 1.0 { x * polynomial(x * x, &ERF) } else { (1.0 - upper_tail(x)).copysign(x) }
}

#[inline(always)]
fn erfc(x: f64) -> f64 {
    let tail = if x < 0.0 { 2.0 - upper_tail(x) } else { upper_tail(x) };
    if x.abs() <= 0.5 { x.mul_add(-polynomial(x * x, &ERF), 1.0) } else { tail }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::math::tests::{arguments, within};

    #[test]
    fn functions_match_the_portable_ones() {
        type Unary = fn(f64) -> f64;
        let functions: [(Op, Unary); 11] = [
            (Op::Log2, log2),
            (Op::Log10, log10),
            (Op::Asin, asin),
            (Op::Acos, acos),
            (Op::Sinh, sinh),
            (Op::Cosh, cosh),
            (Op::Asinh, asinh),
            (Op::Acosh, acosh),
            (Op::Atanh, atanh),
            (Op::Erf, erf),
            (Op::Erfc, erfc),
        ];
        for x in arguments() {
            for (op, ours) in functions {
                let expected = portable(op, x, x);
                assert!(within(ours(x), expected, 6), "{op:?} at {x:e}: {:e}, not {expected:e}", ours(x));
            }
            for other in [x, -x, 0.0, -0.0, 0.7, -3.0, f64::INFINITY] {
                assert!(within(atan2(x, other), x.atan2(other), 6), "atan2({x:e}, {other:e})");
            }
        }
    }

    #[test]
    fn logarithms_of_powers_are_whole() {
        for k in -300..=300 {
            assert_eq!(log2(2_f64.powi(k)), f64::from(k));
            assert_eq!(log10(format!("1e{k}").parse().unwrap()), f64::from(k));
        }
    }
}
