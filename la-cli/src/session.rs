//! The flags that every command takes, and the backend that they choose.

use std::cell::Cell;

use manylane::{Backend, Job, Policy, Runner, ScalarKind, Work};

use crate::failure::{Failure, Result};

/// More threads than any machine has cores.
const MAX_THREADS: i64 = 4096;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Options of every command")]
pub struct CommonFlags {
    /// Where to run; `auto` takes the GPU when there is one and the work is large enough
    #[arg(long, global = true, value_enum, default_value_t = BackendName::Auto)]
    backend: BackendName,
    /// CPU threads [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS))]
    threads: Option<u16>,
    /// Print one JSON object instead of a table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum BackendName {
    Auto,
    Cpu,
    Cuda,
}

/// The value of `--dtype`.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq)]
pub enum Dtype {
    F32,
    #[default]
    F64,
}

impl From<Dtype> for ScalarKind {
    fn from(dtype: Dtype) -> Self {
        match dtype {
            Dtype::F32 => Self::F32,
            Dtype::F64 => Self::F64,
        }
    }
}

/// Runs a command's jobs, and remembers for the report where they ran.
#[derive(Debug)]
pub struct Session {
    runner: Runner,
    json: bool,
    backend: Cell<Backend>,
    bytes_moved: Cell<u64>,
}

impl Session {
    /// A missing backend is reported here, before any input is read or output made.
    pub fn new(flags: CommonFlags) -> Result<Self> {
        let runner = Runner::new(match flags.backend {
            BackendName::Auto => Policy::Auto,
            BackendName::Cpu => Policy::Off,
            BackendName::Cuda => Policy::Required,
        });
        let runner = match flags.threads {
            Some(threads) => runner.threads(threads.into()),
            None => runner,
        };
        let backend = Cell::new(runner.backend(Work::default())?);
        Ok(Self { runner, json: flags.json, backend, bytes_moved: Cell::new(0) })
    }

    /// Runs a job on the backend that `--backend` picks for it.
    pub fn run<O, E: Into<Failure>>(&self, job: impl Job<Output = Result<O, E>>) -> Result<O> {
        let report = self.runner.run(job)?;
        self.backend.set(report.backend);
        self.bytes_moved.set(self.bytes_moved.get() + report.bytes_moved);
        report.output.map_err(Into::into)
    }

    pub fn runner(&self) -> &Runner {
        &self.runner
    }

    /// The backend on which the last job ran.
    pub fn backend(&self) -> String {
        self.backend.get().to_string()
    }

    pub fn bytes_moved(&self) -> u64 {
        self.bytes_moved.get()
    }

    pub fn wants_json(&self) -> bool {
        self.json
    }
}
