//! The result of a dense solve.

use la_core::solver::{Matrices, Outcomes};
use la_core::{Buffer, Context, Result, Scalar, Status};

use super::sides::sealed::Solutions;

/// The solutions of a batch of systems, and how each lane ended. It stays on its context.
#[derive(Debug)]
pub struct DenseSolution<X, C: Context> {
    pub(super) x: X,
    pub(super) outcomes: Outcomes<C>,
}

impl<X, C: Context> DenseSolution<X, C> {
    /// Room for a solution of `len` for each column of `sides`, in `lanes` lanes.
    pub(super) fn scratch<T: Scalar>(sides: &Matrices<'_, T, C>, len: usize, lanes: usize) -> Result<Self>
    where
        X: Solutions<T, C>,
    {
        let x = X::room(sides.context(), len, sides.cols(), lanes)?;
        Ok(Self { x, outcomes: Outcomes::new(sides.context(), lanes)? })
    }

    /// The solutions: of the kind that the right-hand sides were. NaN in a failed lane.
    pub fn x(&self) -> &X {
        &self.x
    }

    /// The mutable form of [`x`](Self::x).
    pub fn x_mut(&mut self) -> &mut X {
        &mut self.x
    }

    /// The consuming form of [`x`](Self::x).
    pub fn into_x(self) -> X {
        self.x
    }

    /// Reads each lane's status: that of its factors, or else [`NotFinite`](Status::NotFinite) if
    /// a solution is not.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        self.outcomes.read_statuses()
    }

    /// Reads the pivot at which each lane's factorisation failed, if it did.
    pub fn failed_pivots(&self) -> Result<Vec<Option<usize>>> {
        self.outcomes.read_failed_pivots()
    }

    /// The [code](Status::code) of each lane's status, for other kernels to read.
    pub fn status_codes(&self) -> &Buffer<u32, C> {
        self.outcomes.status_codes()
    }
}
