//! The choice between interpreting a program and running it as machine code.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use la_core::program::ir::Code;
use la_core::{Error, Result, ScalarKind};

use super::allocate;
use super::bytecode::Bytecode;
use super::native::{Native, Target};
use crate::Cpu;

/// The interpreter's wide tiles suit a shorter program than this, unless it has a main loop.
const LEAST_COMPILED: usize = 64;

/// How a context runs lane programs. All give the same bits, which is what tests use this to check.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Fastest,
    Interpreter,
    /// Machine code for tiles of up to this many vectors, or an error if there can be none.
    Native {
        vectors: usize,
    },
}

/// What a program has been compiled to so far.
pub(super) struct Forms {
    /// Its rows are numbered, and not yet laid out.
    packed: Bytecode,
    interpreted: OnceLock<Bytecode>,
    /// `None` where the system gives no executable memory.
    native: Mutex<Vec<(Target, Option<Arc<Native>>)>>,
}

impl Forms {
    /// `None` if the program uses anything that the evaluator does not know.
    pub fn new(code: &Code) -> Option<Self> {
        Some(Self { packed: allocate::compile(code)?, interpreted: OnceLock::new(), native: Mutex::default() })
    }

    pub fn interpreted(&self) -> &Bytecode {
        self.interpreted.get_or_init(|| allocate::for_interpreter(&self.packed))
    }

    /// The machine code for a launch, if that is to run any.
    pub fn native(&self, cpu: &Cpu, scalar: ScalarKind, workers: usize) -> Result<Option<Arc<Native>>> {
        let is_short = self.packed.interface.running.is_none() && self.packed.instructions.len() < LEAST_COMPILED;
        match cpu.engine() {
            Engine::Interpreter => Ok(None),
            Engine::Fastest if is_short => Ok(None),
            Engine::Fastest => {
                let workers_of_a_thread = workers.div_ceil(cpu.threads());
                let target = Target::new(cpu.simd(), scalar);
                Ok(target.and_then(|target| self.compiled(target.suited_to(&self.packed, workers_of_a_thread))))
            }
            Engine::Native { vectors } => Target::new(cpu.simd(), scalar)
                .and_then(|target| self.compiled(target.with_vectors(vectors)))
                .map(Some)
                .ok_or_else(|| Error::unavailable("cpu", "it cannot run generated machine code")),
        }
    }

    fn compiled(&self, target: Target) -> Option<Arc<Native>> {
        let mut all = self.native.lock().unwrap_or_else(PoisonError::into_inner);
        let position = all.iter().position(|(known, _)| *known == target).unwrap_or_else(|| {
            all.push((target, Native::compile(&self.packed, target).map(Arc::new)));
            all.len() - 1
        });
        all[position].1.clone()
    }
}
