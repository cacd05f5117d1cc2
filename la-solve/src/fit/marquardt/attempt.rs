//! The end of a lane's first attempt, kept while it makes a second.

use la_core::program::Expr;
use la_core::program::build::Int;

use crate::lane::{LocalArray, SavedState, Unroller};

/// Few lanes need it, so it lies in scratch memory, where it takes no registers from the others.
pub(super) struct FailedAttempt<'b> {
    unroller: Unroller<'b>,
    pub parameters: LocalArray,
    /// One element each.
    cost: LocalArray,
    status: LocalArray,
}

impl<'b> FailedAttempt<'b> {
    pub fn new(unroller: Unroller<'b>, saved: &mut SavedState<'b>) -> Self {
        let mut array = |len| saved.array(LocalArray::in_scratch(unroller.b, len));
        Self { unroller, parameters: array(unroller.size), cost: array(1), status: array(1) }
    }

    pub fn set(&self, parameters: &LocalArray, cost: Expr, status: Int) {
        self.unroller.fill(&self.parameters, |j| parameters.get(j));
        self.cost.set(0, cost);
        self.status.set(0, status.to_real());
    }

    pub fn cost(&self) -> Expr {
        self.cost.get(0)
    }

    pub fn status(&self) -> Int {
        Int::truncating(self.status.get(0))
    }
}
