//! Choosing a backend at run time.

mod work;

use std::fmt;
use std::sync::OnceLock;

use la_core::{Context, Result};
use la_cpu::Cpu;
pub use work::Work;

/// When to use the GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Policy {
    /// Never.
    Off,
    /// When there is one, and the work repays its start-up and transfers.
    #[default]
    Auto,
    /// Always: without one, the result is an error that says what is missing.
    Required,
}

/// The backend on which a job ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Backend {
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU.
    Cuda,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
        })
    }
}

/// Work that can run on any backend. It stands in for a closure, which cannot be generic.
pub trait Job {
    /// What the job gives back, on the host.
    type Output;

    /// Roughly how large the job is, for [`Policy::Auto`].
    fn work(&self) -> Work;

    /// Does the job.
    fn run<C: Context>(self, context: &C) -> Self::Output;
}

/// A job's output, and how it ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report<O> {
    /// What the job returned.
    pub output: O,
    /// The backend that ran it.
    pub backend: Backend,
    /// The bytes that crossed between host and device while it ran, other threads' too: none on the CPU.
    pub bytes_moved: u64,
}

/// Runs jobs under a [`Policy`]. It opens each backend when first needed, and keeps it.
///
/// ```
/// use manylane::prelude::*;
///
/// struct LargestNorm(Vec<f64>);
///
/// impl Job for LargestNorm {
///     type Output = manylane::Result<f64>;
///
///     fn work(&self) -> Work {
///         Work::new(2.0 * self.0.len() as f64, 8.0 * self.0.len() as f64)
///     }
///
///     fn run<C: Context>(self, context: &C) -> Self::Output {
///         Vector::from_vec(context, 2, self.0.len() / 2, self.0)?.norm_l2().max()
///     }
/// }
///
/// let report = Runner::new(Policy::Auto).run(LargestNorm(vec![1.0, 0.0, 3.0, 4.0]))?;
/// assert_eq!((report.output?, report.backend), (5.0, manylane::Backend::Cpu));
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Runner {
    policy: Policy,
    threads: Option<usize>,
    cpu: OnceLock<Result<Cpu>>,
    #[cfg(feature = "cuda-beside")]
    cuda: OnceLock<Result<la_cuda::Cuda>>,
}

impl Runner {
    /// A runner that may use every core, and the first GPU.
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Sets the number of CPU threads.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), cpu: OnceLock::new(), ..self }
    }

    /// The backend that would run this much work, or why the required one cannot.
    pub fn backend(&self, work: Work) -> Result<Backend> {
        match self.policy {
            Policy::Off => Ok(Backend::Cpu),
            Policy::Required => self.open_gpu().map(|()| Backend::Cuda),
            Policy::Auto => {
                // A GPU is opened only if the work would repay an H100. Then its own speed decides.
                let threads = self.cpu()?.threads();
                let repays_best = work.repays_gpu(threads, self.gpu_is_open());
                let repays = repays_best && self.on_own_gpu(work).is_some_and(|work| work.repays_gpu(threads, true));
                Ok(if repays { Backend::Cuda } else { Backend::Cpu })
            }
        }
    }

    /// Runs `job` on the backend that the policy picks.
    pub fn run<J: Job>(&self, job: J) -> Result<Report<J::Output>> {
        match self.backend(job.work())? {
            #[cfg(feature = "cuda-beside")]
            Backend::Cuda => {
                let cuda = self.cuda()?;
                let before = cuda.traffic();
                let output = job.run(cuda);
                Ok(Report { output, backend: Backend::Cuda, bytes_moved: cuda.traffic().since(before).total() })
            }
            _ => Ok(Report { output: job.run(self.cpu()?), backend: Backend::Cpu, bytes_moved: 0 }),
        }
    }

    /// The CPU context that this runner uses.
    pub fn cpu(&self) -> Result<&Cpu> {
        self.cpu.get_or_init(|| self.threads.map_or_else(Cpu::new, Cpu::with_threads)).as_ref().map_err(Clone::clone)
    }
}

#[cfg(feature = "cuda-beside")]
impl Runner {
    /// The GPU context that this runner uses, or why there is none.
    pub fn cuda(&self) -> Result<&la_cuda::Cuda> {
        let open = || {
            la_cuda::Cuda::new(0).inspect_err(|error| {
                if self.policy == Policy::Auto {
                    log::warn!("running on the CPU: {error}");
                }
            })
        };
        self.cuda.get_or_init(open).as_ref().map_err(Clone::clone)
    }

    fn open_gpu(&self) -> Result<()> {
        self.cuda().map(drop)
    }

    fn on_own_gpu(&self, work: Work) -> Option<Work> {
        self.cuda().ok().map(|cuda| work.on_gpu(|precision| cuda.info().slowdown(precision)))
    }

    fn gpu_is_open(&self) -> bool {
        matches!(self.cuda.get(), Some(Ok(_)))
    }
}

#[cfg(not(feature = "cuda-beside"))]
impl Runner {
    fn open_gpu(&self) -> Result<()> {
        let reason = "manylane was built without its `cuda` feature";
        Err(la_core::Error::unavailable("cuda", reason))
    }

    fn on_own_gpu(&self, _: Work) -> Option<Work> {
        None
    }

    fn gpu_is_open(&self) -> bool {
        false
    }
}
