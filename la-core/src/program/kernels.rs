//! The hook that runs a lane program, and what it is given.

use super::build::Program;
use super::function::constant_value;
use super::interpret;
use super::ir::{ArrayId, Node, NodeId, Number, Storage};
use crate::backend::Checked;
use crate::{Buffer, Context, OnProgress, Result, Scalar};

/// The kernel of lane programs, and so of every map, fit and ODE.
pub trait ProgramKernels: Sized {
    /// Runs every worker of a launch to its end. [`ir`](crate::program::ir) defines what a worker does.
    ///
    /// An override compiles [`Program::code`], keeps the result with [`Program::prepared`], and gives
    /// a program that it cannot compile to `call.portable()`. A device may only queue the work.
    ///
    /// # Errors
    /// [`Error::Cancelled`](crate::Error::Cancelled) if the progress callback asks for it, and any
    /// fault of the backend. The outputs are then unspecified.
    fn run_program<T: Scalar>(&self, call: Checked<RunProgram<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }
}

impl<T: Scalar, C: Context> Checked<RunProgram<'_, T, C>> {
    /// Runs the portable body, which interprets any program on the host, one worker at a time.
    ///
    /// # Errors
    /// As for [`ProgramKernels::run_program`].
    pub fn portable(self) -> Result<()> {
        interpret::run(self.into_inner())
    }
}

/// Where each worker's slice of a buffer lies, in elements. Every slice is within the buffer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Slices {
    /// The start of the first slice.
    pub offset: usize,
    /// How many consecutive lanes share slices: at least 1.
    pub repeat: usize,
    /// The distance from one lane's slices to those of the next lane that does not share them.
    pub lane_stride: usize,
    /// The distance from one item's slice to the next's.
    pub item_stride: usize,
    /// The elements in a slice.
    pub len: usize,
}

impl Slices {
    /// Resets empty slices to offset 0, so that their addresses stay in bounds even in an empty buffer.
    pub(super) fn within_any_array(self) -> Self {
        if self.len == 0 { Self { offset: 0, repeat: 1, lane_stride: 0, item_stride: 0, len: 0 } } else { self }
    }

    /// The start of one worker's slice: `offset + (lane / repeat)·lane_stride + item·item_stride`.
    #[inline]
    pub fn start(&self, lane: usize, item: usize) -> usize {
        let own = if self.repeat == 1 { lane } else { lane / self.repeat };
        self.offset + own * self.lane_stride + item * self.item_stride
    }
}

/// A buffer that a program reads. The variant is that of the array's [`Cell`](crate::program::ir::Cell).
#[derive(Debug)]
#[non_exhaustive]
pub enum SourceBuffer<'a, T: Scalar, C: Context> {
    /// Reals.
    Real(&'a Buffer<T, C>),
    /// Signed 32-bit integers.
    I32(&'a Buffer<i32, C>),
    /// Unsigned 32-bit integers.
    U32(&'a Buffer<u32, C>),
    /// Signed 64-bit integers.
    I64(&'a Buffer<i64, C>),
    /// Truth values, a byte each.
    Mask(&'a Buffer<u8, C>),
}

/// A buffer that a program reads and writes. The variant is that of the array's [`Cell`](crate::program::ir::Cell).
#[derive(Debug)]
#[non_exhaustive]
pub enum SinkBuffer<'a, T: Scalar, C: Context> {
    /// Reals.
    Real(&'a mut Buffer<T, C>),
    /// Signed 32-bit integers.
    I32(&'a mut Buffer<i32, C>),
    /// Unsigned 32-bit integers.
    U32(&'a mut Buffer<u32, C>),
    /// Signed 64-bit integers.
    I64(&'a mut Buffer<i64, C>),
    /// Truth values, a byte each.
    Mask(&'a mut Buffer<u8, C>),
}

/// The buffer that one of a program's arrays stands for. The variant is that of the array's [`Storage`].
///
/// A backend that knows an array's cell and storage therefore knows its binding's variants too.
#[derive(Debug)]
#[non_exhaustive]
pub enum Binding<'a, T: Scalar, C: Context> {
    /// An input, whose slices workers may share.
    Input(SourceBuffer<'a, T, C>, Slices),
    /// An output. A worker's slice overlaps no other slice, of any worker or array.
    Output(SinkBuffer<'a, T, C>, Slices),
}

impl<T: Scalar, C: Context> Binding<'_, T, C> {
    /// Where each worker's slice lies.
    pub fn slices(&self) -> Slices {
        match *self {
            Self::Input(_, slices) | Self::Output(_, slices) => slices,
        }
    }
}

/// One launch of a program, with at least one worker. Every buffer is on the context that is called.
#[non_exhaustive]
pub struct RunProgram<'a, T: Scalar, C: Context> {
    /// What each worker does.
    pub program: &'a Program,
    /// The number of workers. Worker `w` is item `w % items` of lane `w / items`.
    pub workers: usize,
    /// The workers in each lane. It divides `workers`.
    pub items: usize,
    /// A value of the declared type for each of the program's uniforms.
    pub uniforms: Vec<Number<T>>,
    /// For each of the program's arrays, its binding, or `None` for scratch.
    pub arrays: Vec<Option<Binding<'a, T, C>>>,
    /// The caller's callback, to be given to [`Progress::report`](crate::Progress::report) from time to
    /// time with the number of workers finished, which never falls, out of `workers`.
    ///
    /// That is how a launch is cancelled, so report during a long main loop even if no worker finishes.
    /// The reports before the first worker and after the last are made for you.
    pub progress: Option<&'a mut OnProgress<'a>>,
}

impl<T: Scalar, C: Context> RunProgram<'_, T, C> {
    /// The elements in a worker's slice of an array, bound or scratch.
    ///
    /// # Panics
    /// If the program has no such array.
    pub fn slice_len(&self, array: ArrayId) -> usize {
        match (&self.arrays[array], self.program.code().arrays[array].storage) {
            (Some(binding), _) => binding.slices().len,
            (None, Storage::Scratch(len)) => len,
            (None, _) => 0,
        }
    }

    /// Computes setup nodes on the host: all of [`Code::setup`](crate::program::ir::Code::setup), or
    /// the part of it that a backend needs.
    ///
    /// # Panics
    /// If `nodes` are not nodes of the program, in increasing order and with their operands among them.
    pub fn setup_values(&self, nodes: &[NodeId]) -> Vec<Number<T>> {
        let code = self.program.code();
        let mut values: Vec<Number<T>> = Vec::with_capacity(nodes.len());
        for &id in nodes {
            let earlier = |operand| values[nodes.binary_search(&operand).expect("operands are among the nodes")];
            values.push(match code.nodes[id] {
                Node::Uniform(k) => self.uniforms[k],
                Node::Length(array) => Number::Int(self.slice_len(array) as i64),
                Node::Apply(op, operands) => op.apply(operands.map(earlier)),
                constant => constant_value(constant),
            });
        }
        values
    }
}
