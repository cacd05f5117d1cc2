//! The cells of one sheet of a workbook, as text.
//!
//! They are read one by one, so the size that a sheet claims to have costs no memory.

use std::collections::{HashMap, HashSet};

use calamine::{DataRef, Dimensions, ExcelDateTime, Style};

use super::grid::{Cell, Grid};
use super::header;
use super::workbook::Workbook;

/// The empty cells before a row's last count too.
const MAX_CELLS: usize = 1 << 25;
/// Any number of cells may share one long text, which the workbook holds only once.
const MAX_TEXT_BYTES: usize = 256 << 20;
const MAX_COLUMNS: usize = 16_384;
/// Stands for a formula that no spreadsheet has computed yet, so that it is an error and not a gap.
const UNCOMPUTED: &str = "=(a formula that was saved without its value)";
/// A cell that shows only a clock is a duration below this many days. Above, it is a date, from 1910 on, that is hidden.
const LONGEST_DURATION: f64 = 3654.0;

/// The row and the column of each of some cells.
type Positions = HashSet<(u32, u32)>;

/// All rows that are not empty. A cell that is merged with those below it counts in each of their rows.
pub fn read(workbook: &mut Workbook<'_>, name: &str) -> Result<Grid, String> {
    let merged = workbook.merge_cells_by_sheet_name(name).map_err(damaged)?;
    let durations = long_durations(workbook, name)?;
    read_rows(workbook, name, &merged, &durations, usize::MAX)
}

/// The first `count` rows that are not empty.
pub fn read_top(workbook: &mut Workbook<'_>, name: &str, count: usize) -> Result<Grid, String> {
    read_rows(workbook, name, &[], &Positions::new(), count)
}

/// The cells of a day or more whose format is a clock, such as `h:mm:ss`. Their values alone would pass for dates.
fn long_durations(workbook: &mut Workbook<'_>, name: &str) -> Result<Positions, String> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let is_clock: Vec<bool> = cells.styles().iter().map(shows_only_a_clock).collect();
    let (any_clock, mut found) = (is_clock.contains(&true), Positions::new());
    while any_clock && let Some((cell, style)) = cells.next_cell_with_style_id().map_err(damaged)? {
        if let DataRef::DateTime(value) = cell.get_value()
            && is_clock.get(style) == Some(&true)
            && (1.0..LONGEST_DURATION).contains(&value.as_f64())
        {
            found.insert(cell.get_position());
        }
    }
    Ok(found)
}

/// Whether a format has hours or seconds, and neither days nor years. Text in quotes or brackets does not count.
fn shows_only_a_clock(style: &Style) -> bool {
    let Some(format) = &style.number_format else { return false };
    let fields = format.format_code.split(['"', '[', ']']).step_by(2).collect::<String>().to_lowercase();
    fields.contains(['h', 's']) && !fields.contains(['d', 'y'])
}

fn damaged(cause: calamine::XlsxError) -> String {
    format!("the workbook is damaged: {cause}")
}

#[derive(Clone, Default)]
struct Value {
    text: String,
    is_number: bool,
}

/// A merged cell that reaches below the row in hand.
struct Merged {
    value: Value,
    last_row: u32,
}

struct Builder {
    grid: Grid,
    /// The row in hand, counted from 0, and its cells so far.
    row: u32,
    values: Vec<Value>,
    /// The bytes of text in the row in hand.
    row_bytes: usize,
    /// By column.
    merged: HashMap<usize, Merged>,
}

