//! Turning errors and panics into Python's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use manylane::{Cuda, Error, Result};
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::{PyErr, PyResult};

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Allocation { .. } => PyMemoryError::new_err(message),
        Error::Unavailable { .. } | Error::Device { .. } | Error::Cancelled => PyRuntimeError::new_err(message),
        _ => PyValueError::new_err(message),
    }
}

/// The way into manylane: no panic leaves it, and the thread keeps its CUDA device.
pub fn guarded<R>(work: impl FnOnce() -> Result<R>) -> PyResult<R> {
    match catch_unwind(AssertUnwindSafe(|| Cuda::keeping_current_device(work))) {
        Ok(result) => result.map_err(exception),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(PyRuntimeError::new_err(format!("a fault inside manylane: {}", cause.unwrap_or("no message"))))
        }
    }
}

pub fn invalid(reason: impl Into<String>) -> Error {
    Error::invalid("manylane", reason)
}

/// The one of `choices` that has this name.
pub fn choose<V: Copy>(what: &str, name: &str, choices: &[(&str, V)]) -> PyResult<V> {
    choices.iter().find(|(known, _)| *known == name).map(|&(_, value)| value).ok_or_else(|| {
        let known: Vec<_> = choices.iter().map(|(known, _)| format!("'{known}'")).collect();
        PyValueError::new_err(format!("{what} is '{name}', but must be one of {}", known.join(", ")))
    })
}
