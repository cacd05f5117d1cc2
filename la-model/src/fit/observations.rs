//! The rows of a table that a model can use, sorted into groups.

use std::fmt;
use std::ops::Range;

use super::model::FitModel;
use super::table::{Grouping, Table};
use crate::{Error, Result, RowFault, Warning};

/// The share of its range by which rounding to `f32` may move a column.
const GREATEST_BLUR: f64 = 1e-4;

/// A model with its data: the complete rows of a table, sorted into the groups that are each one fit.
///
/// [`Fitting`](crate::Fitting) has an example.
#[derive(Clone, Debug)]
pub struct Observations {
    model: FitModel,
    names: Vec<Option<String>>,
    /// Where each group starts in the arrays below, and where the last one ends.
    pub(super) offsets: Vec<usize>,
    /// The row of the table that each observation came from.
    table_rows: Vec<usize>,
    /// The values of the model's left side.
    pub(super) response: Measured,
    pub(super) predictors: Vec<Measured>,
    skipped_rows: Vec<usize>,
}

/// A value for each observation, perhaps with its standard deviation.
#[derive(Clone, Debug)]
pub(super) struct Measured {
    pub(super) values: Vec<f64>,
    pub(super) sigma: Option<Vec<f64>>,
}

impl Observations {
    /// Takes what `model` needs from `table`. A row that lacks any of it is skipped.
    ///
    /// # Errors
    /// [`Error::MissingColumn`] or [`Error::NoCompleteRow`]; or if a column has the wrong length, or a
    /// sigma is for something that is not a predictor.
    pub fn new(model: &FitModel, table: &Table<'_>) -> Result<Self> {
        table.check_lengths()?;
        let model = model.for_columns(|name| Ok::<_, Error>(table.values(name).is_ok()))?;
        if let Some(name) = table.predictor_sigmas.keys().find(|name| !model.predictors().contains(name)) {
            return Err(Error::invalid(format!("`{name}` has a sigma, but is not a predictor")));
        }
        let Grouping { names, members, skipped } = table.grouping(model.columns())?;
        let table_rows = members.concat();
        if table_rows.is_empty() {
            return Err(Error::NoCompleteRow);
        }
        let mut offsets = vec![0];
        for rows in &members {
            offsets.push(offsets[offsets.len() - 1] + rows.len());
        }

        let gather = |column: &[f64]| table_rows.iter().map(|&row| column[row]).collect::<Vec<f64>>();
        let left_columns = model.left.columns.iter().map(|name| table.values(name)).collect::<Result<Vec<_>>>()?;
        let left_side = |&row: &usize| {
            let inputs: Vec<f64> = left_columns.iter().map(|column| column[row]).collect();
            Ok(model.left.function.evaluate(&inputs)?[0])
        };
        let values = table_rows.iter().map(left_side).collect::<Result<_>>()?;
        let response = Measured { values, sigma: table.sigma.as_deref().map(gather) };
        let predictor = |name: &String| {
            let sigma = table.predictor_sigmas.get(name).map(|sigma| gather(sigma));
            Ok(Measured { values: gather(table.values(name)?), sigma })
        };
        let predictors = model.predictors().iter().map(predictor).collect::<Result<_>>()?;
        Ok(Self { model, names, offsets, table_rows, response, predictors, skipped_rows: skipped })
    }

    /// The model, with its names [settled](FitModel::for_columns) by the table.
    pub fn model(&self) -> &FitModel {
        &self.model
    }

    /// The groups, in order of first appearance.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Group<'_>> {
        (0..self.names.len()).map(|index| self.group(index))
    }

    /// The rows of the table that lack a value, counted from 0.
    pub fn skipped_rows(&self) -> &[usize] {
        &self.skipped_rows
    }

    /// Which rows were skipped, and which hold a value that will, or may, make their fit fail.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if !self.skipped_rows.is_empty() {
            warnings.push(Warning::SkippedRows { rows: self.skipped_rows.clone() });
        }
        let mut check = |fault: RowFault, values: &[f64], is_bad: fn(f64) -> bool| {
            let rows = rows_where(&self.table_rows, |at| is_bad(values[at]));
            if !rows.is_empty() {
                warnings.push(Warning::BadRows { fault, rows });
            }
        };
        let response = self.model.response().to_owned();
        check(RowFault::ResponseNotFinite { response }, &self.response.values, |y| !y.is_finite());
        for (name, predictor) in self.model.predictors().iter().zip(&self.predictors) {
            check(RowFault::InfinitePredictor { predictor: name.clone() }, &predictor.values, f64::is_infinite);
        }
        if let Some(sigma) = &self.response.sigma {
            check(RowFault::SigmaNotPositive, sigma, |sigma| sigma <= 0.0);
        }
        warnings
    }

    pub(super) fn group(&self, index: usize) -> Group<'_> {
        Group { observations: self, index }
    }
}

/// Those of `rows` for whose position in the list `is_bad` holds.
pub(super) fn rows_where(rows: &[usize], is_bad: impl Fn(usize) -> bool) -> Vec<usize> {
    (0..rows.len()).filter(|&at| is_bad(at)).map(|at| rows[at]).collect()
}

/// The observations of one fit.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    pub(super) observations: &'a Observations,
    index: usize,
}

impl<'a> Group<'a> {
    /// Its label, if the table has labels.
    pub fn name(self) -> Option<&'a str> {
        self.observations.names[self.index].as_deref()
    }

    /// The rows of the table that it uses, counted from 0.
    pub fn rows(self) -> &'a [usize] {
        &self.observations.table_rows[self.range()]
    }

    /// The model's left side in each of those rows.
    pub fn response(self) -> &'a [f64] {
        &self.observations.response.values[self.range()]
    }

    /// For each of the model's [predictors](FitModel::predictors), its values in those rows.
    pub fn predictors(self) -> impl ExactSizeIterator<Item = &'a [f64]> {
        self.observations.predictors.iter().map(move |predictor| &predictor.values[self.range()])
    }

    /// Where it lies in the arrays of the observations.
    pub(super) fn range(self) -> Range<usize> {
        self.observations.offsets[self.index]..self.observations.offsets[self.index + 1]
    }

    /// Whether rounding to `f32` would blur how a column varies, as it does to Unix times.
    /// The solver would see only the rounded values, and could not tell.
    pub(super) fn needs_f64(self) -> bool {
        let is_blurred = |column: &[f64]| {
            let values = || column.iter().copied();
            let range = values().fold(f64::NAN, f64::max) - values().fold(f64::NAN, f64::min);
            range > 0.0 && values().any(|value| (f64::from(value as f32) - value).abs() > GREATEST_BLUR * range)
        };
        is_blurred(self.response()) || self.predictors().any(is_blurred)
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("name", &self.name()).field("rows", &self.rows()).finish_non_exhaustive()
    }
}
