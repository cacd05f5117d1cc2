//! Lane programs, evaluated on tiles of workers with SIMD instructions.
//!
//! A program is compiled once to instructions that each handle a whole tile, which spreads the cost
//! of interpreting them. Control flow is a mask, and a block that no slot enters is skipped. On x86-64,
//! the instructions of all but short programs are then turned into [machine code](native).

mod access;
mod allocate;
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "only the assembler reads some of it"))]
mod bytecode;
mod divergence;
mod engine;
mod execute;
mod floats;
mod fuse;
mod lower;
mod math;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_native.rs")]
mod native;
mod schedule;
mod special;
mod tile;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use la_core::backend::{Binding, Checked, ProgramKernels, RunProgram, SinkBuffer, SourceBuffer};
use la_core::{Error, OnProgress, Progress, Result, Scalar};

use self::access::Extent;
use self::bytecode::{CHUNK, Cell};
pub use self::engine::Engine;
use self::engine::Forms;
use self::schedule::{BoundArray, Job};
use self::tile::Real;
use crate::Cpu;
use crate::memory::HostBuffer;
use crate::per_scalar::per_scalar;

/// How many rounds a loop is guessed to take, when deciding whether threads are worth waking.
const TYPICAL_ROUNDS: usize = 64;
/// Tiles that a thread claims at a time from a program without loops.
const TILES_PER_SHARE: usize = 16;
/// The tiles of machine code are narrow, so a thread claims a part of its workers, up to a limit.
const SHARES_PER_THREAD: usize = 16;
const LARGEST_SHARE: usize = 256;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(20);

impl ProgramKernels for Cpu {
    fn run_program<T: Scalar>(&self, op: Checked<RunProgram<'_, T, Self>>) -> Result<()> {
        per_scalar!(run as fn(&Cpu, Checked<RunProgram<'_, T, Cpu>>) -> Result<()>)?(self, op)
    }
}

/// Where a binding's buffer starts.
fn address<T: Scalar>(binding: &mut Binding<'_, T, Cpu>) -> Result<usize> {
    Ok(match binding {
        Binding::Input(SourceBuffer::Real(buffer), _) => buffer.slice().as_ptr().expose_provenance(),
        Binding::Input(SourceBuffer::I32(buffer), _) => buffer.slice().as_ptr().expose_provenance(),
        Binding::Input(SourceBuffer::U32(buffer), _) => buffer.slice().as_ptr().expose_provenance(),
        Binding::Input(SourceBuffer::I64(buffer), _) => buffer.slice().as_ptr().expose_provenance(),
        Binding::Input(SourceBuffer::Mask(buffer), _) => buffer.slice().as_ptr().expose_provenance(),
        Binding::Output(SinkBuffer::Real(buffer), _) => buffer.slice_mut().as_mut_ptr().expose_provenance(),
        Binding::Output(SinkBuffer::I32(buffer), _) => buffer.slice_mut().as_mut_ptr().expose_provenance(),
        Binding::Output(SinkBuffer::U32(buffer), _) => buffer.slice_mut().as_mut_ptr().expose_provenance(),
        Binding::Output(SinkBuffer::I64(buffer), _) => buffer.slice_mut().as_mut_ptr().expose_provenance(),
        Binding::Output(SinkBuffer::Mask(buffer), _) => buffer.slice_mut().as_mut_ptr().expose_provenance(),
        _ => return Err(Error::device("lane program", "a binding is not of the kind that its array declares")),
    })
}

fn run<T: Real>(cpu: &Cpu, op: Checked<RunProgram<'_, T, Cpu>>) -> Result<()> {
    let forms = op.program.prepared(Forms::new);
    let Some(forms) = forms.as_ref() else { return op.portable() };
    let native = forms.native(cpu, T::KIND, op.workers)?;
    let code = native.as_ref().map_or_else(|| forms.interpreted(), |native| &native.code);
    let mut op = op.into_inner();
    let workers = op.workers;
    let extent = |(array, &cell): (usize, &Cell)| {
        let (len, is_scratch) = (op.slice_len(array), op.arrays[array].is_none());
        let direct_len = if cell == Cell::Real && !is_scratch { len as u64 } else { 0 };
        Extent { cell, len, is_scratch, direct_len }
    };
    let bind =
        |binding: &mut Binding<'_, T, Cpu>| Ok(BoundArray { address: address(binding)?, slices: binding.slices() });
    let loops = code.has_loops;
    let work = workers.saturating_mul(code.instructions.len() * if loops { TYPICAL_ROUNDS } else { 1 });
    let share = match native {
        Some(_) => (workers / (SHARES_PER_THREAD * cpu.threads())).clamp(1, LARGEST_SHARE).next_multiple_of(code.width),
        None => {
            let largest = code.width * if loops { 1 } else { TILES_PER_SHARE };
            workers.div_ceil(cpu.threads()).next_multiple_of(CHUNK).min(largest)
        }
    };
    let job = Job {
        arch: cpu.arch(),
        code,
        native: native.as_deref(),
        shared: op.setup_values(&code.setup),
        extents: code.cells.iter().enumerate().map(extent).collect(),
        bound: op.arrays.iter_mut().map(|array| array.as_mut().map(bind).transpose()).collect::<Result<_>>()?,
        workers,
        items: op.items,
        share,
        finished: AtomicUsize::new(0),
        cancelled: AtomicBool::new(false),
    };
    let run_all = || {
        // SAFETY: la-core checked the slices, and `op` borrows their arrays until this returns.
        // Each share of workers is handed out once.
        cpu.drain(work, (0..workers).step_by(job.share), &|shares| unsafe { job.work(shares) });
    };
    match op.progress {
        Some(callback) => watch(&job, &run_all, callback),
        None => {
            run_all();
            Ok(())
        }
    }
}

/// Runs the job from another thread, since the callback must stay on this one.
fn watch<T>(job: &Job<'_, T>, run_all: &(dyn Fn() + Sync), callback: &mut OnProgress<'_>) -> Result<()> {
    /// Stops the job however the watch ends, a panic in the callback included.
    struct Cancel<'a>(&'a AtomicBool);
    impl Drop for Cancel<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    std::thread::scope(|scope| {
        let (alive, ended) = channel::<()>();
        let runner = std::thread::Builder::new().spawn_scoped(scope, move || {
            let _alive = alive;
            run_all();
        });
        runner.map_err(|error| Error::unavailable("cpu", format!("cannot start a thread: {error}")))?;
        let _cancel = Cancel(&job.cancelled);
        while ended.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            Progress::report(callback, job.finished.load(Relaxed) as u64, job.workers as u64)?;
        }
        Ok(())
    })
}
