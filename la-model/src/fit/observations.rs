//! The rows of a table that a model can use, sorted into groups.

use std::fmt;

use super::course::{Course, is_dose};
use super::data_sets::{Column, DataSets, Layout, Measured};
use super::model::FitModel;
use super::table::{Grouping, Table};
use crate::{Error, Result, RowFault, Warning};

/// A model with its data: the complete rows of a table, sorted into the groups that are each one fit.
///
/// A row is an observation for each of the model's equations that it has the values of.
/// [`Fitting`](crate::Fitting) has an example.
#[derive(Clone, Debug)]
pub struct Observations {
    model: FitModel,
    names: Vec<Option<String>>,
    /// A lane for each group.
    pub(super) sets: DataSets,
    /// The row of the table that each observation came from, and the equation that it is for.
    table_rows: Vec<usize>,
    equations: Vec<usize>,
    skipped_rows: Vec<usize>,
    lost_doses: Option<Warning>,
}

impl Observations {
    /// Takes what `model` needs from `table`. A row that is neither an observation nor a dose is skipped.
    ///
    /// # Errors
    /// [`Error::MissingColumn`], [`Error::NoCompleteRow`] or [`Error::CovariateVaries`]; or if a column has the wrong length.
    pub fn new(model: &FitModel, table: &Table<'_>) -> Result<Self> {
        table.check_lengths()?;
        let observations = Self::gather(model.for_columns(|name| Ok::<_, Error>(table.values(name).is_ok()))?, table)?;
        if observations.table_rows.is_empty() { Err(Error::NoCompleteRow) } else { Ok(observations) }
    }

    pub(super) fn gather(model: FitModel, table: &Table<'_>) -> Result<Self> {
        let needed = model.equations.iter().map(|equation| table.all_values(model.needed_by(equation)));
        let needed = needed.collect::<Result<Vec<_>>>()?;
        let amounts =
            table.all_values(model.dynamics.iter().flat_map(|dynamics| &dynamics.doses).map(|dose| &*dose.column))?;
        let has_dose = |row: usize| amounts.iter().any(|column| is_dose(column[row]));
        let all_needed = needed.concat();
        let is_remark = |row: usize| {
            !all_needed.is_empty() && all_needed.iter().all(|column| column[row].is_nan()) && !has_dose(row)
        };
        let Grouping { names, members, mut skipped } = table.grouping(is_remark);

        let (mut table_rows, mut equations, mut offsets, mut courses) = (Vec::new(), Vec::new(), vec![0], Vec::new());
        for rows in &members {
            let first = table_rows.len();
            for &row in rows.iter().filter(|&&row| !has_dose(row)) {
                equations.extend((0..needed.len()).filter(|&at| needed[at].iter().all(|column| !column[row].is_nan())));
                if equations.len() == table_rows.len() {
                    skipped.push(row);
                }
                table_rows.resize(equations.len(), row);
            }
            offsets.push(table_rows.len());
            if let Some(dynamics) = &model.dynamics {
                courses.push(Course::new(dynamics, table, rows, &table_rows[first..])?);
            }
        }
        skipped.sort_unstable();

        let gatherer = Gatherer { model: &model, table, table_rows: &table_rows, equations: &equations };
        let (response, predictors, start_columns) =
            (gatherer.response()?, gatherer.predictors()?, gatherer.start_columns()?);
        let sets = DataSets { layout: Layout::Ragged(offsets), response, predictors, start_columns, courses };
        let lost_doses = model.dynamics.as_ref().map_or(Ok(None), |dynamics| dynamics.lost_doses())?;
        Ok(Self { model, names, sets, table_rows, equations, skipped_rows: skipped, lost_doses })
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

    /// Which rows were skipped, which hold a value that will, or may, make their fit fail, and what became of doses.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        if !self.skipped_rows.is_empty() {
            warnings.push(Warning::SkippedRows { rows: self.skipped_rows.clone() });
        }
        let mut check = |fault: RowFault, is_bad: &dyn Fn(usize) -> bool| {
            let rows = rows_where(&self.table_rows, is_bad);
            if !rows.is_empty() {
                warnings.push(Warning::BadRows { fault, rows });
            }
        };
        let DataSets { response: y, predictors, courses, .. } = &self.sets;
        for (equation, response) in self.model.responses().enumerate() {
            let fault = RowFault::ResponseNotFinite { response: response.to_owned() };
            check(fault, &|at| self.equations[at] == equation && !y.values[at].is_finite());
        }
        for (name, x) in self.model.predictors().iter().zip(predictors) {
            check(RowFault::InfinitePredictor { predictor: name.clone() }, &|at| x.values[at].is_infinite());
        }
        if let Some(sigma) = &y.sigma {
            check(RowFault::SigmaNotPositive, &|at| sigma[at] <= 0.0);
        }
        let troughs = self
            .groups()
            .zip(courses)
            .flat_map(|(group, course)| course.troughs.iter().map(move |&at| group.rows()[at]));
        let mut rows: Vec<usize> = troughs.collect();
        rows.dedup();
        warnings.extend((!rows.is_empty()).then_some(Warning::ObservedBeforeDose { rows }));
        warnings.extend(self.lost_doses.clone());
        warnings
    }

    pub(super) fn group(&self, index: usize) -> Group<'_> {
        Group { observations: self, index }
    }
}

