//! The coefficients of each order, chosen by a lane's own order.

use la_core::program::Expr;
use la_core::program::build::Int;

pub(super) const MAX_ORDER: usize = 5;
/// The columns that carry the solution, and all columns: two more estimate errors.
pub(super) const USED_COLUMNS: usize = MAX_ORDER + 1;
pub(super) const COLUMNS: usize = MAX_ORDER + 3;

/// Shampine and Reichelt's departures from the plain formulas, which allow longer steps.
const KAPPA: [f64; MAX_ORDER + 2] = [0.0, -0.185, -1.0 / 9.0, -0.0823, -0.0415, 0.0, 0.0];

fn harmonic(order: usize) -> f64 {
    (1..=order).map(|k| 1.0 / k as f64).sum()
}

fn by_order(order: Int, value: impl Fn(usize) -> f64) -> Expr {
    (2..=MAX_ORDER).fold(value(1).into(), |other, k| order.eq(k).select(value(k), other))
}

/// The formula is `M·(correction + history) = leading·h·f`.
pub(super) fn leading(order: Int) -> Expr {
    by_order(order, |k| 1.0 / ((1.0 - KAPPA[k]) * harmonic(k)))
}

/// The weights of the columns in the prediction, then in the history.
pub(super) fn weights(order: Int) -> Vec<Expr> {
    let used = |k: usize, weight: Expr| order.ge(k).select(weight, 0.0);
    let prediction = (0..USED_COLUMNS).map(|k| used(k, 1.0.into()));
    prediction.chain((0..USED_COLUMNS).map(|k| used(k, harmonic(k) * leading(order)))).collect()
}

/// The square of the factor from the next difference to the local error.
pub(super) fn error_factor(order: Int) -> Expr {
    by_order(order, |k| (KAPPA[k] * harmonic(k) + 1.0 / (k + 1) as f64).powi(2))
}

/// The weights of the columns in the state `steps` steps after the table's newest point.
pub(super) fn interpolation(order: Int, steps: Expr) -> Vec<Expr> {
    let mut product = Expr::from(1.0);
    let later = (1..USED_COLUMNS).map(|k| {
        product = product * (steps + (k - 1) as f64) * (1.0 / k as f64);
        order.ge(k).select(product, 0.0)
    });
    std::iter::once(1.0.into()).chain(later).collect()
}

/// The matrix, column after column, that turns the table into one at `ratio` times the step.
///
/// Column `j` takes the `j`-th backward difference of the interpolant on the new grid.
pub(super) fn resampling(order: Int, ratio: Expr) -> Vec<Expr> {
    let points: Vec<_> = (0..USED_COLUMNS).map(|back| interpolation(order, ratio * -(back as f64))).collect();
    let mut entries = Vec::new();
    for j in 0..USED_COLUMNS {
        let binomial = |back: usize| (0..back).map(|k| (k as f64 - j as f64) / (k + 1) as f64).product::<f64>();
        entries.extend((0..USED_COLUMNS).map(|i| match i {
            _ if i < j || j == 0 => f64::from(i == j).into(),
            // The sum would cancel to this power, and lose it for a small ratio.
            _ if i == j => order.ge(j).select(ratio.powi(j as i32), 1.0),
            _ => ratio.eq(1.0).select(0.0, (1..=j).map(|back| binomial(back) * points[back][i]).sum::<Expr>()),
        }));
    }
    entries
}
