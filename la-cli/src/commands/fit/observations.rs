//! The rows of the CSV file that a fit uses, sorted into groups.

use std::collections::HashMap;
use std::ops::Range;

use super::arguments::Arguments;
use super::model::Model;
use super::names;
use crate::failure::{Failure, Result};
use crate::sheet::Sheet;
use crate::terminal;

/// The share of its range by which rounding may move a column.
const BLUR: f64 = 1e-4;

/// Columns in which the rows of each group are together.
pub struct Observations {
    /// In order of first appearance. Without `--by` there is one, which has no name.
    pub groups: Vec<Option<String>>,
    pub offsets: Vec<usize>,
    /// The values of the model's left side.
    pub y: Vec<f64>,
    pub sigma_y: Option<Vec<f64>>,
    pub predictors: Vec<Predictor>,
    /// The line of the file that each row came from.
    pub lines: Vec<usize>,
    pub skipped_rows: usize,
}

pub struct Predictor {
    pub values: Vec<f64>,
    pub sigma: Option<Vec<f64>>,
}

/// Opens the data file, whose header is the row with the most of the names in the flags.
pub fn open_sheet(arguments: &Arguments, model: &Model) -> Result<Sheet> {
    let variables = model.responses.iter().chain(&model.predictors).map(String::as_str);
    let sigma_x = arguments.sigma_x.iter().map(|flag| names::split_once(flag, '=').map_or(&flag[..], |pair| pair.1));
    let flags = arguments.sigma_y.iter().chain(&arguments.by).map(String::as_str);
    Sheet::open(&arguments.data, &variables.chain(sigma_x).chain(flags).collect::<Vec<_>>(), arguments.sheet)
}

impl Observations {
    pub fn read(sheet: Sheet, arguments: &Arguments, model: &Model) -> Result<Self> {
        let sigma_x = sigma_columns(&arguments.sigma_x, &model.predictors)?;
        let variables = || model.responses.iter().chain(&model.predictors).map(String::as_str);
        let sigmas = || arguments.sigma_y.as_deref().into_iter().chain(sigma_x.iter().copied().flatten());
        for name in variables() {
            if sheet.find(name)?.is_none() {
                let cause =
                    format!("`{name}` is neither in --start nor a column; the header holds {}", sheet.listing());
                return Err(sheet.error(cause));
            }
        }
        let mut read = sheet.variables(&variables().map(|name| sheet.column(name)).collect::<Result<Vec<_>>>()?)?;
        for name in sigmas() {
            read.push(sheet.numbers(sheet.column(name)?)?);
        }
        let mut columns = HashMap::new();
        for (name, values) in variables().chain(sigmas()).zip(read) {
            if values.iter().all(|value| value.is_nan()) {
                return Err(sheet.error(format!("the column `{name}` has no values")));
            }
            columns.insert(name, values);
        }
        let by = arguments.by.as_deref().map(|name| sheet.column(name)).transpose()?;
        let Grouping { groups, members, skipped } = Grouping::of(&sheet, by, &columns);
        if members.iter().all(Vec::is_empty) {
            return Err(sheet.error("no row has a value in every column that the fit needs"));
        }
        report_rows(&sheet, &skipped, "skipped", "with an empty cell");

        let rows = members.concat();
        let sorted = |name: &str| rows.iter().map(|&row| columns[name][row]).collect::<Vec<f64>>();
        let responses: Vec<&[f64]> = model.responses.iter().map(|name| &columns[name.as_str()][..]).collect();
        let left =
            |&row: &usize| Ok(model.left.evaluate(&responses.iter().map(|column| column[row]).collect::<Vec<_>>())?[0]);
        let y = rows.iter().map(left).collect::<Result<Vec<f64>>>()?;
        let sigma_y = arguments.sigma_y.as_deref().map(sorted);
        let rows_where = |values: &[f64], bad: fn(f64) -> bool| -> Vec<usize> {
            rows.iter().zip(values).filter(|(_, value)| bad(**value)).map(|(&row, _)| row).collect()
        };
        let not_finite = format!("in which `{}` is not finite", model.left_text());
        report_rows(&sheet, &rows_where(&y, |y| !y.is_finite()), "cannot fit", &not_finite);
        for name in &model.predictors {
            report_rows(
                &sheet,
                &rows_where(&sorted(name), f64::is_infinite),
                "found",
                &format!("in which `{name}` is infinite"),
            );
        }
        let bad_sigmas = rows_where(sigma_y.as_deref().unwrap_or_default(), |sigma| sigma <= 0.0);
        report_rows(&sheet, &bad_sigmas, "cannot fit", "in which --sigma-y is not positive");

        let predictor =
            |(name, sigma): (&String, &Option<&str>)| Predictor { values: sorted(name), sigma: sigma.map(sorted) };
        let mut offsets = vec![0];
        members.iter().for_each(|rows| offsets.push(offsets[offsets.len() - 1] + rows.len()));
        let predictors = model.predictors.iter().zip(&sigma_x).map(predictor).collect();
        let lines = rows.iter().map(|&row| sheet.line(row)).collect();
        Ok(Self { groups, offsets, y, sigma_y, predictors, lines, skipped_rows: skipped.len() })
    }

