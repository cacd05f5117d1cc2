//! Tables whose cells are parted by spaces. A blank cell leaves no mark there but the place of its neighbours.

use std::cell::OnceCell;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::number::{is_missing, is_text, looks_numeric};
use super::records::{Body, Record};
use super::{clock, date, header};

pub struct Word<'a> {
    pub text: &'a str,
    /// Where it is in the record's text.
    bytes: Range<usize>,
    /// Where it is in the line as a terminal shows it.
    span: Range<usize>,
    quoted: bool,
}

/// The words of a record. While there are more than `width`, a date and the time after it count as one.
pub fn words<'a>(record: &Record<'a>, width: usize) -> Vec<Word<'a>> {
    let (mut words, mut byte, mut position) = (Vec::new(), 0, 0);
    for field in record.fields {
        let quoted = record.raw.as_bytes().get(byte) == Some(&b'"');
        let quotes = if quoted { 2 + field.matches('"').count() } else { 0 };
        let (bytes, span) = (byte..byte + field.len() + quotes, position..position + field.width() + quotes);
        (byte, position) = (bytes.end + 1, span.end + 1);
        let text = header::trim(field);
        if quoted || !matches!(text, "" | "#") {
            words.push(Word { text, bytes, span, quoted });
        }
    }
    while words.len() > width {
        let Some(at) = date_before_time(&texts(&words)) else { break };
        let Some(text) = record.raw.get(words[at].bytes.start..words[at + 1].bytes.end) else { break };
        let time = words.remove(at + 1);
        (words[at].text, words[at].bytes.end, words[at].span.end) = (text, time.bytes.end, time.span.end);
    }
    words
}

/// The position of the first date that a time follows.
pub fn date_before_time(words: &[&str]) -> Option<usize> {
    words.windows(2).position(|pair| {
        pair[1].contains(':') && !clock::is_time(pair[0]) && date::is_date(&format!("{} {}", pair[0], pair[1]))
    })
}

fn texts<'a>(words: &[Word<'a>]) -> Vec<&'a str> {
    words.iter().map(|word| word.text).collect()
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether one lies within the other, as the cells of a column do when they are flush left or right, or centred.
fn nest(a: &Range<usize>, b: &Range<usize>) -> bool {
    (a.start <= b.start && b.end <= a.end) || (b.start <= a.start && a.end <= b.end)
}

/// The number of spaces before each word.
fn gaps<'a>(spans: impl IntoIterator<Item = &'a Range<usize>>) -> impl Iterator<Item = usize> {
    spans.into_iter().scan(0, |end_of_last, span| Some(span.start - std::mem::replace(end_of_last, span.end)))
}

/// Whether a word could be the value of a variable.
fn is_value(word: &str) -> bool {
    looks_numeric(word) || clock::is_time(word) || date::is_date(word)
}

/// The length of the separator, if a record is `width` cells with the same number of spaces between each two.
///
/// A cell may be empty, and then its neighbours are two separators apart.
fn separator_length(record: &Record<'_>, width: usize) -> Option<usize> {
    let spaces = record.fields.len().checked_sub(1)?;
    let length = spaces.checked_div(width - 1).filter(|&length| length > 0 && length * (width - 1) == spaces)?;
    record.fields.iter().enumerate().all(|(at, field)| at % length == 0 || field.is_empty()).then_some(length)
}

