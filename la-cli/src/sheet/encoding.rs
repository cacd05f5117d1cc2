//! From a file's bytes to text with `\n` line ends.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    match bytes {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            return Err("is a workbook or an archive; save the sheet as CSV");
        }
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err("is UTF-32; save it as UTF-8"),
        _ => {}
    }
    // A byte-order mark overrides the guess.
    let (text, _, damaged) = guess(bytes).decode(bytes);
    if damaged {
        return Err("holds bytes that are not valid in its encoding; save it as UTF-8");
    }
    // Old Windows tools end a file with Ctrl-Z, and loggers pad theirs with zeros.
    let text = text.trim_end_matches(['\u{1a}', '\0']);
    if text.contains('\0') {
        return Err("is not a text file");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Digits and separators in UTF-16 make every other byte zero.
fn guess(bytes: &[u8]) -> &'static Encoding {
    let pairs = bytes[..bytes.len().min(4096)].as_chunks::<2>().0;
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
