//! A file's bytes, unless it starts as a kind that holds no table.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::workbook;

pub(super) const NOT_TEXT: &str = "is not a text file";
/// The kind of a file is told by this many bytes from its start.
pub(super) const HEAD_BYTES: usize = 4096;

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

pub(super) fn check_head(bytes: &[u8]) -> Result<(), &'static str> {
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
