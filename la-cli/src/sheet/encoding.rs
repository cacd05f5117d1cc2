//! From a file's bytes to text with `\n` line ends.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::file::{HEAD_BYTES, NOT_TEXT, check_head};

pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    check_head(bytes)?;
    let (text, _, is_damaged) = without_mark(bytes).decode(bytes);
    // Old Windows tools end a file with Ctrl-Z, and loggers pad theirs with zeros.
    match text.trim_end_matches(['\u{1a}', '\0']) {
        _ if is_damaged => Err("is truncated, or holds bytes that are not valid in its encoding; save it as UTF-8"),
        text if text.contains('\0') => Err(NOT_TEXT),
        text => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
    }
}

/// The encoding of a file with no byte-order mark, by the rule of the first release, whose files must read the same.
/// A detecting library would not do: `chardetng` knows no UTF-16, and reads a Windows-1252 `µg` as Big5.
fn without_mark(bytes: &[u8]) -> &'static Encoding {
    let pairs = bytes[..bytes.len().min(HEAD_BYTES)].as_chunks::<2>().0;
    let mostly = |is_ascii: fn(&&[u8; 2]) -> bool| 2 * pairs.iter().filter(is_ascii).count() > pairs.len();
    if mostly(|pair| matches!(pair, [1..=255, 0])) {
        UTF_16LE
    } else if mostly(|pair| matches!(pair, [0, 1..=255])) {
        UTF_16BE
    } else if str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        WINDOWS_1252
    }
}
