//! Elementary functions without branches or tables, so that a loop over them vectorises.
//!
//! They rely on a hardware fused multiply-add. Results are within 4 units in the last place (`pow`:
//! 4 plus one per 32 of `abs(y·ln x)`). `scripts/coefficients.py` makes the polynomials, highest power first.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, SQRT_2};

use super::floats::Floats;

/// Adding this rounds a small number to a whole one, which is left in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;
const LN_2_LOW: f64 = 2.319_046_813_846_299_6e-17;
const FRAC_PI_2_LOW: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];

/// `(exp(r) − 1 − r) / r²` for `abs(r) ≤ ln(2)/2`.
const EXP: [f64; 10] = [
    2.5100472505694996e-08,
    2.7620201591031547e-07,
    2.7557268276905696e-06,
    2.4801521057868204e-05,
    0.00019841269863171557,
    0.0013888888917367081,
    0.008333333333330039,
    0.041666666666623824,
    0.16666666666666669,
    0.5000000000000001,
];
/// `exp(r)` on the same interval, to the precision of an `f32`.
const EXP_F32: [f32; 7] = [0.001_392_625_1, 0.008_363_233, 0.041_666_556, 0.166_665_76, 0.5, 1.0, 1.0];
/// `(2·atanh(s)/s − 2) / s²` as a polynomial in `s²`, for `abs(s) ≤ 0.1716`.
const LOG: [f64; 8] = [
    0.13088034850927555,
    0.13268638369266825,
    0.15386244737621665,
    0.18181795547521137,
    0.22222222392581045,
    0.28571428570799784,
    0.40000000000000885,
    0.6666666666666666,
];
/// `(sin(r)/r − 1) / r²` in `r²`, for `abs(r) ≤ π/4`.
const SIN: [f64; 6] = [
    1.5917988979397435e-10,
    -2.5051129896450185e-08,
    2.7557316093198404e-06,
    -0.00019841269836740532,
    0.008333333333330936,
    -0.16666666666666666,
];
/// `(cos(r) − 1) / r²` likewise.
const COS: [f64; 7] = [
    -1.138254464534925e-11,
    2.087614504941318e-09,
    -2.755731726587808e-07,
    2.48015872987544e-05,
    -0.0013888888888887389,
    0.041666666666666664,
    -0.5,
];
/// `(atan(r)/r − 1) / r²` in `r²`, for `abs(r) ≤ tan(π/8)`.
const ATAN: [f64; 11] = [
    -0.019162068915902577,
    0.03921955253255129,
    -0.05085030492810941,
    0.058580687568615106,
    -0.06664502215671447,
    0.07692182535116648,
    -0.09090904549884611,
    0.11111111014561013,
    -0.14285714284657894,
    0.1999999999999548,
    -0.3333333333333333,
];
/// `log2(1 + f) / f` for `f` from 0 to 1.
const ROUGH_LOG2: [f64; 3] = [0.201_861_6, -0.637_541_4, 1.438_230_3];
/// `2^f` for `abs(f) ≤ 1/2`.
const ROUGH_EXP2: [f64; 3] = [0.238_43, 0.703_45, 1.000_44];

#[inline(always)]
pub(super) fn polynomial<T: Copy, F: Floats<T>, const N: usize>(x: F, coefficients: &[T; N]) -> F {
    let mut sum = x.constant(coefficients[0]);
    for &coefficient in &coefficients[1..] {
        sum = sum.multiply_add(x, x.constant(coefficient));
    }
    sum
}

/// `2^k`, from any number whose low bits hold `k`.
#[inline(always)]
fn power_of_two<F: Floats<f64>>(k: F) -> F {
    k.shift_left(52).add_bits(k.constant(1.0))
}

/// An exponential, as `2^k·(1 + excess)`.
struct Exponential<F> {
    k: F,
    /// `ROUNDER + k`.
    rounded: F,
    excess: F,
}