pub enum Placement<'a> {
    /// The row's cells, with an empty one for each blank before the last.
    Certain(Vec<&'a str>),
    /// The same, where the row lacks its last cells and no row is full, so that only the header shows the columns.
    Likely(Vec<&'a str>),
    /// The row's words, of which it is not known to which columns they belong.
    Unknown(Vec<&'a str>),
}

/// Sorts the words of each row into columns.
pub struct Spaced<'a> {
    body: &'a Body,
    width: usize,
    /// Most files have no blank cell, and never need this second pass.
    full_rows: OnceCell<FullRows>,
}

/// What the rows that have a word for each column show about the columns.
struct FullRows {
    /// Where each column is in a line, if the table is aligned.
    spans: Option<Vec<Range<usize>>>,
    /// Whether spaces were added to align the columns. Cells of equal length line up without any.
    is_padded: bool,
    /// The number of spaces between any two of their cells, if that is always the same.
    separator: Option<usize>,
    /// Whether each column holds a value, and not only text. It is empty if there are no full rows.
    has_values: Vec<bool>,
}

/// The columns of the rows whose words each overlap those of one line.
struct Alignment {
    line: Vec<Range<usize>>,
    spans: Vec<Range<usize>>,
    rows: usize,
    /// Whether some row keeps to the line's columns with other gaps than the line has.
    is_padded: bool,
}

impl Alignment {
    fn with(words: &[Word<'_>]) -> Self {
        let line: Vec<_> = words.iter().map(|word| word.span.clone()).collect();
        Self { spans: line.clone(), line, rows: 0, is_padded: false }
    }

    fn offer(&mut self, words: &[Word<'_>]) {
        if words.iter().zip(&self.line).all(|(word, span)| overlap(&word.span, span)) {
            for (word, span) in words.iter().zip(&mut self.spans) {
                *span = span.start.min(word.span.start)..span.end.max(word.span.end);
            }
            self.rows += 1;
            self.is_padded |= words.iter().zip(&self.line).all(|(word, span)| nest(&word.span, span))
                && gaps(words.iter().map(|word| &word.span)).ne(gaps(&self.line));
        }
    }

    /// The columns, if at least `least` rows have them and a space parts each from the next in all of those.
    fn spans(self, least: usize) -> Option<Vec<Range<usize>>> {
        (self.rows >= least && self.spans.windows(2).all(|pair| pair[0].end < pair[1].start)).then_some(self.spans)
    }
}

impl FullRows {
    /// A fault in the file ends this pass early. The pass that reads the rows reports it.
    fn of(body: &Body, width: usize) -> Self {
        let mut records = body.records();
        let heading = records.next_record().ok().flatten().map(|header| words(&header, width));
        let mut with_header = heading.filter(|words| words.len() == width).map(|words| Alignment::with(&words));
        let (mut with_first_row, mut count, mut separator, mut has_values) = (None, 0_usize, None, Vec::new());
        while let Ok(Some(record)) = records.next_row() {
            let words = words(&record, width);
            if words.len() != width {
                continue;
            }
            count += 1;
            with_header.iter_mut().for_each(|alignment| alignment.offer(&words));
            with_first_row.get_or_insert_with(|| Alignment::with(&words)).offer(&words);
            separator = separator_length(&record, width).filter(|&length| count == 1 || separator == Some(length));
            has_values.resize(width, false);
            has_values.iter_mut().zip(&words).for_each(|(found, word)| *found = *found || is_value(word.text));
        }
        let is_padded = with_header.iter().chain(&with_first_row).any(|alignment| alignment.is_padded);
        // A header is often typed or printed without regard to the columns below it.
        let half = count.div_ceil(2);
        let spans = with_header.and_then(|found| found.spans(half)).or_else(|| with_first_row?.spans(half.max(2)));
        Self { spans, is_padded, separator, has_values }
    }

    fn is_empty(&self) -> bool {
        self.has_values.is_empty()
    }

    /// The cells of a row that has as many separators as the full rows.
    fn by_count<'a>(&self, record: &Record<'a>, width: usize) -> Option<Vec<&'a str>> {
        let length = separator_length(record, width).filter(|&length| self.separator == Some(length))?;
        Some(record.fields.iter().step_by(length).map(header::trim).collect())
    }

    /// The cells of a row whose words each lie in one column of an aligned table.
    fn by_position<'a>(&self, words: &[Word<'a>]) -> Option<Vec<&'a str>> {
        let spans = self.spans.as_ref()?;
        let (mut cells, mut end_of_last, mut is_flush) = (Vec::new(), 0, true);
        for word in words {
            let column = spans.partition_point(|span| span.end <= word.span.start);
            let touches = |column: usize| spans.get(column).is_some_and(|span| overlap(span, &word.span));
            // A single space between two words has no room for a blank cell.
            let has_room = column == cells.len() || (column > cells.len() && word.span.start > end_of_last + 1);
            if !touches(column) || touches(column + 1) || !has_room {
                return None;
            }
            cells.resize(column, "");
            cells.push(word.text);
            end_of_last = word.span.end;
            is_flush &= nest(&word.span, &spans[column]);
        }
        // A row that ends early looks much like one whose cells slid to the left, so it must fit well.
        (cells.len() == spans.len() || is_flush || self.is_empty()).then_some(cells)
    }

    /// Whether a line goes on to the end of the last column, if only with spaces.
    fn is_covered_by(&self, record: &Record<'_>) -> bool {
        self.spans.iter().flatten().all(|span| span.end <= record.raw.width())
    }

    /// Whether a row fits the first columns, and those that it lacks hold only text, as optional remarks do.
    fn lacks_only_remarks(&self, words: &[Word<'_>]) -> bool {
        let fits = |(column, &has_values): (usize, &bool)| match words.get(column) {
            Some(word) if has_values => is_value(word.text) || is_missing(word.text),
            Some(word) => !is_value(word.text),
            None => !has_values,
        };
        !self.is_empty() && self.has_values.iter().enumerate().all(fits)
    }
}

