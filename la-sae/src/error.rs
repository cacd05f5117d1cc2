//! Faults of work that involves files as well as a backend.

use std::fmt::Display;
use std::path::Path;

/// The result of loading, saving, evaluating or training a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be loaded, saved, evaluated or trained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument was refused, the backend failed, or a callback cancelled.
    #[error(transparent)]
    Compute(#[from] la_core::Error),
    /// A file could not be read or written, or holds something that is refused.
    #[error(transparent)]
    File(#[from] la_io::Error),
}

impl Error {
    pub(crate) fn input(place: impl Display, cause: impl Display) -> Self {
        la_io::Error::Input { place: place.to_string(), cause: cause.to_string() }.into()
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::input(path.display(), cause)
    }

    pub(crate) fn invalid(operation: &'static str, reason: impl Into<String>) -> Self {
        la_core::Error::invalid(operation, reason).into()
    }
}
