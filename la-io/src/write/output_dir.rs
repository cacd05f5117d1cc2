//! A folder of outputs.

use std::fs;
use std::path::{Path, PathBuf};

use super::staging::{self, Sink, Staged};
use super::{NpyWriter, Storable, Tensor, safetensors};
use crate::{Error, Result};

/// A folder whose new files all appear at [`commit`](Self::commit), each of them whole.
///
/// Until then they have hidden names, and older files are untouched. Dropping the value without a
/// commit removes them.
#[derive(Debug)]
#[must_use = "nothing appears until `commit`"]
pub struct OutputDir {
    path: PathBuf,
    staged: Vec<Staged>,
}

impl OutputDir {
    /// Creates the folder and its parents if need be.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.exists() && !path.is_dir() {
            return Err(Error::input(path.display(), "is a file, but the output needs a folder"));
        }
        fs::create_dir_all(path).map_err(|cause| Error::write(path, cause))?;
        Ok(Self { path: path.to_owned(), staged: Vec::new() })
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file of these bytes.
    pub fn write(&mut self, name: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let mut sink = self.stage(name)?;
        sink.write(contents.as_ref())?;
        sink.finish()
    }

    /// Writes a `.npy` file of values in C order.
    pub fn write_npy<T: Storable>(&mut self, name: &str, shape: &[usize], values: &[T]) -> Result<()> {
        let mut writer = self.npy(name, shape)?;
        writer.write(values)?;
        writer.finish()
    }

    /// Starts a `.npy` file whose values come piece by piece. One that the disk has no room for is refused now.
    pub fn npy<T: Storable>(&mut self, name: &str, shape: &[usize]) -> Result<NpyWriter<T>> {
        NpyWriter::new(self.stage(name)?, shape, false)
    }

    /// Starts a `.npy` file with as many entries of `entry_shape` as are written; `&[]` gives a flat array.
    pub fn growing_npy<T: Storable>(&mut self, name: &str, entry_shape: &[usize]) -> Result<NpyWriter<T>> {
        NpyWriter::new(self.stage(name)?, entry_shape, true)
    }

    /// Writes a safetensors file, with text metadata as key-value pairs.
    pub fn write_safetensors(&mut self, name: &str, tensors: &[Tensor<'_>], metadata: &[(&str, &str)]) -> Result<()> {
        safetensors::write(self.stage(name)?, tensors, metadata)
    }

    /// Gives the files their names, in the order in which they were started, replacing older ones.
    pub fn commit(self) -> Result<()> {
        staging::publish(&self.staged)
    }

    fn stage(&mut self, name: &str) -> Result<Sink> {
        let (staged, sink) = staging::stage(self.path.join(name))?;
        self.staged.push(staged);
        Ok(sink)
    }
}

/// Writes one file whole or not at all, creating its folder if need be.
///
/// A symbolic link is followed, and a pipe or a device is written to, never replaced.
pub fn write_file(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    let (path, contents) = (path.as_ref(), contents.as_ref());
    let fault = |cause| Error::write(path, cause);
    if path.exists() && !path.is_file() {
        return fs::write(path, contents).map_err(fault);
    }
    fs::create_dir_all(staging::folder_of(path)).map_err(fault)?;
    let (staged, mut sink) = staging::stage(path.canonicalize().unwrap_or_else(|_| path.to_owned()))?;
    sink.write(contents)?;
    sink.finish()?;
    staging::publish(&[staged])
}
