//! Everything between a kernel's source and the driver.

mod arguments;
mod array;
mod blas;
mod cache;
mod current;
mod device;
mod event;
mod kernel;
mod libraries;
mod limits;
mod nvrtc;
mod order;
mod owners;
mod pointer;
mod search;
mod source;
mod staging;
mod stream;

pub(crate) use arguments::{Divisor, Lanes, address};
pub use array::DeviceArray;
pub(crate) use blas::{Gemm, GemmOperand};
pub(crate) use device::Device;
pub use device::DeviceInfo;
pub(crate) use event::Event;
pub(crate) use kernel::{Argument, Grid, Kernel};
pub use libraries::CudaVersion;
pub(crate) use nvrtc::Nvrtc;
#[cfg(test)]
pub(crate) use nvrtc::Target;
pub use order::CudaStream;
pub(crate) use source::Source;
pub(crate) use stream::Stream;

use cudarc::driver::{DriverError, sys};
use la_core::{Error, Result};

/// Turns the driver's results into ours.
trait During<R> {
    fn during(self, operation: &'static str) -> Result<R>;
}

impl<R> During<R> for Result<R, DriverError> {
    fn during(self, operation: &'static str) -> Result<R> {
        self.map_err(|error| match error.0 {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => exhausted(),
            _ => Error::device(operation, describe(error)),
        })
    }
}

impl During<()> for sys::CUresult {
    fn during(self, operation: &'static str) -> Result<()> {
        self.result().during(operation)
    }
}

/// The device had no memory for something of the driver's own, such as a module or a kernel's stack.
fn exhausted() -> Error {
    Error::allocation::<u8>("cuda", 0)
}

fn describe(error: DriverError) -> String {
    match error.error_string() {
        Ok(text) => format!("{} ({:?})", text.to_string_lossy(), error.0),
        Err(_) => format!("{:?}", error.0),
    }
}

/// Locks state that stays valid even if a holder panicked.
pub(crate) fn lock<S>(mutex: &std::sync::Mutex<S>) -> std::sync::MutexGuard<'_, S> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
