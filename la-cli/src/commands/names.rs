//! Names between backticks and formulas in brackets, which may hold the characters that otherwise divide a flag's value.

/// Splits at the first `separator` that is part of neither.
pub fn split_once(text: &str, separator: char) -> Option<(&str, &str)> {
    let (mut quoted, mut depth) = (false, 0_usize);
    text.split_once(|character| {
        match character {
            '`' => quoted = !quoted,
            '(' if !quoted => depth += 1,
            ')' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        !quoted && depth == 0 && character == separator
    })
}

/// The parts between the commas.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let (part, others) = split_once(text, ',').unzip();
        rest = others;
        part.or(Some(text))
    })
}

/// The names in the values of a flag that takes `A,B`.
pub fn all_listed(values: &[String]) -> Vec<&str> {
    values.iter().flat_map(|value| list(value)).map(bare).collect()
}

/// A name without the spaces and the backticks around it.
pub fn bare(name: &str) -> &str {
    let name = name.trim();
    name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).filter(|inner| !inner.contains('`')).unwrap_or(name)
}
