//! The arrays of a program: inputs, outputs and scratch.

use std::fmt::Debug;
use std::marker::PhantomData;

use super::symbol::Recorded;
use super::{Int, Symbol};
use crate::backend::{SinkBuffer, SourceBuffer};
use crate::program::ir::{ArrayId, ArrayInfo, Cell, Node, Storage};
use crate::program::trace::{self, MAX_NODES, Port, Recorder, Stamp};
use crate::program::{Condition, Expr};
use crate::{Buffer, Context, Element, Scalar};

/// What an [`Input`] or an [`Output`] holds.
///
/// | Type | Is bound to | Is read as |
/// | --- | --- | --- |
/// | [`Expr`] | a vector or a buffer of the launch's scalar type | [`Expr`] |
/// | `i32`, `u32`, `i64` | a buffer of that type. A store keeps the low bits | [`Int`] |
/// | `bool` | a mask: a buffer of `u8`. Anything but 0 is true, and a store writes 0 or 1 | [`Condition`] |
pub trait Stored: sealed::Bound + Copy + Debug {
    /// What a program reads and writes.
    type Symbol: Symbol;
    /// What a buffer holds, in a launch whose scalar type is `T`.
    type Element<T: Scalar>: Element;
}

pub(super) mod sealed {
    use super::{Buffer, Cell, Context, Scalar, SinkBuffer, SourceBuffer, Stored};

    pub trait Bound {
        const CELL: Cell;

        fn source<T: Scalar, C: Context>(buffer: &Buffer<<Self as Stored>::Element<T>, C>) -> SourceBuffer<'_, T, C>
        where
            Self: Stored;

        fn sink<T: Scalar, C: Context>(buffer: &mut Buffer<<Self as Stored>::Element<T>, C>) -> SinkBuffer<'_, T, C>
        where
            Self: Stored;
    }
}

macro_rules! stored {
    ($($stored:ty: $symbol:ty, $element:ty, $cell:ident;)*) => {$(
        impl Stored for $stored {
            type Symbol = $symbol;
            type Element<T: Scalar> = $element;
        }

        impl sealed::Bound for $stored {
            const CELL: Cell = Cell::$cell;

            fn source<T: Scalar, C: Context>(buffer: &Buffer<$element, C>) -> SourceBuffer<'_, T, C> {
                SourceBuffer::$cell(buffer)
            }

            fn sink<T: Scalar, C: Context>(buffer: &mut Buffer<$element, C>) -> SinkBuffer<'_, T, C> {
                SinkBuffer::$cell(buffer)
            }
        }
    )*};
}
stored! {
    Expr: Expr, T, Real;
    i32: Int, i32, I32;
    u32: Int, u32, U32;
    i64: Int, i64, I64;
    bool: Condition, u8, Mask;
}

/// An array that a program reads. A worker sees only its own slice, which is usually its lane.
#[derive(Clone, Copy, Debug)]
pub struct Input<E: Stored = Expr> {
    pub(super) port: Port,
    stored: PhantomData<E>,
}

/// An array that a program reads and writes. No two workers' slices overlap.
#[derive(Clone, Copy, Debug)]
pub struct Output<E: Stored = Expr> {
    pub(super) port: Port,
    stored: PhantomData<E>,
}

/// A worker's own array, which is zero at its start. Unlike variables, it can be indexed at run time.
#[derive(Clone, Copy, Debug)]
pub struct Scratch<E: Stored = Expr> {
    stamp: Stamp,
    array: ArrayId,
    stored: PhantomData<E>,
}

fn bound_array(recorder: &mut Recorder, port: Port, cell: Cell, storage: Storage) -> Option<ArrayId> {
    recorder.position_of(port, |code| {
        code.arrays.push(ArrayInfo { name: port.name, cell, storage, least_len: 0 });
        code.arrays.len() - 1
    })
}

impl<E: Stored> Input<E> {
    pub(super) fn new(port: Port) -> Self {
        Self { port, stored: PhantomData }
    }

    fn array(self, recorder: &mut Recorder) -> Option<ArrayId> {
        bound_array(recorder, self.port, E::CELL, Storage::Input)
    }
}

impl<E: Stored> Output<E> {
    pub(super) fn new(port: Port) -> Self {
        Self { port, stored: PhantomData }
    }

    fn array(self, recorder: &mut Recorder) -> Option<ArrayId> {
        bound_array(recorder, self.port, E::CELL, Storage::Output)
    }
}

impl<E: Stored> Scratch<E> {
    pub(super) fn new(stamp: Stamp, len: usize) -> Self {
        let array = trace::within(stamp, |recorder| recorder.declare_scratch(E::CELL, len));
        Self { stamp: array.map_or(Stamp::NONE, |_| stamp), array: array.unwrap_or(0), stored: PhantomData }
    }

    fn array(self, recorder: &mut Recorder) -> Option<ArrayId> {
        recorder.owns(self.stamp).then_some(self.array)
    }
}

macro_rules! readable {
    ($($array:ident),*) => {$(
        impl<E: Stored> $array<E> {
            /// How many elements the worker's slice has.
            pub fn length(self) -> Int {
                Int(trace::try_value(|recorder| {
                    let array = self.array(recorder)?;
                    Some(match recorder.code.arrays[array].storage {
                        Storage::Scratch(len) => recorder.intern(Node::Int(len as i64)),
                        _ => recorder.intern(Node::Length(array)),
                    })
                }))
            }

            /// Loads an element. Out of range it is NaN, 0 or false, and the worker's
            /// [status](super::Builder::checked_status) says so.
            pub fn get(self, index: impl Into<Int>) -> E::Symbol {
                let index = index.into().0;
                E::Symbol::wrap(trace::try_value(|recorder| {
                    let (array, index) = (self.array(recorder)?, recorder.id(index));
                    Some(recorder.load(array, index))
                }))
            }

            /// Loads the first `count` elements.
            pub fn first(self, count: usize) -> Vec<E::Symbol> {
                // Any more would fail the recording, which has no room for them.
                (0..count.min(MAX_NODES)).map(|index| self.get(index)).collect()
            }
        }
    )*};
}
readable!(Input, Output, Scratch);

macro_rules! writable {
    ($($array:ident),*) => {$(
        impl<E: Stored> $array<E> {
            /// Stores an element. Out of range nothing is written, and the worker's
            /// [status](super::Builder::checked_status) says so.
            pub fn set(self, index: impl Into<Int>, value: impl Into<E::Symbol>) {
                let (index, value) = (index.into().0, value.into().value());
                trace::with(|recorder| {
                    if let Some(array) = self.array(recorder) {
                        let (index, value) = (recorder.id(index), recorder.id(value));
                        recorder.store(array, index, value);
                    }
                });
            }

            /// Stores consecutive elements from `start`.
            pub fn set_from(self, start: impl Into<Int>, values: &[E::Symbol]) {
                let start = start.into();
                values.iter().enumerate().for_each(|(k, &value)| self.set(start + k, value));
            }
        }
    )*};
}
writable!(Output, Scratch);
