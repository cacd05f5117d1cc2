//! A folder of outputs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::staging::{self, Sink, Staged};
use super::{FolderLock, Inputs, NpyWriter, Storable, Tensor, safetensors};
use crate::{Error, Result};

/// Held while files get their names.
const COMMIT_LOCK: &str = ".manylane-commit.lock";
/// Held for the whole of a run that commits many times.
const RUN_LOCK: &str = ".manylane-run.lock";

/// A folder whose new files all appear at [`commit`](Self::commit), each of them whole.
///
/// Until then they have hidden names, and older files are untouched. Dropping the value without a
/// commit removes them. Commits into one folder take turns, so the files of two writers never mix.
#[derive(Debug)]
#[must_use = "nothing appears until `commit`"]
pub struct OutputDir {
    path: PathBuf,
    staged: Vec<Staged>,
    inputs: Inputs,
    /// An output of the same run that is written by its own path.
    beside: Option<PathBuf>,
    /// The first hidden file, kept locked to show that none of them is abandoned.
    in_use: Option<File>,
}

impl OutputDir {
    /// Creates the folder and its parents if need be.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.exists() && !path.is_dir() {
            return Err(Error::input(path.display(), "is a file, but the output needs a folder"));
        }
        fs::create_dir_all(path).map_err(|cause| Error::write(path, cause))?;
        Ok(Self { path: path.to_owned(), staged: Vec::new(), inputs: Inputs::default(), beside: None, in_use: None })
    }

    /// Refuses, when it is started, any file that would replace one of `inputs`.
    #[doc(hidden)]
    pub fn sparing(self, inputs: Inputs) -> Self {
        Self { inputs, ..self }
    }

    /// Refuses, when it is started, any file whose place the run's `other` output would take.
    #[doc(hidden)]
    pub fn beside(self, other: Option<PathBuf>) -> Self {
        Self { beside: other, ..self }
    }

    /// Whether the folder's file of this name is one of the inputs.
    #[doc(hidden)]
    pub fn spares(&self, name: &str) -> bool {
        self.inputs.find(&self.path.join(name)).is_some()
    }

    /// Whether a file of this name was started.
    #[doc(hidden)]
    pub fn writes(&self, name: &str) -> bool {
        self.staged.iter().any(|file| file.target == self.path.join(name))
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
        let lock = self.lock()?;
        self.commit_under(&lock, &[])
    }

    /// Waits for the folder's turn. Until the lock is dropped, only [`commit_under`](Self::commit_under) changes it.
    #[doc(hidden)]
    pub fn lock(&self) -> Result<FolderLock> {
        FolderLock::take(&self.path.join(COMMIT_LOCK))
    }

    /// Commits under the lock that [`lock`](Self::lock) gave, and removes the files that `stale` names.
    #[doc(hidden)]
    pub fn commit_under(self, _lock: &FolderLock, stale: &[&str]) -> Result<()> {
        staging::publish(&self.staged, &stale.iter().map(|name| self.path.join(name)).collect::<Vec<_>>())
    }

    /// Claims the folder for a run that commits many times. It is `None` if another such run has it.
    #[doc(hidden)]
    pub fn claim(&self) -> Result<Option<FolderLock>> {
        FolderLock::try_take(&self.path.join(RUN_LOCK))
    }

    fn stage(&mut self, name: &str) -> Result<Sink> {
        let target = self.path.join(name);
        self.inputs.check_outputs([&target].into_iter().chain(&self.beside))?;
        let (staged, sink) = staging::stage(target)?;
        if self.in_use.is_none() {
            self.in_use = Some(sink.show_in_use()?);
        }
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
    let _in_use = sink.show_in_use()?;
    sink.write(contents)?;
    sink.finish()?;
    staging::publish(&[staged], &[])
}
