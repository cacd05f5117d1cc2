//! The end of a lane's first attempt, kept while it makes a second.

use la_core::program::Expr;
use la_core::program::build::Int;

use super::saved::SavedState;
use crate::fit::cells::{Cells, Space};

/// Few lanes need it, so it lies in scratch memory, where it takes no registers from the others.
pub(super) struct FailedAttempt<'b> {
    space: Space<'b>,
    /// The parameters, then the cost and the status.
    cells: Cells,
}

impl<'b> FailedAttempt<'b> {
    pub fn new(space: Space<'b>, saved: &mut SavedState<'b>) -> Self {
        let len = space.p + 2;
        let cells = Cells::Scratch(space.b.scratch(len), len);
        saved.keep(&cells);
        Self { space, cells }
    }

    pub fn set(&self, parameters: &Cells, cost: Expr, status: Expr) {
        self.space.each(0, self.space.p, |j| self.cells.set(j, parameters.get(j)));
        self.cells.set(self.space.p, cost);
        self.cells.set(self.space.p + 1, status);
    }

    pub fn parameter(&self, j: Int) -> Expr {
        self.cells.get(j)
    }

    pub fn cost(&self) -> Expr {
        self.cells.get(self.space.p)
    }

    pub fn status(&self) -> Expr {
        self.cells.get(self.space.p + 1)
    }
}
