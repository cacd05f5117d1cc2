//! What a lane remembers of its failed attempts, and where it starts the next.

use la_core::program::build::Int;
use la_core::program::{Condition, Expr};

use super::Setting;
use crate::fit::ports::PORTS;
use crate::lane::{LocalArray, SavedState};

/// What one nonlinear parameter of the start is multiplied by, in the attempts after the second.
const RESCALINGS: [f64; 4] = [30.0, 1.0 / 30.0, 1e3, 1e-3];
/// With more nonlinear parameters than this, changing one is unlikely to mend a start.
const MOST_RESCALED: usize = 4;

/// Few lanes need it, so it lies in scratch memory, where it takes no registers from the others.
pub(super) struct Attempts<'b> {
    setting: Setting<'b>,
    /// Where the attempt with the lowest cost ended.
    pub parameters: LocalArray,
    /// One element each.
    cost: LocalArray,
    status: LocalArray,
    failures: LocalArray,
}

impl<'b> Attempts<'b> {
    pub fn new(setting: Setting<'b>, saved: &mut SavedState<'b>) -> Self {
        let mut array = |len| saved.array(LocalArray::in_scratch(setting.unroller.b, len));
        Self { setting, parameters: array(setting.model.p), cost: array(1), status: array(1), failures: array(1) }
    }

    /// Notes a failure, and keeps it if it is the first or the best so far.
    pub fn add(&self, parameters: &LocalArray, cost: Expr, status: Int) {
        let unroller = self.setting.unroller;
        unroller.b.when(self.failures().eq(0) | cost.lt(self.cost()), || {
            unroller.fill(&self.parameters, |j| parameters.get(j));
            self.cost.set(0, cost);
            self.status.set(0, status.to_real());
        });
        self.failures.set(0, self.failures.get(0) + 1.0);
    }

    pub fn cost(&self) -> Expr {
        self.cost.get(0)
    }

    pub fn status(&self) -> Int {
        Int::truncating(self.status.get(0))
    }

    pub fn failures(&self) -> Int {
        Int::truncating(self.failures.get(0))
    }

    /// The parameters that a later start may have rescaled. A supplied model's are not known, and it is costly.
    fn rescaled(&self) -> &[usize] {
        let nonlinear = self.setting.model.nonlinear();
        if nonlinear.len() <= MOST_RESCALED { nonlinear } else { &[] }
    }

    /// Whether the next attempt has a rescaled start.
    pub fn is_rescaling(&self) -> Condition {
        self.failures().ge(2)
    }

    pub fn has_rescalings_left(&self) -> Condition {
        self.failures().lt(2 + RESCALINGS.len() * self.rescaled().len())
    }

    /// A parameter of the start of the next attempt. Each factor is tried on each parameter in turn.
    pub fn next_start(&self, j: Int) -> Expr {
        let (rescaled, failures) = (self.rescaled(), self.failures());
        let changes = RESCALINGS.iter().flat_map(|&factor| rescaled.iter().map(move |&parameter| (parameter, factor)));
        let factor = (2_usize..).zip(changes).fold(Expr::from(1.0), |otherwise, (attempt, (parameter, factor))| {
            j.eq(parameter).select(failures.eq(attempt).select(factor, otherwise), otherwise)
        });
        factor * PORTS.start_again.get(j)
    }
}
