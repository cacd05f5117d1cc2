//! How to fit a model.

use la_core::ScalarKind;
use la_solve::fit::FitOptions;

use crate::OdeOptions;

/// How to fit a model, whether to [a table](crate::Fitting) or to [arrays](crate::ArrayFitting).
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct FitSettings {
    /// `None` takes the model's formulas.
    pub(super) start: Option<Vec<f64>>,
    pub(super) options: FitOptions,
    pub(super) ode_options: OdeOptions,
    pub(super) precision: ScalarKind,
    pub(super) starts: usize,
    pub(super) seed: u64,
    pub(super) confidence: f64,
}

impl Default for FitSettings {
    fn default() -> Self {
        let (options, ode_options) = (FitOptions::new(), OdeOptions::new());
        Self { start: None, options, ode_options, precision: ScalarKind::F64, starts: 1, seed: 0, confidence: 0.95 }
    }
}

impl FitSettings {
    /// The defaults, for a model that has [formulas for its start](crate::FitModel::start_formulas).
    pub fn new() -> Self {
        Self::default()
    }

    /// The defaults, with one start for all fits. It has a value for each of the model's parameters.
    pub fn starting_at(start: &[f64]) -> Self {
        Self { start: Some(start.to_vec()), ..Self::new() }
    }

    /// The loss, the bounds, the shared parameters and when to stop.
    pub fn options(self, options: FitOptions) -> Self {
        Self { options, ..self }
    }

    /// How to integrate differential equations. Unless set, `rtol` is `1e-8` (`1e-5` in `f32`), and a trial may take
    /// about 20,000 steps. `rtol` is also the fit's [precision](FitOptions::model_precision).
    pub fn ode_options(self, ode_options: OdeOptions) -> Self {
        Self { ode_options, ..self }
    }

    /// The type to compute in. Data that `f32` would blur is fitted in `f64` all the same, with a warning.
    pub fn precision(self, precision: ScalarKind) -> Self {
        Self { precision, ..self }
    }

    /// Tries each fit from `count` starts, and keeps the best. The first is the given one, and the others are random.
    ///
    /// They are drawn between a parameter's bounds, on a logarithmic scale if those have one sign. Without both bounds,
    /// they are within a factor of 100 of the given start, or from −1 to 1 if that is 0.
    pub fn random_starts(self, count: usize, seed: u64) -> Self {
        Self { starts: count, seed, ..self }
    }

    /// The level of intervals and bands: 0.95 unless set.
    pub fn confidence(self, confidence: f64) -> Self {
        Self { confidence, ..self }
    }
}
