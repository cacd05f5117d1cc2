//! Putting back the CUDA context that a thread had, and with it the current device of the CUDA runtime.

use std::cell::Cell;

use cudarc::driver::{result, sys};
use la_core::Result;

use super::During;
use crate::Cuda;

#[derive(Clone, Copy)]
enum Callers {
    /// Nobody has asked to have it back.
    NotKept,
    /// It is still current, so the driver need not even be loaded.
    Untouched,
    /// It may be null.
    Replaced(sys::CUcontext),
}

thread_local! {
    static CALLERS: Cell<Callers> = const { Cell::new(Callers::NotKept) };
}

/// Is called before the thread's context is replaced.
pub(super) fn remember() -> Result<()> {
    if matches!(CALLERS.get(), Callers::Untouched) {
        let current = result::ctx::get_current().during("asking for the current GPU")?;
        CALLERS.set(Callers::Replaced(current.unwrap_or(std::ptr::null_mut())));
    }
    Ok(())
}

/// Holds the state of the enclosing scope.
struct Restore(Callers);

impl Drop for Restore {
    fn drop(&mut self) {
        if let Callers::Replaced(context) = CALLERS.replace(self.0) {
            // SAFETY: this thread had the context current, and the driver checks that it still exists.
            if let Err(error) = unsafe { result::ctx::set_current(context) } {
                log::debug!("restoring the current GPU: {error}");
            }
        }
    }
}

impl Cuda {
    /// Runs `work`, then gives the thread back the current device that it had.
    ///
    /// Using a context, or dropping one of its buffers, makes its GPU the thread's current one. That would redirect
    /// another CUDA library on the same thread. This needs no driver unless `work` does.
    pub fn keeping_current_device<R>(work: impl FnOnce() -> R) -> R {
        let _restore = Restore(CALLERS.replace(Callers::Untouched));
        work()
    }
}
