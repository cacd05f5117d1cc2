//! Finding the cause of a failed fit, from its rows and the point where it stopped.

use la_core::backend::check;
use la_core::program::Function;
use la_core::{ScalarKind, Status};
use la_solve::fit::Loss;

use super::diagnosis::{Cause, Diagnosis};
use super::fitting::{Fitting, GroupFit};
use super::model::FitModel;
use super::observations::{Group, Measured, Observations, rows_where};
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
    /// It evaluates the model and its derivatives on the host for each row, so ask about a few fits, not millions.
    ///
    /// # Errors
    /// If there is no such group, or `fit` has another number of parameters than the model.
    pub fn diagnose(&self, group: usize, fit: &GroupFit) -> Result<Option<Diagnosis>> {
        let model = self.observations.model();
        check::index(OPERATION, "group", group, self.observations.groups().len())?;
        check::size(OPERATION, "the number of parameters", model.parameters().len(), fit.last_parameters.len())?;
        if fit.status.is_success() {
            return Ok(None);
        }
        // The loss is Poisson's exactly when setting it to that changes nothing.
        let fits_counts = self.options.clone().loss(Loss::Poisson) == self.options;
        let cause = FailedFit { model, group: self.observations.group(group), fit, fits_counts }.cause()?;
        let parameters = model.parameters().iter().cloned().zip(fit.last_parameters.iter().copied()).collect();
        Ok(Some(Diagnosis { cause, parameters, precision: fit.precision }))
    }
}

struct FailedFit<'a> {
    model: &'a FitModel,
    group: Group<'a>,
    fit: &'a GroupFit,
    /// Whether the loss is Poisson's.
    fits_counts: bool,
}

impl FailedFit<'_> {
    fn cause(&self) -> Result<Cause> {
        match self.fit.status {
            Status::TooFewPoints => Ok(Cause::TooFewRows { count: self.group.rows().len() }),
            Status::InvalidInput | Status::NotFinite => self.bad_data().map_or_else(|| self.bad_start(), Ok),
            Status::IterationLimit => Ok(Cause::IterationLimit),
            _ => self.dead_end(),
        }
    }

    fn bad_data(&self) -> Option<Cause> {
        let check = |fault: RowFault, column: &[f64], is_bad: fn(f64) -> bool| {
            let values = &column[self.group.range()];
            let rows = rows_where(self.group.rows(), |at| is_bad(values[at]));
            (!rows.is_empty()).then_some(Cause::BadData { fault, rows })
        };
        let Observations { response: y, predictors, .. } = self.group.observations;
        let response = || self.model.response().to_owned();
        let negative_count = || check(RowFault::NegativeCount { response: response() }, &y.values, |y| y < 0.0);
        let of_predictor = |(name, x): (&String, &Measured)| {
            check(RowFault::InfinitePredictor { predictor: name.clone() }, &x.values, f64::is_infinite).or_else(|| {
                let fault = RowFault::BadPredictorSigma { predictor: name.clone() };
                check(fault, x.sigma.as_ref()?, |sigma| sigma < 0.0 || sigma.is_infinite())
            })
        };
        check(RowFault::ResponseNotFinite { response: response() }, &y.values, |y| !y.is_finite())
            .or_else(|| negative_count().filter(|_| self.fits_counts))
            .or_else(|| check(RowFault::SigmaNotPositive, y.sigma.as_ref()?, |sigma| sigma <= 0.0))
            .or_else(|| self.model.predictors().iter().zip(predictors).find_map(of_predictor))
    }

    /// A function of the predictors and the parameters on one row, in the fit's precision.
    fn on_row(&self, function: &Function, at: usize, parameters: &[f64]) -> Result<Vec<f64>> {
        let predictors = self.group.predictors().map(|values| values[at]);
        let inputs: Vec<f64> = predictors.chain(parameters.iter().copied()).collect();
        if self.fit.precision != ScalarKind::F32 {
            return Ok(function.evaluate(&inputs)?);
        }
        let inputs: Vec<f32> = inputs.iter().map(|&input| input as f32).collect();
        Ok(function.evaluate(&inputs)?.into_iter().map(f64::from).collect())
    }

    /// The same on each row, where the fit stopped.
    fn on_each_row(&self, function: &Function) -> Result<Vec<Vec<f64>>> {
        (0..self.group.rows().len()).map(|at| self.on_row(function, at, &self.fit.last_parameters)).collect()
    }

    /// The model's derivative by each parameter.
    fn jacobian(&self) -> Result<Function> {
        let function = &self.model.right.function;
        Ok(function.jacobian(self.model.predictors().len()..function.inputs())?)
    }

    /// Whether a mean cannot give the count in a row.
    fn is_impossible(&self, at: usize, mean: f64) -> bool {
        self.fits_counts && (mean < 0.0 || (mean == 0.0 && self.group.response()[at] > 0.0))
    }

    fn bad_start(&self) -> Result<Cause> {
        let jacobian = self.jacobian()?;
        let (values, derivatives) =
            (self.on_each_row(&self.model.right.function)?.concat(), self.on_each_row(&jacobian)?);
        let check = |fault: RowFault, is_bad: &dyn Fn(usize) -> bool| {
            let places: Vec<usize> = (0..values.len()).filter(|&at| is_bad(at)).collect();
            (!places.is_empty()).then_some((fault, places))
        };
        let by_parameter = |(j, name): (usize, &String)| {
            check(RowFault::DerivativeNotFinite { parameter: name.clone() }, &|at| !derivatives[at][j].is_finite())
        };
        let found = check(RowFault::ModelNotFinite, &|at| !values[at].is_finite())
            .or_else(|| check(RowFault::MeanNotPositive, &|at| self.is_impossible(at, values[at])))
            .or_else(|| self.model.parameters().iter().enumerate().find_map(by_parameter));
        let Some((fault, places)) = found else { return Ok(Cause::Overflow) };
        Ok(Cause::BadStart {
            fault,
            rows: places.iter().map(|&at| self.group.rows()[at]).collect(),
            in_every_row: places.len() == values.len(),
            depends_on_start: self.another_start_mends(&places, &jacobian)?,
        })
    }

    /// Whether the model can be used in one of these rows once a parameter, or each of them, is rescaled.
    ///
    /// That is so for `exp(k*x)` at a large `x`, and not for `a*log(x)` at zero.
    fn another_start_mends(&self, places: &[usize], jacobian: &Function) -> Result<bool> {
        let start = &self.fit.last_parameters;
        for only in [None].into_iter().chain((0..start.len()).map(Some)) {
            for factor in OTHER_STARTS {
                let rescaled = |(j, &value): (usize, &f64)| match only.is_none_or(|only| only == j) {
                    true if value == 0.0 => factor,
                    true => value * factor,
                    false => value,
                };
                let other: Vec<f64> = start.iter().enumerate().map(rescaled).collect();
                for &at in places.iter().take(ROWS_RETRIED) {
                    let value = self.on_row(&self.model.right.function, at, &other)?[0];
                    if value.is_finite()
                        && !self.is_impossible(at, value)
                        && self.on_row(jacobian, at, &other)?.iter().all(|derivative| derivative.is_finite())
                    {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// Looks for parameters that have no effect, or two that have the same.
    fn dead_end(&self) -> Result<Cause> {
        let (names, derivatives) = (self.model.parameters(), self.on_each_row(&self.jacobian()?)?);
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
