//! A model, as the solvers need it.

use std::sync::{Arc, OnceLock};

use la_core::program::Function;
use la_solve::ode::Ode;

use super::doses::Jumps;
use super::namespace::Namespace;
use super::readout::Readout;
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
    /// What computes the outputs when no sensitivities are wanted, once it has been needed.
    pub(super) readout: Arc<OnceLock<Result<Option<Arc<Readout>>>>>,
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

    /// The times at which a lane reports, of which the first is its start. Empty if the text has none.
    pub fn times(&self) -> &[f64] {
        &self.times
    }

    /// The same model, reporting at other times. It shares what has been compiled.
    ///
    /// # Errors
    /// If there are no times, one is not finite, or they neither rise nor fall.
    pub fn with_times(self, times: Vec<f64>) -> Result<Self> {
        if times.is_empty() || !times.iter().all(|time| time.is_finite()) {
            return Err(Error::invalid("the times must be finite, and the first is the start"));
        }
        if !times.is_sorted() && !times.iter().rev().is_sorted() {
            return Err(Error::invalid("the times must rise, or fall"));
        }
        Ok(Self { times, ..self })
    }

    /// The same model, reporting other states, definitions or parameters. It shares the compiled solvers.
    ///
    /// ```
    /// use manylane::model::OdeModel;
    ///
    /// let model = OdeModel::parse("definitions.twice = '2*y'\nstates.y = { start = 1, rate = '-y' }")?;
    /// assert_eq!(model.with_outputs(&["twice"])?.with_times(vec![0.0, 1.0])?.outputs(), ["twice"]);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no names, or one is unknown.
    pub fn with_outputs(self, names: &[impl AsRef<str>]) -> Result<Self> {
        if names.is_empty() {
            return Err(Error::invalid("there must be at least one output"));
        }
        let outputs: Vec<String> = names.iter().map(|name| name.as_ref().to_owned()).collect();
        let slot = |name: &String| {
            let cause = "is not a state, a definition or a parameter, so it cannot be an output";
            let slot = self.namespace.slot(name).filter(|&slot| slot != self.namespace.time_slot());
            slot.ok_or_else(|| Error::Parameter { name: name.clone(), cause: cause.into() })
        };
        let output_slots = outputs.iter().map(slot).collect::<Result<_>>()?;
        Ok(Self { outputs, output_slots, readout: Arc::default(), ..self })
    }

    /// Where `name` is among the parameters and then the states.
    ///
    /// # Errors
    /// [`Error::UnknownName`] if it is neither.
    #[doc(hidden)]
    pub fn position(&self, name: &str) -> Result<usize> {
        let known = &self.namespace.names[..self.namespace.time_slot()];
        let unknown = || Error::UnknownName { name: name.into(), known: known.to_vec() };
        self.namespace.slot(name).filter(|&slot| slot < known.len()).ok_or_else(unknown)
    }
}
