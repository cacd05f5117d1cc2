//! The hook that runs a lane program, and what it is given.

use super::builder::Program;
use super::function::constant_value;
use super::interpret;
use super::ir::{Node, NodeId, Number, Storage};
use crate::backend::Checked;
use crate::{Buffer, Context, OnProgress, Result, Scalar};

/// The kernel of lane programs, and so of every solver written as one.
pub trait ProgramKernels: Sized {
    /// Runs a program. The portable body interprets it on the host, one lane at a time.
    ///
    /// The form of a program is private to manylane's own backends: others keep this body.
    #[doc(hidden)]
    fn run_program<T: Scalar>(&self, op: Checked<RunProgram<'_, T, Self>>) -> Result<()>
    where
        Self: Context,
    {
        interpret::run(op.into_inner())
    }
}

/// Where each worker's slice of an array lies. Every slice is within the array.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Slices {
    /// The start of the first slice.
    pub offset: usize,
    /// How many consecutive lanes share slices: at least 1.
    pub repeat: usize,
    /// The distance from one lane's slices to the next's.
    pub lane_stride: usize,
    /// The distance from one item's slice to the next's.
    pub item_stride: usize,
    /// The elements in a slice.
    pub len: usize,
}

impl Slices {
    /// Empty slices whose starts count the lanes and items with these weights.
    pub fn counting(lane_stride: usize, item_stride: usize) -> Self {
        Self { offset: 0, repeat: 1, lane_stride, item_stride, len: 0 }
    }

    /// Empty slices moved to the start of the array, which may have no other place for them.
    pub(super) fn within_any_array(self) -> Self {
        if self.len == 0 { Self::counting(0, 0) } else { self }
    }

    /// The start of one worker's slice.
    #[inline]
    pub fn start(&self, lane: usize, item: usize) -> usize {
        let own = if self.repeat == 1 { lane } else { lane / self.repeat };
        self.offset + own * self.lane_stride + item * self.item_stride
    }
}

/// An array that a program reads.
#[allow(missing_docs, reason = "one variant for each kind of cell")]
pub enum Source<'a, T: Scalar, C: Context> {
    Real(&'a Buffer<T, C>),
    I32(&'a Buffer<i32, C>),
    U32(&'a Buffer<u32, C>),
    I64(&'a Buffer<i64, C>),
}

/// An array that a program reads and writes.
#[allow(missing_docs, reason = "one variant for each kind of cell")]
pub enum Sink<'a, T: Scalar, C: Context> {
    Real(&'a mut Buffer<T, C>),
    I32(&'a mut Buffer<i32, C>),
    U32(&'a mut Buffer<u32, C>),
    I64(&'a mut Buffer<i64, C>),
}

/// What one of a program's arrays stands for. Its cells and storage are those declared.
pub enum Binding<'a, T: Scalar, C: Context> {
    /// Slices that workers may share.
    Input(Source<'a, T, C>, Slices),
    /// Slices that overlap nothing else.
    Output(Sink<'a, T, C>, Slices),
}

impl<T: Scalar, C: Context> Binding<'_, T, C> {
    /// Where each worker's slice lies.
    pub fn slices(&self) -> Slices {
        match *self {
            Self::Input(_, slices) | Self::Output(_, slices) => slices,
        }
    }
}

/// One launch of a program, with at least one worker.
#[non_exhaustive]
pub struct RunProgram<'a, T: Scalar, C: Context> {
    /// What each worker does.
    pub program: &'a Program,
    /// The number of workers. Worker `w` is item `w % items` of lane `w / items`.
    pub workers: usize,
    /// The workers in each lane.
    pub items: usize,
    /// A value of the declared type for each of the program's uniforms.
    pub uniforms: Vec<Number<T>>,
    /// For each of the program's arrays, its binding, or `None` for scratch.
    pub arrays: Vec<Option<Binding<'a, T, C>>>,
    /// To be told from time to time how many workers have finished.
    pub progress: Option<&'a mut OnProgress<'a>>,
}

impl<T: Scalar, C: Context> RunProgram<'_, T, C> {
    /// The elements in a worker's slice of an array.
    pub fn slice_len(&self, array: usize) -> usize {
        match (&self.arrays[array], self.program.code().arrays[array].storage) {
            (Some(binding), _) => binding.slices().len,
            (None, Storage::Scratch(len)) => len,
            (None, _) => 0,
        }
    }

    /// The values of some setup nodes, which are in order and include their own operands.
    pub fn setup_values(&self, nodes: &[NodeId]) -> Vec<Number<T>> {
        let code = self.program.code();
        let mut values: Vec<Number<T>> = Vec::with_capacity(nodes.len());
        for &id in nodes {
            let earlier = |operand| values[nodes.partition_point(|&other| other < operand)];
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
