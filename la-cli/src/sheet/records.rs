//! The records of a text file, each with its line and the text that it was read from.

use csv::StringRecord;

use super::header::{self, Header};

/// A last record that is swallowed if a quote is left open.
const END_MARK: &str = "\u{0}";

/// A file's text and its header. It can be read any number of times.
pub struct Body {
    /// The file's text, and then a line that holds [`END_MARK`].
    text: String,
    pub header: Header,
    /// Whether the file stops in the middle of a line.
    pub lacks_last_line_end: bool,
}

pub struct Record<'a> {
    pub line: usize,
    /// As in the file, with its quotes and without its line end.
    pub raw: &'a str,
    pub fields: &'a StringRecord,
}

impl Body {
    pub fn new(mut text: String, header: Header) -> Self {
        let lacks_last_line_end = !text.ends_with('\n');
        text.push('\n');
        text.push_str(END_MARK);
        Self { text, header, lacks_last_line_end }
    }

    pub fn is_spaced(&self) -> bool {
        self.header.separator == b' '
    }

    /// The header's own record comes first.
    pub fn records(&self) -> Records<'_> {
        let (above, text) = self.text.split_at(self.header.offset);
        let reader = header::reader(text, self.header.separator);
        let line = 1 + above.matches('\n').count();
        Records { body: self, text, reader, fields: StringRecord::new(), counted: 0, line }
    }
}

pub struct Records<'a> {
    body: &'a Body,
    /// The text from the header on.
    text: &'a str,
    reader: csv::Reader<&'a [u8]>,
    fields: StringRecord,
    /// The byte `counted` of `text` is on `line` of the file.
    counted: usize,
    line: usize,
}

impl Records<'_> {
    /// The next record of any kind. It borrows from the reader, which reuses its memory.
    pub fn next_record(&mut self) -> Result<Option<Record<'_>>, String> {
        Ok(self.advance()?.then(|| self.current()))
    }

    /// The next record that is not blank, a remark or the header. Files that were joined end to end repeat that.
    pub fn next_row(&mut self) -> Result<Option<Record<'_>>, String> {
        while self.advance()? {
            let Header { separator, names, .. } = &self.body.header;
            let cells = header::cells(&self.fields, *separator);
            let lone_mark = self.body.is_spaced() && self.current().raw.trim_start().starts_with("# ");
            if !lone_mark && !header::is_ignored(&cells, names) {
                return Ok(Some(self.current()));
            }
        }
        Ok(None)
    }

    fn advance(&mut self) -> Result<bool, String> {
        if !self.reader.read_record(&mut self.fields).map_err(|cause| cause.to_string())? {
            let in_last_line = self.text[self.counted..].matches('\n').count() == 1;
            let hint = if in_last_line { ", so the file may be truncated" } else { "" };
            return Err(format!("line {}: a quotation mark is never closed{hint}", self.line));
        }
        // The CSV reader reports where the record before ended, so empty lines may follow that.
        let after_last = self.fields.position().map_or(0, |position| position.byte() as usize);
        let start = self.text.len() - self.text[after_last..].trim_start_matches('\n').len();
        self.line += self.text[self.counted..start].matches('\n').count();
        self.counted = start;
        Ok(self.fields.get(0) != Some(END_MARK))
    }

    fn current(&self) -> Record<'_> {
        let raw = self.text[self.counted..self.reader.position().byte() as usize].trim_end_matches('\n');
        Record { line: self.line, raw, fields: &self.fields }
    }
}
