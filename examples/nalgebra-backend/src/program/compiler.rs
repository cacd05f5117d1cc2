//! Runs the system's C compiler, and loads what it makes.

use std::collections::HashMap;
use std::error::Error as StdError;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};

use la_core::{Error, Result};
use libloading::Library;

/// Without `-ffp-contract=off` the compiler would fuse products with sums, and so change the bits.
const FLAGS: [&str; 7] = ["-std=c11", "-O1", "-ffp-contract=off", "-fno-math-errno", "-fPIC", "-shared", "-pipe"];

/// A C compiler, and the libraries that it has made.
#[derive(Debug)]
pub(crate) struct Compiler {
    command: PathBuf,
    /// By source, since a map is a new program each time that it is traced. Failures are kept too.
    libraries: Mutex<HashMap<String, Result<Arc<Library>>>>,
}

impl Compiler {
    pub(crate) fn new(command: PathBuf) -> Self {
        Self { command, libraries: Mutex::default() }
    }

    /// The library made from `source`, which the generator wrote.
    pub(super) fn library(&self, source: String) -> Result<Arc<Library>> {
        let mut libraries = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        let library = libraries.entry(source).or_insert_with_key(|source| {
            compile(&self.command, source).map(Arc::new).map_err(|cause| {
                let reason = format!("cannot compile a lane program with `{}`: {cause}", self.command.display());
                log::warn!("{reason}");
                Error::unavailable("nalgebra", reason)
            })
        });
        library.clone()
    }
}

fn compile(command: &Path, source: &str) -> std::result::Result<Library, Box<dyn StdError>> {
    let folder = tempfile::tempdir()?;
    let (source_path, library_path) = (folder.path().join("program.c"), folder.path().join("program.so"));
    std::fs::write(&source_path, source)?;
    let mut compiler = Command::new(command);
    compiler.args(FLAGS).arg(&source_path).arg("-o").arg(&library_path).arg("-lm");
    if cfg!(target_arch = "x86_64") {
        // The baseline of this architecture has no fused multiply-add, which would then be a call.
        compiler.arg("-march=native");
    }
    let output = compiler.output()?;
    if !output.status.success() {
        return Err(format!("{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    // SAFETY: the library was just made from generated source, which runs nothing when it is loaded or unloaded.
    Ok(unsafe { Library::new(&library_path) }?)
}
