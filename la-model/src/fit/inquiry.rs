//! Finding the cause of a failed fit, from its rows and the point where it stopped.

use la_core::backend::check;
use la_core::{Context, Scalar, ScalarKind, Status};
use la_solve::ode::OdeReport;

use super::data_sets::{DataSets, Measured, download};
use super::diagnosis::{Cause, Diagnosis};
use super::fitter::Fitter;
use super::fitting::{Fitting, GroupFit};
use super::observations::{Group, rows_where};
use crate::{OPERATION, Result, RowFault};

/// Two parameters have much the same effect if the cosine between their derivatives is above this.
const ALIKE: f64 = 0.999;
/// A parameter has no effect if changing it by its size, or by 1, moves the model by less than this share of the data.
const NEGLIGIBLE: f64 = 1e-10;
/// Other starts are made with these factors. None is whole, since a negative number has only whole powers.
const OTHER_STARTS: [f64; 7] = [0.37, 1.3e-3, 1.3e-9, 1.3e-30, -0.37, 27.3, -1234.5];
/// Other starts are tried on this many of the rows at fault.
const ROWS_RETRIED: usize = 20;

impl Fitting<'_> {
    /// Why `fit`, the result for the group of this index, failed; or `None` if it did not.
    ///
    /// It evaluates the model for that group alone, so ask about a few fits, not millions.
    ///
    /// # Errors
    /// If there is no such group, or `fit` has another number of parameters than the model.
    pub fn diagnose<C: Context>(&self, context: &C, group: usize, fit: &GroupFit) -> Result<Option<Diagnosis>> {
        let names = self.observations.model().parameters();
        check::index(OPERATION, "group", group, self.observations.groups().len())?;
        check::size(OPERATION, "the number of parameters", names.len(), fit.last_parameters.len())?;
        if fit.status.is_success() {
            return Ok(None);
        }
        let (set, group) = (self.observations.sets.select(&[group]), self.observations.group(group));
        Ok(Some(Diagnosis {
            cause: FailedFit { context, fitter: &self.fitter, group, set, fit }.cause()?,
            parameters: names.iter().cloned().zip(fit.last_parameters.iter().copied()).collect(),
            undetermined: fit.undetermined.iter().filter_map(|&j| names.get(j).cloned()).collect(),
            precision: fit.precision,
        }))
    }
}

struct FailedFit<'a, C> {
    context: &'a C,
    fitter: &'a Fitter,
    group: Group<'a>,
    /// Its data, as one lane.
    set: DataSets,
    fit: &'a GroupFit,
}

/// The model in each row of some lanes.
struct Linearized {
    values: Vec<f64>,
    gradients: Vec<Vec<f64>>,
    /// How the differential equations of each lane ended.
    reports: Vec<OdeReport>,
}

