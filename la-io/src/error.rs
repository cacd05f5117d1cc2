use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An input is missing, malformed or not what was asked for.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Input {
        /// The file, followed by `:NAME` for an array inside an archive.
        place: String,
        /// What is wrong with it.
        cause: String,
    },
    /// An output or a temporary file could not be written.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Write {
        /// The file or folder being written.
        path: PathBuf,
        /// What the operating system reported.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn input(place: impl Display, cause: impl Display) -> Self {
        Self::Input { place: place.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn write(path: &Path, cause: io::Error) -> Self {
        Self::Write { path: path.to_owned(), cause }
    }
}

impl From<Error> for la_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Input { place, cause } => Self::input(place, cause),
            Error::Write { path, cause } => Self::write(path, cause),
        }
    }
}