#[inline(always)]
fn exp_parts<F: Floats<f64>>(high: F, low: F) -> Exponential<F> {
    let rounded = high.multiply_add(high.constant(LOG2_E), high.constant(ROUNDER));
    let k = rounded - high.constant(ROUNDER);
    let r = k.multiply_add(k.constant(-LN_2_LOW), k.multiply_add(k.constant(-LN_2), high)) + low;
    Exponential { k, rounded, excess: (r * r).multiply_add(polynomial(r, &EXP), r) }
}

#[inline(always)]
pub(super) fn exp_of_sum<F: Floats<f64>>(high: F, low: F) -> F {
    let Exponential { k, rounded, excess } = exp_parts(high.limited(-746.0, 710.0), low);
    // Scaling in two halves reaches the subnormals and infinity.
    let half = k.multiply_add(k.constant(0.5), k.constant(ROUNDER));
    let scale = power_of_two(half);
    excess.multiply_add(scale, scale) * power_of_two(rounded.subtract_bits(half))
}

#[inline(always)]
pub(super) fn exp<F: Floats<f64>>(x: F) -> F {
    exp_of_sum(x, x.constant(-0.0))
}

#[inline(always)]
pub(super) fn exp_f32<F: Floats<f32>>(x: F) -> F {
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2_HIGH: f32 = LN_2 as f32;
    const LN_2_LOW: f32 = (LN_2 - LN_2_HIGH as f64) as f32;
    let (x, rounder, one) = (x.limited(-105.0, 89.0), x.constant(ROUNDER), x.constant(1.0));
    let rounded = x.multiply_add(x.constant(LOG2_E as f32), rounder);
    let k = rounded - rounder;
    let r = k.multiply_add(k.constant(-LN_2_LOW), k.multiply_add(k.constant(-LN_2_HIGH), x));
    let half = k.multiply_add(k.constant(0.5), rounder);
    let rest = rounded.subtract_bits(half);
    polynomial(r, &EXP_F32) * half.shift_left(23).add_bits(one) * rest.shift_left(23).add_bits(one)
}

#[inline(always)]
pub(super) fn exp_m1(x: f64) -> f64 {
    let Exponential { rounded, excess, .. } = exp_parts(x.clamp(-40.0, 710.0), -0.0);
    let half = power_of_two(rounded.subtract_bits(f64::from_bits(1)));
    if x.abs() < 1e-17 { x } else { 2.0 * excess.mul_add(half, half - 0.5) }
}

#[inline(always)]
pub(super) fn tanh(x: f64) -> f64 {
    let e = exp_m1(2.0 * x.abs().clamp(0.0, 20.0));
    (e / (e + 2.0)).copysign(x)
}

/// `k` and `f` with `x = 2^k·(1 + f)` and `floor ≤ 1 + f < 2·floor`, for a positive normal `x`.
#[inline(always)]
fn split_exponent<F: Floats<f64>>(x: F, floor: f64) -> (F, F) {
    let shifted = x.add_bits(x.constant(f64::from_bits(1f64.to_bits() - floor.to_bits())));
    let k = shifted.shift_right(52).add_bits(x.constant(ROUNDER)) - x.constant(ROUNDER + 1023.0);
    let mantissa = shifted.and_bits(x.constant(f64::from_bits((1 << 52) - 1)));
    (k, mantissa.add_bits(x.constant(floor)) - x.constant(1.0))
}

/// `combine(k, ln(m))` where `x = 2^k·m`, or the logarithm's value for an `x` that has no such parts.
#[inline(always)]
pub(super) fn logarithm(x: f64, combine: impl Fn(f64, f64) -> f64) -> f64 {
    let subnormal = x < f64::MIN_POSITIVE;
    let (k, f) = split_exponent(if subnormal { x * (1u64 << 54) as f64 } else { x }, SQRT_2 / 2.0);
    let k = if subnormal { k - 54.0 } else { k };
    let s = f / (2.0 + f);
    let regular = combine(k, (s * s).mul_add(polynomial(s * s, &LOG), -f).mul_add(s, f));
    let special = if x == 0.0 { f64::NEG_INFINITY } else { x };
    let special = if x < 0.0 { f64::NAN } else { special };
    if (x > 0.0) & (x < f64::INFINITY) { regular } else { special }
}

