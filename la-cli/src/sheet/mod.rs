//! Tables as people save them: text files and `.xlsx` workbooks.
//!
//! The encoding, the separator, the header row and the decimal mark are worked out from the file.
//! Where the file leaves two readings open, the error says so instead of guessing.

mod clock;
mod date;
mod delimited;
pub mod encoding;
pub mod file;
mod grid;
mod header;
mod names;
mod number;
mod records;
mod row_names;
mod spaced;
#[cfg(test)]
mod tests;
mod variables;
mod workbook;
mod worksheet;
mod write;

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

pub use names::Names;
pub use number::{DecimalMark, is_missing, is_text};
pub use write::SheetWriter;

use crate::failure::{Failure, Result};
use crate::terminal;
use date::DateOrder;
use grid::Grid;

/// What settles the ambiguous cells of a table.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct SheetFlags {
    /// The decimal mark of the table, if its numbers leave that open (as 1,234 does)
    #[arg(long, value_enum)]
    pub decimal: Option<DecimalMark>,
    /// The order of day, month and year in the table, if its dates leave that open (as 01/02/2021 does)
    #[arg(long, value_enum, value_name = "ORDER")]
    pub date_order: Option<DateOrder>,
}

/// The rows below the header of a table, as trimmed text. Blank rows are left out.
#[derive(Debug)]
pub struct Sheet {
    place: String,
    names: Vec<String>,
    grid: Grid,
    flags: SheetFlags,
    /// Whether semicolons part the cells, as they do where the decimal mark is a comma.
    has_semicolons: bool,
    /// The decimal mark of each column that proves one.
    proofs: OnceCell<Vec<DecimalMark>>,
    /// The names whose loose match to a column has had its note.
    noted: RefCell<HashSet<String>>,
}

/// The labels that people give to rows below their data.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

impl Sheet {
    /// Reads a file, or `FILE:SHEET` of a workbook. Its header is the row that holds the most of the `expected` names.
    pub fn open(path: &Path, expected: &[&str], flags: SheetFlags) -> Result<Self> {
        let (file, sheet) = la_io::split_name(path).map_or((path, None), |(file, sheet)| (file, Some(sheet)));
        let place = file.display().to_string();
        let bytes = file::read(file).map_err(|cause| Failure::input(format!("{place}: {cause}")))?;
        if bytes.starts_with(workbook::MARK) {
            Self::from_workbook(&place, sheet, &bytes, expected, flags)
        } else if let Some(sheet) = sheet {
            Err(Failure::input(format!("{place}: is not a workbook, so it has no sheet {}", quoted(sheet))))
        } else {
            Self::from_text(place, &bytes, expected, flags)
        }
    }

    fn new(place: String, names: Vec<String>, grid: Grid, flags: SheetFlags) -> Self {
        let (proofs, noted) = Default::default();
        let mut sheet = Self { place, names, grid, flags, has_semicolons: false, proofs, noted };
        sheet.drop_units();
        sheet.drop_summaries();
        sheet
    }

    /// Leaves out a first row of units, such as `[s]`, `(mg/L)` and `-`.
    fn drop_units(&mut self) {
        let Some(first) = self.grid.rows.first() else { return };
        let is_unit = |cell: &str| match cell.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) {
            Some(unit) => !number::looks_numeric(unit),
            None => matches!(cell, "" | "-"),
        };
        if (0..first.cells.len()).all(|column| is_unit(self.text(0, column))) {
            terminal::note(self.error(format!("line {} holds units, and is left out", first.line)));
            self.grid.rows.remove(0);
        }
    }

    /// Leaves out last rows that sum up the others. A label that other rows share is data.
    fn drop_summaries(&mut self) {
        for _ in SUMMARIES {
            let Some(last) = self.grid.rows.len().checked_sub(1) else { return };
            let Some(column) = (0..self.names().len()).find(|&column| !self.text(last, column).is_empty()) else {
                return;
            };
            let label = self.text(last, column);
            let summary = SUMMARIES.iter().any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word));
            if !summary || (0..last).any(|row| self.text(row, column) == label) {
                return;
            }
            terminal::note(self.cell_error(last, column, "marks a summary, so the row is left out"));
            self.grid.rows.pop();
        }
    }

    /// The number of rows below the header.
    pub fn row_count(&self) -> usize {
        self.grid.rows.len()
    }

    /// The header's cells, as written.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The column of this name, if there is one. Case, spacing and dots matter only to break a tie.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        Ok(self.find_quietly(name)?.inspect(|&column| self.note_case(column, name)))
    }

    /// As [`find`](Self::find), with no note about how the name matched.
    pub fn find_quietly(&self, name: &str) -> Result<Option<usize>> {
        match names::matching(&self.names, name)[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            [first, second, ..] => {
                Err(self.error(format!("columns {} and {} could both be `{name}`; rename one", first + 1, second + 1)))
            }
        }
    }

    /// Says that a column stands for `name` only if case is ignored. `T` may be a temperature and `t` a time.
    pub fn note_case(&self, column: usize, name: &str) {
        if names::differs_in_case(&self.names[column], name) {
            self.note_match(column, name, "though their case differs");
        }
    }

    /// Says that a column stands for `name`, and why that is in doubt. Each name gets one such note at most.
    pub fn note_match(&self, column: usize, name: &str, doubt: &str) {
        if self.noted.borrow_mut().insert(name.to_owned()) {
            terminal::note(self.error(format!("the column `{}` is read as `{name}`, {doubt}", self.names[column])));
        }
    }

    /// The column of this name, or an error that lists the columns.
    pub fn column(&self, name: &str) -> Result<usize> {
        let missing = || self.error(format!("no column is named `{name}`; the header holds {}", self.listing()));
        self.find(name)?.ok_or_else(missing)
    }

    /// The header's names for a message.
    pub fn listing(&self) -> String {
        listed(&self.names)
    }

    /// The text of a cell; empty past the end of a short row.
    pub fn text(&self, row: usize, column: usize) -> &str {
        self.grid.cell(row, column).text
    }

    /// The line of the file on which a row starts.
    pub fn line(&self, row: usize) -> usize {
        self.grid.rows[row].line
    }

    /// An input error that names the file.
    pub fn error(&self, cause: impl Display) -> Failure {
        Failure::input(format!("{}: {cause}", self.place))
    }

    /// An input error that names the file and a cell, and quotes the cell before `cause`.
    pub fn cell_error(&self, row: usize, column: usize, cause: impl Display) -> Failure {
        let (name, text) = (quoted(&self.names()[column]), quoted(self.text(row, column)));
        self.error(format!("line {}, column {name}: {text} {cause}", self.line(row)))
    }
}

/// A cell in backticks, cut short if it is long.
fn quoted(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("`{}…`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// Names for a message.
fn listed(names: &[String]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| quoted(name)).collect();
    shown.join(", ") + if names.len() > SHOWN { ", …" } else { "" }
}
