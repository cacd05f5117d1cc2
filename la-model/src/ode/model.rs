//! A model, as the solvers need it.

use std::sync::Arc;

use la_core::program::Function;
use la_solve::ode::Ode;

use super::doses::Jumps;
use super::namespace::Namespace;
use crate::{Error, Result};

/// Differential equations with named parameters and states, and with their times, starts, events and doses.
///
/// It keeps what has been compiled from it, so read it once. [`Simulation`](crate::Simulation) solves it.
///
/// ```
/// use manylane::model::{Error, OdeModel};
///
/// let text = "times = [0, 1]\n[parameters]\nk = 2\n[states]\ny = { start = 1, rate = '-k*y' }";
/// assert_eq!(OdeModel::parse(text)?.parameters(), ["k"]);
///
/// let misspelt = OdeModel::parse(&text.replace("-k", "-c"));
/// assert!(matches!(misspelt, Err(Error::Text { line: Some(5), .. })));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct OdeModel {
    /// Its states are those of the text, then the parameters that events set, then the rates of the infusions.
    /// Its last parameter has no effect, and stands for a start in the sensitivities.
    pub(crate) ode: Ode,
    /// Finite, and sorted one way or the other. Empty if the text has none.
    pub(crate) times: Vec<f64>,
    pub(crate) namespace: Arc<Namespace>,
    pub(crate) parameter_values: Vec<f64>,
    pub(super) outputs: Vec<String>,
    pub(super) output_slots: Vec<usize>,
    /// The own absolute tolerance of each state of `ode`.
    pub(super) atol: Vec<Option<f64>>,
    /// From the parameters to the starting state of `ode`.
    pub(super) start: Function,
    pub(super) jumps: Jumps,
    /// Whether a formula has `t` in it.
    pub(crate) uses_time: bool,
    /// The operations in one evaluation of the rates, roughly.
    pub(crate) rate_operations: usize,
}

impl OdeModel {
    /// The names of the parameters, in the order of the text.
    pub fn parameters(&self) -> &[String] {
        &self.namespace.names[..self.namespace.parameter_count]
    }

    /// The value that each parameter has unless it is varied.
    pub fn parameter_values(&self) -> &[f64] {
        &self.parameter_values
    }

    /// The names of the states, in the order of the text.
    pub fn states(&self) -> &[String] {
        &self.namespace.names[self.namespace.parameter_count..self.namespace.time_slot()]
    }

    /// The names of what a lane reports at each time: the states, unless the text lists `outputs`.
    pub fn outputs(&self) -> &[String] {
        &self.outputs
    }

    /// Where `name` is among the parameters and then the states.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if it is neither.
    pub fn position(&self, name: &str) -> Result<usize> {
        let known = &self.namespace.names[..self.namespace.time_slot()];
        let unknown = || Error::UnknownName { name: name.into(), known: known.to_vec() };
        self.namespace.slot(name).filter(|&slot| slot < known.len()).ok_or_else(unknown)
    }
}
