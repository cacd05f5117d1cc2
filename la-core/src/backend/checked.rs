//! The proof that a kernel's arguments were validated.

use std::ops::Deref;

/// A kernel's arguments, whose shapes, indices and contexts have been checked.
///
/// Only la-core can build one, and nobody can alter one, so a kernel may rely on what its argument
/// type documents, in `unsafe` code too.
#[derive(Debug)]
pub struct Checked<A>(A);

impl<A> Checked<A> {
    pub(crate) fn new(arguments: A) -> Self {
        Self(arguments)
    }

    /// The arguments themselves.
    pub fn into_inner(self) -> A {
        self.0
    }
}

impl<A> Deref for Checked<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.0
    }
}
