//! A finished program.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Builder, Interface, finish};
use crate::Result;
use crate::program::ir::Code;
use crate::program::trace::{self, Port};

/// What one worker does. It fits either scalar type and any backend, and keeps what backends
/// compile from it, so build it once and [launch](super::Launch) it many times.
#[derive(Debug)]
pub struct Program {
    code: Code,
    interface: u64,
    /// For each port that the program touches, its position among the code's arrays or uniforms.
    positions: Vec<Option<usize>>,
    prepared: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Program {
    /// Records a program by running `body` once.
    ///
    /// # Errors
    /// If `body` uses a handle of another interface, or a value, variable or scratch array outside the
    /// block or the program that made it; or if the program is past a limit on its size.
    pub fn build(interface: &Interface, body: impl FnOnce(&Builder)) -> Result<Self> {
        Self::record(interface, Box::new(body))
    }

    fn record(interface: &Interface, body: Box<dyn FnOnce(&Builder) + '_>) -> Result<Self> {
        let (recorder, ()) = trace::record(Some(interface.serial), |stamp| body(&Builder::new(stamp)))?;
        let mut code = finish::optimise(recorder.code, recorder.contract);
        finish::find_least_lens(&mut code)?;
        Ok(Self { code, interface: interface.serial, positions: recorder.positions, prepared: Mutex::default() })
    }

    /// The program, for a backend to compile.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// A backend's compiled form, made on first use. There is one for each type `P`.
    pub fn prepared<P: Any + Send + Sync>(&self, prepare: impl FnOnce(&Code) -> P) -> Arc<P> {
        let mut all = self.prepared.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().find_map(|form| form.clone().downcast().ok()).unwrap_or_else(|| {
            let form = Arc::new(prepare(&self.code));
            all.push(form.clone());
            form
        })
    }

    pub(super) fn has_interface_of(&self, port: Port) -> bool {
        port.interface == self.interface
    }

    /// `None` if the program never touches this port of its interface.
    pub(super) fn position_of(&self, port: Port) -> Option<usize> {
        self.positions.get(port.index).copied().flatten()
    }
}
