//! The settings of a fit.

use la_core::backend::check;
use la_core::{Error, Result};

use super::{Loss, OPERATION};

const MAX_ITERATIONS: usize = 10_000_000;

/// The settings of a fit. Only a change of the kind of loss compiles anything anew.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct FitOptions {
    pub(super) tolerance: f64,
    pub(super) max_iterations: usize,
    pub(super) loss: Loss,
    pub(super) absolute_sigma: bool,
    pub(super) model_precision: f64,
    pub(super) bounds: Vec<(usize, f64, f64)>,
    /// Rising, and without repeats.
    pub(super) shared: Vec<usize>,
}

impl Default for FitOptions {
    fn default() -> Self {
        Self {
            tolerance: 1e-7,
            max_iterations: 1000,
            loss: Loss::Squares,
            absolute_sigma: false,
            model_precision: 0.0,
            bounds: Vec::new(),
            shared: Vec::new(),
        }
    }
}

impl FitOptions {
    /// The defaults: unbounded least squares.
    pub fn new() -> Self {
        Self::default()
    }

    /// A fit has converged once the Gauss-Newton step would move no parameter by more than this
    /// share of its standard error, or is lost in rounding. The default is `1e-7`.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// The most steps that a lane may try, rejected ones included. The default is 1,000.
    pub fn max_iterations(self, max_iterations: usize) -> Self {
        Self { max_iterations, ..self }
    }

    /// What is minimised. The default is [`Loss::Squares`].
    pub fn loss(self, loss: Loss) -> Self {
        Self { loss, ..self }
    }

    /// Takes the sigmas as true standard deviations, so that the covariance is not scaled by
    /// `rss / (n − p)`. With [`Loss::Poisson`] it never is.
    pub fn absolute_sigma(self, absolute_sigma: bool) -> Self {
        Self { absolute_sigma, ..self }
    }

    /// The relative error of the model's values, where it exceeds rounding: for a model that is
    /// solved numerically, that solver's tolerance.
    pub fn model_precision(self, model_precision: f64) -> Self {
        Self { model_precision, ..self }
    }

    /// Keeps a parameter from `lower` to `upper`, either of which may be infinite. Equal bounds fix
    /// it. A start outside them is moved onto the nearer one.
    pub fn bound(mut self, parameter: usize, lower: f64, upper: f64) -> Self {
        self.bounds.push((parameter, lower, upper));
        self
    }

    /// Gives a parameter one value for all lanes, which are then one joint fit. It starts at the mean of their starts.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// // Two lines with one slope.
    /// let cpu = Cpu::new()?;
    /// let x = Vector::from_slice(&cpu, 3, 1, &[0.0, 1.0, 2.0_f64])?;
    /// let y = Vector::from_slice(&cpu, 3, 2, &[0.0, 1.0, 2.0, 5.0, 8.0, 11.0])?;
    /// let (line, start) = (CurveFit::new(1, 2, |x, b| b[0] + b[1] * x[0])?, Vector::zeros(&cpu, 2, 1)?);
    /// let fits = line.fit_with(&FitData::new(&y).predictor(&x), &start, &FitOptions::new().share(1))?;
    /// assert!((fits.parameters().get(0, 1)? - 2.0).abs() < 1e-6);
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn share(mut self, parameter: usize) -> Self {
        if let Err(place) = self.shared.binary_search(&parameter) {
            self.shared.insert(place, parameter);
        }
        self
    }

    /// Gives each lane its own value of every parameter again.
    #[doc(hidden)]
    pub fn share_none(self) -> Self {
        Self { shared: Vec::new(), ..self }
    }

    /// The parameters that are [shared](Self::share), in rising order.
    #[doc(hidden)]
    pub fn shared(&self) -> &[usize] {
        &self.shared
    }

    /// Whether the sigmas are [absolute](Self::absolute_sigma), as they always are for counts.
    #[doc(hidden)]
    pub fn has_absolute_sigma(&self) -> bool {
        self.absolute_sigma || self.loss == Loss::Poisson
    }

    /// The lower and the upper bound of each of `p` parameters.
    ///
    /// # Errors
    /// If any setting makes no sense for a model of that many.
    #[doc(hidden)]
    pub fn bounds(&self, p: usize) -> Result<Vec<[f64; 2]>> {
        self.shared.iter().try_for_each(|&parameter| check::index(OPERATION, "parameter", parameter, p))?;
        let refuse = |reason: String| Err(Error::invalid(OPERATION, reason));
        for (name, value) in [("tolerance", self.tolerance), ("model precision", self.model_precision)] {
            if !(0.0..1.0).contains(&value) {
                return refuse(format!("the {name} is {value}, but must be at least 0 and below 1"));
            }
        }
        if let Some(threshold) = self.loss.threshold().filter(|&c| !(c > 0.0 && c.is_finite())) {
            return refuse(format!("the threshold of the loss is {threshold}, but must be positive and finite"));
        }
        check::limit(OPERATION, "the iteration limit", MAX_ITERATIONS, self.max_iterations)?;
        let mut bounds = vec![[f64::NEG_INFINITY, f64::INFINITY]; p];
        for &(parameter, lower, upper) in &self.bounds {
            check::index(OPERATION, "parameter", parameter, p)?;
            if !(lower <= upper && lower < f64::INFINITY && upper > f64::NEG_INFINITY) {
                return refuse(format!(
                    "no number lies within the bounds {lower} and {upper} of parameter {parameter}"
                ));
            }
            bounds[parameter] = [lower, upper];
        }
        Ok(bounds)
    }
}
