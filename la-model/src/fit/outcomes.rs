//! The results of some fits, on the host.

use std::collections::BTreeMap;
use std::ops::Range;

use la_core::{Context, Scalar, ScalarKind, Status};
use la_solve::fit::Fits;

use super::data_sets::download;
use super::fitter::Fitter;
use crate::{Result, Warning};

/// Each list runs lane after lane.
#[derive(Debug)]
pub(super) struct Outcomes {
    pub p: usize,
    pub statuses: Vec<Status>,
    pub parameters: Vec<f64>,
    pub last_parameters: Vec<f64>,
    pub standard_errors: Vec<f64>,
    pub covariance: Vec<f64>,
    pub rss: Vec<f64>,
    pub iterations: Vec<usize>,
    pub attempts: Vec<usize>,
    pub precisions: Vec<ScalarKind>,
    /// By lane.
    pub undetermined: BTreeMap<usize, Undetermined>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Undetermined {
    /// The parameters that the data do not settle, in rising order.
    pub named: Vec<usize>,
    /// Those of them that are held, so that the others can be fitted.
    pub held: Vec<usize>,
}

impl Outcomes {
    /// Lanes that are still to be [filled](Self::copy_lane).
    pub fn blank(p: usize, lanes: usize) -> Self {
        let nan = |len: usize| vec![f64::NAN; len * lanes];
        Self {
            p,
            statuses: vec![Status::TooFewPoints; lanes],
            parameters: nan(p),
            last_parameters: nan(p),
            standard_errors: nan(p),
            covariance: nan(p * p),
            rss: nan(1),
            iterations: vec![0; lanes],
            attempts: vec![0; lanes],
            precisions: vec![ScalarKind::F64; lanes],
            undetermined: BTreeMap::new(),
        }
    }

    pub fn read<T: Scalar, C: Context>(fits: &Fits<T, C>) -> Result<Self> {
        Ok(Self {
            p: fits.parameters().len(),
            statuses: fits.statuses()?,
            parameters: download(fits.parameters().view())?,
            last_parameters: download(fits.last_parameters().view())?,
            standard_errors: download(fits.standard_errors().view())?,
            covariance: download(fits.covariance().as_vector())?,
            rss: download(fits.rss().view())?,
            iterations: fits.iterations()?,
            attempts: fits.attempts()?,
            precisions: vec![T::KIND; fits.rss().lanes()],
            undetermined: BTreeMap::new(),
        })
    }

    /// Where a lane lies in the lists that have a value for each parameter.
    pub fn of_lane(&self, lane: usize) -> Range<usize> {
        lane * self.p..(lane + 1) * self.p
    }

    pub fn covariance_of_lane(&self, lane: usize) -> Range<usize> {
        lane * self.p * self.p..(lane + 1) * self.p * self.p
    }

    pub fn copy_lane(&mut self, lane: usize, other: &Self, from: usize) {
        let (to, source, to_covariance) = (self.of_lane(lane), other.of_lane(from), self.covariance_of_lane(lane));
        self.parameters[to.clone()].copy_from_slice(&other.parameters[source.clone()]);
        self.last_parameters[to.clone()].copy_from_slice(&other.last_parameters[source.clone()]);
        self.standard_errors[to].copy_from_slice(&other.standard_errors[source]);
        self.covariance[to_covariance].copy_from_slice(&other.covariance[other.covariance_of_lane(from)]);
        (self.statuses[lane], self.rss[lane]) = (other.statuses[from], other.rss[from]);
        (self.iterations[lane], self.attempts[lane]) = (other.iterations[from], other.attempts[from]);
        self.precisions[lane] = other.precisions[from];
        match other.undetermined.get(&from) {
            Some(undetermined) => self.undetermined.insert(lane, undetermined.clone()),
            None => self.undetermined.remove(&lane),
        };
    }

    /// The parameters of a lane that succeeded which ended on one of their `bounds`, but for fixed ones.
    pub fn on_bound(&self, lane: usize, bounds: &[[f64; 2]]) -> impl Iterator<Item = usize> {
        let as_fitted = move |bound: f64| match self.precisions[lane] {
            ScalarKind::F32 => f64::from(bound as f32),
            _ => bound,
        };
        let is_on = move |&j: &usize| {
            let ([lower, upper], value) = (bounds[j], self.parameters[lane * self.p + j]);
            lower < upper && (value <= as_fitted(lower).max(lower) || value >= as_fitted(upper).min(upper))
        };
        (0..if self.statuses[lane].is_success() { self.p } else { 0 }).filter(is_on)
    }

    /// Makes a parameter's standard error and covariances NaN.
    pub fn blank_error(&mut self, lane: usize, j: usize) {
        let (p, first) = (self.p, self.covariance_of_lane(lane).start);
        self.standard_errors[lane * p + j] = f64::NAN;
        (0..p).flat_map(|i| [i * p + j, j * p + i]).for_each(|at| self.covariance[first + at] = f64::NAN);
    }
}

/// Counts the fits that deserve a warning.
#[derive(Debug, Default)]
pub(super) struct Remarks {
    total: usize,
    widened: usize,
    rescaled: usize,
    /// By parameter.
    on_bound: BTreeMap<usize, usize>,
}

impl Remarks {
    pub fn add(&mut self, outcomes: &Outcomes, fitter: &Fitter) {
        let was_rescaled = |&(status, &attempts): &(&Status, &usize)| status.is_success() && attempts > 2;
        self.total += outcomes.statuses.len();
        self.widened += outcomes.precisions.iter().filter(|&&used| used != fitter.settings.precision).count();
        self.rescaled += outcomes.statuses.iter().zip(&outcomes.attempts).filter(was_rescaled).count();
        for parameter in (0..outcomes.statuses.len()).flat_map(|lane| outcomes.on_bound(lane, &fitter.bounds)) {
            *self.on_bound.entry(parameter).or_default() += 1;
        }
    }

    pub fn warnings(&self, fitter: &Fitter) -> Vec<Warning> {
        let Self { total, widened, rescaled, .. } = *self;
        let on_bound = self.on_bound.iter().map(|(&j, &fits)| Warning::OnBound {
            parameter: fitter.model.parameters()[j].clone(),
            fits,
            total,
        });
        let warnings = [
            (widened > 0).then_some(Warning::FittedInF64 { fits: widened, total }),
            (rescaled > 0).then_some(Warning::StartRescaled { fits: rescaled, total }),
        ];
        warnings.into_iter().flatten().chain(on_bound).collect()
    }
}
