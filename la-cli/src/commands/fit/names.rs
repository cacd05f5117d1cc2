//! Names between backticks, which may hold the characters that otherwise divide a flag's value.

/// Splits at the first `separator` that is not part of a name.
pub fn split_once(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut quoted = false;
    text.split_once(|character| {
        quoted ^= character == '`';
        !quoted && character == separator
    })
}

/// A name without the spaces and the backticks around it.
pub fn bare(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).filter(|inner| !inner.contains('`')).unwrap_or(name)
}
