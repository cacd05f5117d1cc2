//! Faults of a whole call. A lane that fails numerically gets a [`Status`](crate::Status) instead.

use std::fmt::Display;
use std::path::PathBuf;

/// The result of an operation that can be refused or fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation did not run. The context stays usable after every kind but [`Error::Device`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two sizes that must be equal differ.
    #[error("{operation}: {what} is {found}, but must be {expected}")]
    #[non_exhaustive]
    Shape {
        /// The operation that was refused.
        operation: &'static str,
        /// The size that is wrong.
        what: &'static str,
        /// The size that the other arguments call for.
        expected: usize,
        /// The size that was given.
        found: usize,
    },
    /// The destination's lane count is not a multiple of an operand's.
    #[error("{operation}: cannot broadcast {operand} lanes into {destination}, which is not a multiple of {operand}")]
    #[non_exhaustive]
    Broadcast {
        /// The operation that was refused.
        operation: &'static str,
        /// The lanes of the destination.
        destination: usize,
        /// The lanes of the operand.
        operand: usize,
    },
    /// The operands live on different contexts.
    #[error("{operation}: the operands belong to different contexts")]
    #[non_exhaustive]
    ContextMismatch {
        /// The operation that was refused.
        operation: &'static str,
    },
    /// An index lies past the end.
    #[error("{operation}: {what} {index} is out of range: there are {len}")]
    #[non_exhaustive]
    Index {
        /// The operation that was refused.
        operation: &'static str,
        /// What the index counts: a lane, an element, a row or a column.
        what: &'static str,
        /// The index that was given.
        index: usize,
        /// How many there are.
        len: usize,
    },
    /// An argument has a value that the operation does not accept.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The operation that was refused.
        operation: &'static str,
        /// What is wrong.
        reason: String,
    },
    /// A size is past a documented limit.
    #[error("{operation}: {what} is {found}, past the limit of {limit}")]
    #[non_exhaustive]
    Limit {
        /// The operation that was refused.
        operation: &'static str,
        /// The size that is too large.
        what: &'static str,
        /// The largest accepted value.
        limit: usize,
        /// The size that was given.
        found: usize,
    },
    /// A text formula cannot be read.
    #[error("formula, column {column}: {message}")]
    #[non_exhaustive]
    Formula {
        /// Where the fault is, counting characters from 1.
        column: usize,
        /// What is wrong there.
        message: String,
    },
    /// There is not enough memory.
    #[error("out of {memory} memory{}", request(*bytes))]
    #[non_exhaustive]
    Allocation {
        /// Whose memory ran out: `"host"`, or a backend's name.
        memory: &'static str,
        /// The size of the request, or 0 if a driver made it and did not say.
        bytes: u128,
    },
    /// A backend cannot run on this machine.
    #[error("{backend} is not available: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The backend's name.
        backend: &'static str,
        /// What is missing, and how to get it.
        reason: String,
    },
    /// The device or its driver reported a fault.
    #[error("{operation}: device fault: {message}")]
    #[non_exhaustive]
    Device {
        /// What was being done.
        operation: &'static str,
        /// The driver's own words.
        message: String,
    },
    /// A file or another source is missing or malformed, or holds something that is refused.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Input {
        /// The file, followed by `:NAME` for an array inside an archive.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
    /// A file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder.
        path: PathBuf,
        /// What the operating system reported.
        cause: String,
    },
    /// A progress callback asked to stop.
    #[error("cancelled")]
    Cancelled,
}

fn request(bytes: u128) -> String {
    if bytes == 0 { String::new() } else { format!(": cannot allocate {bytes} bytes") }
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(operation: &'static str, reason: impl Into<String>) -> Self {
        Self::Invalid { operation, reason: reason.into() }
    }

    /// An [`Error::ContextMismatch`].
    pub fn context_mismatch(operation: &'static str) -> Self {
        Self::ContextMismatch { operation }
    }

    /// An [`Error::Unavailable`].
    pub fn unavailable(backend: &'static str, reason: impl Into<String>) -> Self {
        Self::Unavailable { backend, reason: reason.into() }
    }

    /// An [`Error::Device`].
    pub fn device(operation: &'static str, message: impl Into<String>) -> Self {
        Self::Device { operation, message: message.into() }
    }

    /// An [`Error::Input`].
    pub fn input(place: impl Display, cause: impl Display) -> Self {
        Self::Input { place: place.to_string(), cause: cause.to_string() }
    }

    /// An [`Error::Write`].
    pub fn write(path: impl Into<PathBuf>, cause: impl Display) -> Self {
        Self::Write { path: path.into(), cause: cause.to_string() }
    }

    /// The [`Error::Allocation`] for `len` values of `E`.
    pub fn allocation<E>(memory: &'static str, len: usize) -> Self {
        Self::Allocation { memory, bytes: len as u128 * size_of::<E>() as u128 }
    }
}
