//! How to integrate a model.

use la_core::{Context, Scalar};
use la_solve::ode::{OdeMethod, OdeSolver};

use super::model::OdeModel;

/// How to integrate a model. What is not set has the default of [`OdeSolver`].
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct OdeOptions {
    pub(super) method: OdeMethod,
    pub(crate) rtol: Option<f64>,
    pub(crate) atol: Option<f64>,
    pub(crate) max_steps: Option<usize>,
    max_step: Option<f64>,
}

impl Default for OdeOptions {
    fn default() -> Self {
        Self { method: OdeMethod::Auto, rtol: None, atol: None, max_steps: None, max_step: None }
    }
}

impl OdeOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The method: [`OdeMethod::Auto`] unless set.
    pub fn method(self, method: OdeMethod) -> Self {
        Self { method, ..self }
    }

    /// The relative tolerance of each step.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol: Some(rtol), ..self }
    }

    /// The absolute tolerance of the states that have none of their own in the model.
    pub fn atol(self, atol: f64) -> Self {
        Self { atol: Some(atol), ..self }
    }

    /// The most steps that a lane may try, rejected ones included.
    pub fn max_steps(self, count: usize) -> Self {
        Self { max_steps: Some(count), ..self }
    }

    /// The longest step.
    pub fn max_step(self, length: f64) -> Self {
        Self { max_step: Some(length), ..self }
    }

    pub(super) fn is_explicit(&self) -> bool {
        matches!(self.method, OdeMethod::Tsit5 | OdeMethod::Vern9)
    }

    pub(super) fn solver<'a, T: Scalar, C: Context>(&self, model: &'a OdeModel) -> OdeSolver<'a, T, C> {
        let mut solver = model.ode.solver(self.method);
        if model.atol.iter().any(Option::is_some) {
            solver = solver.atol_of_some_states(&model.atol.iter().map(|own| own.or(self.atol)).collect::<Vec<_>>());
        } else if let Some(atol) = self.atol {
            solver = solver.atol(atol);
        }
        if let Some(rtol) = self.rtol {
            solver = solver.rtol(rtol);
        }
        if let Some(count) = self.max_steps {
            solver = solver.max_steps(count);
        }
        if let Some(length) = self.max_step {
            solver = solver.max_step(length);
        }
        solver
    }
}
