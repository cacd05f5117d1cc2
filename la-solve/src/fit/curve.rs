//! Fitting a closure or a formula.

use std::ops::ControlFlow;

use la_core::backend::check;
use la_core::program::{Expr, Function, map_elements};
use la_core::{Context, Progress, Result, Scalar, Vector, VectorView};

use super::latent::{Latent, LatentSizes};
use super::marquardt::{Marquardt, Model, Plan};
use super::problem::{ModelSizes, Problem, reporting};
use super::redundancy::Redundancy;
use super::{FitData, FitOptions, Fits, MAX_COLUMNS, MAX_PARAMETERS, OPERATION, check_parameter_count};
use crate::lane::Cache;

/// A model `y = f(x, b)`, to be fitted in every lane by Levenberg-Marquardt with exact derivatives.
///
/// It serves either scalar type and any backend, and keeps what it compiles, so make it once.
///
/// ```
/// use manylane::prelude::*;
///
/// let cpu = Cpu::new()?;
/// let decay = CurveFit::new(1, 2, |x, b| b[0] * (-b[1] * x[0]).exp())?;
/// let x = Vector::from_fn(&cpu, 20, 1, |_, i| i as f64)?;
/// let y = Vector::from_fn(&cpu, 20, 1000, |lane, i| (1 + lane) as f64 * (-0.25 * i as f64).exp())?;
/// let start = Vector::from_slice(&cpu, 2, 1, &[100.0, 1.0])?;
///
/// let fits = decay.fit(&FitData::new(&y).predictor(&x), &start)?;
/// assert!(fits.statuses()?.iter().all(|status| status.is_success()));
/// assert!((fits.parameters().get(999, 1)? - 0.25).abs() < 1e-12);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CurveFit {
    function: Function,
    ordinary: Marquardt,
    redundancy: Redundancy,
    /// By the predictors that have sigmas, and whether the observed values do.
    orthogonal: Cache<(Vec<usize>, bool), Latent>,
}

impl CurveFit {
    /// Traces `model(x, b)`, which is given up to 64 predictors and from 1 to 256 parameters.
    pub fn new(predictors: usize, parameters: usize, model: impl FnOnce(&[Expr], &[Expr]) -> Expr) -> Result<Self> {
        check_sizes(predictors, parameters)?;
        let function = Function::trace(predictors + parameters, |all| [model(&all[..predictors], &all[predictors..])])?;
        Self::from_function(&function, parameters)
    }

    /// A model from a function with one output, whose inputs are the predictors and then the parameters.
    pub fn from_function(function: &Function, parameters: usize) -> Result<Self> {
        check::size(OPERATION, "the number of the model's outputs", 1, function.outputs())?;
        check::limit(OPERATION, "the number of parameters among the model's inputs", function.inputs(), parameters)?;
        check_sizes(function.inputs() - parameters, parameters)?;
        Ok(Self {
            function: function.clone(),
            ordinary: Marquardt::new(Model::traced(function, parameters)?),
            redundancy: Redundancy::new(function, parameters)?,
            orthogonal: Cache::default(),
        })
    }

