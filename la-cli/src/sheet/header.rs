//! Finding the separator and the header row.

use csv::StringRecord;

use super::grid::Grid;
use super::names::Names;
use super::number;

/// In order of preference. A space stands for any run of spaces.
const SEPARATORS: [u8; 5] = *b";\t,| ";
/// The header is looked for in this many lines that are not empty.
pub const SEARCHED_LINES: usize = 200;
/// A line is judged together with this many bytes after it.
const SEARCHED_BYTES: usize = 1 << 18;
/// Words that do not fit the next row are a header only if this many more rows hold numbers, or all that there are.
const ROWS_OF_EVIDENCE: usize = 2;

#[derive(Debug)]
pub struct Header {
    /// Where the header starts in the text.
    pub offset: usize,
    pub separator: u8,
    pub names: Vec<String>,
}

/// How much a row looks like the header; earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Likeness {
    expected_names: usize,
    data_follows: bool,
    /// False only for words, parted by spaces, above a row that has more or fewer of them.
    fits_next_row: bool,
    several_columns: bool,
}

impl Likeness {
    /// `next` is the row below, which may have up to `spare` cells more.
    fn of(names: &[&str], next: &[&str], spare: usize, expected: &Names<'_>) -> Self {
        Self {
            expected_names: expected.count_in(names),
            data_follows: !has_number(names) && next.len() <= names.len().saturating_add(spare) && has_number(next),
            fits_next_row: true,
            several_columns: names.len() > 1 && next.len() > 1,
        }
    }
}

fn has_number(cells: &[&str]) -> bool {
    cells.iter().any(|cell| number::looks_numeric(cell))
}

/// The header among the rows of a workbook.
pub struct HeaderRow {
    pub row: usize,
    pub likeness: Likeness,
}

pub fn find_row(grid: &Grid, expected: &Names<'_>) -> Option<HeaderRow> {
    let judged = (0..grid.rows.len().min(SEARCHED_LINES)).map(|row| {
        let next = if row + 1 < grid.rows.len() { grid.texts(row + 1) } else { Vec::new() };
        HeaderRow { row, likeness: Likeness::of(&grid.texts(row), &next, usize::MAX, expected) }
    });
    let is_repeat = |best: &HeaderRow, other: &HeaderRow| grid.texts(best.row) == grid.texts(other.row);
    judged.reduce(|best, other| if other.likeness > best.likeness && !is_repeat(&best, &other) { other } else { best })
}

/// Whether a row below the header `names` is blank, a remark or the header again.
pub fn is_ignored(cells: &[&str], names: &[String]) -> bool {
    // A spreadsheet's errors start as remarks do, but are values.
    let is_error = |cell: &str| ["#N/A", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!"].contains(&cell);
    let remark = cells.first().is_some_and(|cell| cell.starts_with('#') && !is_error(cell));
    // A table that was copied from Markdown may bring the end of its code block.
    let is_blank = cells.iter().all(|cell| matches!(*cell, "" | "```"));
    is_blank || (remark && cells.len() != names.len()) || cells == names
}

pub fn find(text: &str, expected: &[&str]) -> Option<Header> {
    let mut best: Option<(Likeness, Header)> = None;
    let (expected, mut end) = (Names::new(expected), 0);
    let lines = text.split_inclusive('\n').filter_map(|line| {
        end += line.len();
        (!trim(line).is_empty()).then_some((end - line.len(), end))
    });
    for (offset, end) in lines.take(SEARCHED_LINES) {
        let window = &text[offset..text.floor_char_boundary(end + SEARCHED_BYTES)];
        for separator in SEPARATORS {
            let Some((likeness, names)) = judge(window, separator, &expected) else { continue };
            let is_repeat = |header: &Header| header.offset < offset && header.names == names;
            let better = |(known, header): &(Likeness, Header)| likeness > *known && !is_repeat(header);
            if best.as_ref().is_none_or(better) {
                best = Some((likeness, Header { offset, separator, names }));
            }
        }
    }
    best.map(|(_, header)| header)
}

fn judge(text: &str, separator: u8, expected: &Names<'_>) -> Option<(Likeness, Vec<String>)> {
    let mut records = reader(text, separator).into_records().map_while(Result::ok);
    let first = records.next()?;
    let mut below = records.take(SEARCHED_LINES).filter(|record| !cells(record, separator).is_empty());
    let second = below.next().unwrap_or_default();
    let (names, next) = (cells(&first, separator), cells(&second, separator));
    // R quotes its header, and has no cell in it for the row names.
    let spare = if separator == b' ' { usize::MAX } else { usize::from(text.starts_with('"')) };
    let mut likeness = Likeness::of(&names, &next, spare, expected);
    if separator == b' ' {
        // The words of a title are no header. A header's width differs from a row's by row names or a blank cell.
        likeness.fits_next_row = next.len() == names.len();
        let mut rows = below.take(ROWS_OF_EVIDENCE);
        let mut heads_a_table = || likeness.expected_names > 0 && rows.all(|row| has_number(&cells(&row, separator)));
        if !likeness.data_follows || !(likeness.fits_next_row || heads_a_table()) {
            return None;
        }
    }
    (!names.is_empty()).then(|| (likeness, names.into_iter().map(str::to_owned).collect()))
}

pub fn reader(text: &str, separator: u8) -> csv::Reader<&[u8]> {
    csv::ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

/// The trimmed cells of a record, without the empty ones at its end.
pub fn cells(record: &StringRecord, separator: u8) -> Vec<&str> {
    let mut cells: Vec<&str> = record.iter().map(trim_cell).collect();
    if separator == b' ' {
        cells.retain(|cell| !cell.is_empty() && *cell != "#");
    }
    while cells.last() == Some(&"") {
        cells.pop();
    }
    cells
}

pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// The CSV reader keeps quotes that follow a space, as in `1, "a"`.
fn trim_cell(cell: &str) -> &str {
    let trimmed = trim(cell);
    let inner = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|_| cell.starts_with(' ')).map_or(trimmed, trim)
}
