//! CSV files as people save them.
//!
//! The encoding, the separator, the header row and the decimal mark are worked out from the file.
//! Where the file leaves two readings open, the error says so instead of guessing.

mod encoding;
mod header;
mod names;
mod number;
#[cfg(test)]
mod tests;
mod write;

use std::cell::OnceCell;
use std::fmt::Display;
use std::path::Path;

pub use names::Names;
pub use number::DecimalMark;
pub use write::SheetWriter;

use crate::failure::{Failure, Result};
use crate::terminal;
use header::Header;

/// The flags of every command that reads a CSV file.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct SheetFlags {
    /// The decimal mark of the CSV file, if its numbers leave that open (as 1,234 does)
    #[arg(long, value_enum)]
    pub decimal: Option<DecimalMark>,
}

/// The rows below the header of a CSV file, as trimmed text. Blank rows are left out.
#[derive(Debug)]
pub struct Sheet {
    place: String,
    header: Header,
    flags: SheetFlags,
    /// The text of all cells, back to back.
    text: String,
    /// Cell `i` is `text[cell_bounds[i]..cell_bounds[i + 1]]`.
    cell_bounds: Vec<usize>,
    rows: Vec<Row>,
    /// The decimal mark of each column that proves one.
    proofs: OnceCell<Vec<DecimalMark>>,
}

#[derive(Debug)]
struct Row {
    line: usize,
    cells: std::ops::Range<usize>,
}

/// The labels that people give to rows below their data.
const SUMMARIES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// A last record that is swallowed if a quote is left open.
const END_MARK: &str = "\u{0}";

impl Sheet {
    /// Reads a file. Its header is the row that holds the most of the `expected` column names.
    pub fn open(path: &Path, expected: &[&str], flags: SheetFlags) -> Result<Self> {
        let place = path.display().to_string();
        let bytes = encoding::read(path).map_err(|cause| Failure::input(format!("{place}: {cause}")))?;
        Self::parse(place, &bytes, expected, flags)
    }

    fn parse(place: String, bytes: &[u8], expected: &[&str], flags: SheetFlags) -> Result<Self> {
        let fault = |cause| Failure::input(format!("{place}: {cause}"));
        let mut text = encoding::decode(bytes).map_err(fault)?;
        let header = header::find(&text, expected).ok_or_else(|| fault("holds no rows"))?;
        text.push('\n');
        text.push_str(END_MARK);
        let mut sheet = Self {
            place,
            header,
            flags,
            text: String::new(),
            cell_bounds: vec![0],
            rows: Vec::new(),
            proofs: OnceCell::new(),
        };
        sheet.read_rows(&text)?;
        sheet.drop_units();
        sheet.drop_summaries();
        Ok(sheet)
    }

    fn read_rows(&mut self, text: &str) -> Result<()> {
        let body = &text[self.header.offset..];
        let mut lines = LineCounter { text, offset: 0, line: 1 };
        let mut reader = header::reader(body, self.header.separator);
        let mut record = csv::StringRecord::new();
        let mut line = 1;
        while reader.read_record(&mut record).map_err(|cause| self.error(cause))? {
            if record.get(0) == Some(END_MARK) {
                return Ok(());
            }
            let start = record.position().map_or(0, |position| position.byte() as usize);
            line = lines.line_of_record(self.header.offset + start);
            self.push_row(line, &header::cells(&record, self.header.separator))?;
        }
        Err(self.error(format!("line {line}: a quotation mark is never closed")))
    }

    fn push_row(&mut self, line: usize, cells: &[&str]) -> Result<()> {
        let width = self.header.names.len();
        let comment = cells.first().is_some_and(|cell| cell.starts_with('#')) && cells.len() != width;
        // Files that were joined end to end repeat their header.
        if cells.is_empty() || comment || cells == self.header.names {
            return Ok(());
        }
        if cells.len() > width {
            let hint = match self.header.separator {
                b',' => "; numbers with a decimal comma need quotes, or semicolons between the cells",
                _ => "",
            };
            return Err(self.error(format!("line {line}: {} cells under a header of {width}{hint}", cells.len())));
        }
        let first = self.cell_bounds.len() - 1;
        for cell in cells {
            // A no-break space looks like any other.
            self.text.extend(cell.chars().map(|c| if c == '\u{a0}' { ' ' } else { c }));
            self.cell_bounds.push(self.text.len());
        }
        self.rows.push(Row { line, cells: first..first + cells.len() });
        Ok(())
    }

    /// Leaves out a first row of units, such as `[s]`, `(mg/L)` and `-`.
    fn drop_units(&mut self) {
        let Some(first) = self.rows.first() else { return };
        let is_unit = |cell: &str| match cell.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) {
            Some(unit) => !number::looks_numeric(unit),
            None => matches!(cell, "" | "-"),
        };
        if (0..first.cells.len()).all(|column| is_unit(self.text(0, column))) {
            terminal::note(self.error(format!("line {} holds units, and is left out", first.line)));
            self.rows.remove(0);
        }
    }

    /// Leaves out last rows that sum up the others. A label that other rows share is data.
    fn drop_summaries(&mut self) {
        for _ in SUMMARIES {
            let Some(last) = self.rows.len().checked_sub(1) else { return };
            let Some(column) = (0..self.names().len()).find(|&column| !self.text(last, column).is_empty()) else {
                return;
            };
            let label = self.text(last, column);
            let summary = SUMMARIES.iter().any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word));
            if !summary || (0..last).any(|row| self.text(row, column) == label) {
                return;
            }
            terminal::note(self.cell_error(last, column, "marks a summary, so the row is left out"));
            self.rows.pop();
        }
    }

    /// The number of rows below the header.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The header's cells, as written.
    pub fn names(&self) -> &[String] {
        &self.header.names
    }

    /// The column of this name, if there is one. Case and spacing matter only to break a tie.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        match names::matching(&self.header.names, name)[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            [first, second, ..] => {
                Err(self.error(format!("columns {} and {} could both be `{name}`; rename one", first + 1, second + 1)))
            }
        }
    }

    /// The column of this name, or an error that lists the columns.
    pub fn column(&self, name: &str) -> Result<usize> {
        let missing = || self.error(format!("no column is named `{name}`; the header holds {}", self.listing()));
        self.find(name)?.ok_or_else(missing)
    }

    /// The header's names for a message.
    pub fn listing(&self) -> String {
        const SHOWN: usize = 20;
        let names: Vec<_> = self.names().iter().take(SHOWN).map(|name| quoted(name)).collect();
        names.join(", ") + if self.names().len() > SHOWN { ", …" } else { "" }
    }

    /// The text of a cell; empty past the end of a short row.
    pub fn text(&self, row: usize, column: usize) -> &str {
        match self.rows[row].cells.clone().nth(column) {
            Some(cell) => &self.text[self.cell_bounds[cell]..self.cell_bounds[cell + 1]],
            None => "",
        }
    }

    /// The line of the file on which a row starts.
    pub fn line(&self, row: usize) -> usize {
        self.rows[row].line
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

/// Turns rising byte offsets into line numbers.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl LineCounter<'_> {
    /// The CSV reader reports where the record before ended, so empty lines may follow `offset`.
    fn line_of_record(&mut self, offset: usize) -> usize {
        let bytes = self.text.as_bytes();
        let start = offset + bytes[offset..].iter().take_while(|&&byte| byte == b'\n').count();
        self.line += bytes[self.offset..start].iter().filter(|&&byte| byte == b'\n').count();
        self.offset = start;
        self.line
    }
}
