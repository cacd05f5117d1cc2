//! Why a command stopped, and the exit status for it.

use std::fmt::Display;

use crate::wording;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

pub const EXIT_HELP: &str = "\
Exit status:
  0  done
  1  done, but some lanes failed
  2  bad input or usage
  3  the required backend is missing
  4  a device or write fault while running";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    LanesFailed = 1,
    BadInput = 2,
    BackendMissing = 3,
    Fault = 4,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
}

impl Failure {
    /// Bad input or usage. The message names the file, the place in it and the cause.
    pub fn input(message: impl Display) -> Self {
        Self { exit: Exit::BadInput, message: message.to_string() }
    }

    /// A device or write fault.
    pub fn fault(message: impl Display) -> Self {
        Self { exit: Exit::Fault, message: message.to_string() }
    }

    /// Puts a file or a flag in front of the message, if the input is to blame.
    #[must_use]
    pub fn at(self, place: impl Display) -> Self {
        if self.exit == Exit::BadInput { Self::input(format!("{place}: {}", self.message)) } else { self }
    }

    pub fn exit(&self) -> Exit {
        self.exit
    }
}

impl From<manylane::Error> for Failure {
    fn from(error: manylane::Error) -> Self {
        use manylane::Error::{Allocation, Cancelled, Device, Unavailable, Write};
        let exit = match error {
            Unavailable { .. } => Exit::BackendMissing,
            Allocation { .. } | Device { .. } | Write { .. } => Exit::Fault,
            Cancelled => Exit::Interrupted,
            _ => Exit::BadInput,
        };
        Self { exit, message: error.to_string() }
    }
}

impl From<manylane::model::Error> for Failure {
    fn from(error: manylane::model::Error) -> Self {
        match error {
            manylane::model::Error::Core(error) => error.into(),
            other => Self::input(other.describe(&wording::flags())),
        }
    }
}

impl From<la_io::Error> for Failure {
    fn from(error: la_io::Error) -> Self {
        manylane::Error::from(error).into()
    }
}
