//! Maps and reductions with plain closures, for code that cannot be traced.
//!
//! They run on the calling thread. Data on a device is copied to the host and back.

use std::array::from_fn;
use std::borrow::Cow;

use super::maps::Position;
use super::reductions::Axis;
use crate::backend::{Layout, check};
use crate::{Context, Result, Scalar, Shape, Vector, VectorView, VectorViewMut};

/// An input's lanes in host memory, broadcast.
struct Lanes<'a, T: Scalar> {
    values: Cow<'a, [T]>,
    layout: Layout,
}

impl<'a, T: Scalar> Lanes<'a, T> {
    fn all<C: Context>(
        operation: &'static str,
        context: &C,
        inputs: &[VectorView<'a, T, C>],
        lanes: usize,
    ) -> Result<Vec<Self>> {
        let fetch = |x: &VectorView<'a, T, C>| {
            let layout = x.into_operand().broadcast(operation, context, lanes)?.layout();
            Ok(match x.data.as_slice() {
                Some(all) => Self { values: all.into(), layout },
                None => Self { values: x.to_vec()?.into(), layout: Layout { offset: 0, stride: layout.len, ..layout } },
            })
        };
        inputs.iter().map(fetch).collect()
    }

    fn lane(&self, lane: usize) -> &[T] {
        &self.values[self.layout.lane(lane)]
    }
}

