//! Progress reports, which can also cancel.

use std::ops::ControlFlow;

use crate::{Error, Result};

/// How far a long call has come, in units that the call documents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The units finished.
    pub done: u64,
    /// The units in all.
    pub total: u64,
}

/// A progress callback. Returning `Break` ends the call with [`Error::Cancelled`].
pub type OnProgress<'a> = dyn FnMut(Progress) -> ControlFlow<()> + 'a;

impl Progress {
    /// Tells `callback` that `done` of `total` units are finished.
    ///
    /// # Errors
    /// [`Error::Cancelled`] if the callback returns `Break`. Stop the work, and pass the error on.
    pub fn report(callback: &mut OnProgress<'_>, done: u64, total: u64) -> Result<()> {
        match callback(Self { done, total }) {
            ControlFlow::Continue(()) => Ok(()),
            ControlFlow::Break(()) => Err(Error::Cancelled),
        }
    }
}
