//! Where calls run.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use manylane::{Cpu, Cuda, Policy, Result, Runner, Work};
use pyo3::prelude::*;

use crate::error::{choose, guarded};

enum Contexts {
    /// For arrays on the host, which a GPU would have to fetch.
    Chosen(Box<Runner>),
    /// For arrays on this GPU.
    Resident(Cuda),
}

/// Open contexts. The package keeps one for each choice, and makes new ones after a fork.
#[pyclass(frozen, module = "manylane._native")]
pub struct Backend {
    contexts: Contexts,
    /// The [identities](crate::call::Size::identity) of the tasks whose GPU kernels have been compiled.
    compiled: Mutex<HashSet<u64>>,
    /// It is read after a fork, when a lock could be held for ever.
    has_used_gpu: AtomicBool,
}

/// The context of one call.
#[derive(Clone)]
pub enum Place {
    Cpu(Cpu),
    Gpu { cuda: Cuda, is_resident: bool },
}

#[pymethods]
impl Backend {
    #[new]
    fn new(name: &str, threads: Option<usize>) -> PyResult<Self> {
        let policies = [("auto", Policy::Auto), ("cpu", Policy::Off), ("cuda", Policy::Required)];
        let runner = Runner::new(choose("backend", name, &policies)?);
        let runner = threads.into_iter().fold(runner, Runner::threads);
        Ok(Self::of(Contexts::Chosen(Box::new(runner))))
    }

    /// The backend of the arrays on one GPU.
    #[staticmethod]
    fn resident(py: Python<'_>, ordinal: usize) -> PyResult<Self> {
        let cuda = py.detach(|| guarded(|| Cuda::new(ordinal)))?;
        Ok(Self::of(Contexts::Resident(cuda)))
    }

    /// Names folders that may hold NVRTC and cuBLAS.
    #[staticmethod]
    fn add_library_folders(folders: Vec<PathBuf>) {
        Cuda::add_library_folders(folders);
    }

    #[getter]
    fn has_used_gpu(&self) -> bool {
        self.has_used_gpu.load(Relaxed)
    }

    /// The stream that reads resident arrays, as DLPack names it.
    #[getter]
    fn stream(&self) -> Option<usize> {
        match &self.contexts {
            Contexts::Chosen(_) => None,
            Contexts::Resident(cuda) => Some(cuda.stream().as_raw()),
        }
    }
}

impl Backend {
    fn of(contexts: Contexts) -> Self {
        Self { contexts, compiled: Mutex::default(), has_used_gpu: AtomicBool::new(false) }
    }

    pub fn place(&self, work: Work) -> Result<Place> {
        Ok(match &self.contexts {
            Contexts::Resident(cuda) => Place::Gpu { cuda: cuda.clone(), is_resident: true },
            Contexts::Chosen(runner) => match runner.backend(work)? {
                manylane::Backend::Cuda => Place::Gpu { cuda: runner.cuda()?.clone(), is_resident: false },
                _ => Place::Cpu(runner.cpu()?.clone()),
            },
        })
    }

    pub fn note_use_of_gpu(&self) {
        self.has_used_gpu.store(true, Relaxed);
    }

    /// Notes that a task is about to run on the GPU, and says whether it has before.
    pub fn has_compiled(&self, identity: u64) -> bool {
        self.note_use_of_gpu();
        !self.compiled.lock().unwrap_or_else(PoisonError::into_inner).insert(identity)
    }
}
