//! Names between backticks, which may hold the characters that otherwise divide a flag's value.

/// The characters of `text` that are not between backticks, with their positions.
pub fn unquoted_characters(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut quoted = false;
    text.char_indices().filter(move |&(_, character)| {
        quoted ^= character == '`';
        !quoted
    })
}

/// Splits at the first `separator` that is not part of a name.
pub fn split_once(text: &str, separator: char) -> Option<(&str, &str)> {
    let (at, _) = unquoted_characters(text).find(|&(_, character)| character == separator)?;
    Some((&text[..at], &text[at + separator.len_utf8()..]))
}

/// A name without the spaces and the backticks around it.
pub fn bare(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).filter(|inner| !inner.contains('`')).unwrap_or(name)
}