    pub fn rows(&self, group: usize) -> Range<usize> {
        self.offsets[group]..self.offsets[group + 1]
    }

    /// Whether rounding to `f32` would blur how a column varies in this group, as it does to Unix times.
    /// The solver would see only the rounded values, and could not tell.
    pub fn needs_f64(&self, group: usize) -> bool {
        let is_blurred = |column: &Vec<f64>| {
            let values = column[self.rows(group)].iter().copied();
            let range = values.clone().fold(f64::NAN, f64::max) - values.clone().fold(f64::NAN, f64::min);
            range > 0.0 && values.clone().any(|value| (f64::from(value as f32) - value).abs() > BLUR * range)
        };
        is_blurred(&self.y) || self.predictors.iter().any(|x| is_blurred(&x.values))
    }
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

struct Grouping {
    groups: Vec<Option<String>>,
    /// The complete rows of each group.
    members: Vec<Vec<usize>>,
    skipped: Vec<usize>,
}

impl Grouping {
    fn of(sheet: &Sheet, by: Option<usize>, columns: &HashMap<&str, Vec<f64>>) -> Self {
        let mut grouping = Self { groups: Vec::new(), members: Vec::new(), skipped: Vec::new() };
        let mut positions = HashMap::new();
        for row in 0..sheet.row_count() {
            let name = by.map(|column| sheet.text(row, column));
            let empty = columns.values().filter(|column| column[row].is_nan()).count();
            // A row with no numbers at all is a remark, and does not start a group.
            if name == Some("") || (empty > 0 && empty == columns.len()) {
                grouping.skipped.push(row);
                continue;
            }
            let group = *positions.entry(name).or_insert_with(|| {
                grouping.groups.push(name.map(str::to_owned));
                grouping.members.push(Vec::new());
                grouping.groups.len() - 1
            });
            if empty > 0 { &mut grouping.skipped } else { &mut grouping.members[group] }.push(row);
        }
        grouping
    }
}

fn report_rows(sheet: &Sheet, rows: &[usize], verb: &str, reason: &str) {
    if rows.is_empty() {
        return;
    }
    let lines = list_lines(&rows.iter().map(|&row| sheet.line(row)).collect::<Vec<_>>());
    let (count, plural) = (rows.len(), if rows.len() > 1 { "s" } else { "" });
    terminal::note(sheet.error(format!("{verb} {count} row{plural} {reason} ({lines})")));
}

/// `line 5`, or `lines 5, 8` and so on up to the first few.
pub fn list_lines(lines: &[usize]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<String> = lines.iter().take(SHOWN).map(usize::to_string).collect();
    let (plural, more) = (if lines.len() > 1 { "s" } else { "" }, if lines.len() > SHOWN { ", …" } else { "" });
    format!("line{plural} {}{more}", shown.join(", "))
}