/// Checks that each input has the operation's length, or length 1.
fn check_lengths<T: Scalar, C: Context>(
    operation: &'static str,
    inputs: &[VectorView<'_, T, C>],
    len: usize,
) -> Result<()> {
    inputs.iter().filter(|x| x.len() != 1).try_for_each(|x| check::size(operation, "an input's length", len, x.len()))
}

/// The context and shape of the first output.
fn destination<T: Scalar, C: Context, const M: usize>(outputs: &[VectorViewMut<'_, T, C>; M]) -> (C, Shape) {
    const { assert!(M > 0, "a map needs an output") };
    (outputs[0].context().clone(), outputs[0].shape())
}

/// The shape that the inputs broadcast into.
fn common_shape<T: Scalar, C: Context, const N: usize>(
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

/// An element of a lane, which may have length 1.
fn element<T: Copy>(lane: &[T], index: usize) -> T {
    lane[index.min(lane.len() - 1)]
}

/// [`map_lanes`](super::map_lanes) with a plain closure, and no limit on the lengths.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let mut sorted = x.try_clone()?;
/// program::map_lanes_on_host([&mut sorted], [&x], |_lane, _, [lane]| lane.sort_by(f64::total_cmp))?;
/// assert_eq!(sorted.to_vec()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the lanes or contexts disagree.
pub fn map_lanes_on_host<'a, 'b, T: Scalar, C: Context, const M: usize, const N: usize>(
    outputs: [impl Into<VectorViewMut<'a, T, C>>; M],
    inputs: [impl Into<VectorView<'b, T, C>>; N],
    body: impl FnMut(usize, [&[T]; N], [&mut [T]; M]),
) -> Result<()> {
    each_lane("map_lanes_on_host", outputs.map(Into::into), inputs.map(Into::into), body)
}

fn each_lane<T: Scalar, C: Context, const M: usize, const N: usize>(
    operation: &'static str,
    mut outputs: [VectorViewMut<'_, T, C>; M],
    inputs: [VectorView<'_, T, C>; N],
    mut body: impl FnMut(usize, [&[T]; N], [&mut [T]; M]),
) -> Result<()> {
    let (context, Shape { lanes, .. }) = destination(&outputs);
    let inputs = Lanes::all(operation, &context, &inputs, lanes)?;
    let mut copies: [(Vec<T>, usize); M] = from_fn(|_| Default::default());
    for (copy, y) in copies.iter_mut().zip(&outputs) {
        check::context(operation, &context, y.context())?;
        check::size(operation, "an output's number of lanes", lanes, y.lanes())?;
        *copy = (y.to_vec()?, y.len());
    }
    for lane in 0..lanes {
        let slices = copies.each_mut().map(|(values, len)| &mut values[lane * *len..][..*len]);
        body(lane, from_fn(|k| inputs[k].lane(lane)), slices);
    }
    outputs.iter_mut().zip(&copies).try_for_each(|(y, (values, _))| y.copy_from_slice(values))
}

/// [`map_elements`](super::map_elements) with a plain closure.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let mut y = x.try_clone()?;
/// program::map_elements_on_host([&mut y], [&x], |_, [x], [y]| *y = x % 2.0)?;
/// assert_eq!(y.to_vec()?, [1.0, 0.0, 0.0, 1.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree.
pub fn map_elements_on_host<'a, 'b, T: Scalar, C: Context, const M: usize, const N: usize>(
    outputs: [impl Into<VectorViewMut<'a, T, C>>; M],
    inputs: [impl Into<VectorView<'b, T, C>>; N],
    mut body: impl FnMut(Position<usize>, [T; N], [&mut T; M]),
) -> Result<()> {
    const OPERATION: &str = "map_elements_on_host";
    let (outputs, inputs) = (outputs.map(Into::into), inputs.map(Into::into));
    let len = destination(&outputs).1.len;
    outputs.iter().try_for_each(|y| check::size(OPERATION, "an output's length", len, y.len()))?;
    check_lengths(OPERATION, &inputs, len)?;
    each_lane(OPERATION, outputs, inputs, |lane, inputs, mut outputs| {
        for k in 0..len {
            body(Position { lane, element: k }, inputs.map(|x| element(x, k)), outputs.each_mut().map(|y| &mut y[k]));
        }
    })
}

/// [`reduce_elements`](super::reduce_elements) with plain closures, folding from first to last.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let [lengths] = program::reduce_elements_on_host([&x], |_, x| x, [0.0], |[a], [b]| [f64::hypot(a, b)])?;
/// assert_eq!(lengths.get(1, 0)?, 5.0);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree.
pub fn reduce_elements_on_host<'a, T: Scalar, C: Context, const N: usize, const M: usize>(
    inputs: [impl Into<VectorView<'a, T, C>>; N],
    map: impl FnMut(Position<usize>, [T; N]) -> [T; M],
    identity: [T; M],
    combine: impl FnMut([T; M], [T; M]) -> [T; M],
) -> Result<[Vector<T, C>; M]> {
    fold("reduce_elements_on_host", Axis::Elements, inputs.map(Into::into), map, identity, combine)
}

/// [`reduce_lanes`](super::reduce_lanes) with plain closures, folding from first to last.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let [sums] = program::reduce_lanes_on_host([&x], |_, x| x, [0.0], |[a], [b]| [a + b])?;
/// assert_eq!(sums.to_vec()?, [5.0, 5.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree.
pub fn reduce_lanes_on_host<'a, T: Scalar, C: Context, const N: usize, const M: usize>(
    inputs: [impl Into<VectorView<'a, T, C>>; N],
    map: impl FnMut(Position<usize>, [T; N]) -> [T; M],
    identity: [T; M],
    combine: impl FnMut([T; M], [T; M]) -> [T; M],
) -> Result<[Vector<T, C>; M]> {
    fold("reduce_lanes_on_host", Axis::Lanes, inputs.map(Into::into), map, identity, combine)
}

fn fold<T: Scalar, C: Context, const N: usize, const M: usize>(
    operation: &'static str,
    axis: Axis,
    inputs: [VectorView<'_, T, C>; N],
    mut map: impl FnMut(Position<usize>, [T; N]) -> [T; M],
    identity: [T; M],
    mut combine: impl FnMut([T; M], [T; M]) -> [T; M],
) -> Result<[Vector<T, C>; M]> {
    let (shape, context) = (common_shape(operation, &inputs)?, inputs[0].context());
    let hosted = Lanes::all(operation, context, &inputs, shape.lanes)?;
    let (len, lanes) = if axis == Axis::Elements { (1, shape.lanes) } else { (shape.len, 1) };
    let mut totals = crate::backend::host_zeros::<[T; M]>(len * lanes)?;
    totals.fill(identity);
    for lane in 0..shape.lanes {
        for k in 0..shape.len {
            let mapped = map(Position { lane, element: k }, from_fn(|i| element(hosted[i].lane(lane), k)));
            let total = &mut totals[if axis == Axis::Elements { lane } else { k }];
            *total = combine(*total, mapped);
        }
    }
    let result = |i| Vector::from_vec(context, len, lanes, totals.iter().map(|total| total[i]).collect());
    Ok((0..M).map(result).collect::<Result<Vec<_>>>()?.try_into().expect("one vector for each value"))
}