impl<'a> Spaced<'a> {
    pub fn new(body: &'a Body, width: usize) -> Self {
        Self { body, width, full_rows: OnceCell::new() }
    }

    fn full_rows(&self) -> &FullRows {
        self.full_rows.get_or_init(|| FullRows::of(self.body, self.width))
    }

    pub fn place<'r>(&self, record: &Record<'r>) -> Placement<'r> {
        let words = words(record, self.width);
        let in_order = texts(&words);
        if words.len() >= self.width {
            return if self.hides_a_blank(&words) {
                Placement::Unknown(in_order)
            } else {
                Placement::Certain(in_order)
            };
        }
        let full_rows = self.full_rows();
        match (full_rows.by_count(record, self.width), full_rows.by_position(&words)) {
            (_, Some(placed)) if full_rows.is_padded => Placement::Certain(placed),
            (Some(counted), Some(placed)) if !counted.starts_with(&placed) => Placement::Unknown(in_order),
            (Some(counted), _) => Placement::Certain(counted),
            // Without padding, a row that dropped a cell lines up too. So the row must show room for its blanks.
            (None, Some(placed)) if placed.len() == self.width || full_rows.is_covered_by(record) => {
                Placement::Certain(placed)
            }
            // A row without values is a remark or a row of units, and nothing can slide in it.
            _ if !in_order.iter().any(|word| is_value(word)) => Placement::Certain(in_order),
            // A blank among its words shows that the row keeps to the header's columns.
            (None, Some(placed)) if full_rows.is_empty() && placed.contains(&"") => Placement::Certain(placed),
            (None, Some(placed)) if full_rows.is_empty() => Placement::Likely(placed),
            _ if full_rows.lacks_only_remarks(&words) => Placement::Certain(in_order),
            _ => Placement::Unknown(in_order),
        }
    }

    /// Whether a row has enough words only because a label holds a space, while one of its columns is blank.
    fn hides_a_blank(&self, words: &[Word<'_>]) -> bool {
        let gap = |pair: &[Word<'_>]| pair[1].span.start - pair[0].span.end;
        let is_label = |pair: &[Word<'_>]| gap(pair) == 1 && pair.iter().any(|word| !word.quoted && is_text(word.text));
        let is_blank = |span: &Range<usize>| {
            let next = words.partition_point(|word| word.span.end <= span.start);
            words.get(next).is_none_or(|word| !overlap(&word.span, span))
        };
        words.windows(2).any(|pair| gap(pair) > 1)
            && words.windows(2).any(is_label)
            && self.full_rows().spans.iter().flatten().any(is_blank)
    }
}
