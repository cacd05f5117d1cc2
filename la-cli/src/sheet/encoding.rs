//! From a file's bytes to text with `\n` line ends.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::workbook;

const NOT_TEXT: &str = "is not a text file";
/// The kind of a file is told by this many bytes from its start.
const HEAD_BYTES: usize = 4096;

/// The bytes of a file or a pipe. One that starts as no text or workbook does is refused before the rest is read.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(workbook::MARK) {
        // This is enough to show that a workbook is past its limit.
        file.take(workbook::MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    } else {
        check_head(&bytes).map_err(io::Error::other)?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn check_head(bytes: &[u8]) -> Result<(), &'static str> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let padding = head.iter().rev().take_while(|&&byte| byte == 0).count();
    Err(match head {
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "is an .xls workbook, or has a password; save it as plain .xlsx or as CSV",
        [0x1f, 0x8b, ..] => "is compressed with gzip; unpack it first",
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "is a .npy array; save it as CSV with a header",
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => "is UTF-32; save it as UTF-8",
        [0, 0, ..] => NOT_TEXT,
        _ if head[..head.len() - padding].windows(4).any(|run| run == [0; 4]) => NOT_TEXT,
        _ => return Ok(()),
    })
}

pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    check_head(bytes)?;
    // A byte-order mark overrides the guess.
    let (text, _, damaged) = guess(bytes).decode(bytes);
    if damaged && text.find('\u{fffd}') == text.char_indices().last().map(|(at, _)| at) {
        return Err("is truncated: it ends in the middle of a character");
    }
    if damaged {
        return Err("holds bytes that are not valid in its encoding; save it as UTF-8");
    }
    // Old Windows tools end a file with Ctrl-Z, and loggers pad theirs with zeros.
    let text = text.trim_end_matches(['\u{1a}', '\0']);
    if text.contains('\0') {
        return Err(NOT_TEXT);
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Digits and separators in UTF-16 make every other byte zero.
fn guess(bytes: &[u8]) -> &'static Encoding {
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
