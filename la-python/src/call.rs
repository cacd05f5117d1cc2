//! Running a task without the interpreter's lock, while Python can still be interrupted.

use std::cell::Cell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use manylane::{CudaStream, Progress, Result, ScalarKind, Work};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::backend::{Backend, Place};
use crate::error::{guarded, invalid};
use crate::input::Borrower;
use crate::output::{Array, Real, Results};

/// A task that cannot take longer than this runs on the caller's thread, which saves starting another.
const BRIEF_SECONDS: f64 = 0.5;
/// So does one up to this long on arrays that are on a GPU, where it reports between launches and needs no thread for that.
const BRIEF_RESIDENT_SECONDS: f64 = 10.0;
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

impl Size {
    /// That of taking `rows` rows through `atoms` atoms, in the `manner` that decides the kernels.
    pub fn of_routing(rows: usize, width: usize, atoms: usize, manner: impl Hash) -> Self {
        Self {
            kind: ScalarKind::F32,
            work: Work::routing(rows, width, atoms),
            // The products run on wide integer or tensor units.
            most_operations: (width * atoms) as f64 / 4.0,
            identity: identity((width, atoms, manner)),
        }
    }
}

pub fn identity(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// A solver's call, which owns all that it reads.
pub trait Task: Send + Sync + 'static {
    /// Whether it is queued like one of PyTorch's operators, whose arrays are used and freed in the order of one stream.
    const IS_OPERATOR: bool = false;

    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()>;
}

/// Is told a task's progress, and can cancel it.
pub type Watch<'a> = &'a dyn Fn(Progress) -> ControlFlow<()>;

/// What a task shares with the thread that waits for it.
#[derive(Default)]
struct Shared {
    finished_lanes: AtomicU64,
    is_cancelled: AtomicBool,
}

impl Shared {
    fn report(&self, progress: Progress) -> ControlFlow<()> {
        self.finished_lanes.store(progress.done, Relaxed);
        if self.is_cancelled.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// What every call is given.
#[derive(FromPyObject)]
pub struct Call {
    backend: Py<Backend>,
    lane_shape: Vec<usize>,
    /// The stream to come after, and to go before, unless the arrays' library sees to that by DLPack.
    callers_stream: Option<usize>,
    /// Is called with the lanes finished and the lanes in all.
    progress: Option<Py<PyAny>>,
}

impl Call {
    pub fn lanes(&self) -> usize {
        self.lane_shape.iter().product()
    }

    pub fn run(self, py: Python<'_>, size: Size, task: impl Task) -> PyResult<Arrays> {
        let (lanes, backend, task) = (self.lanes(), self.backend.get(), Arc::new(task));
        let place = py.detach(|| guarded(|| backend.place(size.work.in_precision(size.kind))))?;
        let (speed, must_compile) = match place {
            Place::Cpu(_) => (CPU, false),
            Place::Gpu { .. } => (GPU, !backend.has_compiled(identity((size.identity, size.kind)))),
        };
        let most_seconds = size.most_operations * lanes.max(speed.lanes_at_once) as f64 / speed.operations_per_second;
        // This thread keeps a share of the task, so that Python's arrays are let go with the lock held.
        let job = Job {
            task: Arc::clone(&task),
            place,
            kind: size.kind,
            lane_shape: self.lane_shape,
            callers_stream: self.callers_stream,
        };
        let answer = |py: Python<'_>, finished: u64| {
            py.check_signals()?;
            self.progress.iter().try_for_each(|progress| progress.call1(py, (finished, lanes)).map(drop))
        };
        let arrays = match job.place {
            _ if must_compile => job.run_aside(py, answer),
            Place::Gpu { is_resident: true, .. } if most_seconds <= BRIEF_RESIDENT_SECONDS => {
                py.detach(|| job.run_answering(answer))
            }
            _ if most_seconds <= BRIEF_SECONDS => py.detach(|| job.run(None)),
            _ => job.run_aside(py, answer),
        }?;
        answer(py, lanes as u64).map(|()| arrays)
    }
}

struct Job<K> {
    task: Arc<K>,
    place: Place,
    kind: ScalarKind,
    lane_shape: Vec<usize>,
    callers_stream: Option<usize>,
}

impl<K: Task> Job<K> {
    fn run(self, watch: Option<Watch<'_>>) -> PyResult<Arrays> {
        let Self { task, place, kind, lane_shape, callers_stream } = self;
        guarded(move || {
            let resident = if let Place::Gpu { cuda, is_resident: true } = &place { Some(cuda.clone()) } else { None };
            // SAFETY: the package has just asked PyTorch for this stream, and PyTorch never destroys one.
            let ordered = resident.clone().zip(callers_stream.map(|handle| unsafe { CudaStream::from_raw(handle) }));
            ordered.iter().try_for_each(|(cuda, stream)| cuda.wait_for(*stream))?;
            if K::IS_OPERATOR && resident.is_some() && ordered.is_none() {
                return Err(invalid("an operator on a GPU needs the caller's stream"));
            }
            let mut results = if K::IS_OPERATOR { Results::for_one_stream } else { Results::new }(lane_shape, resident);
            let outcome = match (&place, kind) {
                (Place::Cpu(cpu), ScalarKind::F32) => task.run::<f32, _>(cpu, watch, &mut results),
                (Place::Cpu(cpu), _) => task.run::<f64, _>(cpu, watch, &mut results),
                (Place::Gpu { cuda, .. }, ScalarKind::F32) => task.run::<f32, _>(cuda, watch, &mut results),
                (Place::Gpu { cuda, .. }, _) => task.run::<f64, _>(cuda, watch, &mut results),
            };
            ordered.iter().try_for_each(|(cuda, stream)| cuda.signal(*stream))?;
            outcome.map(|()| results.arrays)
        })
    }

