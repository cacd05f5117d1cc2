//! Running the fits, a chunk of groups at a time.

use std::ops::{ControlFlow, Range};

use la_core::{Context, Progress, Scalar, ScalarKind, Status, Vector};
use la_solve::fit::{CurveFit, FitData, FitOptions, Fits};

use super::observations::{Measured, Observations};
use crate::{Result, Warning};

/// A chunk ends with the group that takes it past this many rows.
const CHUNK_ROWS: usize = 1 << 22;

/// A fit of each group of some [`Observations`], ready for any backend.
///
/// ```
/// use manylane::model::{FitModel, Fitting, Observations, Table};
///
/// let model = FitModel::parse("y = a*x + b", &["a", "b"])?;
/// let table = Table::new(3).column("x", vec![0.0, 1.0, 2.0]).column("y", vec![1.0, 3.0, 5.0]);
/// let observations = Observations::new(&model, &table)?;
/// let fits = Fitting::new(&observations, &[1.0, 0.0]).run(&manylane::Cpu::new()?)?.fits;
/// assert!((fits[0].parameters[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Fitting<'a> {
    pub(super) observations: &'a Observations,
    start: Vec<f64>,
    pub(super) options: FitOptions,
    precision: ScalarKind,
}

/// What a [`Fitting`] gives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupFits {
    /// One for each of [`Observations::groups`].
    pub fits: Vec<GroupFit>,
    /// What the user should know about the run. Those about the data are [`Observations::warnings`].
    pub warnings: Vec<Warning>,
}

/// The result for one group. The numbers of a failed fit are NaN, but for `last_parameters`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupFit {
    /// Why it stopped.
    pub status: Status,
    /// The fitted parameters, in the model's order.
    pub parameters: Vec<f64>,
    /// The best that the fit reached, whatever its status.
    pub last_parameters: Vec<f64>,
    /// Those of the parameters.
    pub standard_errors: Vec<f64>,
    /// The sum of the squared weighted residuals, or of the loss in their place.
    pub rss: f64,
    /// The steps that it tried.
    pub iterations: usize,
    /// Its [attempts](Fits::attempts).
    pub attempts: usize,
    /// The type that it was computed in.
    pub precision: ScalarKind,
}

/// How large a [`Fitting`] is. The facade's `Work` converts from it, to choose a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FitWorkload {
    /// The rows of all groups.
    pub observations: usize,
    /// The parameters of a fit.
    pub parameters: usize,
    /// The operations in one evaluation of the model.
    pub operations: usize,
}

impl<'a> Fitting<'a> {
    /// Fits in `f64` with the default options. `start` has a value for each of the model's parameters.
    pub fn new(observations: &'a Observations, start: &[f64]) -> Self {
        Self { observations, start: start.to_vec(), options: FitOptions::new(), precision: ScalarKind::F64 }
    }

    /// The loss, the bounds and when to stop.
    pub fn options(self, options: FitOptions) -> Self {
        Self { options, ..self }
    }

    /// The type to compute in. A group whose data `f32` would blur is fitted in `f64` all the same, with a warning.
    pub fn precision(self, precision: ScalarKind) -> Self {
        Self { precision, ..self }
    }

    /// How large it is.
    pub fn workload(&self) -> FitWorkload {
        let model = self.observations.model();
        FitWorkload {
            observations: self.observations.response.values.len(),
            parameters: model.parameters().len(),
            operations: model.right.function.operations(),
        }
    }

