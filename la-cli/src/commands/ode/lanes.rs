//! The lanes that `--sweep` and `--parameters` describe.

use std::collections::HashMap;

use manylane::model::{Error, Lanes, OdeModel, Sweep};

use super::{Arguments, labels};
use crate::failure::{Failure, Result};
use crate::sheet::{Names, Sheet, SheetFlags, is_missing};
use crate::terminal;

/// Reads `NAME=FROM:TO:COUNT`, perhaps followed by `:log`.
pub fn parse_sweep(text: &str) -> Result<Sweep, String> {
    let (name, range) = text.split_once('=').unwrap_or_default();
    let logarithmic = range.trim_end().strip_suffix("log").and_then(|range| range.trim_end().strip_suffix(':'));
    let [from, to, count] = logarithmic.unwrap_or(range).split(':').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err("write it as NAME=FROM:TO:COUNT, such as rho=0:21:1000, and add :log for even ratios".into());
    };
    let number = |text: &str| {
        text.parse()
            .ok()
            .filter(|number: &f64| number.is_finite())
            .ok_or_else(|| format!("`{text}` is not a finite number"))
    };
    let whole = number(count)?;
    if whole < 1.0 || whole.fract() != 0.0 {
        return Err(format!("the count must be a whole number from 1, not {count}"));
    }
    let sweep = if logarithmic.is_some() { Sweep::logarithmic } else { Sweep::linear };
    Ok(sweep(name.trim(), number(from)?, number(to)?, whole as usize))
}

pub struct LabelledLanes<'a> {
    pub lanes: Lanes<'a>,
    /// The file that lists the labels of the table's rows, if they have any.
    pub labels: Option<Vec<u8>>,
}

pub fn read<'a>(model: &'a OdeModel, arguments: &Arguments) -> Result<LabelledLanes<'a>> {
    let blame_flag = |error: Error| match error {
        // Its message names both flags.
        Error::VariedTwice { .. } => Failure::from(error),
        _ => Failure::from(error).at("--sweep"),
    };
    let mut lanes = arguments.sweep.iter().cloned().try_fold(Lanes::new(model), Lanes::sweep).map_err(blame_flag)?;
    let Some(path) = &arguments.parameters else { return Ok(LabelledLanes { lanes, labels: None }) };

    let names: Vec<&str> = model.parameters().iter().chain(model.states()).map(String::as_str).collect();
    let sheet = Sheet::open(path, &names, SheetFlags { decimal: arguments.decimal, date_order: None })?;
    let columns = Columns::of(&sheet, model, &names)?;
    let lanes_per_row = lanes.count();
    for (name, values) in columns.values {
        lanes = lanes.column(name, values).map_err(blame_flag)?;
    }
    let labels = (!columns.labels.is_empty()).then(|| labels::csv(&sheet, &columns.labels, lanes_per_row));
    Ok(LabelledLanes { lanes, labels: labels.transpose()? })
}

/// The columns of a table, by their use.
#[derive(Default)]
struct Columns<'a> {
    /// Those of parameters and starts, under the model's names for them.
    values: Vec<(&'a str, Vec<f64>)>,
    /// The positions of those that label the rows.
    labels: Vec<usize>,
}

impl<'a> Columns<'a> {
    /// `names` are the model's parameters and then its states.
    fn of(sheet: &Sheet, model: &OdeModel, names: &[&'a str]) -> Result<Self> {
        if sheet.row_count() == 0 {
            return Err(sheet.error("there are no rows below the header"));
        }
        let (index, mut columns, mut taken) = (Names::new(names), Self::default(), HashMap::new());
        for (column, header) in sheet.names().iter().enumerate() {
            let is_filled = (0..sheet.row_count()).any(|row| !is_missing(sheet.text(row, column)));
            if header.is_empty() {
                // R and pandas save the names of the rows in a first column that has no heading.
                columns.labels.extend((column == 0 && is_filled).then_some(column));
                continue;
            }
            let place = match index.meanings(header)[..] {
                [place] => place,
                [] if labels::holds_labels(sheet, column, &index) => {
                    let holds = if sheet.has_numbers(column) { "IDs" } else { "no numbers" };
                    let fate = if is_filled {
                        format!("only labels the lanes in {}", labels::FILE)
                    } else {
                        "is left out".into()
                    };
                    terminal::note(sheet.error(format!("the column `{header}` holds {holds}, and {fate}")));
                    columns.labels.extend(is_filled.then_some(column));
                    continue;
                }
                // The heading matches no name even loosely, so this fails, and lists the names.
                [] => model.position(header).map_err(|unknown| {
                    sheet.error(format!("the column {unknown}; if it numbers the rows, call it `id`"))
                })?,
                [first, second, ..] => {
                    let (first, second) = (names[first], names[second]);
                    return Err(
                        sheet.error(format!("the column `{header}` could be `{first}` or `{second}`; rename it"))
                    );
                }
            };
            if let Some(first) = taken.insert(place, column + 1) {
                return Err(sheet.error(format!("columns {first} and {} are both `{}`", column + 1, names[place])));
            }
            if let Some(row) = (0..sheet.row_count()).find(|&row| sheet.text(row, column).trim().is_empty()) {
                return Err(sheet.error(format!("line {}: there is no value for `{header}`", sheet.line(row))));
            }
            sheet.note_case(column, names[place]);
            let values = sheet.numbers(column)?;
            if let Some(row) = values.iter().position(|value| !value.is_finite()) {
                terminal::note(sheet.cell_error(row, column, "is not a finite number, so its lane may fail"));
            }
            columns.values.push((names[place], values));
        }
        if columns.values.is_empty() {
            return Err(
                sheet.error(format!("no column is a parameter or a state; the header holds {}", sheet.listing()))
            );
        }
        Ok(columns)
    }
}
