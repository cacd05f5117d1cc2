//! The cells of a table, stored compactly.

use std::ops::Range;

/// Rows of text cells, which may differ in length.
#[derive(Debug)]
pub struct Grid {
    /// The text of all cells, back to back.
    text: String,
    /// Cell `i` is `text[bounds[i]..bounds[i + 1]]`.
    bounds: Vec<usize>,
    /// Whether a workbook stores cell `i` as a number. Its text then has a decimal point, whatever the others have.
    stored_as_number: Vec<bool>,
    pub rows: Vec<Row>,
}

#[derive(Debug)]
pub struct Row {
    pub line: usize,
    pub cells: Range<usize>,
}

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    pub stored_as_number: bool,
}

impl<'a> Cell<'a> {
    pub fn typed(text: &'a str) -> Self {
        Self { text, stored_as_number: false }
    }
}

impl Grid {
    pub fn new() -> Self {
        Self { text: String::new(), bounds: vec![0], stored_as_number: Vec::new(), rows: Vec::new() }
    }

    pub fn push_row<'a>(&mut self, line: usize, cells: impl IntoIterator<Item = Cell<'a>>) {
        let first = self.cell_count();
        for cell in cells {
            // A no-break space looks like any other.
            self.text.extend(cell.text.chars().map(|c| if c == '\u{a0}' { ' ' } else { c }));
            self.bounds.push(self.text.len());
            self.stored_as_number.push(cell.stored_as_number);
        }
        self.rows.push(Row { line, cells: first..self.cell_count() });
    }

    pub fn cell_count(&self) -> usize {
        self.stored_as_number.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    /// A cell; empty past the end of a short row.
    pub fn cell(&self, row: usize, column: usize) -> Cell<'_> {
        match self.rows[row].cells.clone().nth(column) {
            Some(at) => Cell {
                text: &self.text[self.bounds[at]..self.bounds[at + 1]],
                stored_as_number: self.stored_as_number[at],
            },
            None => Cell::typed(""),
        }
    }

    pub fn texts(&self, row: usize) -> Vec<&str> {
        (0..self.rows[row].cells.len()).map(|column| self.cell(row, column).text).collect()
    }
}
