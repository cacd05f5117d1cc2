//! CSV output that a spreadsheet can open safely.

use crate::failure::{Failure, Result};

/// Builds a CSV file in memory, cell by cell.
pub struct SheetWriter {
    writer: csv::Writer<Vec<u8>>,
    row: Vec<String>,
}

impl SheetWriter {
    pub fn new() -> Self {
        Self { writer: csv::Writer::from_writer(Vec::new()), row: Vec::new() }
    }

    /// Adds text, behind an apostrophe if a spreadsheet would otherwise run it as a formula.
    pub fn text(&mut self, text: &str) {
        let formula = text.trim_start().starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err();
        self.row.push(if formula { format!("'{text}") } else { text.to_owned() });
    }

    /// Adds a number with the digits that read back exactly; one that is not finite leaves the cell empty.
    pub fn number(&mut self, value: f64) {
        self.row.push(if value.is_finite() { format!("{value:?}") } else { String::new() });
    }

    pub fn end_row(&mut self) -> Result<()> {
        self.writer.write_record(self.row.drain(..)).map_err(Failure::fault)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        self.writer.into_inner().map_err(Failure::fault)
    }
}
