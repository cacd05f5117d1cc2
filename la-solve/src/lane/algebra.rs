//! Small operations on symbolic vectors.

use la_core::program::build::Var;
use la_core::program::{Condition, Expr, Gradient};

const LONGEST_CHAIN: usize = 10;

/// The derivative by one variable, unless that is always zero.
pub(crate) fn entry(gradient: &Gradient, column: usize) -> Option<Expr> {
    gradient.binary_search_by_key(&column, |entry| entry.0).ok().map(|at| gradient[at].1)
}

/// Combines values a few at a time, and then those results, so that no long chain of operations waits on itself.
fn reduce<V>(values: impl IntoIterator<Item = V>, combine: impl Fn(V, V) -> V) -> Option<V> {
    let mut values = values.into_iter().fuse();
    std::iter::from_fn(|| values.by_ref().take(LONGEST_CHAIN).reduce(&combine)).reduce(&combine)
}

pub(crate) fn sum(terms: impl IntoIterator<Item = Expr>) -> Expr {
    reduce(terms, |a, b| a + b).unwrap_or(0.0.into())
}

/// `x * 0` is NaN exactly when `x` is NaN or infinite, so one comparison tests every value.
pub(crate) fn all_finite(values: &[Expr]) -> Condition {
    sum(values.iter().map(|value| value * 0.0)).eq(0.0)
}

pub(crate) fn any(conditions: impl IntoIterator<Item = Condition>) -> Condition {
    reduce(conditions, |a, b| a | b).unwrap_or(false.into())
}

pub(crate) fn all(conditions: impl IntoIterator<Item = Condition>) -> Condition {
    reduce(conditions, |a, b| a & b).unwrap_or(true.into())
}

/// `Σ weight·vector`, component by component. A vector whose weight is a constant 0 is left out.
pub(crate) fn combination(weights: &[impl Into<Expr> + Copy], vectors: &[Vec<Expr>]) -> Vec<Expr> {
    let terms =
        || weights.iter().map(|&weight| weight.into()).zip(vectors).filter(|(w, _)| w.as_constant() != Some(0.0));
    let component = |i: usize| terms().map(|(weight, vector)| weight * vector[i]).sum();
    (0..vectors[0].len()).map(component).collect()
}

/// `a·x + y`.
pub(crate) fn axpy(a: impl Into<Expr> + Copy, x: &[Expr], y: &[Expr]) -> Vec<Expr> {
    y.iter().zip(x).map(|(y, x)| y + x * a).collect()
}

pub(crate) fn get_all(variables: &[Var]) -> Vec<Expr> {
    variables.iter().map(|variable| variable.get()).collect()
}

pub(crate) fn set_all(variables: &[Var], values: &[Expr]) {
    variables.iter().zip(values).for_each(|(variable, value)| variable.set(value));
}