impl<C: Context> FailedFit<'_, C> {
    fn cause(&self) -> Result<Cause> {
        match self.fit.status {
            Status::TooFewPoints => Ok(Cause::TooFewRows { count: self.group.rows().len() }),
            Status::InvalidInput | Status::NotFinite => self.bad_data().map_or_else(|| self.bad_start(), Ok),
            Status::IterationLimit => Ok(Cause::IterationLimit),
            _ => self.dead_end(),
        }
    }

    fn bad_data(&self) -> Option<Cause> {
        let check = |fault: RowFault, is_bad: &dyn Fn(usize) -> bool| {
            let rows = rows_where(self.group.rows(), is_bad);
            (!rows.is_empty()).then_some(Cause::BadData { fault, rows })
        };
        let (DataSets { response: y, predictors, courses, .. }, model) = (&self.set, &self.fitter.model);
        let of_response = |(equation, response): (usize, &str)| {
            let value = |at: usize| if self.group.equations()[at] == equation { y.values[at] } else { 0.0 };
            let negative_count =
                || check(RowFault::NegativeCount { response: response.to_owned() }, &|at| value(at) < 0.0);
            check(RowFault::ResponseNotFinite { response: response.to_owned() }, &|at| !value(at).is_finite())
                .or_else(|| negative_count().filter(|_| self.fitter.fits_counts()))
        };
        let of_predictor = |(name, x): (&String, &Measured)| {
            check(RowFault::InfinitePredictor { predictor: name.clone() }, &|at| x.values[at].is_infinite()).or_else(
                || {
                    let (fault, sigma) = (RowFault::BadPredictorSigma { predictor: name.clone() }, x.sigma.as_ref()?);
                    check(fault, &|at| sigma[at] < 0.0 || sigma[at].is_infinite())
                },
            )
        };
        let of_course = courses.iter().find_map(|course| course.fault.clone());
        of_course
            .map(|(fault, rows)| Cause::BadData { fault, rows })
            .or_else(|| model.responses().enumerate().find_map(of_response))
            .or_else(|| y.sigma.as_ref().and_then(|sigma| check(RowFault::SigmaNotPositive, &|at| sigma[at] <= 0.0)))
            .or_else(|| model.predictors().iter().zip(predictors).find_map(of_predictor))
    }

    /// Evaluates each lane at its own parameters, in the fit's precision.
    fn linearize(&self, sets: &DataSets, parameters: &[f64]) -> Result<Linearized> {
        match self.fit.precision {
            ScalarKind::F32 => self.linearize_in::<f32>(sets, parameters),
            _ => self.linearize_in::<f64>(sets, parameters),
        }
    }

    fn linearize_in<T: Scalar>(&self, sets: &DataSets, parameters: &[f64]) -> Result<Linearized> {
        let evaluated = self.fitter.evaluator::<T, C>(self.context, sets)?.evaluate(parameters)?;
        Ok(Linearized {
            values: download(evaluated.values.view())?,
            gradients: download(evaluated.gradients.view())?.chunks(self.fitter.bounds.len()).map(Vec::from).collect(),
            reports: evaluated.solved.map_or(Ok(Vec::new()), |solved| solved.solution.reports())?,
        })
    }

    /// Whether a mean cannot give the count in a row.
    fn is_impossible(&self, at: usize, mean: f64) -> bool {
        (mean < 0.0 || (mean == 0.0 && self.group.response()[at] > 0.0)) && self.fitter.fits_counts()
    }

    fn bad_start(&self) -> Result<Cause> {
        let (names, start) = (self.fitter.model.parameters(), &self.fit.last_parameters);
        if let Some(j) = start.iter().position(|value| !value.is_finite()) {
            return Ok(Cause::NoStart { parameter: names[j].clone() });
        }
        let Linearized { values, gradients, reports } = self.linearize(&self.set, start)?;
        let check = |fault: RowFault, is_bad: &dyn Fn(usize) -> bool| {
            let places: Vec<usize> = (0..values.len()).filter(|&at| is_bad(at)).collect();
            (!places.is_empty()).then_some((fault, places))
        };
        let last_time = self.group.predictors().take(reports.len()).flatten().copied().reduce(f64::max);
        let ended_early = |report: &&OdeReport| report.events > 0 && Some(report.end_time) < last_time;
        let failed = reports.first().filter(|report| !report.status.is_success() || ended_early(report));
        if let Some(report) = failed.filter(|_| values.iter().any(|value| value.is_nan())) {
            return Ok(Cause::NotIntegrated { status: report.status, time: report.end_time });
        }
        let by_parameter = |(j, name): (usize, &String)| {
            check(RowFault::DerivativeNotFinite { parameter: name.clone() }, &|at| !gradients[at][j].is_finite())
        };
        let found = check(RowFault::ModelNotFinite, &|at| !values[at].is_finite())
            .or_else(|| check(RowFault::MeanNotPositive, &|at| self.is_impossible(at, values[at])))
            .or_else(|| names.iter().enumerate().find_map(by_parameter));
        let Some((fault, places)) = found else { return Ok(Cause::Overflow) };
        Ok(Cause::BadStart {
            fault,
            rows: rows_where(self.group.rows(), |at| places.binary_search(&at).is_ok()),
            in_every_row: places.len() == values.len(),
            depends_on_start: self.another_start_mends(&places[..places.len().min(ROWS_RETRIED)])?,
        })
    }

    /// Whether the model can be used in one of these rows once a parameter, or each of them, is rescaled.
    ///
    /// That is so for `exp(k*x)` at a large `x`, and not for `a*log(x)` at zero.
    fn another_start_mends(&self, places: &[usize]) -> Result<bool> {
        let (start, mut others) = (&self.fit.last_parameters, Vec::new());
        for only in [None].into_iter().chain((0..start.len()).map(Some)) {
            for factor in OTHER_STARTS {
                others.extend(start.iter().enumerate().map(|(j, &value)| match only.is_none_or(|only| only == j) {
                    true if value == 0.0 => factor,
                    true => value * factor,
                    false => value,
                }));
            }
        }
        let lanes = others.len() / start.len();
        let (offsets, places): (Vec<usize>, _) =
            ((0..=lanes).map(|lane| lane * places.len()).collect(), places.repeat(lanes));
        let Linearized { values, gradients, .. } =
            self.linearize(&self.set.select_rows(&vec![0; lanes], &offsets, &places), &others)?;
        Ok(places.iter().zip(values).zip(gradients).any(|((&at, value), gradient)| {
            value.is_finite() && !self.is_impossible(at, value) && gradient.iter().all(|entry| entry.is_finite())
        }))
    }

    /// Looks for parameters that have no effect, or two that have the same.
    fn dead_end(&self) -> Result<Cause> {
        let (names, derivatives) =
            (self.fitter.model.parameters(), self.linearize(&self.set, &self.fit.last_parameters)?.gradients);
        let product = |i: usize, j: usize| derivatives.iter().map(|row| row[i] * row[j]).sum::<f64>();
        let lengths: Vec<f64> = (0..names.len()).map(|j| product(j, j).sqrt()).collect();
        let data_length = self.group.response().iter().map(|y| y * y).sum::<f64>().sqrt();
        let is_idle = |&j: &usize| lengths[j] * self.fit.last_parameters[j].abs().max(1.0) <= NEGLIGIBLE * data_length;
        let idle: Vec<String> = (0..names.len()).filter(is_idle).map(|j| names[j].clone()).collect();
        if !idle.is_empty() {
            return Ok(Cause::NoEffect { parameters: idle });
        }
        let cosine = |&(i, j): &(usize, usize)| (product(i, j) / lengths[i] / lengths[j]).abs();
        let pairs = (0..names.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
        Ok(match pairs.filter(|pair| cosine(pair) > ALIKE).max_by(|a, b| cosine(a).total_cmp(&cosine(b))) {
            Some((i, j)) => Cause::SameEffect { first: names[i].clone(), second: names[j].clone() },
            None if self.fit.status == Status::Undetermined => Cause::Undetermined,
            None => Cause::Stalled,
        })
    }
}
