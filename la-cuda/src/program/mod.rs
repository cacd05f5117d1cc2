//! Lane programs. Most are compiled, to run a worker in each thread. One that would take long to compile is
//! interpreted, with a warp to each worker, until it has run for long enough. Both give the same bits.

mod size;
mod source;
#[cfg(test)]
mod tests;
mod thread;
mod warp;

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use la_core::backend::{Binding, Checked, ProgramKernels, RunProgram, SinkBuffer, SourceBuffer, check};
use la_core::program::ir::{Code, Number};
use la_core::{Progress, Result, Scalar};
#[cfg(test)]
pub(crate) use tests::variants;

use self::thread::Generated;
use self::warp::Interpreter;
use crate::Cuda;
use crate::runtime::{Argument, Lanes};

/// A program that should take up to this many seconds to compile is compiled at once. One without a main loop
/// does less work in a launch, and so is worth less waiting.
const SECONDS_WORTH_WAITING: f64 = 5.0;
const SECONDS_WORTH_WAITING_WITHOUT_A_LOOP: f64 = 2.0;
/// Fewer workers than this, with a thread each, would leave most of the device idle.
const LEAST_WORKERS_FOR_THREADS: usize = 8192;
/// Keep a kernel's parameters within the 32 KiB that CUDA 12.1 allows.
const MAX_BINDINGS: usize = 512;
const MAX_UNIFORMS: usize = 512;

/// `Bound` in `prelude.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Bound {
    lanes: Lanes,
    item_stride: u64,
    len: u64,
}

impl Bound {
    /// `None` for a kind of binding that the generator does not know.
    fn new<T: Scalar>(binding: &Binding<'_, T, Cuda>) -> Option<Self> {
        let slices = binding.slices();
        let address = match binding {
            Binding::Input(SourceBuffer::Real(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::I32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::U32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::I64(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Input(SourceBuffer::Mask(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::Real(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::I32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::U32(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::I64(buffer), _) => buffer.storage().address(slices.offset),
            Binding::Output(SinkBuffer::Mask(buffer), _) => buffer.storage().address(slices.offset),
            _ => return None,
        };
        let lanes = Lanes::new(address, slices.lane_stride).repeated(slices.repeat);
        Some(Self { lanes, item_stride: slices.item_stride as u64, len: slices.len as u64 })
    }
}

/// One launch, for either way of running it.
struct Job<'a> {
    cuda: &'a Cuda,
    workers: usize,
    items: usize,
    has_main_loop: bool,
    /// The uniforms, then the bound arrays.
    arguments: &'a [&'a dyn Argument],
    /// Is told how many workers have finished, and can cancel.
    report: &'a mut dyn FnMut(usize) -> Result<()>,
}

/// What a program keeps for each scalar type.
struct Prepared<T> {
    /// Holds `None` if the program uses anything that the generator does not know.
    generated: OnceLock<Option<Generated>>,
    interpreter: Option<Interpreter>,
    interpreted_microseconds: AtomicU64,
    compile_seconds: f64,
    scalar: PhantomData<T>,
}

impl<T: Scalar> Prepared<T> {
    fn new(code: &Code) -> Self {
        let compile_seconds = size::compile_seconds(code);
        let worth_waiting =
            if code.iteration.is_some() { SECONDS_WORTH_WAITING } else { SECONDS_WORTH_WAITING_WITHOUT_A_LOOP };
        Self {
            generated: OnceLock::new(),
            interpreter: (compile_seconds > worth_waiting).then(|| Interpreter::new(code, T::KIND)).flatten(),
            interpreted_microseconds: AtomicU64::new(0),
            compile_seconds,
            scalar: PhantomData,
        }
    }

    fn generated(&self, code: &Code) -> Option<&Generated> {
        self.generated.get_or_init(|| thread::generate(code, T::KIND)).as_ref()
    }

    /// Interprets the job's first workers, for as long as that is the better way, and says how many.
    ///
    /// Compiling once interpreting would cost as much takes at most twice as long as the better choice.
    fn interpret(&self, code: &Code, job: &mut Job<'_>) -> Result<usize> {
        let Some(interpreter) = &self.interpreter else { return Ok(0) };
        let is_compiled = || self.generated(code).is_some_and(|generated| job.cuda.has_compiled(&generated.source));
        if job.workers >= LEAST_WORKERS_FOR_THREADS && is_compiled() {
            return Ok(0);
        }
        let (mut done, started) = (0, Instant::now());
        let seconds_before = self.interpreted_microseconds.load(Ordering::Relaxed) as f64 * 1e-6;
        while done < job.workers {
            // The first workers alone give no forecast, since they also wait for the interpreter to compile.
            let share_done = if done > LEAST_WORKERS_FOR_THREADS { done as f64 / job.workers as f64 } else { 1.0 };
            let seconds = seconds_before + started.elapsed().as_secs_f64() / share_done;
            if seconds > self.compile_seconds && job.workers - done >= LEAST_WORKERS_FOR_THREADS {
                break;
            }
            let end = job.workers.min(2 * done + LEAST_WORKERS_FOR_THREADS);
            interpreter.run(job, done..end)?;
            done = end;
        }
        self.interpreted_microseconds.fetch_add(started.elapsed().as_micros() as u64, Ordering::Relaxed);
        Ok(done)
    }
}

impl ProgramKernels for Cuda {
    fn run_program<T: Scalar>(&self, op: Checked<RunProgram<'_, T, Self>>) -> Result<()> {
        let (code, prepared) = (op.program.code(), op.program.prepared(Prepared::<T>::new));
        let generated = || prepared.generated(code);
        let is_known = prepared.interpreter.is_some() || generated().is_some();
        let bound: Option<Vec<_>> = op.arrays.iter().flatten().map(Bound::new).collect();
        let values = op.uniforms.clone();
        let uniforms: Option<Vec<_>> = values.iter().map(as_argument).collect();
        let (true, Some(bound), Some(mut arguments)) = (is_known, bound, uniforms) else {
            return op.portable();
        };
        let RunProgram { workers, items, mut progress, .. } = op.into_inner();
        check::limit("lane program", "the number of arrays", MAX_BINDINGS, bound.len())?;
        check::limit("lane program", "the number of uniforms", MAX_UNIFORMS, arguments.len())?;
        arguments.extend(bound.iter().map(|array| array as &dyn Argument));
        let report = &mut |done: usize| {
            progress.as_mut().map_or(Ok(()), |callback| Progress::report(callback, done as u64, workers as u64))
        };
        let has_main_loop = code.iteration.is_some();
        let mut job = Job { cuda: self, workers, items, has_main_loop, arguments: &arguments, report };
        match prepared.interpret(code, &mut job)? {
            done if done == workers => Ok(()),
            done => thread::run(&mut job, generated().expect("the generator knows what the interpreter does"), done),
        }
    }
}

fn as_argument<T: Scalar>(uniform: &Number<T>) -> Option<&dyn Argument> {
    match uniform {
        Number::Real(value) => Some(value),
        Number::Int(value) => Some(value),
        Number::Bool(value) => Some(value),
        _ => None,
    }
}
