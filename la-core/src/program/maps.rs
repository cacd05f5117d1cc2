//! Maps over elements and over lanes, traced at each call.

use std::array::from_fn;

use super::{ElementMap, Expr, LaneMap, Site};
use crate::backend::check;
use crate::{Context, Result, Scalar, VectorView, VectorViewMut};

/// The most elements that a closure over whole lanes may be given, since each is traced.
const MAX_LANE_ELEMENTS: usize = 16_384;

/// Which element a closure is computing: [`Expr`]s when traced, and `usize`s on the host.
///
/// A traced index is a real, so in `f32` it is exact only up to 2²⁴.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Position<I = Expr> {
    /// The lane, from 0.
    pub lane: I,
    /// The element within the lane, from 0.
    pub element: I,
}

impl Position {
    pub(super) fn of(site: Site<'_>) -> Self {
        Self { lane: site.lane.to_real(), element: site.element.to_real() }
    }
}

/// Computes every element of the outputs from the same element of the inputs, in one pass.
///
/// The outputs have one shape. The lanes of each input broadcast into it, and an input of length 1
/// gives its value to every element of a lane. `body` finds the outputs' old values in its last
/// argument, and leaves the new ones there.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let mut y = x.try_clone()?;
/// map_elements([&mut y], [&x], |at, [x], [y]| *y = *y * x - at.element)?;
/// assert_eq!(y.to_vec()?, [1.0, 3.0, 16.0, 8.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the shapes or contexts disagree, or `body` cannot be traced.
pub fn map_elements<'a, 'b, T: Scalar, C: Context, const M: usize, const N: usize>(
    outputs: [impl Into<VectorViewMut<'a, T, C>>; M],
    inputs: [impl Into<VectorView<'b, T, C>>; N],
    body: impl FnOnce(Position, [Expr; N], [&mut Expr; M]),
) -> Result<()> {
    const { assert!(M > 0, "a map needs an output") };
    let map = ElementMap::named("map_elements", N, M, |site, x, y| {
        let mut values: [Expr; M] = from_fn(|k| y[k]);
        body(Position::of(site), from_fn(|k| x[k].value()), values.each_mut());
        y.copy_from_slice(&values);
    })?;
    map.run(outputs, inputs.map(Into::<VectorView<'b, T, C>>::into))
}

/// Computes every lane of the outputs from the same lane of the inputs, in one pass.
///
/// The outputs have one number of lanes, into which those of each input broadcast. Lengths are
/// free, up to 16,384 in all. `body` is given the lane's index and inputs, finds the outputs' old
/// values in its last argument, and leaves the new ones there.
///
/// ```
/// use manylane::prelude::*;
///
/// let x = Vector::from_slice(&Cpu::new()?, 2, 2, &[1.0, 2.0, 4.0, 3.0])?;
/// let mut area = Vector::zeros(x.context(), 1, 2)?;
/// map_lanes([&mut area], [&x], |_lane, [sides], [area]| area[0] = sides[0] * sides[1])?;
/// assert_eq!(area.to_vec()?, [2.0, 12.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
///
/// # Errors
/// If the lanes or contexts disagree, the lanes are too long, or `body` cannot be traced.
pub fn map_lanes<'a, 'b, T: Scalar, C: Context, const M: usize, const N: usize>(
    outputs: [impl Into<VectorViewMut<'a, T, C>>; M],
    inputs: [impl Into<VectorView<'b, T, C>>; N],
    body: impl FnOnce(Expr, [&[Expr]; N], [&mut [Expr]; M]),
) -> Result<()> {
    const OPERATION: &str = "map_lanes";
    const { assert!(M > 0, "a map needs an output") };
    let (outputs, inputs) = (outputs.map(Into::into), inputs.map(Into::into));
    let (input_lens, output_lens) = (inputs.map(|x| x.len()), outputs.each_ref().map(|y| y.len()));
    let total = input_lens.iter().chain(&output_lens).fold(0, |total, &len| len.saturating_add(total));
    check::limit(OPERATION, "the length of all inputs and outputs", MAX_LANE_ELEMENTS, total)?;
    let map = LaneMap::named(OPERATION, N, M, |b, x, y| {
        let given: [_; N] = from_fn(|k| x[k].first(input_lens[k]));
        let mut values: [_; M] = from_fn(|k| y[k].first(output_lens[k]));
        body(b.lane().to_real(), given.each_ref().map(Vec::as_slice), values.each_mut().map(Vec::as_mut_slice));
        y.iter().zip(&values).for_each(|(y, values)| y.set_from(0, values));
    })?;
    map.run(outputs, inputs)
}
