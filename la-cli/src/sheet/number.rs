//! Numbers with a decimal point or a decimal comma, and with or without grouped thousands.

use super::Sheet;
use super::grid::Cell;
use crate::failure::Result;
use crate::terminal;

/// What separates the whole part of a number from its fraction.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}
use DecimalMark::{Comma, Point};

/// How spreadsheets, R, pandas, SAS and Stata write a value that is not there.
const MISSING: [&str; 13] =
    ["", "na", "<na>", "n/a", "#n/a", "nan", "-nan", "null", "none", ".", "-", "\u{2013}", "\u{2014}"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a cell is neither a number nor missing.
pub fn is_text(cell: &str) -> bool {
    !is_missing(cell) && !looks_numeric(cell)
}

/// The value of a cell under each decimal mark.
struct Readings {
    point: Option<f64>,
    comma: Option<f64>,
}

impl Readings {
    fn of(cell: &str) -> Self {
        let point = parse(cell, Point);
        Self { point, comma: if cell.contains(['.', ',']) { parse(cell, Comma) } else { point } }
    }

    /// The mark that the cell proves, by being a number under no other.
    fn proof(&self) -> Option<DecimalMark> {
        match (self.point, self.comma) {
            (Some(_), None) => Some(Point),
            (None, Some(_)) => Some(Comma),
            _ => None,
        }
    }

    fn ambiguous(&self) -> bool {
        matches!((self.point, self.comma), (Some(a), Some(b)) if a != b && !a.is_nan())
    }
}

pub fn looks_numeric(cell: &str) -> bool {
    let readings = Readings::of(cell);
    readings.point.or(readings.comma).is_some_and(f64::is_finite)
}

fn parse(cell: &str, mark: DecimalMark) -> Option<f64> {
    if let (Point, Ok(value)) = (mark, cell.parse()) {
        return Some(value);
    }
    let (decimal, thousands) = if mark == Point { ('.', ',') } else { (',', '.') };
    // Typeset minus signs, and Fortran's exponents.
    let cell = cell.replace(['\u{2212}', '\u{2013}'], "-").replace(['d', 'D'], "e");
    let unsigned = cell.strip_prefix(['+', '-']).unwrap_or(&cell);
    let sign = &cell[..cell.len() - unsigned.len()];
    let (whole, rest) = unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
    let groups: Vec<&str> = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
    if let [first, later @ ..] = &groups[..]
        && !later.is_empty()
    {
        let digits = |group: &&str| group.bytes().all(|byte| byte.is_ascii_digit());
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let threes = later.iter().all(|group| group.len() == 3);
        if !(leads && threes && groups.iter().all(digits)) || rest.contains(['e', 'E']) {
            return None;
        }
    }
    if rest.contains(thousands) {
        return None;
    }
    format!("{sign}{}{}", groups.concat(), rest.replace(decimal, ".")).parse().ok()
}

impl Sheet {
    /// A column as numbers, with NaN for each cell that is empty or says `NA` or the like.
    pub fn numbers(&self, column: usize) -> Result<Vec<f64>> {
        let mark = self.decimal_mark(column)?;
        let value = |row| {
            let Cell { text: cell, stored_as_number } = self.grid.cell(row, column);
            let mark = if stored_as_number { Point } else { mark };
            let missing = || is_missing(cell).then_some(f64::NAN);
            parse(cell, mark).or_else(missing).ok_or_else(|| {
                let cause = match (looks_numeric(cell), mark) {
                    (false, _) => "is not a number",
                    (true, Point) => "has a decimal comma, but the column is read with a decimal point",
                    (true, Comma) => "has a decimal point, but the column is read with a decimal comma",
                };
                self.cell_error(row, column, cause)
            })
        };
        (0..self.row_count()).map(value).collect()
    }

    /// Whether any cell of a column is a number.
    pub fn has_numbers(&self, column: usize) -> bool {
        (0..self.row_count()).any(|row| looks_numeric(self.text(row, column)))
    }

    /// The rows whose cells in a column depend on a decimal mark. The numbers that a workbook stores do not.
    fn typed_rows(&self, column: usize) -> impl Iterator<Item = usize> {
        (0..self.row_count()).filter(move |&row| !self.grid.cell(row, column).stored_as_number)
    }

    fn proof(&self, column: usize) -> Option<DecimalMark> {
        self.typed_rows(column).find_map(|row| Readings::of(self.text(row, column)).proof())
    }

    /// By the flag, the column's own cells, the other columns of numbers or the separator, in that order.
    fn decimal_mark(&self, column: usize) -> Result<DecimalMark> {
        if let Some(mark) = self.flags.decimal.or_else(|| self.proof(column)) {
            return Ok(mark);
        }
        let Some(row) = self.typed_rows(column).find(|&row| Readings::of(self.text(row, column)).ambiguous()) else {
            return Ok(Point);
        };
        let cell = self.text(row, column);
        let written = if cell.contains(',') { Comma } else { Point };
        let proofs =
            self.proofs.get_or_init(|| (0..self.names().len()).filter_map(|other| self.proof(other)).collect());
        let mut proofs = proofs.iter().copied();
        let mark = match proofs.next() {
            Some(mark) => proofs.all(|other| other == mark).then_some(mark),
            None => (self.has_semicolons == (written == Comma)).then_some(written),
        };
        let cause =
            "could have a decimal mark or a thousands separator; say which with --decimal point or --decimal comma";
        let mark = mark.ok_or_else(|| self.cell_error(row, column, cause))?;
        if let Some(value) = parse(cell, mark).filter(|_| mark != written) {
            let cause = format!("is read as {value}, going by the other columns; --decimal overrides that");
            terminal::note(self.cell_error(row, column, cause));
        }
        Ok(mark)
    }
}