#[inline(always)]
pub(super) fn log(x: f64) -> f64 {
    logarithm(
        x,
        #[inline(always)]
        |k, mantissa| k.mul_add(LN_2, k.mul_add(LN_2_LOW, mantissa)),
    )
}

#[inline(always)]
pub(super) fn log_1p(x: f64) -> f64 {
    let sum = 1.0 + x;
    let lost = (x - (sum - 1.0)) / sum;
    let result = log(sum) + if lost.abs() < 1.0 { lost } else { 0.0 };
    if x == 0.0 { x } else { result }
}

/// Whether [`pow`] covers these arguments.
#[inline(always)]
#[expect(clippy::manual_range_contains, reason = "`&` has no branch")]
pub(super) fn pow_covers(x: f64, y: f64) -> bool {
    (x >= f64::MIN_POSITIVE) & (x < f64::INFINITY) & (y.abs() < 1e9)
}

/// The logarithm is carried in two parts, since `y` multiplies its error.
#[inline(always)]
pub(super) fn pow(x: f64, y: f64) -> f64 {
    let (k, f) = split_exponent(x, SQRT_2 / 2.0);
    let reciprocal = 1.0 / (2.0 + f);
    let s = f * reciprocal;
    let s_low = s.mul_add(-f, s.mul_add(-2.0, f)) * reciprocal;
    let square = s * s;
    let tail = (s * square).mul_add(polynomial(square, &LOG), 2.0 * s_low.mul_add(square, s_low));
    let whole = k * LN_2;
    let tail = tail + k.mul_add(LN_2_LOW, k.mul_add(LN_2, -whole));
    let head = whole + 2.0 * s;
    let tail = tail + ((whole - head) + 2.0 * s);
    let high = head + tail;
    let low = (head - high) + tail;
    let product = y * high;
    exp_of_sum(product, y.mul_add(low, y.mul_add(high, -product)))
}

/// Whether [`sin`], [`cos`] and [`tan`] cover this argument.
#[inline(always)]
pub(super) fn trigonometry_covers(x: f64) -> bool {
    x.abs() < 1e9
}

/// The number of quarter turns in the low bits, then the sine and cosine of what is left.
#[inline(always)]
fn quarter_turns(x: f64) -> (u64, f64, f64) {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let k = rounded - ROUNDER;
    let r = k.mul_add(-FRAC_PI_2_LOW[1], k.mul_add(-FRAC_PI_2_LOW[0], k.mul_add(-FRAC_PI_2, x)));
    let square = r * r;
    let sine = if x == 0.0 { x } else { (r * square).mul_add(polynomial(square, &SIN), r) };
    (rounded.to_bits(), sine, square.mul_add(polynomial(square, &COS), 1.0))
}

#[inline(always)]
fn turned(turns: u64, sine: f64, cosine: f64) -> f64 {
    let value = if turns & 1 == 0 { sine } else { cosine };
    f64::from_bits(value.to_bits() ^ ((turns & 2) << 62))
}

#[inline(always)]
pub(super) fn sin(x: f64) -> f64 {
    let (turns, sine, cosine) = quarter_turns(x);
    turned(turns, sine, cosine)
}

#[inline(always)]
pub(super) fn cos(x: f64) -> f64 {
    let (turns, sine, cosine) = quarter_turns(x);
    turned(turns.wrapping_add(1), sine, cosine)
}

#[inline(always)]
pub(super) fn tan(x: f64) -> f64 {
    let (turns, sine, cosine) = quarter_turns(x);
    let (above, below) = if turns & 1 == 0 { (sine, cosine) } else { (-cosine, sine) };
    above / below
}

