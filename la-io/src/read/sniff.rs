//! Telling file formats apart by their first bytes, whatever the extension says.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use crate::{Error, Result};

pub(super) const PICKLE: &str = "holds a Python pickle, which can run code and is never loaded; \
    save plain numbers with numpy.save or safetensors";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
}

/// A file of a known format, positioned at its start.
pub(super) struct Opened {
    pub file: File,
    pub len: u64,
    pub format: Format,
}

pub(super) fn open(path: &Path) -> Result<Opened> {
    let fault = |cause: &dyn std::fmt::Display| Error::input(path.display(), cause);
    let metadata = path.metadata().map_err(|e| fault(&e))?;
    if metadata.is_dir() {
        return Err(fault(&"is a folder, not an array file"));
    }
    if !metadata.is_file() {
        return Err(fault(&"is not a regular file; arrays cannot be read from a pipe or a device"));
    }
    let mut file = File::open(path).map_err(|e| fault(&e))?;
    let mut head = Vec::new();
    let read = file.by_ref().take(24).read_to_end(&mut head);
    read.and_then(|_| file.rewind()).map_err(|e| fault(&e))?;
    let format = match head[..] {
        [] => return Err(fault(&"is empty, so it was truncated or never written")),
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Format::Npy,
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Format::Npz,
        [_, _, _, _, _, _, _, 0, b'{', ..] => Format::Safetensors,
        [0x80, 2..=5, ..] => return Err(fault(&PICKLE)),
        _ if head.starts_with(b"version https://git-lfs") => {
            return Err(fault(&"is a Git LFS pointer; fetch the real file with `git lfs pull`"));
        }
        _ if is_start_of_a_format(&head) => return Err(fault(&"is truncated: it ends within its first bytes")),
        _ => return Err(fault(&"is not a .npy, .npz or .safetensors file")),
    };
    Ok(Opened { file, len: metadata.len(), format })
}

/// Whether a whole file is less than the mark of some format. A safetensors file starts with a length of eight bytes.
fn is_start_of_a_format(file: &[u8]) -> bool {
    b"\x93NUMPY".starts_with(file) || b"PK\x03\x04".starts_with(file) || (file.len() <= 8 && file.ends_with(&[0]))
}
