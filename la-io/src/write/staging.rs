//! Files written under a hidden name and renamed once they are complete.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::lock;
use crate::{Error, Result};

/// How the name of a hidden file starts and ends.
const PREFIX: &str = ".manylane-";
const SUFFIX: &str = ".partial";

/// The hidden files of this process, so that a signal handler can remove them.
pub(super) struct Unfinished {
    paths: Vec<PathBuf>,
    discarded: bool,
}

static UNFINISHED: Mutex<Unfinished> = Mutex::new(Unfinished { paths: Vec::new(), discarded: false });

pub(super) fn unfinished() -> MutexGuard<'static, Unfinished> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Unfinished {
    /// Fails once the process has discarded its files, after which it may make no more.
    pub fn check_open(&self) -> io::Result<()> {
        if self.discarded { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    }

    pub fn add(&mut self, path: &Path) {
        self.paths.push(path.to_owned());
    }

    /// Removes the file, unless it was published or discarded before.
    pub fn remove(&mut self, path: &Path) {
        if let Some(at) = self.paths.iter().position(|known| known == path) {
            // Whatever stopped the writing is the fault to report, not this one.
            let _ = fs::remove_file(self.paths.swap_remove(at));
        }
    }
}

/// Removes every output of this process that is not yet committed, and refuses new ones.
///
/// Call it before exiting on Ctrl-C. A commit that is under way finishes first.
pub fn discard_unfinished() {
    let mut unfinished = unfinished();
    unfinished.discarded = true;
    for path in unfinished.paths.drain(..) {
        // The process is leaving, and can do nothing about a file that will not go.
        let _ = fs::remove_file(path);
    }
}

/// Removes the hidden files that killed runs left in `folder`, unless a living run is writing there.
///
/// A file that stays wastes only space, so faults are ignored.
pub fn remove_abandoned(folder: &Path) {
    let is_hidden = |name: &str| name.starts_with(PREFIX) && name.ends_with(SUFFIX);
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let hidden: Vec<PathBuf> =
        entries.filter(|entry| entry.file_name().to_str().is_some_and(is_hidden)).map(|entry| entry.path()).collect();
    let is_free = |path: &PathBuf| File::options().write(true).open(path).is_ok_and(|file| lock::try_lock(&file));
    if hidden.iter().all(is_free) {
        for path in hidden {
            let _ = fs::remove_file(path);
        }
    }
}

/// A hidden file that is removed on drop unless it was published.
#[derive(Debug)]
pub(super) struct Staged {
    hidden: PathBuf,
    pub target: PathBuf,
    complete: Arc<AtomicBool>,
}

/// The writing end of a [`Staged`] file.
#[derive(Debug)]
pub(super) struct Sink {
    file: BufWriter<File>,
    target: PathBuf,
    complete: Arc<AtomicBool>,
}

pub(super) fn stage(target: PathBuf) -> Result<(Staged, Sink)> {
    let fault = |cause| Error::write(&target, cause);
    if target.is_dir() {
        return Err(fault(io::ErrorKind::IsADirectory.into()));
    }
    let mut unfinished = unfinished();
    unfinished.check_open().map_err(fault)?;
    let (file, hidden) = tempfile::Builder::new()
        .prefix(PREFIX)
        .suffix(SUFFIX)
        .make_in(folder_of(&target), |path| File::create_new(path))
        .and_then(|file| Ok(file.keep()?))
        .map_err(fault)?;
    unfinished.add(&hidden);
    let complete = Arc::new(AtomicBool::new(false));
    let sink = Sink { file: BufWriter::new(file), target: target.clone(), complete: complete.clone() };
    Ok((Staged { hidden, target, complete }, sink))
}

/// Gives the files their real names, in order, if all of them are complete. Then removes the `stale` ones.
pub(super) fn publish(files: &[Staged], stale: &[PathBuf]) -> Result<()> {
    if let Some(open) = files.iter().find(|file| !file.complete.load(Ordering::Acquire)) {
        return Err(Error::write(&open.target, io::Error::other("its writer was not finished")));
    }
    let mut unfinished = unfinished();
    for file in files {
        fs::rename(&file.hidden, &file.target).map_err(|cause| Error::write(&file.target, cause))?;
        unfinished.paths.retain(|path| *path != file.hidden);
    }
    stale.iter().try_for_each(|path| fs::remove_file(path).map_err(|cause| Error::write(path, cause)))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Some network file systems report no blocks at all, which says nothing.
#[cfg(unix)]
fn free_bytes(file: &File) -> Option<u128> {
    let disk = rustix::fs::fstatvfs(file).ok().filter(|disk| disk.f_blocks > 0 && disk.f_frsize > 0)?;
    Some(u128::from(disk.f_bfree) * u128::from(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &File) -> Option<u128> {
    None
}

impl Drop for Staged {
    fn drop(&mut self) {
        unfinished().remove(&self.hidden);
    }
}

impl Sink {
    /// Locks the file for as long as the result lives, which shows [`remove_abandoned`] that its run does too.
    pub fn show_in_use(&self) -> Result<File> {
        let file = self.file.get_ref().try_clone().map_err(|cause| Error::write(&self.target, cause))?;
        lock::try_lock(&file);
        Ok(file)
    }

    pub fn fault(&self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
        Error::write(&self.target, io::Error::new(io::ErrorKind::InvalidInput, cause))
    }

    /// Refuses at once a file that would fill the disk only after hours of work.
    pub fn check_room(&self, bytes: u128) -> Result<()> {
        let Some(free) = free_bytes(self.file.get_ref()).filter(|&free| free < bytes) else { return Ok(()) };
        let cause = format!("it needs {bytes} bytes, but the disk has {free} free");
        Err(Error::write(&self.target, io::Error::new(io::ErrorKind::StorageFull, cause)))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|cause| Error::write(&self.target, cause))
    }

    pub fn rewind(&mut self) -> Result<()> {
        self.file.rewind().map_err(|cause| Error::write(&self.target, cause))
    }

    pub fn sync(&mut self) -> Result<()> {
        let synced = self.file.flush().and_then(|()| self.file.get_ref().sync_data());
        synced.map_err(|cause| Error::write(&self.target, cause))
    }

    /// Syncs, because some file systems report a full disk no sooner than that.
    pub fn finish(mut self) -> Result<()> {
        self.sync()?;
        self.complete.store(true, Ordering::Release);
        Ok(())
    }
}