    /// Runs on this thread, which must have released the lock, and takes it now and then to `answer` with the lanes finished.
    fn run_answering(self, answer: impl Fn(Python<'_>, u64) -> PyResult<()>) -> PyResult<Arrays> {
        let (last_answer, interruption) = (Cell::new(Instant::now()), Cell::new(None));
        let outcome = self.run(Some(&|progress| {
            if last_answer.get().elapsed() >= SIGNAL_INTERVAL {
                if let Err(error) = Python::attach(|py| answer(py, progress.done)) {
                    interruption.set(Some(error));
                    return ControlFlow::Break(());
                }
                last_answer.set(Instant::now());
            }
            ControlFlow::Continue(())
        }));
        interruption.take().map_or(outcome, Err)
    }

    /// Runs on another thread. An interrupt is raised at once, and the job then ends by itself at its next report.
    fn run_aside(self, py: Python<'_>, answer: impl Fn(Python<'_>, u64) -> PyResult<()>) -> PyResult<Arrays> {
        let (shared, (sender, receiver)) = (Arc::new(Shared::default()), mpsc::channel());
        let (theirs, receiver) = (Arc::clone(&shared), Mutex::new(receiver));
        let thread = std::thread::Builder::new().name("manylane".into()).stack_size(STACK_BYTES);
        // Sending fails only if the caller has been interrupted.
        thread.spawn(move || drop(sender.send(self.run(Some(&|progress| theirs.report(progress))))))?;
        loop {
            match py.detach(|| receiver.lock().expect("only this thread locks it").recv_timeout(SIGNAL_INTERVAL)) {
                Ok(outcome) => return outcome,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(ended) => return Err(PyRuntimeError::new_err(format!("a fault inside manylane: {ended}"))),
            }
            answer(py, shared.finished_lanes.load(Relaxed))
                .inspect_err(|_| shared.is_cancelled.store(true, Relaxed))?;
        }
    }
}
