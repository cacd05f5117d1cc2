//! The portable evaluator: one worker at a time, on the host. Backends are tested against it.

use std::borrow::Cow;
use std::ops::Range;

use super::ir::{Cell, Code, Loop, Node, Number, Statement, Type};
use super::kernels::{Binding, RunProgram, SinkBuffer, Slices, SourceBuffer};
use crate::backend::HostMut;
use crate::{Context, Element, Progress, Result, Scalar};

/// Workers, or rounds of one worker's main loop, between two progress reports.
const REPORT_EVERY: usize = 256;

/// An array on the host, whatever its cells. Indices count from the first worker's slice.
trait Cells<T> {
    fn load(&mut self, index: usize) -> Number<T>;
    fn store(&mut self, _index: usize, _value: Number<T>) {}
    fn commit(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

struct Input<'a, E: Element, T> {
    elements: Cow<'a, [E]>,
    decode: fn(E) -> Number<T>,
}

impl<E: Element, T> Cells<T> for Input<'_, E, T> {
    fn load(&mut self, index: usize) -> Number<T> {
        (self.decode)(self.elements[index])
    }
}

struct Output<'a, E: Element, T, C: Context> {
    elements: HostMut<'a, E, C>,
    decode: fn(E) -> Number<T>,
    encode: fn(Number<T>) -> E,
}

impl<E: Element, T, C: Context> Cells<T> for Output<'_, E, T, C> {
    fn load(&mut self, index: usize) -> Number<T> {
        (self.decode)(self.elements.all()[index])
    }

    fn store(&mut self, index: usize, value: Number<T>) {
        self.elements.all()[index] = (self.encode)(value);
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.elements.commit()
    }
}

impl<T: Copy> Cells<T> for Vec<Number<T>> {
    fn load(&mut self, index: usize) -> Number<T> {
        self[index]
    }

    fn store(&mut self, index: usize, value: Number<T>) {
        self[index] = value;
    }
}

fn on_host<'a, T: Scalar, C: Context>(
    binding: Binding<'a, T, C>,
    span: Range<usize>,
) -> Result<Box<dyn Cells<T> + 'a>> {
    fn int<E: Into<i64>, T>(value: E) -> Number<T> {
        Number::Int(value.into())
    }
    fn truth<T>(byte: u8) -> Number<T> {
        Number::Bool(byte != 0)
    }
    Ok(match binding {
        Binding::Input(source, _) => match source {
            SourceBuffer::Real(buffer) => Box::new(Input { elements: buffer.host(span)?, decode: Number::Real }),
            SourceBuffer::I32(buffer) => Box::new(Input { elements: buffer.host(span)?, decode: int }),
            SourceBuffer::U32(buffer) => Box::new(Input { elements: buffer.host(span)?, decode: int }),
            SourceBuffer::I64(buffer) => Box::new(Input { elements: buffer.host(span)?, decode: int }),
            SourceBuffer::Mask(buffer) => Box::new(Input { elements: buffer.host(span)?, decode: truth }),
        },
        Binding::Output(sink, _) => match sink {
            SinkBuffer::Real(buffer) => {
                Box::new(Output { elements: buffer.host_mut(span)?, decode: Number::Real, encode: Number::real })
            }
            SinkBuffer::I32(buffer) => {
                Box::new(Output { elements: buffer.host_mut(span)?, decode: int, encode: |n| n.int() as i32 })
            }
            SinkBuffer::U32(buffer) => {
                Box::new(Output { elements: buffer.host_mut(span)?, decode: int, encode: |n| n.int() as u32 })
            }
            SinkBuffer::I64(buffer) => {
                Box::new(Output { elements: buffer.host_mut(span)?, decode: int, encode: Number::int })
            }
            SinkBuffer::Mask(buffer) => {
                Box::new(Output { elements: buffer.host_mut(span)?, decode: truth, encode: |n| n.is_true().into() })
            }
        },
    })
}

/// What an array of these cells gives where nothing was stored: `real`, 0 or false.
fn blank<T>(cell: Cell, real: T) -> Number<T> {
    match cell.value_type() {
        Type::Real => Number::Real(real),
        Type::Int => Number::Int(0),
        Type::Bool => Number::Bool(false),
    }
}

struct Array<'a, T> {
    cells: Box<dyn Cells<T> + 'a>,
    /// `None` for scratch.
    slices: Option<Slices>,
    start: usize,
    len: usize,
}

