//! Maps over elements and over lanes.

use super::builder::Program;
use super::expr::Expr;
use super::function::Function;
use super::launch::Launch;
use crate::backend::check;
use crate::{Context, Result, Scalar, Shape, VectorView, VectorViewMut};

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

/// Checks that each input has the operation's length, or length 1.
pub(super) fn check_lengths<T: Scalar, C: Context>(
    operation: &'static str,
    inputs: &[VectorView<'_, T, C>],
    len: usize,
) -> Result<()> {
    inputs.iter().filter(|x| x.len() != 1).try_for_each(|x| check::size(operation, "an input's length", len, x.len()))
}

/// The context and shape of the first output.
pub(super) fn destination<T: Scalar, C: Context, const M: usize>(outputs: &[VectorViewMut<'_, T, C>; M]) -> (C, Shape) {
    const { assert!(M > 0, "a map needs an output") };
    (outputs[0].context().clone(), outputs[0].shape())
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
    const OPERATION: &str = "map_elements";
    let (outputs, inputs) = (outputs.map(Into::into), inputs.map(Into::into));
    let (context, Shape { len, lanes }) = destination(&outputs);
    outputs.iter().try_for_each(|y| check::size(OPERATION, "an output's length", len, y.len()))?;
    check_lengths(OPERATION, &inputs, len)?;
    let function = Function::trace(2 + N + M, |x| {
        let mut values: [Expr; M] = std::array::from_fn(|k| x[2 + N + k]);
        body(Position { lane: x[0], element: x[1] }, std::array::from_fn(|k| x[2 + k]), values.each_mut());
        values
    })?;
    let program = program(&function, &[1; N], &[1; M])?;
    let mut launch = Launch::with_items(&program, &context, lanes, len).named(OPERATION);
    for x in inputs {
        launch = if x.len() == len { launch.input_per_item("x", x) } else { launch.input("x", x) };
    }
    outputs.into_iter().fold(launch, |launch, y| launch.output("y", y)).run()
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
    let (outputs, inputs) = (outputs.map(Into::into), inputs.map(Into::into));
    let (context, Shape { lanes, .. }) = destination(&outputs);
    let (input_lens, output_lens) = (inputs.map(|x| x.len()), outputs.each_ref().map(|y| y.len()));
    let total = input_lens.iter().chain(&output_lens).fold(0, |total, &len| len.saturating_add(total));
    check::limit(OPERATION, "the length of all inputs and outputs", MAX_LANE_ELEMENTS, total)?;
    let function = Function::trace(2 + total, |x| {
        let mut rest = x[2..].iter().copied();
        let mut take = |len| rest.by_ref().take(len).collect::<Vec<_>>();
        let (inputs, mut outputs) = (input_lens.map(&mut take), output_lens.map(&mut take));
        body(x[0], inputs.each_ref().map(Vec::as_slice), outputs.each_mut().map(Vec::as_mut_slice));
        outputs.concat()
    })?;
    let program = program(&function, &input_lens, &output_lens)?;
    let launch = Launch::new(&program, &context, lanes).named(OPERATION);
    let launch = inputs.into_iter().fold(launch, |launch, x| launch.input("x", x));
    outputs.into_iter().fold(launch, |launch, y| launch.output("y", y)).run()
}

/// Applies a function of the lane, the item, the inputs and the old outputs.
fn program(function: &Function, input_lens: &[usize], output_lens: &[usize]) -> Result<Program> {
    Program::build(|b| {
        let outputs: Vec<_> = output_lens.iter().map(|&len| (b.output("y"), len)).collect();
        let mut arguments = vec![b.lane().to_real(), b.item().to_real()];
        arguments.extend(input_lens.iter().flat_map(|&len| b.input("x").first(len)));
        arguments.extend(outputs.iter().flat_map(|&(y, len)| y.first(len)));
        let places = outputs.iter().flat_map(|&(y, len)| (0..len).map(move |k| (y, k)));
        places.zip(function.call(&arguments)).for_each(|((y, k), value)| y.set(k, value));
    })
}
