//! Locks that keep the writers of one folder apart, whether they are threads or processes.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use same_file::Handle;

use super::staging;
use crate::{Error, Result};

/// The time between two tries for a lock that someone else holds.
const PAUSE: Duration = Duration::from_millis(5);

/// A hidden file that is locked while this value lives, and removed with it.
///
/// The system releases the lock of a process that is killed, so the file that it leaves stops nobody.
#[derive(Debug)]
#[must_use = "the lock ends when this is dropped"]
pub struct FolderLock {
    path: PathBuf,
    /// Closing the file releases the lock.
    _file: Handle,
}

impl FolderLock {
    /// Waits for the lock.
    pub(super) fn take(path: &Path) -> Result<Self> {
        // A call that blocks would hold the list of unfinished files, and so keep Ctrl-C waiting too.
        loop {
            match Self::try_take(path)? {
                Some(lock) => return Ok(lock),
                None => std::thread::sleep(PAUSE),
            }
        }
    }

    /// The lock, unless someone else holds it.
    pub(super) fn try_take(path: &Path) -> Result<Option<Self>> {
        let fault = |cause| Error::write(staging::folder_of(path), cause);
        let mut unfinished = staging::unfinished();
        unfinished.check_open().map_err(fault)?;
        let file = open_locked(path).map_err(fault)?;
        Ok(file.map(|file| {
            unfinished.add(path);
            Self { path: path.to_owned(), _file: file }
        }))
    }
}

fn open_locked(path: &Path) -> io::Result<Option<Handle>> {
    loop {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        if !try_lock(&file) {
            return Ok(None);
        }
        // The last holder may have removed the file since it was opened here. A lock on that file excludes nobody.
        let locked = Handle::from_file(file)?;
        match Handle::from_path(path) {
            Ok(current) if current == locked => return Ok(Some(locked)),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
            _ => {}
        }
    }
}

/// Locks `file`, and is false if someone else holds it. A file system that has no locks lets every writer through.
pub(super) fn try_lock(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // The file goes while it is still locked, so that it is never the file of the next holder.
        staging::unfinished().remove(&self.path);
    }
}
