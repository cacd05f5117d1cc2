//! Lane programs, compiled to C.
//!
//! A compiled program gives the same bits as the portable body. So any launch may go to either, and one
//! that is too short to repay the compiler's time goes to the portable body.

mod compiler;
mod launch;
mod source;

use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use la_core::backend::{Checked, ProgramKernels, RunProgram};
use la_core::program::ir::{Code, Statement, walk};
use la_core::{Error, Result, Scalar};

pub(crate) use self::compiler::Compiler;
use self::launch::Kernel;
use crate::Nalgebra;

/// How many rounds the main loop, and any other loop, is guessed to take.
const MAIN_ROUNDS: u64 = 64;
const INNER_ROUNDS: u64 = 4;
/// The time that the compiler takes to start, and for each statement, in statements interpreted.
const COST_TO_START: u64 = 10_000_000;
const COST_PER_STATEMENT: u64 = 30_000;

/// What a program keeps for this backend, for one scalar type. The type is private, so only this module can make one.
struct Prepared<T> {
    /// The statements that one worker is expected to run.
    worker_cost: u64,
    compile_cost: u64,
    /// The expected cost of all launches so far.
    spent: AtomicU64,
    kernel: OnceLock<Kernel>,
    scalar: PhantomData<T>,
}

/// The statements that a block is expected to run.
fn cost(block: &[Statement]) -> u64 {
    let of_statement = |statement: &Statement| match statement {
        Statement::If(_, body) => cost(body) / 2 + 1,
        Statement::While(inner) => cost(&inner.body).saturating_mul(INNER_ROUNDS),
        _ => 1,
    };
    block.iter().map(of_statement).fold(0, u64::saturating_add)
}

impl<T: Scalar> Prepared<T> {
    fn new(code: &Code) -> Self {
        let mut compile_cost = COST_TO_START;
        for block in [&code.prologue, code.body(), &code.epilogue] {
            walk(block, &mut |_| compile_cost += COST_PER_STATEMENT);
        }
        let parts = [cost(&code.prologue), cost(code.body()).saturating_mul(MAIN_ROUNDS), cost(&code.epilogue)];
        let worker_cost = parts.into_iter().fold(0, u64::saturating_add);
        Self { worker_cost, compile_cost, spent: AtomicU64::new(0), kernel: OnceLock::new(), scalar: PhantomData }
    }

    /// Counts a launch, and says whether the launches so far cost more to interpret than to compile.
    fn repays_compiling(&self, workers: usize) -> bool {
        let cost = self.worker_cost.saturating_mul(workers as u64).min(self.compile_cost);
        self.spent.fetch_add(cost, Relaxed) + cost >= self.compile_cost
    }

    fn compile(&self, code: &Code, compiler: &Compiler) -> Result<&Kernel> {
        // After a failure, wait as long again before the next attempt.
        self.spent.store(0, Relaxed);
        let unknown = || Error::unavailable("nalgebra", "a lane program uses something that it cannot compile");
        let source = source::generate(code, T::KIND).ok_or_else(unknown)?;
        let library = compiler.library(source.text)?;
        Ok(self.kernel.get_or_init(|| Kernel { library, host_operations: source.host_operations, slots: source.slots }))
    }
}

impl ProgramKernels for Nalgebra {
    fn run_program<T: Scalar>(&self, call: Checked<RunProgram<'_, T, Self>>) -> Result<()> {
        let (code, prepared) = (call.program.code(), call.program.prepared(Prepared::<T>::new));
        let kernel = match prepared.kernel.get() {
            Some(kernel) => Some(kernel),
            None if self.always_compiles => Some(prepared.compile(code, &self.compiler)?),
            None if prepared.repays_compiling(call.workers) => prepared.compile(code, &self.compiler).ok(),
            None => None,
        };
        match kernel {
            // SAFETY: the kernel is the one that this program keeps for `T`.
            Some(kernel) => unsafe { kernel.run(call) },
            None => call.portable(),
        }
    }
}