fn read_rows(
    workbook: &mut Workbook<'_>,
    name: &str,
    merged: &[Dimensions],
    durations: &Positions,
    count: usize,
) -> Result<Grid, String> {
    let last_rows: HashMap<_, _> = merged.iter().map(|region| (region.start, region.end.0)).collect();
    let mut cells = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    let mut builder = Builder { grid: Grid::new(), row: 0, values: Vec::new(), row_bytes: 0, merged: HashMap::new() };
    while builder.grid.rows.len() < count
        && let Some(cell) = cells.next_cell_with_formula_metadata().map_err(damaged)?
    {
        let value = match &cell.value {
            DataRef::DateTime(days) if durations.contains(&cell.pos) => {
                Value { text: duration_text(days.as_f64()), is_number: false }
            }
            data => value_of(data, cell.formula.is_some()),
        };
        if value.text.is_empty() {
            continue;
        }
        let (row, column) = (cell.pos.0, cell.pos.1 as usize);
        if row < builder.row || column >= MAX_COLUMNS {
            return Err(format!("the workbook is damaged: a cell of row {} is out of place", u64::from(row) + 1));
        }
        if row > builder.row {
            builder.end_row()?;
            builder.row = row;
        }
        if let Some(&last_row) = last_rows.get(&cell.pos) {
            builder.merged.insert(column, Merged { value: value.clone(), last_row });
        }
        builder.set(column, value)?;
    }
    builder.end_row()?;
    Ok(builder.grid)
}

impl Builder {
    fn set(&mut self, column: usize, value: Value) -> Result<(), String> {
        self.row_bytes += value.text.len();
        if self.grid.cell_count() + column >= MAX_CELLS || self.grid.text_bytes() + self.row_bytes > MAX_TEXT_BYTES {
            let limit = format!("{MAX_CELLS} cells or {} MiB of text", MAX_TEXT_BYTES >> 20);
            return Err(format!("a sheet may have at most {limit}; save it as CSV"));
        }
        if self.values.len() <= column {
            self.values.resize(column + 1, Value::default());
        }
        self.values[column] = value;
        Ok(())
    }

    fn end_row(&mut self) -> Result<(), String> {
        if self.values.is_empty() {
            return Ok(());
        }
        let mut merged = std::mem::take(&mut self.merged);
        merged.retain(|_, merged| merged.last_row >= self.row);
        for (&column, merged) in &merged {
            self.set(column, merged.value.clone())?;
        }
        let cells = self.values.iter().map(|value| Cell { text: &value.text, stored_as_number: value.is_number });
        self.grid.push_row(self.row as usize + 1, cells);
        self.values.clear();
        (self.merged, self.row_bytes) = (merged, 0);
        Ok(())
    }
}

fn value_of(data: &DataRef<'_>, has_formula: bool) -> Value {
    let text = match data {
        DataRef::Int(value) => value.to_string(),
        // Both forms have the digits that read back exactly. The first writes a label such as 7 without a fraction.
        DataRef::Float(value) if value.fract() == 0.0 && value.abs() < 1e16 => value.to_string(),
        DataRef::Float(value) => format!("{value:?}"),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => header::trim(text).into(),
        DataRef::SharedString(text) => header::trim(text).into(),
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::DateTime(value) => date_text(value),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty if has_formula => UNCOMPUTED.to_owned(),
        DataRef::Empty => String::new(),
    };
    Value { text, is_number: matches!(data, DataRef::Int(_) | DataRef::Float(_)) }
}

/// A date or a time as a text file would hold it. A workbook counts days, so a time of day is less than 1.
fn date_text(value: &ExcelDateTime) -> String {
    if value.is_duration() || value.as_f64() < 1.0 {
        return duration_text(value.as_f64());
    }
    let (year, month, day, hour, minute, second, millisecond) = value.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    match 1000 * (3600 * u64::from(hour) + 60 * u64::from(minute) + u64::from(second)) + u64::from(millisecond) {
        0 => date,
        time => format!("{date} {}", clock_text(time)),
    }
}

fn duration_text(days: f64) -> String {
    let sign = if days < 0.0 { "-" } else { "" };
    format!("{sign}{}", clock_text((days.abs() * 86_400_000.0).round() as u64))
}

fn clock_text(milliseconds: u64) -> String {
    let (seconds, fraction) = (milliseconds / 1000, milliseconds % 1000);
    let whole = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if fraction == 0 { whole } else { format!("{whole}.{fraction:03}") }
}