#[inline(always)]
pub(super) fn atan(x: f64) -> f64 {
    let size = x.abs();
    let (middle, large) = (size > SQRT_2 - 1.0, size > SQRT_2 + 1.0);
    let (above, below, angle) = if middle { (size - 1.0, size + 1.0, FRAC_PI_4) } else { (size, 1.0, 0.0) };
    let (above, below, angle) = if large { (-1.0, size, FRAC_PI_2) } else { (above, below, angle) };
    let r = above / below;
    let rest = (r * r * r).mul_add(polynomial(r * r, &ATAN), angle * (FRAC_PI_2_LOW[0] / FRAC_PI_2));
    (angle + (r + rest)).copysign(x)
}

#[inline(always)]
pub(super) fn rough_log2<F: Floats<f64>>(x: F) -> F {
    let (k, f) = split_exponent(x, 1.0);
    polynomial(f, &ROUGH_LOG2).multiply_add(f, k)
}

#[inline(always)]
pub(super) fn rough_exp2<F: Floats<f64>>(x: F) -> F {
    let rounded = x + x.constant(ROUNDER);
    let f = x - (rounded - x.constant(ROUNDER));
    polynomial(f, &ROUGH_EXP2) * power_of_two(rounded)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// Both signs of sizes from the smallest to the largest, densest near 1, and the special values.
    pub fn arguments() -> impl Iterator<Item = f64> {
        let wide = (0..20_000).map(|k| (-744.0 + 0.0727 * f64::from(k)).exp());
        let near = (0..40_000).map(|k| 0.000_513 * f64::from(k));
        let edges = (0..2_000).map(|k| 700.0 + 0.025 * f64::from(k));
        let turns = (1..2_000).map(|k| FRAC_PI_2 * f64::from(k * k * 97));
        wide.chain(near).chain(edges).chain(turns).chain([1.0, f64::INFINITY, f64::NAN]).flat_map(|x| [x, -x])
    }

    pub fn within(found: f64, expected: f64, ulps: u64) -> bool {
        found.to_bits().abs_diff(expected.to_bits()) <= ulps || (found.is_nan() && expected.is_nan())
    }

    #[test]
    fn functions_match_the_standard_library() {
        type Unary = fn(f64) -> f64;
        let anywhere: [(Unary, Unary); 6] = [
            (exp, f64::exp),
            (exp_m1, f64::exp_m1),
            (tanh, f64::tanh),
            (log, f64::ln),
            (log_1p, f64::ln_1p),
            (atan, f64::atan),
        ];
        let periodic: [(Unary, Unary); 3] = [(sin, f64::sin), (cos, f64::cos), (tan, f64::tan)];
        for x in arguments() {
            for (k, (ours, theirs)) in
                anywhere.iter().chain(periodic.iter().filter(|_| trigonometry_covers(x))).enumerate()
            {
                assert!(within(ours(x), theirs(x), 4), "function {k} at {x:e}: {:e}, not {:e}", ours(x), theirs(x));
            }
            let (ours, theirs) = (exp_f32(x as f32 / 7.0), (x as f32 / 7.0).exp());
            assert!(ours.to_bits().abs_diff(theirs.to_bits()) <= 2 || (x.is_nan() && ours.is_nan()), "{x:e}");
        }
    }

    #[test]
    fn powers_match_the_standard_library() {
        for x in arguments().filter(|&x| pow_covers(x, 0.0)) {
            for y in [0.0, 0.2, -0.5, 1.5, -7.3, 61.0, 1900.0, -9e8] {
                let ulps = 4 + (y * x.ln()).abs().min(750.0) as u64 / 32;
                assert!(within(pow(x, y), x.powf(y), ulps), "{x:e}^{y}: {:e}, not {:e}", pow(x, y), x.powf(y));
            }
        }
    }

    #[test]
    fn rough_functions_keep_their_bounds() {
        for x in arguments() {
            assert!(!(x.is_normal() && x > 0.0) || (rough_log2(x) - x.log2()).abs() < 0.01, "{x:e}");
            assert!(x.abs() >= 100.0 || x.is_nan() || (rough_exp2(x) / x.exp2() - 1.0).abs() < 0.005, "{x:e}");
        }
        assert!(rough_log2(0.0) < -120.0 && rough_log2(f64::INFINITY) > 120.0);
    }
}
