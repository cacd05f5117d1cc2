//! Calls a compiled program.

use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use la_core::backend::{Binding, Checked, RunProgram, SinkBuffer, Slices, SourceBuffer, host_zeros};
use la_core::program::ir::{Number, Op};
use la_core::{Error, OnProgress, Progress, Result, Scalar};
use libloading::Library;

use crate::Nalgebra;

const OPERATION: &str = "lane program";

/// A program that has been compiled for one scalar type, and loaded.
pub(super) struct Kernel {
    pub library: Arc<Library>,
    pub host_operations: Vec<Op>,
    pub slots: usize,
}

/// `Value` of `frame.c`.
#[repr(C)]
union Value<T: Copy> {
    real: T,
    integer: i64,
    truth: bool,
}

/// `Array` of `frame.c`.
#[repr(C)]
struct Array {
    /// The start of the first worker's slice.
    data: *mut c_void,
    repeat: usize,
    lane_stride: usize,
    item_stride: usize,
    len: usize,
}

/// `Launch` of `frame.c`.
#[repr(C)]
struct Launch<'a, 'b, T: Copy> {
    workers: usize,
    items: usize,
    setup: *const Value<T>,
    arrays: *const Array,
    host: *mut Host<'a, 'b>,
    apply: extern "C" fn(host: &mut Host<'_, '_>, operation: usize, a: T, b: T) -> T,
    report: extern "C" fn(host: &mut Host<'_, '_>, finished: usize) -> bool,
}

/// What the functions that C calls back need.
struct Host<'a, 'b> {
    operations: &'a [Op],
    progress: Option<&'b mut OnProgress<'b>>,
    workers: usize,
    /// How the last report ended. A panic must not unwind through C, so it waits here.
    outcome: std::result::Result<Result<()>, Box<dyn Any + Send>>,
}

extern "C" fn apply<T: Scalar>(host: &mut Host<'_, '_>, operation: usize, a: T, b: T) -> T {
    match host.operations[operation] {
        // Every adaptive step takes these two, so they skip the dispatch of `Op::apply`. A test compares the bits.
        Op::RoughLog2 => a.log2(),
        Op::RoughExp2 => a.exp2(),
        op => match op.apply([Number::Real(a), Number::Real(b), Number::Real(a)]) {
            Number::Real(result) => result,
            _ => T::nan(),
        },
    }
}

/// Says whether to go on.
extern "C" fn report(host: &mut Host<'_, '_>, finished: usize) -> bool {
    if let Some(callback) = &mut host.progress {
        let (done, total) = (finished as u64, host.workers as u64);
        host.outcome = catch_unwind(AssertUnwindSafe(|| Progress::report(callback, done, total)));
    }
    matches!(host.outcome, Ok(Ok(())))
}

/// The generator refuses a program with an unknown type or cell, so no launch of a kernel meets this.
fn undeclared() -> Error {
    Error::device(OPERATION, "a value or a binding is not of the kind that the program declares")
}

fn value<T: Scalar>(number: Number<T>) -> Result<Value<T>> {
    match number {
        Number::Real(real) => Ok(Value { real }),
        Number::Int(integer) => Ok(Value { integer }),
        Number::Bool(truth) => Ok(Value { truth }),
        _ => Err(undeclared()),
    }
}

fn bound<T: Scalar>(binding: &mut Binding<'_, T, Nalgebra>) -> Result<Array> {
    let Slices { offset, repeat, lane_stride, item_stride, len, .. } = binding.slices();
    let data = match binding {
        Binding::Input(SourceBuffer::Real(buffer), _) => buffer.storage()[offset..].as_ptr().cast_mut().cast(),
        Binding::Input(SourceBuffer::I32(buffer), _) => buffer.storage()[offset..].as_ptr().cast_mut().cast(),
        Binding::Input(SourceBuffer::U32(buffer), _) => buffer.storage()[offset..].as_ptr().cast_mut().cast(),
        Binding::Input(SourceBuffer::I64(buffer), _) => buffer.storage()[offset..].as_ptr().cast_mut().cast(),
        Binding::Input(SourceBuffer::Mask(buffer), _) => buffer.storage()[offset..].as_ptr().cast_mut().cast(),
        Binding::Output(SinkBuffer::Real(buffer), _) => buffer.storage_mut()[offset..].as_mut_ptr().cast(),
        Binding::Output(SinkBuffer::I32(buffer), _) => buffer.storage_mut()[offset..].as_mut_ptr().cast(),
        Binding::Output(SinkBuffer::U32(buffer), _) => buffer.storage_mut()[offset..].as_mut_ptr().cast(),
        Binding::Output(SinkBuffer::I64(buffer), _) => buffer.storage_mut()[offset..].as_mut_ptr().cast(),
        Binding::Output(SinkBuffer::Mask(buffer), _) => buffer.storage_mut()[offset..].as_mut_ptr().cast(),
        _ => return Err(undeclared()),
    };
    Ok(Array { data, repeat, lane_stride, item_stride, len })
}

impl Kernel {
    /// Runs every worker.
    ///
    /// # Safety
    /// This kernel was generated from `call.program`, for the scalar type `T`.
    pub unsafe fn run<T: Scalar>(&self, call: Checked<RunProgram<'_, T, Nalgebra>>) -> Result<()> {
        let mut call = call.into_inner();
        let setup = call.setup_values(&call.program.code().setup).into_iter().map(value).collect::<Result<Vec<_>>>()?;
        // Scratch has a slice for each slot. No cell is wider than a `u64`.
        let mut scratch: Vec<Vec<u64>> = Vec::new();
        let mut arrays = Vec::new();
        for array in 0..call.arrays.len() {
            let len = call.slice_len(array);
            arrays.push(match &mut call.arrays[array] {
                Some(binding) => bound(binding)?,
                None => {
                    let data = scratch.push_mut(host_zeros(self.slots * len)?).as_mut_ptr().cast();
                    Array { data, repeat: 1, lane_stride: 0, item_stride: 0, len }
                }
            });
        }
        let mut host = Host {
            operations: &self.host_operations,
            progress: call.progress,
            workers: call.workers,
            outcome: Ok(Ok(())),
        };
        let launch = Launch {
            workers: call.workers,
            items: call.items,
            setup: setup.as_ptr(),
            arrays: arrays.as_ptr(),
            host: &raw mut host,
            apply: apply::<T>,
            report,
        };
        // SAFETY: `frame.c` gives the function this type, with `T` as its `real`, and by the caller's promise it
        // expects these setup values and arrays. la-core checked that each slice is within its buffer, and the
        // generated code checks each index and stores to no input. All that `launch` points to outlives the call.
        unsafe {
            let entry = self.library.get::<unsafe extern "C" fn(&Launch<'_, '_, T>)>(c"lane_program");
            entry.map_err(|error| Error::device(OPERATION, error.to_string()))?(&launch);
        }
        host.outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}
