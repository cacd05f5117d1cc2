//! The columns of the data file that the flags name.

use std::collections::HashMap;
use std::path::Path;

use manylane::model::{FitModel, Observations, OdeModel, Table};

use super::arguments::Arguments;
use crate::commands::names;
use crate::failure::Result;
use crate::sheet::Sheet;
use crate::{terminal, wording};

pub struct Data {
    pub observations: Observations,
    /// The line of the file that each row of the table came from.
    pub lines: Vec<usize>,
}

impl Data {
    pub fn read(arguments: &Arguments, path: &Path, model: &FitModel, ode: Option<&OdeModel>) -> Result<Self> {
        let sheet = open_sheet(arguments, path, model)?;
        let group = arguments.by.as_ref().map(|name| sheet.column(name)).transpose()?;
        let model = model.for_columns(|name| has_own_column(&sheet, model, ode, name))?;
        let model = arguments.with_predictor_sigmas(model)?;
        let (variables, sigmas): (Vec<_>, Vec<_>) = (model.columns().collect(), model.sigma_columns().collect());
        let mut table = Table::new(sheet.row_count());
        for (name, values) in read_columns(&sheet, &variables, &sigmas, group)? {
            table = table.column(name, values);
        }
        if let Some(column) = group {
            table = table.groups((0..sheet.row_count()).map(|row| sheet.text(row, column)));
        }
        let lines: Vec<usize> = (0..sheet.row_count()).map(|row| sheet.line(row)).collect();
        let observations = Observations::new(&model, &table)
            .map_err(|error| sheet.error(error.describe(&wording::flags_and_lines(&lines))))?;
        for warning in observations.warnings() {
            terminal::note(sheet.error(warning.describe(&wording::flags_and_lines(&lines))));
        }
        Ok(Self { observations, lines })
    }
}

/// Opens the data file, whose header is the row with the most of the names in the flags.
fn open_sheet(arguments: &Arguments, path: &Path, model: &FitModel) -> Result<Sheet> {
    let sigma_x = arguments.sigma_x.iter().map(|flag| names::split_once(flag, '=').map_or(&flag[..], |pair| pair.1));
    let flags = model.sigma_columns().chain(arguments.by.as_deref());
    Sheet::open(path, &model.columns().chain(sigma_x).chain(flags).collect::<Vec<_>>(), arguments.sheet)
}

/// Whether the file has a column for a name that is otherwise a constant.
///
/// A column `E` or `e (mV)` stands for `e` as it would for any name, unless the model has it by another name too.
fn has_own_column(sheet: &Sheet, model: &FitModel, ode: Option<&OdeModel>, name: &str) -> Result<bool> {
    let Some(column) = sheet.find_quietly(name)? else { return Ok(false) };
    if sheet.names()[column] == name {
        return Ok(true);
    }
    if ode.is_some_and(|ode| ode.position(&sheet.names()[column]).is_ok()) {
        return Ok(false);
    }
    for other in model.columns().chain(model.sigma_columns()).filter(|&other| other != name) {
        if sheet.find_quietly(other)? == Some(column) {
            return Ok(false);
        }
    }
    let doubt = match ode.is_some_and(|ode| ode.position(name).is_ok()) {
        true => "in place of the value in the model file",
        false => "in place of the constant; if the model means Euler's number, write exp(1)",
    };
    sheet.note_match(column, name, doubt);
    Ok(true)
}

/// The numbers under each name. Only the model's `variables` may be dates or times.
fn read_columns<'a>(
    sheet: &Sheet,
    variables: &[&'a str],
    sigmas: &[&'a str],
    group: Option<usize>,
) -> Result<HashMap<&'a str, Vec<f64>>> {
    let distinct: Vec<&str> =
        (0..variables.len()).filter(|&at| !variables[..at].contains(&variables[at])).map(|at| variables[at]).collect();
    let position = |name: &&str| {
        let missing = || format!("`{name}` is neither in --start nor a column; the header holds {}", sheet.listing());
        sheet.find(name)?.ok_or_else(|| sheet.error(missing()))
    };
    let mut read = sheet.variables(&distinct.iter().map(position).collect::<Result<Vec<_>>>()?, group)?;
    for name in sigmas {
        read.push(sheet.numbers(sheet.column(name)?)?);
    }
    let mut columns = HashMap::new();
    for (&name, values) in distinct.iter().chain(sigmas).zip(read) {
        if values.iter().all(|value| value.is_nan()) {
            return Err(sheet.error(format!("the column `{name}` has no values")));
        }
        columns.insert(name, values);
    }
    Ok(columns)
}
