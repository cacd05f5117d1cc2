//! Bytes with random access, in memory or in a file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};

use crate::{Error, Result};

/// Unpacked or reordered data larger than this goes to a temporary file.
pub(super) const MEMORY_LIMIT: u64 = 128 << 20;

#[derive(Debug)]
pub(super) enum Store {
    Memory(Vec<u8>),
    File { file: Mutex<File>, start: u64 },
}

impl Store {
    pub fn file(file: File, start: u64) -> Self {
        Self::File { file: Mutex::new(file), start }
    }

    /// Room for `len` bytes: memory up to `memory_limit`, and past it a file that has no name.
    pub fn scratch(len: u64, memory_limit: u64) -> Result<Self> {
        if len <= memory_limit {
            return Ok(Self::Memory(vec![0; len as usize]));
        }
        Ok(Self::file(tempfile::tempfile().map_err(scratch_fault)?, 0))
    }

    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match self {
            Self::Memory(bytes) => (&bytes[offset as usize..]).read_exact(out),
            Self::File { file, start } => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(start + offset))?;
                file.read_exact(out)
            }
        }
    }

    pub fn write_at(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        match self {
            Self::Memory(bytes) => (&mut bytes[offset as usize..]).write_all(data),
            Self::File { file, start } => {
                let file = file.get_mut().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(*start + offset)).and_then(|_| file.write_all(data))
            }
        }
        .map_err(scratch_fault)
    }
}

fn scratch_fault(cause: io::Error) -> Error {
    Error::write(&std::env::temp_dir(), cause)
}
