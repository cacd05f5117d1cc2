//! Times manylane and its Rust peers, and prints one JSON object a line.
//!
//! Case names match those of the scripts in `peers/`, so that the outputs join into one table.

mod dictionary;
mod fit;
mod harness;
mod memory;
mod ode;
mod program;
mod solver;
mod vector;
mod whole;

use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use harness::{Backend, Bench, Group, Outcome};
use manylane::{Cpu, Cuda};

const GROUPS: [&[Group]; 7] =
    [vector::GROUPS, solver::GROUPS, dictionary::GROUPS, program::GROUPS, fit::GROUPS, ode::GROUPS, whole::GROUPS];

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Cpu,
    Cuda,
}

/// Times manylane and its Rust peers, and prints one JSON object a line.
#[derive(Parser)]
struct Arguments {
    /// The backend to time.
    #[arg(long, value_enum, default_value = "cpu")]
    backend: BackendName,
    /// CPU threads, for manylane and its peers alike [default: every core].
    #[arg(long)]
    threads: Option<usize>,
    /// Run only the cases whose names contain this.
    #[arg(long, default_value = "")]
    case: String,
    /// The groups to run [default: all].
    groups: Vec<String>,
}

fn run(arguments: Arguments) -> Outcome {
    let groups = GROUPS.concat();
    if let Some(unknown) = arguments.groups.iter().find(|name| groups.iter().all(|group| group.name != *name)) {
        let known: Vec<_> = groups.iter().map(|group| group.name).collect();
        return Err(format!("there is no group {unknown:?}; there are {}", known.join(", ")).into());
    }
    let backend = match arguments.backend {
        BackendName::Cpu => Backend::Cpu(arguments.threads.map_or_else(Cpu::new, Cpu::with_threads)?),
        BackendName::Cuda => Backend::Cuda(Cuda::new(0)?),
    };
    let bench = Bench::new(backend, arguments.case);
    let wanted = |group: &&Group| arguments.groups.is_empty() || arguments.groups.iter().any(|name| name == group.name);
    groups.iter().filter(wanted).try_for_each(|group| (group.run)(&bench))
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
