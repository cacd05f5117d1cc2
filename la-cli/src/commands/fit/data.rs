//! The columns of the data file that the flags name.

use std::collections::HashMap;

use manylane::model::{FitModel, Observations, Table};

use super::arguments::Arguments;
use super::names;
use crate::failure::{Failure, Result};
use crate::sheet::Sheet;
use crate::{terminal, wording};

pub struct Data {
    pub observations: Observations,
    /// The line of the file that each row of the table came from.
    pub lines: Vec<usize>,
}

impl Data {
    pub fn read(arguments: &Arguments, model: &FitModel) -> Result<Self> {
        let sheet = open_sheet(arguments, model)?;
        let model = model.for_columns(|name| has_own_column(&sheet, model, name))?;
        let sigma_x = sigma_columns(&arguments.sigma_x, model.predictors())?;
        let sigmas: Vec<&str> =
            arguments.sigma_y.as_deref().into_iter().chain(sigma_x.iter().copied().flatten()).collect();
        let group = arguments.by.as_ref().map(|name| sheet.column(name)).transpose()?;
        let columns = read_columns(&sheet, &model.columns().collect::<Vec<_>>(), &sigmas, group)?;

        let mut table = Table::new(sheet.row_count());
        for name in model.columns() {
            table = table.column(name, &columns[name]);
        }
        if let Some(name) = arguments.sigma_y.as_deref() {
            table = table.sigma(&columns[name]);
        }
        for (predictor, name) in model.predictors().iter().zip(sigma_x) {
            if let Some(name) = name {
                table = table.predictor_sigma(predictor, &columns[name]);
            }
        }
        if let Some(column) = group {
            table = table.groups((0..sheet.row_count()).map(|row| sheet.text(row, column)));
        }
        let observations = Observations::new(&model, &table).map_err(|error| sheet.error(error))?;
        let lines: Vec<usize> = (0..sheet.row_count()).map(|row| sheet.line(row)).collect();
        for warning in observations.warnings() {
            terminal::note(sheet.error(warning.describe(&wording::flags_and_lines(&lines))));
        }
        Ok(Self { observations, lines })
    }
}

/// Opens the data file, whose header is the row with the most of the names in the flags.
fn open_sheet(arguments: &Arguments, model: &FitModel) -> Result<Sheet> {
    let sigma_x = arguments.sigma_x.iter().map(|flag| names::split_once(flag, '=').map_or(&flag[..], |pair| pair.1));
    let flags = arguments.sigma_y.iter().chain(&arguments.by).map(String::as_str);
    Sheet::open(&arguments.data, &model.columns().chain(sigma_x).chain(flags).collect::<Vec<_>>(), arguments.sheet)
}

/// Whether the file has a column for a name that is otherwise a constant.
///
/// A column `E` or `e (mV)` stands for `e` as it would for any name, unless the model uses it by another name too.
fn has_own_column(sheet: &Sheet, model: &FitModel, name: &str) -> Result<bool> {
    let Some(column) = sheet.find_quietly(name)? else { return Ok(false) };
    if sheet.names()[column] == name {
        return Ok(true);
    }
    for other in model.columns().filter(|&other| other != name) {
        if sheet.find_quietly(other)? == Some(column) {
            return Ok(false);
        }
    }
    sheet.note_match(column, name, "in place of the constant; if the model means Euler's number, write exp(1)");
    Ok(true)
}

/// The numbers under each name. Only the model's `variables` may be dates or times.
fn read_columns<'a>(
    sheet: &Sheet,
    variables: &[&'a str],
    sigmas: &[&'a str],
    group: Option<usize>,
) -> Result<HashMap<&'a str, Vec<f64>>> {
    let position = |name: &&str| {
        let missing = || format!("`{name}` is neither in --start nor a column; the header holds {}", sheet.listing());
        sheet.find(name)?.ok_or_else(|| sheet.error(missing()))
    };
    let mut read = sheet.variables(&variables.iter().map(position).collect::<Result<Vec<_>>>()?, group)?;
    for name in sigmas {
        read.push(sheet.numbers(sheet.column(name)?)?);
    }
    let mut columns = HashMap::new();
    for (&name, values) in variables.iter().chain(sigmas).zip(read) {
        if values.iter().all(|value| value.is_nan()) {
            return Err(sheet.error(format!("the column `{name}` has no values")));
        }
        columns.insert(name, values);
    }
    Ok(columns)
}

/// The sigma column of each predictor, from the values of `--sigma-x`.
fn sigma_columns<'a>(flags: &'a [String], predictors: &[String]) -> Result<Vec<Option<&'a str>>> {
    let mut columns = vec![None; predictors.len()];
    for flag in flags {
        let named = names::split_once(flag, '=').and_then(|(name, column)| {
            Some((predictors.iter().position(|predictor| predictor == names::bare(name))?, column))
        });
        let fault = match named.or((predictors.len() == 1).then_some((0, flag))) {
            Some((predictor, column)) if columns[predictor].replace(column).is_none() => continue,
            Some((predictor, _)) => format!("`{}` has a sigma already", predictors[predictor]),
            None if predictors.is_empty() => "the model has no predictor".to_owned(),
            None => format!("write PREDICTOR=COLUMN, with one of {}", predictors.join(", ")),
        };
        return Err(Failure::input(format!("--sigma-x {flag}: {fault}")));
    }
    Ok(columns)
}