    /// Fits every group.
    ///
    /// # Errors
    /// If the start or the options make no sense. A fit that fails gets a status instead, which
    /// [`diagnose`](Self::diagnose) explains.
    pub fn run<C: Context>(&self, context: &C) -> Result<GroupFits> {
        self.run_with_progress(context, |_| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run), reporting the groups finished. `progress` can cancel.
    ///
    /// # Errors
    /// As for [`run`](Self::run), and [`la_core::Error::Cancelled`].
    pub fn run_with_progress<C: Context>(
        &self,
        context: &C,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<GroupFits> {
        let model = self.observations.model();
        let curve = CurveFit::from_function(&model.right.function, model.parameters().len())?;
        let (offsets, total) = (&self.observations.offsets, self.observations.groups().len());
        let mut fits = Vec::with_capacity(total);
        while fits.len() < total {
            let first = fits.len();
            let end = offsets.partition_point(|&offset| offset < offsets[first] + CHUNK_ROWS).min(total);
            fits.extend(match self.precision {
                ScalarKind::F32 => self.fit_chunk_in_f32(context, &curve, first..end)?,
                _ => self.fit_chunk::<f64, C>(context, &curve, first..end)?,
            });
            Progress::report(&mut progress, end as u64, total as u64)?;
        }
        let widened = fits.iter().filter(|fit| fit.precision != self.precision).count();
        let rescued = fits.iter().filter(|fit| fit.status.is_success() && fit.attempts > 2).count();
        let warnings = [
            (widened > 0).then_some(Warning::FittedInF64 { fits: widened, total }),
            (rescued > 0).then_some(Warning::StartRescaled { fits: rescued, total }),
        ];
        Ok(GroupFits { fits, warnings: warnings.into_iter().flatten().collect() })
    }

    /// Fits in `f32`, but for the groups whose data it cannot hold.
    fn fit_chunk_in_f32<C: Context>(
        &self,
        context: &C,
        curve: &CurveFit,
        groups: Range<usize>,
    ) -> Result<Vec<GroupFit>> {
        let needs_f64: Vec<bool> = groups.clone().map(|group| self.observations.group(group).needs_f64()).collect();
        let narrow = self.fit_chunk::<f32, C>(context, curve, groups.clone())?;
        if !needs_f64.contains(&true) {
            return Ok(narrow);
        }
        let both = narrow.into_iter().zip(self.fit_chunk::<f64, C>(context, curve, groups)?);
        Ok(both.zip(needs_f64).map(|((narrow, wide), needs_f64)| if needs_f64 { wide } else { narrow }).collect())
    }

    fn fit_chunk<T: Scalar, C: Context>(
        &self,
        context: &C,
        curve: &CurveFit,
        groups: Range<usize>,
    ) -> Result<Vec<GroupFit>> {
        let Observations { offsets, response, predictors, .. } = self.observations;
        let rows = offsets[groups.start]..offsets[groups.end];
        let offsets: Vec<usize> = offsets[groups.start..=groups.end].iter().map(|offset| offset - rows.start).collect();
        let on_context = |measured| Uploaded::<T, C>::new(context, measured, rows.clone());
        let response = on_context(response)?;
        let predictors = predictors.iter().map(on_context).collect::<Result<Vec<_>>>()?;

        let mut data = FitData::new(&response.values).offsets(&offsets);
        if let Some(sigma) = &response.sigma {
            data = data.sigma(sigma);
        }
        for Uploaded { values, sigma } in &predictors {
            data = match sigma {
                Some(sigma) => data.predictor_with_sigma(values, sigma),
                None => data.predictor(values),
            };
        }
        download(&curve.fit_with(&data, &upload(context, &self.start)?, &self.options)?, self.start.len())
    }
}

/// Some rows of a [`Measured`], on a context.
struct Uploaded<T: Scalar, C: Context> {
    values: Vector<T, C>,
    sigma: Option<Vector<T, C>>,
}

impl<T: Scalar, C: Context> Uploaded<T, C> {
    fn new(context: &C, measured: &Measured, rows: Range<usize>) -> Result<Self> {
        Ok(Self {
            values: upload(context, &measured.values[rows.clone()])?,
            sigma: measured.sigma.as_ref().map(|sigma| upload(context, &sigma[rows])).transpose()?,
        })
    }
}

fn upload<T: Scalar, C: Context>(context: &C, values: &[f64]) -> Result<Vector<T, C>> {
    Ok(Vector::from_fn(context, values.len(), 1, |_, at| T::of(values[at]))?)
}

fn download<T: Scalar, C: Context>(fits: &Fits<T, C>, parameter_count: usize) -> Result<Vec<GroupFit>> {
    let read = |values: &Vector<T, C>| -> Result<Vec<f64>> { Ok(values.to_vec()?.into_iter().map(T::widen).collect()) };
    let parameters = read(fits.parameters())?;
    let last_parameters = read(fits.last_parameters())?;
    let standard_errors = read(fits.standard_errors())?;
    let (rss, iterations, attempts) = (read(fits.rss())?, fits.iterations()?, fits.attempts()?);
    let fit = |(lane, status)| {
        let of_lane = |values: &[f64]| values[lane * parameter_count..][..parameter_count].to_vec();
        GroupFit {
            status,
            parameters: of_lane(&parameters),
            last_parameters: of_lane(&last_parameters),
            standard_errors: of_lane(&standard_errors),
            rss: rss[lane],
            iterations: iterations[lane],
            attempts: attempts[lane],
            precision: T::KIND,
        }
    };
    Ok(fits.statuses()?.into_iter().enumerate().map(fit).collect())
}
