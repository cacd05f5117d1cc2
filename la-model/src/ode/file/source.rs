//! The text of a model file, and errors that name a line of it.

use std::fmt::Display;
use std::io::Read;

use toml::Spanned;

use crate::{Error, Result};

const MAX_BYTES: usize = 64 << 20;

/// Reads a file's text. This drops a byte-order mark, and reads UTF-16 if the mark says so.
pub fn decode(reader: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(Error::in_whole_text)?;
    if bytes.len() > MAX_BYTES {
        return Err(Error::in_whole_text("a model file may have at most 64 MiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub text: &'a str,
}

impl Source<'_> {
    fn error_at_byte(self, offset: usize, cause: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::Text { line: Some(line), cause: cause.to_string() }
    }

    /// An error on the line where `value` starts.
    pub fn error<V>(self, value: &Spanned<V>, cause: impl Display) -> Error {
        self.error_at_byte(value.span().start, cause)
    }

    pub fn syntax_error(self, error: &toml::de::Error) -> Error {
        let offset = self.text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let line_start = self.text[..offset].rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[line_start..].lines().next().unwrap_or_default();
        let mut cause = error.message().trim().replace("expected f64", "expected a number without quotes");
        // Text that was pasted from a page can look right and not be.
        if let Some(c) = line.chars().find(|&c| (c.is_whitespace() && !c.is_ascii()) || "‘’“”–−".contains(c))
        {
            cause +=
                &format!("; the line holds the typeset character U+{:04X} (`{c}`): type a plain one", u32::from(c));
        }
        self.error_at_byte(offset, cause)
    }

    /// Refuses the first of `items` that is past the limit.
    pub fn at_most<'v, V: 'v>(
        self,
        limit: usize,
        what: &str,
        mut items: impl Iterator<Item = &'v Spanned<V>>,
    ) -> Result<()> {
        match items.nth(limit) {
            Some(item) => Err(self.error(item, format!("a model may have at most {limit} {what}"))),
            None => Ok(()),
        }
    }

    pub fn count(self, value: &Spanned<f64>) -> Result<usize> {
        Ok(self.number(value, "`count` must be a whole number from 1", |count| count >= 1.0 && count.fract() == 0.0)?
            as usize)
    }

    /// The number, if it keeps to `rule`, which `holds` tests.
    pub fn number(self, value: &Spanned<f64>, rule: &str, holds: impl Fn(f64) -> bool) -> Result<f64> {
        let number = *value.get_ref();
        if holds(number) { Ok(number) } else { Err(self.error(value, format!("{rule}, not {number}"))) }
    }
}
