//! Running a task without the interpreter's lock, while Python can still be interrupted.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use manylane::{Progress, Result, ScalarKind, Work};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::backend::{Backend, Place};
use crate::error::guarded;
use crate::input::Borrower;
use crate::output::{Array, Real, Results};

/// A task that cannot take longer than this runs on the caller's thread, which saves starting another.
const BRIEF_SECONDS: f64 = 0.5;
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);
/// That of a process's main thread.
const STACK_BYTES: usize = 8 << 20;

/// A low estimate of a backend's speed.
struct Speed {
    operations_per_second: f64,
    /// Fewer lanes than this take as long.
    lanes_at_once: usize,
}

const CPU: Speed = Speed { operations_per_second: 8e9, lanes_at_once: 8 };
const GPU: Speed = Speed { operations_per_second: 2e13, lanes_at_once: 100_000 };

pub type Arrays = HashMap<&'static str, Array>;

/// How large a task is.
pub struct Size {
    pub kind: ScalarKind,
    /// What it typically takes.
    pub work: Work,
    /// The operations of a lane that runs to its limit of steps.
    pub most_operations: f64,
    /// Is the same for tasks that need the same GPU kernels.
    pub identity: u64,
}

pub fn identity(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// A solver's call, which owns all that it reads.
pub trait Task: Send + Sync + 'static {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<&Watch>, results: &mut Results) -> Result<()>;
}

/// What a task shares with the thread that waits for it.
#[derive(Default)]
pub struct Watch {
    finished_lanes: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Watch {
    pub fn report(&self, progress: Progress) -> ControlFlow<()> {
        self.finished_lanes.store(progress.done, Relaxed);
        if self.is_cancelled.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// What every call is given.
#[derive(FromPyObject)]
pub struct Call {
    backend: Py<Backend>,
    lane_shape: Vec<usize>,
    /// Is called with the lanes finished and the lanes in all.
    progress: Option<Py<PyAny>>,
}

impl Call {
    pub fn lanes(&self) -> usize {
        self.lane_shape.iter().product()
    }

    pub fn run(self, py: Python<'_>, size: Size, task: impl Task) -> PyResult<Arrays> {
        let (lanes, backend, task) = (self.lanes(), self.backend.get(), Arc::new(task));
        let place = py.detach(|| guarded(|| backend.place(size.work)))?;
        let (speed, must_compile) = match place {
            Place::Cpu(_) => (CPU, false),
            Place::Gpu { .. } => (GPU, !backend.has_compiled(identity((size.identity, size.kind)))),
        };
        let most_seconds = size.most_operations * lanes.max(speed.lanes_at_once) as f64 / speed.operations_per_second;
        // This thread keeps a share of the task, so that Python's arrays are let go with the lock held.
        let job = Job { task: Arc::clone(&task), place, kind: size.kind, lane_shape: self.lane_shape };
        let report = |finished: u64| self.progress.iter().try_for_each(|f| f.call1(py, (finished, lanes)).map(drop));
        let arrays = match most_seconds <= BRIEF_SECONDS && !must_compile {
            true => py.detach(|| job.run(None)),
            false => job.run_aside(py, report),
        }?;
        report(lanes as u64).map(|()| arrays)
    }
}

struct Job<K> {
    task: Arc<K>,
    place: Place,
    kind: ScalarKind,
    lane_shape: Vec<usize>,
}

impl<K: Task> Job<K> {
    fn run(self, watch: Option<&Watch>) -> PyResult<Arrays> {
        let Self { task, place, kind, lane_shape } = self;
        guarded(move || {
            let resident = if let Place::Gpu { cuda, is_resident: true } = &place { Some(cuda.clone()) } else { None };
            let mut results = Results::new(lane_shape, resident);
            match (&place, kind) {
                (Place::Cpu(cpu), ScalarKind::F32) => task.run::<f32, _>(cpu, watch, &mut results),
                (Place::Cpu(cpu), _) => task.run::<f64, _>(cpu, watch, &mut results),
                (Place::Gpu { cuda, .. }, ScalarKind::F32) => task.run::<f32, _>(cuda, watch, &mut results),
                (Place::Gpu { cuda, .. }, _) => task.run::<f64, _>(cuda, watch, &mut results),
            }?;
            Ok(results.arrays)
        })
    }

    /// Runs on another thread. An interrupt is raised at once, and the job then ends by itself at its next report.
    fn run_aside(self, py: Python<'_>, report: impl Fn(u64) -> PyResult<()>) -> PyResult<Arrays> {
        let (watch, (sender, receiver)) = (Arc::new(Watch::default()), mpsc::channel());
        let (shared, receiver) = (Arc::clone(&watch), Mutex::new(receiver));
        let thread = std::thread::Builder::new().name("manylane".into()).stack_size(STACK_BYTES);
        // Sending fails only if the caller has been interrupted.
        thread.spawn(move || drop(sender.send(self.run(Some(&shared)))))?;
        loop {
            match py.detach(|| receiver.lock().expect("only this thread locks it").recv_timeout(SIGNAL_INTERVAL)) {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(ended) => return Err(PyRuntimeError::new_err(format!("a fault inside manylane: {ended}"))),
            }
            let answered = py.check_signals().and_then(|()| report(watch.finished_lanes.load(Relaxed)));
            answered.inspect_err(|_| watch.is_cancelled.store(true, Relaxed))?;
        }
    }
}
