//! Finding the separator and the header row.

use csv::StringRecord;

use super::names::Names;
use super::number;

/// In order of preference. A space stands for any run of spaces.
const SEPARATORS: [u8; 5] = *b";\t,| ";
/// The header is looked for in this many lines that are not empty.
const SEARCHED_LINES: usize = 200;
/// A line is judged together with this many bytes after it.
const SEARCHED_BYTES: usize = 1 << 18;

#[derive(Debug)]
pub struct Header {
    /// Where the header starts in the text.
    pub offset: usize,
    pub separator: u8,
    pub names: Vec<String>,
}

/// How much a row looks like the header; earlier fields count first.
#[derive(PartialEq, PartialOrd)]
struct Likeness {
    expected_names: usize,
    data_follows: bool,
    several_columns: bool,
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
            let better = |(known, header): &(Likeness, Header)| likeness > *known && names != header.names;
            if best.as_ref().is_none_or(better) {
                best = Some((likeness, Header { offset, separator, names }));
            }
        }
    }
    best.map(|(_, header)| header)
}

fn judge(text: &str, separator: u8, expected: &Names) -> Option<(Likeness, Vec<String>)> {
    let mut records = reader(text, separator).into_records().map_while(Result::ok);
    let names: Vec<String> = cells(&records.next()?, separator).into_iter().map(str::to_owned).collect();
    let next = records.take(SEARCHED_LINES).find(|record| !cells(record, separator).is_empty()).unwrap_or_default();
    let next = cells(&next, separator);
    let all_text = !names.iter().any(|name| number::looks_numeric(name));
    let likeness = Likeness {
        expected_names: expected.count_in(&names),
        data_follows: all_text && next.len() <= names.len() && next.iter().any(|cell| number::looks_numeric(cell)),
        several_columns: names.len() > 1 && next.len() > 1,
    };
    // The words of a title are no header.
    let words = separator == b' ' && !(likeness.data_follows && next.len() == names.len());
    (!names.is_empty() && !words).then_some((likeness, names))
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

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'))
}

/// The CSV reader keeps quotes that follow a space, as in `1, "a"`.
fn trim_cell(cell: &str) -> &str {
    let trimmed = trim(cell);
    let inner = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|_| cell.starts_with(' ')).map_or(trimmed, trim)
}
