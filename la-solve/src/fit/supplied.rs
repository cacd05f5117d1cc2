//! Fitting a model that the caller computes.

use std::ops::ControlFlow;

use la_core::{Context, Matrix, Progress, Result, Scalar, Vector, VectorView};

use super::marquardt::{Marquardt, Model, Plan};
use super::problem::{ModelSizes, Problem, reporting};
use super::{FitData, FitOptions, Fits, MAX_PARAMETERS, check_parameter_count};

/// Fits a model that is not one expression, such as the solution of an ODE, by the same method as
/// [`CurveFit`](super::CurveFit).
///
/// Before each iteration, a closure is given the parameters of every lane. It fills, or replaces, the
/// model's values (one for each observation) and their Jacobian (observations × parameters), on the
/// context. A NaN among them rejects that lane's step. The parameters of a lane that has stopped are
/// NaN, and what is computed for it is ignored. With [`FitData::offsets`], the values and the Jacobian
/// are one lane of all rows.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let y = Vector::from_slice(&cpu, 2, 1, &[3.0f64, 5.0])?;
/// let fits = SuppliedFit::new(1)?.fit(&FitData::new(&y), &Vector::zeros(&cpu, 1, 1)?, |mean, values, jacobian| {
///     values.fill(mean.get(0, 0)?)?;
///     jacobian.fill(1.0)
/// })?;
/// assert!((fits.parameters().get(0, 0)? - 4.0).abs() < 1e-12);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SuppliedFit(Marquardt);

impl SuppliedFit {
    /// A fit of this many parameters, from 1 to 256.
    pub fn new(parameters: usize) -> Result<Self> {
        check_parameter_count(parameters, MAX_PARAMETERS)?;
        Ok(Self(Marquardt::new(Model::supplied(parameters))))
    }

    /// Fits every lane from `start` with the default options. The data has no predictors.
    pub fn fit<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        model: impl FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()>,
    ) -> Result<Fits<T, C>> {
        self.fit_with(data, start, &FitOptions::new(), model)
    }

    /// Fits every lane from `start`. Set [`FitOptions::model_precision`] for an approximate model.
    pub fn fit_with<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        options: &FitOptions,
        mut model: impl FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()>,
    ) -> Result<Fits<T, C>> {
        self.0.fit(&self.problem(data, start.into(), options)?, self.plan(), Some(&mut model))
    }

    /// Like [`fit_with`](Self::fit_with), reporting the lanes finished after each call of `model`. `progress` can cancel.
    pub fn fit_with_progress<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        options: &FitOptions,
        mut model: impl FnMut(&Vector<T, C>, &mut Vector<T, C>, &mut Matrix<T, C>) -> Result<()>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Fits<T, C>> {
        let problem = self.problem(data, start.into(), options)?;
        reporting(&mut progress, problem.lanes(), |report| {
            self.0.fit(&problem.reporting_to(Some(report)), self.plan(), Some(&mut model))
        })
    }

    fn problem<'a, T: Scalar, C: Context>(
        &self,
        data: &'a FitData<'a, T, C>,
        start: VectorView<'a, T, C>,
        options: &'a FitOptions,
    ) -> Result<Problem<'a, T, C>> {
        Problem::new(ModelSizes { predictors: 0, parameters: self.0.model.p }, data, start, options)
    }

    /// With no graph to look at, parameters count as redundant if they are so at every point reached.
    fn plan(&self) -> Plan {
        Plan { redundancy: self.0.model.p, only_far_starts: false }
    }
}