struct Worker<'a, T> {
    code: &'a Code,
    values: Vec<Number<T>>,
    variables: Vec<Number<T>>,
    arrays: Vec<Array<'a, T>>,
    lane: usize,
    item: usize,
    faulted: bool,
}

pub(super) fn run<T: Scalar, C: Context>(op: RunProgram<'_, T, C>) -> Result<()> {
    let code = op.program.code();
    let mut values = vec![Number::Bool(false); code.nodes.len()];
    code.setup.iter().zip(op.setup_values(&code.setup)).for_each(|(&id, value)| values[id] = value);
    let lengths: Vec<usize> = (0..code.arrays.len()).map(|array| op.slice_len(array)).collect();
    let RunProgram { workers, items, arrays, mut progress, .. } = op;
    let arrays = arrays.into_iter().zip(lengths).map(|(binding, len)| {
        let slices = binding.as_ref().map(Binding::slices);
        let cells = match binding.zip(slices) {
            Some((binding, slices)) => {
                on_host(binding, slices.offset..slices.start(workers / items - 1, items - 1) + len)?
            }
            None => Box::new(Vec::new()),
        };
        Ok(Array { cells, slices, start: 0, len })
    });
    let (arrays, variables) = (arrays.collect::<Result<_>>()?, vec![Number::Bool(false); code.variables.len()]);
    let mut worker = Worker { code, values, variables, arrays, lane: 0, item: 0, faulted: false };
    let mut ticks = 0;
    for index in 0..workers {
        let mut tick = || {
            ticks += 1;
            match &mut progress {
                Some(callback) if ticks % REPORT_EVERY == 0 => Progress::report(callback, index as u64, workers as u64),
                _ => Ok(()),
            }
        };
        worker.reset(index / items, index % items);
        worker.block(&code.prologue);
        while code.iteration.as_ref().is_some_and(|main| worker.variables[main.flag].is_true()) {
            worker.block(code.body());
            tick()?;
        }
        worker.block(&code.epilogue);
        tick()?;
    }
    worker.arrays.into_iter().try_for_each(|array| array.cells.commit())
}

impl<T: Scalar> Worker<'_, T> {
    fn reset(&mut self, lane: usize, item: usize) {
        (self.lane, self.item, self.faulted) = (lane, item, false);
        for (array, info) in self.arrays.iter_mut().zip(&self.code.arrays) {
            match array.slices {
                Some(slices) => array.start = slices.start(lane, item) - slices.offset,
                None => array.cells = Box::new(vec![blank(info.cell, T::zero()); array.len]),
            }
        }
    }

    /// Where an index of the worker's slice is in the array. Out of range it sets the fault flag.
    fn position(&mut self, array: usize, index: Number<T>) -> Option<usize> {
        let Array { start, len, .. } = self.arrays[array];
        let position = usize::try_from(index.int()).ok().filter(|&index| index < len).map(|index| start + index);
        self.faulted |= position.is_none();
        position
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match *statement {
                Statement::Define(id) => self.values[id] = self.evaluate(self.code.nodes[id]),
                Statement::Assign(variable, id) => self.variables[variable] = self.values[id],
                Statement::Store { array, index, value } => {
                    if let Some(position) = self.position(array, self.values[index]) {
                        self.arrays[array].cells.store(position, self.values[value]);
                    }
                }
                Statement::If(id, ref body) => {
                    if self.values[id].is_true() {
                        self.block(body);
                    }
                }
                Statement::While(Loop { flag, ref body }) => {
                    while self.variables[flag].is_true() {
                        self.block(body);
                    }
                }
            }
        }
    }

    #[inline]
    fn evaluate(&mut self, node: Node) -> Number<T> {
        match node {
            Node::Apply(op, [a, b, c]) => op.apply([self.values[a], self.values[b], self.values[c]]),
            Node::Read(variable) => self.variables[variable],
            Node::Load(array, index) => match self.position(array, self.values[index]) {
                Some(position) => self.arrays[array].cells.load(position),
                None => blank(self.code.arrays[array].cell, T::nan()),
            },
            Node::Lane => Number::Int(self.lane as i64),
            Node::Item => Number::Int(self.item as i64),
            Node::Faulted => Number::Bool(self.faulted),
            other => unreachable!("{other:?} belongs to the setup"),
        }
    }
}
