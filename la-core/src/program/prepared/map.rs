//! Prepared maps over elements and over lanes.

use std::sync::Arc;

use super::MAX_OPERANDS;
use super::operand::{Argument, MapOperand, Parameter, Ports, Reach, Site};
use crate::backend::check;
use crate::program::Expr;
use crate::program::build::{Builder, Input, Interface, Launch, Output, Program};
use crate::{Context, Error, Result, Scalar, Shape, VectorView, VectorViewMut};

/// A map from elements to elements, which is traced once. It serves either scalar type and any backend.
///
/// ```
/// use manylane::prelude::*;
/// use manylane::program::ElementMap;
///
/// // Each element less the one before it in its lane.
/// let differences = ElementMap::new(1, 1, |at, x, y| y[0] = x[0].value() - x[0].get((at.element - 1).max(0)))?;
///
/// let x = Vector::from_slice(&Cpu::new()?, 3, 2, &[1.0, 2.0, 4.0, 9.0, 7.0, 8.0])?;
/// let mut y = x.try_clone()?;
/// differences.run([&mut y], [&x])?;
/// assert_eq!(y.to_vec()?, [0.0, 1.0, 2.0, 0.0, -2.0, 1.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ElementMap {
    operation: &'static str,
    program: Arc<Program>,
    inputs: Vec<Parameter>,
    outputs: Vec<Output>,
}

/// A map from whole lanes to whole lanes, which is traced once. It serves lanes of any length.
///
/// ```
/// use manylane::prelude::*;
/// use manylane::program::LaneMap;
///
/// let running_sum = LaneMap::new(1, 1, |b, x, y| {
///     let sum = b.var(0.0);
///     b.for_range(0, x[0].length(), |k| {
///         sum.set(sum.get() + x[0].get(k));
///         y[0].set(k, sum.get());
///     });
/// })?;
///
/// let x = Vector::from_slice(&Cpu::new()?, 3, 2, &[1.0, 2.0, 4.0, 9.0, 7.0, 8.0])?;
/// let mut y = x.try_clone()?;
/// running_sum.run([&mut y], [&x])?;
/// assert_eq!(y.to_vec()?, [1.0, 3.0, 7.0, 9.0, 16.0, 24.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LaneMap {
    operation: &'static str,
    program: Arc<Program>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
}

fn declare_outputs(operation: &'static str, interface: &mut Interface, count: usize) -> Result<Vec<Output>> {
    check::limit(operation, "the number of outputs", MAX_OPERANDS, count)?;
    if count == 0 {
        return Err(Error::invalid(operation, "a map needs an output"));
    }
    Ok((0..count).map(|_| interface.output("an output")).collect())
}

/// Takes each of `given` through `bind` with its position and port, and checks that there is one for each port.
fn bind_each<L, P, G>(
    operation: &'static str,
    what: &'static str,
    mut launch: L,
    ports: &[P],
    mut given: impl Iterator<Item = G>,
    mut bind: impl FnMut(L, usize, &P, G) -> Result<L>,
) -> Result<L> {
    let mut count = 0;
    for (port, operand) in ports.iter().zip(given.by_ref()) {
        launch = bind(launch, count, port, operand)?;
        count += 1;
    }
    check::size(operation, what, ports.len(), count + given.take(MAX_OPERANDS).count())?;
    Ok(launch)
}

const OUTPUTS: &str = "the number of outputs";
const INPUTS: &str = "the number of inputs";

