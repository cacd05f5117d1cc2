//! A run's log: a JSON object to a line, each written as its step ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{Error, Result};

pub(super) struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    /// Keeps the lines of the steps that are done, so that a resumed run's log is that of an unbroken one.
    pub(super) fn open(path: &Path, steps_done: u64) -> Result<Self> {
        let open = || -> io::Result<File> {
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            let file = File::options().read(true).append(true).create(true).open(path)?;
            let mut kept = 0;
            let (mut lines, mut line) = (BufReader::new(&file), Vec::new());
            while steps_done > 0 && lines.read_until(b'\n', &mut line)? > 0 {
                let step = serde_json::from_slice::<Value>(&line).ok().and_then(|entry| entry["step"].as_u64());
                if step.is_none_or(|step| step > steps_done) || !line.ends_with(b"\n") {
                    break;
                }
                kept += std::mem::take(&mut line).len() as u64;
            }
            if kept < file.metadata()?.len() {
                File::options().write(true).open(path)?.set_len(kept)?;
            }
            Ok(file)
        };
        Ok(Self { file: open().map_err(|cause| Error::write(path, cause))?, path: path.to_owned() })
    }

    pub(super) fn write(&mut self, entry: &Value) -> Result<()> {
        self.file.write_all(format!("{entry}\n").as_bytes()).map_err(|cause| Error::write(&self.path, cause))
    }
}
