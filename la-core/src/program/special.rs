//! Special functions that are built from other operations.

use std::f64::consts::PI;

use super::expr::Expr;

/// The recurrence raises the argument by this much, after which the series is exact in `f64`.
const SHIFT: u32 = 10;
/// `B₂ₖ/(2k)` for the Bernoulli numbers `B`, from `k = 7` down to 1.
const SERIES: [f64; 7] =
    [1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];

/// The derivative of `lgamma`.
pub(super) fn digamma(x: Expr) -> Expr {
    let is_reflected = x.lt(0.0);
    let positive = is_reflected.select(1.0 - x, x);
    let shifted = positive + f64::from(SHIFT);
    let inverse_square = (shifted * shifted).recip();
    let series = SERIES.iter().fold(Expr::from(0.0), |sum, &coefficient| (sum + coefficient) * inverse_square);
    let recurrence: Expr = (0..SHIFT).map(|k| (positive + f64::from(k)).recip()).sum();
    let reflection = is_reflected.select(PI / (PI * (x - x.floor())).tan(), 0.0);
    shifted.ln() - 0.5 / shifted - series - recurrence - reflection
}
