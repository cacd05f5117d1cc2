//! Spreading tasks over a context's threads.
//!
//! Callers cut their work into tasks by its shapes alone, so results never depend on who runs what.

use std::sync::{Mutex, PoisonError};

use la_core::backend::check;
use la_core::{Error, Result};

use crate::Cpu;

const MAX_THREADS: usize = 4096;

/// The least work worth waking a thread for, in simple operations on one element: about 30 µs.
const WORK_PER_THREAD: usize = 1 << 17;

/// The calling thread, and a pool of helpers if more than one thread was asked for.
#[derive(Debug)]
pub(crate) struct Threads(Option<rayon::ThreadPool>);

impl Threads {
    pub(crate) fn new(count: usize) -> Result<Self> {
        const OPERATION: &str = "opening the CPU";
        check::limit(OPERATION, "the number of threads", MAX_THREADS, count)?;
        match count {
            0 => Err(Error::invalid(OPERATION, "the number of threads must be at least 1")),
            1 => Ok(Self(None)),
            _ => rayon::ThreadPoolBuilder::new()
                .num_threads(count - 1)
                .thread_name(|index| format!("manylane-{index}"))
                .build()
                .map(|pool| Self(Some(pool)))
                .map_err(|error| Error::unavailable("cpu", format!("cannot start {count} threads: {error}"))),
        }
    }

    pub(crate) fn count(&self) -> usize {
        1 + self.0.as_ref().map_or(0, rayon::ThreadPool::current_num_threads)
    }

    /// Runs `worker` on `workers` threads at once, this one among them.
    fn together(&self, workers: usize, worker: &(dyn Fn() + Sync)) {
        let Some(pool) = &self.0 else { return worker() };
        pool.in_place_scope(|scope| {
            (1..workers).for_each(|_| scope.spawn(|_| worker()));
            worker();
        });
    }
}

impl Cpu {
    /// Runs every task. `work` estimates the operations in all of them; small work stays on this thread.
    pub(crate) fn for_each<I: Iterator + Send>(&self, work: usize, tasks: I, run: impl Fn(I::Item) + Sync) {
        self.drain(work, tasks, &|queue| queue.for_each(&run));
    }

    /// Like [`for_each`](Self::for_each), with scratch for each thread and tasks that can fail.
    pub(crate) fn try_for_each_with<I: Iterator + Send, S>(
        &self,
        work: usize,
        tasks: I,
        scratch: impl Fn() -> Result<S> + Sync,
        run: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()> {
        let fault = std::sync::OnceLock::new();
        self.drain(work, tasks, &|queue| {
            let mut wanted = queue.take_while(|_| fault.get().is_none());
            if let Err(error) = scratch().and_then(|mut scratch| wanted.try_for_each(|task| run(&mut scratch, task))) {
                fault.get_or_init(|| error);
            }
        });
        fault.into_inner().map_or(Ok(()), Err)
    }

    /// Calls `worker` once on each thread that `work` merits, with a queue that they all draw from.
    pub(crate) fn drain<I: Iterator + Send>(&self, work: usize, mut tasks: I, worker: &Worker<'_, I::Item>) {
        let workers = (work / WORK_PER_THREAD).min(tasks.size_hint().1.unwrap_or(usize::MAX)).min(self.threads());
        if workers <= 1 {
            return worker(&mut tasks);
        }
        let tasks = Mutex::new(tasks.fuse());
        let next = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
        self.pool().together(workers, &|| worker(&mut std::iter::from_fn(next)));
    }
}

type Worker<'a, Task> = dyn Fn(&mut dyn Iterator<Item = Task>) + Sync + 'a;