/// Makes columns that have a value for each observation.
struct Gatherer<'a> {
    model: &'a FitModel,
    table: &'a Table<'a>,
    table_rows: &'a [usize],
    equations: &'a [usize],
}

impl Gatherer<'_> {
    /// Each observation's value in the column that `of_equation` names for its equation, or else `unused`.
    fn column<'n>(&self, unused: f64, of_equation: impl Fn(usize) -> Option<&'n str>) -> Result<Column> {
        let columns =
            (0..self.model.equations.len()).map(|at| of_equation(at).map(|name| self.table.values(name)).transpose());
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let value = |(&row, &equation): (&usize, &usize)| columns[equation].map_or(unused, |column| column[row]);
        Ok(self.table_rows.iter().zip(self.equations).map(value).collect::<Vec<_>>().into())
    }

    fn response(&self) -> Result<Measured> {
        let (equations, mut values, mut inputs) = (&self.model.equations, vec![0.0; self.table_rows.len()], Vec::new());
        for (number, equation) in equations.iter().enumerate() {
            let columns = self.table.all_values(equation.left_columns.iter().map(String::as_str))?;
            let left_side = equation.left_side()?;
            for at in (0..values.len()).filter(|&at| self.equations[at] == number) {
                inputs.clear();
                inputs.extend(columns.iter().map(|column| column[self.table_rows[at]]));
                values[at] = left_side.evaluate(&inputs)?[0];
            }
        }
        let sigma = equations[0].sigma.as_ref().map(|_| self.column(1.0, |at| equations[at].sigma.as_deref()));
        Ok(Measured { values: values.into(), sigma: sigma.transpose()? })
    }

    fn predictors(&self) -> Result<Vec<Measured>> {
        let mut predictors = Vec::new();
        for name in self.model.predictors() {
            let if_used = |column, at: usize| self.model.equations[at].right_columns.contains(name).then_some(column);
            let sigma = self.model.sigma_of_predictor(name).map(|sigma| self.column(0.0, |at| if_used(sigma, at)));
            predictors.push(Measured { values: self.column(1.0, |at| if_used(name, at))?, sigma: sigma.transpose()? });
        }
        if self.model.equations.len() > 1 {
            let numbers: Vec<f64> = self.equations.iter().map(|&number| number as f64).collect();
            predictors.push(Measured { values: numbers.into(), sigma: None });
        }
        Ok(predictors)
    }

    /// A row counts once in these, however many observations it holds.
    fn start_columns(&self) -> Result<Vec<Column>> {
        let names = self.model.starts.iter().flat_map(|starts| &starts.columns).map(String::as_str);
        let rows = self.table_rows;
        let value =
            |column: &[f64], at: usize| if at > 0 && rows[at - 1] == rows[at] { f64::NAN } else { column[rows[at]] };
        let gather = |column: &[f64]| (0..rows.len()).map(|at| value(column, at)).collect::<Vec<_>>().into();
        Ok(self.table.all_values(names)?.into_iter().map(gather).collect())
    }
}

/// Those of `rows` for whose position in the list `is_bad` holds, without repeats.
pub(super) fn rows_where(rows: &[usize], is_bad: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut found: Vec<usize> = (0..rows.len()).filter(|&at| is_bad(at)).map(|at| rows[at]).collect();
    found.dedup();
    found
}

/// The observations of one fit.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    observations: &'a Observations,
    index: usize,
}

impl<'a> Group<'a> {
    /// Its label, if the table has labels.
    pub fn name(self) -> Option<&'a str> {
        self.observations.names[self.index].as_deref()
    }

    /// The row of the table that each observation is in, counted from 0.
    pub fn rows(self) -> &'a [usize] {
        &self.observations.table_rows[self.observations.sets.rows(self.index)]
    }

    /// The equation that each observation is for.
    pub fn equations(self) -> &'a [usize] {
        &self.observations.equations[self.observations.sets.rows(self.index)]
    }

    /// The value of the left side in each observation.
    pub fn response(self) -> &'a [f64] {
        self.observations.sets.of_lane(&self.observations.sets.response.values, self.index)
    }

    /// For each of the model's [predictors](FitModel::predictors), its value in each observation. That is 1 if the
    /// observation's equation does not use it.
    pub fn predictors(self) -> impl ExactSizeIterator<Item = &'a [f64]> {
        let Observations { sets, model, .. } = self.observations;
        sets.predictors[..model.predictors().len()].iter().map(move |x| sets.of_lane(&x.values, self.index))
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("name", &self.name()).field("rows", &self.rows()).finish_non_exhaustive()
    }
}
