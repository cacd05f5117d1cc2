//! From the bytes of a text file to a [`Sheet`].

use super::grid::{Cell, Grid};
use super::records::Body;
use super::row_names::{self, RowNames};
use super::spaced::{Placement, Spaced};
use super::{Sheet, SheetFlags, encoding, header};
use crate::failure::{Failure, Result};
use crate::terminal;

/// The rows of a text file, and which of them are in doubt.
struct Rows {
    grid: Grid,
    /// The lines of rows that lack a cell, where the file does not show which.
    unplaced: Vec<usize>,
    /// The first line whose cells are placed only by the header above them.
    likely: Option<usize>,
    /// The lines of rows that end before their last cell.
    short: Vec<usize>,
}

impl Sheet {
    pub(super) fn from_text(place: String, bytes: &[u8], expected: &[&str], flags: SheetFlags) -> Result<Self> {
        let fault = |cause: &str| Failure::input(format!("{place}: {cause}"));
        let text = encoding::decode(bytes).map_err(fault)?;
        let header = header::find(&text, expected).ok_or_else(|| fault("holds no rows"))?;
        let body = Body::new(text, header);
        let mut names = body.header.names.clone();
        let row_names = row_names::detect(&body).map_err(|cause| fault(&cause))?;
        if row_names != RowNames::Absent {
            names.insert(0, String::new());
        }
        if row_names == RowNames::Unquoted {
            terminal::note(fault("each row has one cell more than the header, so its first is read as a row name"));
        }
        let Rows { grid, unplaced, likely, short } = read_rows(&body, names.len()).map_err(|cause| fault(&cause))?;
        let unended = grid.rows.last().map(|row| row.line).filter(|_| body.lacks_last_line_end);

        // Rows of units and of totals are often short, so doubts count only once those are left out.
        let mut sheet = Self::new(place, names, grid, flags);
        sheet.has_semicolons = body.header.separator == b';' && sheet.names.len() > 1;
        if let Some(row) = sheet.grid.rows.iter().find(|row| unplaced.binary_search(&row.line).is_ok()) {
            let hint = if unended == Some(row.line) { "; the file may be truncated" } else { "" };
            let cause = "a cell is blank, and the spacing does not show which; write NA in it";
            return Err(sheet.error(format!("line {}: {cause}{hint}", row.line)));
        }
        if let Some(line) = likely {
            let cause =
                "no row is full, and this one is taken to lack its last cell; if another is blank, write NA in it";
            terminal::note(sheet.error(format!("line {line}: {cause}")));
        }
        if let [line] = short[..]
            && unended == Some(line)
            && sheet.row_count() > 1
            && sheet.line(sheet.row_count() - 1) == line
        {
            sheet.distrust_last_row();
        }
        Ok(sheet)
    }

    /// Deals with a file that stops in the middle of its only short row.
    fn distrust_last_row(&mut self) {
        let last = self.row_count() - 1;
        let width = self.grid.rows[last].cells.len();
        let mut cause = format!("line {} stops early, so the file may be truncated", self.line(last));
        // People leave out a last remark, but seldom a last number. The cell before that may have lost digits.
        if width > 0 && (width..self.names.len()).any(|column| self.has_numbers(column)) {
            cause += "; its last cell is left out";
            self.grid.rows[last].cells.end -= 1;
        }
        terminal::note(self.error(cause));
    }
}

fn read_rows(body: &Body, width: usize) -> Result<Rows, String> {
    let mut rows = Rows { grid: Grid::new(), unplaced: Vec::new(), likely: None, short: Vec::new() };
    let (spaced, mut records) = (Spaced::new(body, width), body.records());
    while let Some(record) = records.next_row()? {
        let cells = match body.is_spaced().then(|| spaced.place(&record)) {
            None => header::cells(record.fields, body.header.separator),
            Some(Placement::Certain(cells)) => cells,
            Some(Placement::Likely(cells)) => {
                rows.likely.get_or_insert(record.line);
                cells
            }
            Some(Placement::Unknown(cells)) => {
                rows.unplaced.push(record.line);
                cells
            }
        };
        if cells.len() > width {
            let hint = match body.header.separator {
                b',' => "; numbers with a decimal comma need quotes, or semicolons between the cells",
                b' ' => "; text that holds a space needs quotes",
                _ => "",
            };
            let named = body.header.names.len();
            return Err(format!("line {}: {} cells under a header of {named}{hint}", record.line, cells.len()));
        }
        if (if body.is_spaced() { cells.len() } else { record.fields.len() }) < width {
            rows.short.push(record.line);
        }
        rows.grid.push_row(record.line, cells.into_iter().map(Cell::typed));
    }
    Ok(rows)
}
