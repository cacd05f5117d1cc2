//! Faults of a whole call. A lane that fails numerically gets a [`Status`](crate::Status) instead.

/// The result of an operation that can be refused or fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation did not run. The context stays usable after every kind but [`Error::Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two sizes that must be equal differ.
    #[error("{operation}: {what} is {found}, but must be {expected}")]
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
    ContextMismatch {
        /// The operation that was refused.
        operation: &'static str,
    },
    /// An index lies past the end.
    #[error("{operation}: {what} {index} is out of range: there are {len}")]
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
    Invalid {
        /// The operation that was refused.
        operation: &'static str,
        /// What is wrong.
        reason: String,
    },
    /// A size is past a documented limit.
    #[error("{operation}: {what} is {found}, past the limit of {limit}")]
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
    Formula {
        /// Where the fault is, counting characters from 1.
        column: usize,
        /// What is wrong there.
        message: String,
    },
    /// There is not enough memory.
    #[error("out of {memory} memory: cannot allocate {bytes} bytes")]
    Allocation {
        /// Whose memory ran out: `"host"`, or a backend's name.
        memory: &'static str,
        /// The size of the request.
        bytes: u128,
    },
    /// A backend cannot run on this machine.
    #[error("{backend} is not available: {reason}")]
    Unavailable {
        /// The backend's name.
        backend: &'static str,
        /// What is missing, and how to get it.
        reason: String,
    },
    /// The device or its driver reported a fault.
    #[error("{operation}: device fault: {message}")]
    Device {
        /// What was being done.
        operation: &'static str,
        /// The driver's own words.
        message: String,
    },
    /// A progress callback asked to stop.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(operation: &'static str, reason: impl Into<String>) -> Self {
        Self::Invalid { operation, reason: reason.into() }
    }

    /// The [`Error::Allocation`] for `len` values of `E`.
    pub fn allocation<E>(memory: &'static str, len: usize) -> Self {
        Self::Allocation { memory, bytes: len as u128 * size_of::<E>() as u128 }
    }
}
