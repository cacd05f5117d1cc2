//! Lane programs. Most are compiled, to run a worker in each thread. One that would take long to compile is
//! interpreted, with a warp to each worker, until it has run for long enough. Both give the same bits.

mod index;
mod size;
mod source;
#[cfg(test)]
mod tests;
mod thread;
mod warp;

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use la_core::backend::{Binding, Checked, ProgramKernels, RunProgram, SinkBuffer, SourceBuffer, check};
use la_core::program::ir::{Code, Number};
use la_core::{Progress, Result, Scalar, ScalarKind};
#[cfg(test)]
pub(crate) use tests::variants;

use self::thread::{Generated, Target};
use self::warp::Interpreter;
use crate::Cuda;
use crate::runtime::{Argument, Lanes, lock};

/// A program that should take up to this many seconds to compile is compiled for its first launch. The interpreter
/// takes about half of that to start.
const SECONDS_FOR_A_FIRST_LAUNCH: f64 = 0.75;
/// One that is launched again will probably be launched often, and is worth this many.
const SECONDS_FOR_A_SECOND_LAUNCH: f64 = 5.0;
/// One without a main loop is a step of something longer, so its first launch is never its last.
const SECONDS_WITHOUT_A_LOOP: f64 = 2.0;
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
    precision: ScalarKind,
    workers: usize,
    items: usize,
    /// The uniforms, then the bound arrays.
    arguments: &'a [&'a dyn Argument],
    /// Is told how many workers have finished, and can cancel.
    report: &'a mut dyn FnMut(usize) -> Result<()>,
}

/// When a program is compiled, unless interpreting it has already cost as much.
#[derive(Clone, Copy, PartialEq)]
enum Compiling {
    AtOnce,
    ForASecondLaunch,
    OnceItPays,
}

impl Compiling {
    fn new(code: &Code, seconds: f64) -> Self {
        match code.iteration {
            None if seconds <= SECONDS_WITHOUT_A_LOOP => Self::AtOnce,
            Some(_) if seconds <= SECONDS_FOR_A_FIRST_LAUNCH => Self::AtOnce,
            Some(_) if seconds <= SECONDS_FOR_A_SECOND_LAUNCH => Self::ForASecondLaunch,
            _ => Self::OnceItPays,
        }
    }
}

/// What a program keeps for each scalar type.
struct Prepared<T> {
    /// `None` if the program uses anything that the generator does not know.
    generated: Mutex<HashMap<Target, Option<Arc<Generated>>>>,
    interpreter: OnceLock<Option<Interpreter>>,
    compiling: Compiling,
    interpreted_microseconds: AtomicU64,
    compile_seconds: f64,
    scalar: PhantomData<T>,
}

impl<T: Scalar> Prepared<T> {
    fn new(code: &Code) -> Self {
        let compile_seconds = size::compile_seconds(code);
        Self {
            generated: Mutex::default(),
            interpreter: OnceLock::new(),
            compiling: Compiling::new(code, compile_seconds),
            interpreted_microseconds: AtomicU64::new(0),
            compile_seconds,
            scalar: PhantomData,
        }
    }

    fn generated(&self, code: &Code, target: Target) -> Option<Arc<Generated>> {
        lock(&self.generated).entry(target).or_insert_with(|| thread::generate(code, target).map(Arc::new)).clone()
    }

    /// The interpreter, if it is the better way to start a launch of this many workers.
    fn interpreter(&self, code: &Code, cuda: &Cuda, target: Target, workers: usize) -> Option<&Interpreter> {
        let generated = || self.generated(code, target);
        let is_compiled = || generated().is_some_and(|generated| cuda.has_compiled(&generated.source));
        let is_better = match self.compiling {
            Compiling::AtOnce => false,
            Compiling::ForASecondLaunch => cuda.is_first_sight_of(&generated()?.source) && !is_compiled(),
            Compiling::OnceItPays => workers < LEAST_WORKERS_FOR_THREADS || !is_compiled(),
        };
        is_better.then(|| self.interpreter.get_or_init(|| Interpreter::new(code, T::KIND)))?.as_ref()
    }

    /// Interprets the job's first workers, for as long as that is the better way, and says how many.
    ///
    /// Compiling once interpreting would cost as much takes at most twice as long as the better choice.
    fn interpret(&self, interpreter: &Interpreter, job: &mut Job<'_>) -> Result<usize> {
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
        let repeats_lanes = op.arrays.iter().flatten().any(|binding| binding.slices().repeat != 1);
        let target = Target { scalar: T::KIND, shared_bytes: thread::most_shared_bytes(self), repeats_lanes };
        let generated = || prepared.generated(code, target);
        let interpreter = prepared.interpreter(code, self, target, op.workers);
        let is_known = interpreter.is_some() || generated().is_some();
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
        let mut job = Job { cuda: self, precision: T::KIND, workers, items, arguments: &arguments, report };
        match interpreter.map_or(Ok(0), |interpreter| prepared.interpret(interpreter, &mut job))? {
            done if done == workers => Ok(()),
            done => thread::run(&mut job, &generated().expect("the generator knows what the interpreter does"), done),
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
