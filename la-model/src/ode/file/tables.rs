//! Functions that are given as a list of points.

use la_core::program::{Expr, Function};
use toml::Spanned;

use super::schema::{Between, Lookup};
use super::source::Source;
use crate::Result;

/// Each evaluation tests every point, and each search for the next corner makes some hundred evaluations.
const MAX_POINTS: usize = 2048;

/// Its comparisons make the solver end a step at each point.
pub fn function(source: Source<'_>, name: &Spanned<String>, table: &Lookup) -> Result<Function> {
    source.at_most(MAX_POINTS, "points in one table", table.x.iter())?;
    let finite = |values: &[Spanned<f64>]| -> Result<Vec<f64>> {
        values.iter().map(|value| source.number(value, "a value of a table must be finite", f64::is_finite)).collect()
    };
    let (x, y) = (finite(&table.x)?, finite(table.y.get_ref())?);
    if x.is_empty() || x.len() != y.len() {
        let cause = format!("`{name}` needs a `y` for each `x`, and at least one, but has {} and {}", y.len(), x.len());
        return Err(source.error(&table.y, cause));
    }
    if let Some(at) = (1..x.len()).find(|&at| x[at] <= x[at - 1]) {
        return Err(source
            .error(&table.x[at], format!("the `x` of `{name}` must rise, but {} comes after {}", x[at], x[at - 1])));
    }
    let slope = |k: usize| match x.get(k + 1) {
        Some(next) if table.between == Between::Linear => (y[k + 1] - y[k]) / (next - x[k]),
        _ => 0.0,
    };
    Ok(Function::trace(1, |input| {
        let at = input[0];
        let piece = |k: usize| if slope(k) == 0.0 { Expr::from(y[k]) } else { y[k] + slope(k) * (at - x[k]) };
        let value = (0..x.len()).fold(Expr::from(y[0]), |earlier, k| at.lt(x[k]).select(earlier, piece(k)));
        [at.is_nan().select(f64::NAN, value)]
    })?)
}
