//! The settings of Newton's method.

use la_core::backend::check;
use la_core::program::build::Launch;
use la_core::{Context, Error, Result, Scalar};

use super::OPERATION;
use super::ports::PORTS;

const MAX_ITERATIONS: usize = 10_000_000;

/// The settings of Newton's method. A change compiles nothing anew.
///
/// A lane has converged once a full step moves each unknown by at most `rtol·|x| + atol`. That step
/// is still taken, so the error at a simple root is far smaller.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct NewtonOptions {
    rtol: Option<f64>,
    atol: Option<f64>,
    max_iterations: usize,
}

impl Default for NewtonOptions {
    fn default() -> Self {
        Self { rtol: None, atol: None, max_iterations: 100 }
    }
}

impl NewtonOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The relative tolerance. The default is `ε^(2/3)`: about `4e-11` in `f64` and `2e-5` in `f32`.
    pub fn rtol(self, rtol: f64) -> Self {
        Self { rtol: Some(rtol), ..self }
    }

    /// The absolute tolerance, which matters at a root of 0. The default is `16ε`.
    pub fn atol(self, atol: f64) -> Self {
        Self { atol: Some(atol), ..self }
    }

    /// The most steps that a lane may take. The default is 100.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    pub(super) fn bind<'a, T: Scalar, C: Context>(&self, launch: Launch<'a, T, C>) -> Result<Launch<'a, T, C>> {
        let epsilon = T::epsilon().widen();
        let checked = |name: &str, value: f64| match value >= 0.0 && value.is_finite() {
            true => Ok(T::of(value)),
            false => Err(Error::invalid(OPERATION, format!("{name} is {value}, but must be finite and not negative"))),
        };
        check::limit(OPERATION, "the iteration limit", MAX_ITERATIONS, self.max_iterations)?;
        Ok(launch
            .uniform(PORTS.rtol, checked("rtol", self.rtol.unwrap_or(epsilon.powf(2.0 / 3.0)))?)
            .uniform(PORTS.atol, checked("atol", self.atol.unwrap_or(16.0 * epsilon))?)
            .uniform(PORTS.epsilon, T::epsilon())
            .uniform_int(PORTS.max_iterations, self.max_iterations))
    }
}
