//! Prepared reductions.
//!
//! Each pass folds runs of consecutive values in order, so the grouping depends on the shape alone.

use std::sync::Arc;

use super::MAX_OPERANDS;
use super::operand::{Argument, MapOperand, Parameter, Ports, Reach, Site};
use crate::backend::{Layout, check};
use crate::program::build::{Input, Int, Interface, Launch, Output, Program, Uniform};
use crate::program::reductions::Axis;
use crate::program::{Expr, Function, trace};
use crate::{Buffer, Context, Error, Result, Scalar, Shape, Vector};

/// The values that one worker folds.
const RUN: usize = 32;

/// A map followed by a combination of its values, which is traced once. It serves either scalar type and any backend.
///
/// ```
/// use manylane::prelude::*;
/// use manylane::program::Reduction;
///
/// // The sum of the products of neighbours in each lane.
/// let lagged = Reduction::over_elements(
///     1,
///     |at, x| [at.element.gt(0).select(x[0].value() * x[0].get(at.element - 1), 0.0)],
///     &[0.0],
///     |a, b| [a[0] + b[0]],
/// )?;
///
/// let x = Vector::from_slice(&Cpu::new()?, 3, 2, &[1.0, 2.0, 4.0, 9.0, 7.0, 8.0])?;
/// assert_eq!(lagged.run([&x])?[0].to_vec()?, [10.0, 119.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Reduction {
    /// Maps the inputs, and folds runs of the values.
    first: Arc<Pass>,
    /// Folds runs of the results of a pass.
    later: Arc<Pass>,
}

/// How values are combined.
struct Fold<'a> {
    operation: &'static str,
    axis: Axis,
    identity: &'a [f64],
    combine: Function,
}

#[derive(Debug)]
struct Pass {
    operation: &'static str,
    axis: Axis,
    program: Program,
    inputs: Vec<Parameter>,
    results: Vec<Output>,
    /// The number of values along the axis.
    extent: Uniform<Int>,
    /// Along the lanes, a [`LaneLayout`] for each input.
    layouts: Input<i64>,
}

/// How a pass along the lanes finds one lane of an input among all of them.
#[derive(Clone, Copy)]
struct LaneLayout<N> {
    /// How many consecutive lanes of the operation share one of the input.
    repeat: N,
    stride: N,
    len: N,
}

impl<N> LaneLayout<N> {
    const LEN: usize = 3;

    fn from_fn(mut entry: impl FnMut(usize) -> N) -> Self {
        Self { repeat: entry(0), stride: entry(1), len: entry(2) }
    }

    fn into_array(self) -> [N; 3] {
        [self.repeat, self.stride, self.len]
    }
}

