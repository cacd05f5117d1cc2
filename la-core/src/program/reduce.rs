//! Reductions with the user's map and combiner.
//!
//! Each pass folds runs of consecutive values in order, so the grouping depends on the shape alone.

use super::builder::Program;
use super::expr::Expr;
use super::function::Function;
use super::int::Int;
use super::launch::Launch;
use super::map::{Position, check_lengths};
use crate::backend::check;
use crate::{Context, Result, Scalar, Shape, Vector, VectorView};

/// The values that one worker folds.
const RUN: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axis {
    Elements,
    Lanes,
}

/// The shape that the inputs broadcast into.
pub(super) fn common_shape<T: Scalar, C: Context, const N: usize>(
    operation: &'static str,
    inputs: &[VectorView<'_, T, C>; N],
) -> Result<Shape> {
    const { assert!(N > 0, "a reduction needs an input") };
    let len = inputs.iter().map(|x| x.len()).find(|&len| len != 1).unwrap_or(1);
    let lanes = check::result_lanes(inputs.iter().map(|x| x.lanes()));
    check_lengths(operation, inputs, len)?;
    for x in inputs {
        check::context(operation, inputs[0].context(), x.context())?;
        check::broadcast(operation, lanes, x.lanes())?;
    }
    Ok(Shape { len, lanes })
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
    use std::array::from_fn;
    const { assert!(M > 0, "a reduction needs a result") };
    let shape = common_shape(operation, &inputs)?;
    let map = Function::trace(2 + N, |x| map(Position { lane: x[0], element: x[1] }, from_fn(|k| x[2 + k])))?;
    let combine = Function::trace(2 * M, |x| combine(from_fn(|k| x[k]), from_fn(|k| x[M + k])))?;
    let fold = Fold { axis, identity: identity.map(T::widen).to_vec(), combine };
    let mut partial = fold.pass(&map, &inputs, shape)?;
    let unchanged = Function::trace(2 + M, |x| x[2..].to_vec())?;
    while fold.extent(partial[0].shape()) > 1 {
        partial = fold.pass(&unchanged, &partial.iter().map(Vector::view).collect::<Vec<_>>(), partial[0].shape())?;
    }
    Ok(partial.try_into().expect("a pass gives one vector for each value"))
}

struct Fold {
    axis: Axis,
    identity: Vec<f64>,
    combine: Function,
}

impl Fold {
    fn extent(&self, shape: Shape) -> usize {
        if self.axis == Axis::Elements { shape.len } else { shape.lanes }
    }

    /// Folds each run of the inputs into one value.
    fn pass<T: Scalar, C: Context>(
        &self,
        map: &Function,
        inputs: &[VectorView<'_, T, C>],
        shape: Shape,
    ) -> Result<Vec<Vector<T, C>>> {
        let (context, extent) = (inputs[0].context(), self.extent(shape));
        let runs = extent.div_ceil(RUN).max(1);
        let (len, lanes) = if self.axis == Axis::Elements { (runs, shape.lanes) } else { (shape.len, runs) };
        // Step `k` along the axis reads element `k / repeat * stride` of a worker's slice.
        let pace = |x: &VectorView<'_, T, C>| match self.axis {
            Axis::Elements => [1, usize::from(x.len() != 1)],
            Axis::Lanes if x.lanes() <= 1 => [1, 0],
            Axis::Lanes => [(shape.lanes / x.lanes()).max(1), x.layout.stride],
        };
        let paces: Vec<_> = inputs.iter().map(pace).collect();
        let program = self.program(map, &paces)?;
        let pace_list: Vec<i64> = paces.iter().flatten().map(|&size| size as i64).collect();
        let pace_list = crate::Buffer::from_vec(context, pace_list)?;
        let results = self.identity.iter().map(|_| Vector::scratch(context, len, lanes));
        let mut results = results.collect::<Result<Vec<_>>>()?;
        let mut launch = Launch::with_items(&program, context, lanes, len);
        for &x in inputs {
            launch = if self.axis == Axis::Elements { launch.input("x", x) } else { launch.input_across_lanes("x", x) };
        }
        launch = results.iter_mut().fold(launch, |launch, y| launch.output("y", y));
        launch.input_buffer("paces", &pace_list, 1).uniform_int("extent", extent).run()?;
        Ok(results)
    }

    /// Only whether each repeat is 1 is compiled in, which spares most inputs a division.
    fn program(&self, map: &Function, paces: &[[usize; 2]]) -> Result<Program> {
        Program::build(|b| {
            let sizes = b.input_i64("paces").first(2 * paces.len());
            let inputs: Vec<_> = paces.iter().map(|_| b.input("x")).collect();
            let totals: Vec<_> = self.identity.iter().map(|&value| b.var(value)).collect();
            let (lane, item) = (b.lane(), b.item());
            let first = if self.axis == Axis::Elements { item } else { lane } * RUN;
            b.for_range(first, (first + RUN).min(b.uniform::<Int>("extent")), |k| {
                let position = if self.axis == Axis::Elements { [lane, k] } else { [k, item] };
                let values = inputs
                    .iter()
                    .zip(paces)
                    .zip(sizes.chunks(2))
                    .map(|((x, &[repeat, _]), sizes)| x.get(if repeat == 1 { k } else { k / sizes[0] } * sizes[1]));
                let mapped = map.call(&position.map(Int::to_real).into_iter().chain(values).collect::<Vec<_>>());
                let pair: Vec<_> = totals.iter().map(|total| total.get()).chain(mapped).collect();
                totals.iter().zip(self.combine.call(&pair)).for_each(|(total, value)| total.set(value));
            });
            totals.iter().for_each(|total| b.output("y").set(0, total.get()));
        })
    }
}
