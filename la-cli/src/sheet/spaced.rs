//! Tables whose cells are parted by spaces. A blank cell leaves no mark there but the place of its neighbours.

use std::cell::OnceCell;
use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::number::{is_text, looks_numeric};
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

pub enum Placement<'a> {
    /// The row's cells, with an empty one for each blank before the last.
    Certain(Vec<&'a str>),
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
    /// Whether exactly one space parts their cells, so that two spaces in a row enclose a blank one.
    single_spaced: bool,
    /// Whether each column holds a number. It is empty if there are no full rows.
    numeric: Vec<bool>,
}

/// The columns of the rows whose words each overlap those of one line.
struct Alignment {
    line: Vec<Range<usize>>,
    spans: Vec<Range<usize>>,
    rows: usize,
}

impl Alignment {
    fn with(words: &[Word<'_>]) -> Self {
        let line: Vec<_> = words.iter().map(|word| word.span.clone()).collect();
        Self { spans: line.clone(), line, rows: 0 }
    }

    fn offer(&mut self, words: &[Word<'_>]) {
        if words.iter().zip(&self.line).all(|(word, span)| overlap(&word.span, span)) {
            for (word, span) in words.iter().zip(&mut self.spans) {
                *span = span.start.min(word.span.start)..span.end.max(word.span.end);
            }
            self.rows += 1;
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
        let (mut with_first_row, mut count, mut single_spaced, mut numeric) = (None, 0_usize, true, Vec::new());
        while let Ok(Some(record)) = records.next_row() {
            let words = words(&record, width);
            if words.len() != width {
                continue;
            }
            count += 1;
            with_header.iter_mut().for_each(|alignment| alignment.offer(&words));
            with_first_row.get_or_insert_with(|| Alignment::with(&words)).offer(&words);
            single_spaced &= record.fields.len() == width;
            numeric.resize(width, false);
            numeric.iter_mut().zip(&words).for_each(|(numeric, word)| *numeric = *numeric || looks_numeric(word.text));
        }
        // A header is often typed or printed without regard to the columns below it.
        let half = count.div_ceil(2);
        let spans = with_header.and_then(|found| found.spans(half)).or_else(|| with_first_row?.spans(half.max(2)));
        Self { spans, single_spaced: single_spaced && count > 0, numeric }
    }

    /// The cells of a row whose words each lie in one column of an aligned table.
    fn by_position<'a>(&self, words: &[Word<'a>]) -> Option<Vec<&'a str>> {
        let spans = self.spans.as_ref()?;
        let (mut cells, mut end_of_last) = (Vec::new(), 0);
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
        }
        Some(cells)
    }

    /// Whether a row fits the first columns, and those that it lacks hold only text, as optional remarks do.
    fn lacks_only_remarks(&self, words: &[Word<'_>]) -> bool {
        let fits = |(column, &numeric): (usize, &bool)| match words.get(column) {
            Some(word) if numeric => !is_text(word.text),
            Some(word) => !looks_numeric(word.text),
            None => !numeric,
        };
        !self.numeric.is_empty() && self.numeric.iter().enumerate().all(fits)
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
        let by_count = (full_rows.single_spaced && record.fields.len() == self.width)
            .then(|| record.fields.iter().map(header::trim).collect::<Vec<_>>());
        match (by_count, full_rows.by_position(&words)) {
            (Some(counted), Some(placed)) if !counted.starts_with(&placed) => Placement::Unknown(in_order),
            (Some(cells), _) | (None, Some(cells)) => Placement::Certain(cells),
            // A row without numbers is a remark or a row of units, and no value can slide in it.
            _ if !in_order.iter().any(|word| looks_numeric(word)) => Placement::Certain(in_order),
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