impl Reduction {
    /// Traces a reduction of the elements of each lane, with this number of inputs.
    ///
    /// `map` and `combine` return as many values as `identity` has. `combine` must be associative, with `identity`
    /// as its neutral value. It need not commute: its first argument always comes from earlier elements.
    ///
    /// # Errors
    /// If there is no input or no value, the numbers of values differ, or a closure cannot be traced.
    pub fn over_elements<M: IntoIterator<Item = Expr>, R: IntoIterator<Item = Expr>>(
        inputs: usize,
        map: impl FnOnce(Site<'_>, &[MapOperand]) -> M,
        identity: &[f64],
        combine: impl FnOnce(&[Expr], &[Expr]) -> R,
    ) -> Result<Self> {
        Self::named("Reduction", Axis::Elements, inputs, map, identity, combine)
    }

    /// Like [`over_elements`](Self::over_elements), but combines each element over the lanes.
    ///
    /// # Errors
    /// The same.
    pub fn over_lanes<M: IntoIterator<Item = Expr>, R: IntoIterator<Item = Expr>>(
        inputs: usize,
        map: impl FnOnce(Site<'_>, &[MapOperand]) -> M,
        identity: &[f64],
        combine: impl FnOnce(&[Expr], &[Expr]) -> R,
    ) -> Result<Self> {
        Self::named("Reduction", Axis::Lanes, inputs, map, identity, combine)
    }

    pub(in crate::program) fn named<M: IntoIterator<Item = Expr>, R: IntoIterator<Item = Expr>>(
        operation: &'static str,
        axis: Axis,
        inputs: usize,
        map: impl FnOnce(Site<'_>, &[MapOperand]) -> M,
        identity: &[f64],
        combine: impl FnOnce(&[Expr], &[Expr]) -> R,
    ) -> Result<Self> {
        let count = identity.len();
        if inputs == 0 || count == 0 {
            return Err(Error::invalid(operation, "a reduction needs an input and a value"));
        }
        check::limit(operation, "the number of inputs or values", MAX_OPERANDS, inputs.max(count))?;
        let combine = Function::trace(2 * count, |pair| combine(&pair[..count], &pair[count..]))?;
        check::size(operation, "the number of combined values", count, combine.outputs())?;
        let fold = Fold { operation, axis, identity, combine };
        let first = fold.pass(inputs, |site, operands| map(site, operands).into_iter().collect())?;
        let later = fold.pass(count, |_, partial| partial.iter().map(MapOperand::value).collect())?;
        Ok(Self { first: Arc::new(first), later: Arc::new(later) })
    }

    /// Gives a vector for each value: over elements, of length 1 with every lane; over lanes, of one lane.
    ///
    /// Lanes broadcast into the largest count. The elements are those of the inputs that are read by element,
    /// or if none is, those of the first.
    ///
    /// # Errors
    /// If the number, kinds, shapes or contexts of the inputs are wrong.
    pub fn run<'a, T: Scalar, C: Context>(
        &self,
        inputs: impl IntoIterator<Item: Into<Argument<'a, T, C>>>,
    ) -> Result<Vec<Vector<T, C>>> {
        let inputs: Vec<_> = inputs.into_iter().take(MAX_OPERANDS + 1).map(Into::into).collect();
        let mut partial = self.first.run(&inputs)?;
        while self.later.extent_of(partial[0].shape()) > 1 {
            partial = self.later.run(&partial.iter().map(Argument::from).collect::<Vec<_>>())?;
        }
        Ok(partial)
    }
}

impl Fold<'_> {
    fn pass(&self, inputs: usize, map: impl FnOnce(Site<'_>, &[MapOperand]) -> Vec<Expr>) -> Result<Pass> {
        let Self { operation, axis, identity, .. } = *self;
        let mut interface = Interface::new();
        let ports: Vec<_> = (0..inputs).map(|_| Ports::declare(&mut interface)).collect();
        let results: Vec<_> = identity.iter().map(|_| interface.output("a result")).collect();
        let (extent, layouts) = (interface.uniform_int("extent"), interface.input_of::<i64>("layouts"));
        let mut parameters = Vec::new();
        let program = Program::build(&interface, |b| {
            let layout = |input: usize| LaneLayout::from_fn(|k| layouts.get(input * LaneLayout::<Int>::LEN + k));
            let layouts: Vec<_> = (0..inputs).map(|input| (axis == Axis::Lanes).then(|| layout(input))).collect();
            let totals: Vec<_> = identity.iter().map(|&value| b.var(value)).collect();
            let (lane, item) = (b.lane(), b.item());
            let first = if axis == Axis::Elements { item } else { lane } * RUN;
            b.for_range(first, (first + RUN).min(extent.get()), |k| {
                let (lane, element) = if axis == Axis::Elements { (lane, k) } else { (k, item) };
                let among_all = |layout: LaneLayout<Int>| {
                    // Most inputs have every lane, and are spared a division.
                    let own = b.var_int(lane);
                    b.when(layout.repeat.ne(1), || own.set(lane / layout.repeat));
                    Reach::AllLanes { start: own.get() * layout.stride, len: layout.len }
                };
                let reaches = layouts.iter().map(|layout| layout.map_or(Reach::Lane, among_all));
                let operands: Vec<_> =
                    ports.iter().zip(reaches).map(|(&ports, reach)| MapOperand::new(ports, reach, element)).collect();
                let mapped = map(Site { lane, element, builder: &b.at_site(lane, element) }, &operands);
                parameters = operands.into_iter().map(MapOperand::into_parameter).collect();
                if mapped.len() != totals.len() {
                    let reason = format!("a reduction of {} values is mapped to {}", totals.len(), mapped.len());
                    trace::with(|recorder| recorder.fail(reason));
                }
                let pair: Vec<_> = totals.iter().map(|total| total.get()).chain(mapped).collect();
                totals.iter().zip(self.combine.call(&pair)).for_each(|(total, value)| total.set(value));
            });
            results.iter().zip(totals).for_each(|(result, total)| result.set(0, total.get()));
        })?;
        Ok(Pass { operation, axis, program, inputs: parameters, results, extent, layouts })
    }
}

impl Pass {
    fn extent_of(&self, shape: Shape) -> usize {
        if self.axis == Axis::Elements { shape.len } else { shape.lanes }
    }

    /// The shape that the inputs broadcast into.
    fn checked_shape<T: Scalar, C: Context>(&self, inputs: &[Argument<'_, T, C>]) -> Result<Shape> {
        check::size(self.operation, "the number of inputs", self.inputs.len(), inputs.len())?;
        let by_element = self.inputs.iter().zip(inputs).filter(|(parameter, _)| parameter.is_read_by_element());
        let lens = by_element.map(|(_, x)| x.layout.len);
        let len = lens.reduce(|len, other| if len == 1 { other } else { len }).unwrap_or(inputs[0].layout.len);
        let lanes = check::result_lanes(inputs.iter().map(|x| x.layout.lanes));
        for (position, (parameter, x)) in self.inputs.iter().zip(inputs).enumerate() {
            parameter.check(self.operation, position, x, len)?;
            check::broadcast(self.operation, lanes, x.layout.lanes)?;
        }
        Ok(Shape { len, lanes })
    }

    /// Folds each run of the inputs into one value.
    fn run<T: Scalar, C: Context>(&self, inputs: &[Argument<'_, T, C>]) -> Result<Vec<Vector<T, C>>> {
        let shape = self.checked_shape(inputs)?;
        let (context, extent) = (inputs[0].context(), self.extent_of(shape));
        let runs = extent.div_ceil(RUN).max(1);
        let (len, lanes) = if self.axis == Axis::Elements { (runs, shape.lanes) } else { (shape.len, runs) };
        let mut results =
            self.results.iter().map(|_| Vector::scratch(context, len, lanes)).collect::<Result<Vec<_>>>()?;
        let layouts = (self.axis == Axis::Lanes).then(|| lane_layouts(inputs, shape.lanes)).transpose()?;
        let mut launch = Launch::with_items(&self.program, context, lanes, len).named(self.operation);
        for (parameter, x) in self.inputs.iter().zip(inputs) {
            let all_lanes = || Layout { offset: x.layout.offset, ..Layout::dense(x.layout.span().len(), 1) };
            launch = parameter.bind_lanes(launch, x, if self.axis == Axis::Elements { x.layout } else { all_lanes() });
        }
        if let Some(layouts) = &layouts {
            launch = launch.input_buffer(self.layouts, layouts, 1);
        }
        launch = self.results.iter().zip(&mut results).fold(launch, |launch, (&port, y)| launch.output(port, y));
        launch.uniform_int(self.extent, extent).run()?;
        Ok(results)
    }
}

fn lane_layouts<T: Scalar, C: Context>(inputs: &[Argument<'_, T, C>], lanes: usize) -> Result<Buffer<i64, C>> {
    let layout = |x: &Argument<'_, T, C>| match x.layout {
        Layout { lanes: 0 | 1, len, .. } => LaneLayout { repeat: 1, stride: 0, len },
        Layout { lanes: own, stride, len, .. } => LaneLayout { repeat: (lanes / own).max(1), stride, len },
    };
    let entries = inputs.iter().flat_map(|x| layout(x).into_array()).map(|entry| entry as i64);
    Buffer::from_vec(inputs[0].context(), entries.collect())
}
