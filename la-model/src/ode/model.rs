//! A model, as the solvers need it.

use std::collections::HashMap;

use la_core::program::Function;
use la_solve::ode::Ode;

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
    pub(super) ode: Ode,
    /// Finite, sorted one way or the other, and not empty.
    pub(super) times: Vec<f64>,
    pub(super) parameters: Vec<String>,
    pub(super) parameter_values: Vec<f64>,
    pub(super) states: Vec<String>,
    /// Where each name is among the parameters and then the states.
    pub(super) positions: HashMap<String, usize>,
    /// Each state's own absolute tolerance.
    pub(super) atol: Vec<Option<f64>>,
    /// From the parameters to the starting state.
    pub(super) start: Function,
    /// From the parameters to each dose's time, followed by what that dose adds to each state.
    pub(super) doses: Function,
    /// Whether a rate or an event has `t` in it.
    pub(super) uses_time: bool,
    /// The operations in one evaluation of the rates, roughly.
    pub(super) rate_operations: usize,
}

impl OdeModel {
    /// The names of the parameters, in the order of the text.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The value that each parameter has unless it is varied.
    pub fn parameter_values(&self) -> &[f64] {
        &self.parameter_values
    }

    /// The names of the states, in the order of the text.
    pub fn states(&self) -> &[String] {
        &self.states
    }

    /// Where `name` is among the parameters and then the states.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if it is neither.
    pub fn position(&self, name: &str) -> Result<usize> {
        let unknown = || Error::UnknownName { name: name.into(), known: [&self.parameters[..], &self.states].concat() };
        self.positions.get(name).copied().ok_or_else(unknown)
    }
}