impl ElementMap {
    /// Traces `body` for these numbers of inputs and outputs. It finds the outputs' old values in its last
    /// argument, and leaves the new ones there.
    ///
    /// # Errors
    /// If there is no output, or `body` cannot be traced.
    pub fn new(inputs: usize, outputs: usize, body: impl FnOnce(Site<'_>, &[MapOperand], &mut [Expr])) -> Result<Self> {
        Self::named("ElementMap", inputs, outputs, body)
    }

    pub(in crate::program) fn named(
        operation: &'static str,
        inputs: usize,
        outputs: usize,
        body: impl FnOnce(Site<'_>, &[MapOperand], &mut [Expr]),
    ) -> Result<Self> {
        check::limit(operation, INPUTS, MAX_OPERANDS, inputs)?;
        let mut interface = Interface::new();
        let ports: Vec<_> = (0..inputs).map(|_| Ports::declare(&mut interface)).collect();
        let (outputs, mut inputs) = (declare_outputs(operation, &mut interface, outputs)?, Vec::new());
        let program = Program::build(&interface, |b| {
            let site = Site { lane: b.lane(), element: b.item(), builder: b };
            let operands: Vec<_> =
                ports.iter().map(|&ports| MapOperand::new(ports, Reach::Element, site.element)).collect();
            let mut values: Vec<_> = outputs.iter().map(|y| y.get(0)).collect();
            body(site, &operands, &mut values);
            outputs.iter().zip(values).for_each(|(y, value)| y.set(0, value));
            inputs = operands.into_iter().map(MapOperand::into_parameter).collect();
        })?;
        Ok(Self { operation, program: Arc::new(program), inputs, outputs })
    }

    /// Computes every element of the outputs, which have one shape. The lanes of each input broadcast into it.
    ///
    /// # Errors
    /// If the numbers, kinds, shapes or contexts of the operands are wrong.
    pub fn run<'a, 'b, T: Scalar, C: Context>(
        &self,
        outputs: impl IntoIterator<Item: Into<VectorViewMut<'a, T, C>>>,
        inputs: impl IntoIterator<Item: Into<Argument<'b, T, C>>>,
    ) -> Result<()> {
        let (operation, mut outputs) = (self.operation, outputs.into_iter().map(Into::into).peekable());
        let Some(first) = outputs.peek() else { return check::size(operation, OUTPUTS, self.outputs.len(), 0) };
        let Shape { len, lanes } = first.shape();
        let launch = Launch::with_items(&self.program, first.context(), lanes, len).named(operation);
        let launch = bind_each(operation, OUTPUTS, launch, &self.outputs, outputs, |launch, _, &port, y| {
            check::size(operation, "an output's length", len, y.len())?;
            Ok(launch.output(port, y))
        })?;
        let inputs = inputs.into_iter().map(Into::into);
        let launch = bind_each(operation, INPUTS, launch, &self.inputs, inputs, |launch, position, parameter, x| {
            parameter.check(operation, position, &x, len)?;
            Ok(parameter.bind_elements(launch, &x))
        })?;
        launch.run()
    }
}

impl LaneMap {
    /// Traces `body` for these numbers of inputs and outputs. A read out of range gives NaN, and a
    /// write out of range does nothing. At a constant index outside any block, either is an error instead.
    ///
    /// # Errors
    /// If there is no output, or `body` cannot be traced.
    pub fn new(inputs: usize, outputs: usize, body: impl FnOnce(&Builder, &[Input], &[Output])) -> Result<Self> {
        Self::named("LaneMap", inputs, outputs, body)
    }

    pub(in crate::program) fn named(
        operation: &'static str,
        inputs: usize,
        outputs: usize,
        body: impl FnOnce(&Builder, &[Input], &[Output]),
    ) -> Result<Self> {
        check::limit(operation, INPUTS, MAX_OPERANDS, inputs)?;
        let mut interface = Interface::new();
        let inputs: Vec<_> = (0..inputs).map(|_| interface.input("an input")).collect();
        let outputs = declare_outputs(operation, &mut interface, outputs)?;
        let program = Arc::new(Program::build(&interface, |b| body(b, &inputs, &outputs))?);
        Ok(Self { operation, program, inputs, outputs })
    }

    /// Computes every lane of the outputs, which have one number of lanes. Those of each input broadcast into it.
    ///
    /// # Errors
    /// If the numbers, lanes or contexts of the operands are wrong.
    pub fn run<'a, 'b, T: Scalar, C: Context>(
        &self,
        outputs: impl IntoIterator<Item: Into<VectorViewMut<'a, T, C>>>,
        inputs: impl IntoIterator<Item: Into<VectorView<'b, T, C>>>,
    ) -> Result<()> {
        let (operation, mut outputs) = (self.operation, outputs.into_iter().map(Into::into).peekable());
        let Some(first) = outputs.peek() else { return check::size(operation, OUTPUTS, self.outputs.len(), 0) };
        let launch = Launch::new(&self.program, first.context(), first.lanes()).named(operation);
        let launch = bind_each(operation, OUTPUTS, launch, &self.outputs, outputs, |launch, _, &port, y| {
            Ok(launch.output(port, y))
        })?;
        let inputs = inputs.into_iter().map(Into::<VectorView<'b, T, C>>::into);
        bind_each(operation, INPUTS, launch, &self.inputs, inputs, |launch, _, &port, x| Ok(launch.input(port, x)))?
            .run()
    }
}