    /// Fits every lane from `start`, whose lanes broadcast, with the default options.
    pub fn fit<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
    ) -> Result<Fits<T, C>> {
        self.fit_with(data, start, &FitOptions::new())
    }

    /// Fits every lane from `start`, whose lanes broadcast.
    ///
    /// # Errors
    /// If the shapes or the options make no sense. A lane that fails gets a status instead.
    pub fn fit_with<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        options: &FitOptions,
    ) -> Result<Fits<T, C>> {
        self.run(Problem::new(self.sizes(), data, start.into(), options)?)
    }

    /// Like [`fit_with`](Self::fit_with), reporting the lanes finished. `progress` can cancel.
    pub fn fit_with_progress<'a, T: Scalar, C: Context>(
        &self,
        data: &FitData<'_, T, C>,
        start: impl Into<VectorView<'a, T, C>>,
        options: &FitOptions,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Fits<T, C>> {
        let problem = Problem::new(self.sizes(), data, start.into(), options)?;
        reporting(&mut progress, problem.lanes(), |report| self.run(problem.reporting_to(Some(report))))
    }

    fn sizes(&self) -> ModelSizes {
        let parameters = self.ordinary.model.p;
        ModelSizes { predictors: self.function.inputs() - parameters, parameters }
    }

    fn run<T: Scalar, C: Context>(&self, problem: Problem<'_, T, C>) -> Result<Fits<T, C>> {
        let (data, options) = (problem.data, problem.options);
        let redundancy = self.redundancy.count(&problem.fixed, T::epsilon().widen())?;
        if data.predictor_sigmas.is_empty() {
            return self.ordinary.fit(&problem, Plan { redundancy, only_far_starts: false }, None);
        }
        let uncertain: Vec<usize> = data.predictor_sigmas.iter().map(|&(predictor, _)| predictor).collect();
        let weighted = data.sigma.is_some();
        let latent = self.orthogonal.get((uncertain.clone(), weighted), || self.with_shifts(&uncertain, weighted))?;
        if !self.ordinary.model.is_separable() || data.latent_start.is_some() || !options.shared.is_empty() {
            return latent.fit(&problem);
        }
        let report = problem.report;
        let unfinished = |_| report.map_or(Ok(()), |report| report(0));
        let nearer = self.nearer_start(&problem.reporting_to(report.map(|_| &unfinished as _)), redundancy)?;
        latent.fit(&Problem::new(self.sizes(), data, nearer.view(), options)?.reporting_to(report))
    }

    /// A start for an orthogonal-distance fit: the ordinary fit where the given start is far off and
    /// that fit succeeds, and the given start elsewhere.
    fn nearer_start<T: Scalar, C: Context>(
        &self,
        problem: &Problem<'_, T, C>,
        redundancy: usize,
    ) -> Result<Vector<T, C>> {
        let mut start = self.ordinary.fit(problem, Plan { redundancy, only_far_starts: true }, None)?.into_parameters();
        map_elements([&mut start], [problem.start], |_, [given], [fitted]| {
            *fitted = fitted.is_nan().select(given, *fitted);
        })?;
        Ok(start)
    }

    /// The residuals of an orthogonal-distance fit, over the columns of [`FitData::columns`].
    ///
    /// Each uncertain predictor is shifted by its sigma times a latent value, which is itself a residual.
    fn with_shifts(&self, uncertain: &[usize], weighted: bool) -> Result<Latent> {
        let p = self.ordinary.model.p;
        let sigma_y = 1 + self.function.inputs() - p;
        let sigmas_x = sigma_y + usize::from(weighted);
        let residuals = |row: &[Expr], shifts: &[Expr], parameters: &[Expr]| {
            let mut arguments = [&row[1..sigma_y], parameters].concat();
            for ((&predictor, sigma), shift) in uncertain.iter().zip(&row[sigmas_x..]).zip(shifts) {
                arguments[predictor] += sigma * shift;
            }
            let miss = self.function.call(&arguments)[0] - row[0];
            [&[if weighted { miss / row[sigma_y] } else { miss }], shifts].concat()
        };
        let invalid = |row: &[Expr]| {
            let no_weight = if weighted { row[sigma_y].le(0.0) } else { false.into() };
            row[sigmas_x..].iter().fold(no_weight, |any, sigma| any | sigma.lt(0.0))
        };
        let sizes = LatentSizes { columns: sigmas_x + uncertain.len(), latents: uncertain.len(), parameters: p };
        Latent::new(sizes, residuals, invalid)
    }
}

fn check_sizes(predictors: usize, parameters: usize) -> Result<()> {
    check::limit(OPERATION, "the number of predictors", MAX_COLUMNS, predictors)?;
    check_parameter_count(parameters, MAX_PARAMETERS)
}
