//! Fitting each group of a table.

use std::collections::HashMap;
use std::ops::ControlFlow;

use la_core::{Context, Progress, ScalarKind, Status};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::fitter::Fitter;
use super::observations::Observations;
use super::outcomes::{Outcomes, Remarks};
use super::settings::FitSettings;
use crate::{OdeWorkload, Result, Warning};

/// From this many degrees of freedom on, Student's quantile is the normal one and its first correction.
const NEARLY_NORMAL: f64 = 1e4;

/// A fit of each group of some [`Observations`], ready for any backend.
///
/// ```
/// use manylane::model::{FitModel, FitSettings, Fitting, Observations, Table};
///
/// let model = FitModel::parse("y = a*x + b", &["a", "b"])?;
/// let table = Table::new(3).column("x", vec![0.0, 1.0, 2.0]).column("y", vec![1.0, 3.0, 5.0]);
/// let observations = Observations::new(&model, &table)?;
/// let fitting = Fitting::new(&observations, FitSettings::starting_at(&[1.0, 0.0]))?;
/// assert!((fitting.run(&manylane::Cpu::new()?)?.fits[0].parameters[0] - 2.0).abs() < 1e-9);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Fitting<'a> {
    pub(super) observations: &'a Observations,
    pub(super) fitter: Fitter,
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

/// The result for one group.
///
/// The numbers of a failed fit are NaN, but for `last_parameters`. If it names its `undetermined` parameters, only
/// theirs are, and the others are those with the undetermined ones held where the fit stopped.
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
    /// That of the parameters, row after row.
    pub covariance: Vec<f64>,
    /// The positions of the parameters that the data do not settle. A fit that converged may have some too, if the form of
    /// the model makes them redundant. They then keep the values of one of its minima.
    pub undetermined: Vec<usize>,
    /// The parameters that ended on a bound, but for fixed ones. They have no standard error.
    pub on_bound: Vec<usize>,
    /// The sum of the squared weighted residuals, or of the loss in their place.
    pub rss: f64,
    /// Observations less unknowns: of all groups that converged, if they share parameters.
    pub degrees_of_freedom: usize,
    /// The steps that it tried.
    pub iterations: usize,
    /// Its [attempts](la_solve::fit::Fits::attempts).
    pub attempts: usize,
    /// The type that it was computed in.
    pub precision: ScalarKind,
    /// The half-width of an interval, in standard errors.
    pub(super) quantile: f64,
    /// The variance of a weighted residual.
    pub(super) scatter: f64,
}

impl GroupFit {
    /// The ends of each parameter's interval, at the [confidence](FitSettings::confidence) that was set.
    ///
    /// They follow from the standard errors, by Student's distribution, or by the normal one if the sigmas are absolute.
    pub fn confidence_intervals(&self) -> impl Iterator<Item = [f64; 2]> {
        self.parameters.iter().zip(&self.standard_errors).map(|(&value, &error)| self.interval(value, error))
    }

    pub(super) fn interval(&self, value: f64, standard_error: f64) -> [f64; 2] {
        [-1.0, 1.0].map(|side| value + side * self.quantile * standard_error)
    }
}

/// How large a [`Fitting`] is. The facade's `Work` converts from it, to choose a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FitWorkload {
    /// The rows of all fits.
    pub observations: usize,
    /// The parameters of a fit.
    pub parameters: usize,
    /// The operations in one evaluation of the model.
    pub operations: usize,
    /// What each iteration integrates, if the model has differential equations.
    pub integrations: Option<OdeWorkload>,
}

impl<'a> Fitting<'a> {
    /// Plans the fits.
    ///
    /// # Errors
    /// If the settings make no sense for the model.
    pub fn new(observations: &'a Observations, settings: FitSettings) -> Result<Self> {
        Ok(Self { observations, fitter: Fitter::new(observations.model(), settings)? })
    }

    /// How large it is.
    pub fn workload(&self) -> FitWorkload {
        self.fitter.workload(self.observations.sets.lanes(), self.observations.sets.total_rows())
    }

    /// Fits every group.
    ///
    /// # Errors
    /// If the options of the differential equations make no sense. A fit that fails gets a status instead, which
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
        let (sets, mut remarks) = (&self.observations.sets, Remarks::default());
        let mut report = |done: usize| Progress::report(&mut progress, done as u64, sets.lanes() as u64);
        let outcomes = self.fitter.fit(context, sets, &mut report)?;
        remarks.add(&outcomes, &self.fitter);
        Ok(GroupFits { fits: self.group_fits(&outcomes), warnings: remarks.warnings(&self.fitter) })
    }

    fn group_fits(&self, outcomes: &Outcomes) -> Vec<GroupFit> {
        let (fitter, sets) = (&self.fitter, &self.observations.sets);
        let FitSettings { options, confidence, .. } = &fitter.settings;
        let free = (0..outcomes.p).filter(|&j| !fitter.is_fixed(j));
        let (shared, own): (Vec<_>, Vec<_>) = free.partition(|j| options.shared().contains(j));
        let own_freedom = |lane: usize| {
            let held = outcomes.undetermined.get(&lane).map_or(0, |undetermined| undetermined.held.len());
            (sets.rows(lane).len() + held).saturating_sub(own.len())
        };
        let joint = fitter.is_shared().then(|| {
            let fitted = || (0..sets.lanes()).filter(|&lane| outcomes.statuses[lane].is_success());
            (
                fitted().map(own_freedom).sum::<usize>().saturating_sub(shared.len()),
                fitted().map(|lane| outcomes.rss[lane]).sum(),
            )
        });
        let (is_absolute, mut quantiles) = (options.has_absolute_sigma(), HashMap::new());
        let fit = |lane: usize| {
            let (freedom, rss) = joint.unwrap_or((own_freedom(lane), outcomes.rss[lane]));
            let quantile =
                || student_quantile(0.5 + 0.5 * confidence, if is_absolute { f64::INFINITY } else { freedom as f64 });
            GroupFit {
                status: outcomes.statuses[lane],
                parameters: outcomes.parameters[outcomes.of_lane(lane)].to_vec(),
                last_parameters: outcomes.last_parameters[outcomes.of_lane(lane)].to_vec(),
                standard_errors: outcomes.standard_errors[outcomes.of_lane(lane)].to_vec(),
                covariance: outcomes.covariance[outcomes.covariance_of_lane(lane)].to_vec(),
                undetermined: outcomes.undetermined.get(&lane).map_or(Vec::new(), |found| found.named.clone()),
                on_bound: outcomes.on_bound(lane, &fitter.bounds).collect(),
                rss: outcomes.rss[lane],
                degrees_of_freedom: freedom,
                iterations: outcomes.iterations[lane],
                attempts: outcomes.attempts[lane],
                precision: outcomes.precisions[lane],
                quantile: *quantiles.entry(freedom).or_insert_with(quantile),
                scatter: if is_absolute { 1.0 } else { rss / freedom as f64 },
            }
        };
        (0..sets.lanes()).map(fit).collect()
    }
}

/// NaN if there are no degrees of freedom.
fn student_quantile(probability: f64, freedom: f64) -> f64 {
    if freedom < NEARLY_NORMAL {
        return StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |student| student.inverse_cdf(probability));
    }
    let z = Normal::standard().inverse_cdf(probability);
    z + (z.powi(3) + z) / (4.0 * freedom)
}
