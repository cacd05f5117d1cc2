//! The threshold of a robust loss, as one lane sees it.

use la_core::program::build::Var;
use la_core::program::{Condition, Expr};

use super::Setting;
use crate::fit::Loss;
use crate::lane::SavedState;

/// What a widened threshold is divided by each time that the fit has settled.
const NARROWING: f64 = 3.0;

/// Far from the answer every row is an outlier, and Cauchy's loss has a minimum wherever the curve
/// meets a few of them. So a lane that starts far off begins with a threshold as wide as its data, and
/// narrows it in stages. The other losses are convex and keep the threshold that was asked for.
pub(super) struct Threshold {
    asked: Expr,
    current: Option<Var>,
}

impl Threshold {
    pub fn new(setting: Setting<'_>, saved: &mut SavedState<'_>) -> Self {
        let asked = setting.criteria.threshold;
        Self { asked, current: Self::varies(setting.loss).then(|| saved.real(asked)) }
    }

    pub fn varies(loss: Loss) -> bool {
        matches!(loss, Loss::Cauchy(_))
    }

    pub fn get(&self) -> Expr {
        self.current.map_or(self.asked, Var::get)
    }

    pub fn is_widened(&self) -> Condition {
        self.current.map_or(false.into(), |current| current.get().gt(self.asked))
    }

    /// Sets it to `width`, unless that is narrower than what was asked for.
    pub fn set(&self, width: Expr) {
        if let Some(current) = self.current {
            current.set((width.gt(self.asked) & width.is_finite()).select(width, self.asked));
        }
    }

    pub fn narrow(&self) {
        self.set(self.get() / NARROWING);
    }
}
