//! Reductions with the user's map and combiner, traced at each call.

use std::array::from_fn;

use super::{Expr, MapOperand, Position, Reduction, Site};
use crate::{Context, Result, Scalar, Vector, VectorView};

/// What a reduction combines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Axis {
    Elements,
    Lanes,
}

/// Maps each element of the inputs to `M` values, and combines those of each lane.
///
/// The result is `M` vectors of length 1. Lanes broadcast into the largest count, and an input of
/// length 1 gives its value to every element. `combine` must be associative, with `identity` as its
/// neutral value. It need not commute: its first argument always comes from earlier elements.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// // The largest element of each lane, and where it first occurs.
/// let [largest, at] = reduce_elements([&x], |at, [x]| [x, at.element], [f64::NEG_INFINITY, -1.0], |[a, i], [b, j]| {
///     [a.max(b), b.gt(a).select(j, i)]
/// })?;
/// assert_eq!((largest.to_vec()?, at.to_vec()?), (vec![2.0, 4.0], vec![1.0, 0.0]));
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree, or a closure cannot be traced.
pub fn reduce_elements<'a, T: Scalar, C: Context, const N: usize, const M: usize>(
    inputs: [impl Into<VectorView<'a, T, C>>; N],
    map: impl FnOnce(Position, [Expr; N]) -> [Expr; M],
    identity: [T; M],
    combine: impl FnOnce([Expr; M], [Expr; M]) -> [Expr; M],
) -> Result<[Vector<T, C>; M]> {
    reduce("reduce_elements", Axis::Elements, inputs.map(Into::into), map, identity, combine)
}

/// Like [`reduce_elements`], but combines each element over the lanes.
///
/// The result is `M` vectors of one lane, as long as the inputs.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let [products] = reduce_lanes([&x], |_, x| x, [1.0], |[a], [b]| [a * b])?;
/// assert_eq!(products.to_vec()?, [4.0, 6.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree, or a closure cannot be traced.
pub fn reduce_lanes<'a, T: Scalar, C: Context, const N: usize, const M: usize>(
    inputs: [impl Into<VectorView<'a, T, C>>; N],
    map: impl FnOnce(Position, [Expr; N]) -> [Expr; M],
    identity: [T; M],
    combine: impl FnOnce([Expr; M], [Expr; M]) -> [Expr; M],
) -> Result<[Vector<T, C>; M]> {
    reduce("reduce_lanes", Axis::Lanes, inputs.map(Into::into), map, identity, combine)
}

fn reduce<T: Scalar, C: Context, const N: usize, const M: usize>(
    operation: &'static str,
    axis: Axis,
    inputs: [VectorView<'_, T, C>; N],
    map: impl FnOnce(Position, [Expr; N]) -> [Expr; M],
    identity: [T; M],
    combine: impl FnOnce([Expr; M], [Expr; M]) -> [Expr; M],
) -> Result<[Vector<T, C>; M]> {
    const { assert!(N > 0 && M > 0, "a reduction needs an input and a result") };
    let map = |site: Site<'_>, x: &[MapOperand]| map(Position::of(site), from_fn(|k| x[k].value()));
    let combine = |a: &[Expr], b: &[Expr]| combine(from_fn(|k| a[k]), from_fn(|k| b[k]));
    let results = Reduction::named(operation, axis, N, map, &identity.map(T::widen), combine)?.run(inputs)?;
    Ok(results.try_into().expect("a reduction gives one vector for each value"))
}
