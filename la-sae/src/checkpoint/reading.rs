//! Reading configs and tensors, with errors that name the file and the key.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use la_core::dictionary::MAX_K;
use la_io::Archive;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

const MAX_CONFIG_BYTES: u64 = 16 << 20;

/// The keys of a JSON config.
pub(crate) struct Settings {
    path: PathBuf,
    values: Map<String, Value>,
}

impl Settings {
    pub(crate) fn read(path: PathBuf) -> Result<Self> {
        let fault = |cause: &dyn Display| Error::input(path.display(), cause);
        let metadata = path.metadata().map_err(|cause| fault(&cause))?;
        if !metadata.is_file() {
            return Err(fault(&"it is not a regular file"));
        }
        if metadata.len() > MAX_CONFIG_BYTES {
            return Err(fault(&format!("it has {} bytes, but a config may have {MAX_CONFIG_BYTES}", metadata.len())));
        }
        let bytes = std::fs::read(&path).map_err(|cause| fault(&cause))?;
        // Editors on Windows may add a byte-order mark.
        let values =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(|cause| {
                let truncated = if cause.is_eof() { "truncated, and " } else { "" };
                fault(&format!("it is {truncated}not a whole JSON object: {cause}"))
            })?;
        Ok(Self { path, values })
    }

    /// The keys of the object at `key`.
    pub(crate) fn section(self, key: &str) -> Result<Self> {
        Ok(Self { values: self.required(key)?, path: self.path })
    }

    /// The values that it has of some keys, each under a new name.
    pub(crate) fn renamed(&self, names: &[(&str, &str)]) -> Map<String, Value> {
        let entries = names.iter().map(|&(key, name)| (name.to_owned(), self.value(key).clone()));
        entries.filter(|(_, value)| !value.is_null()).collect()
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::input(self.path.display(), cause)
    }

    pub(crate) fn value(&self, key: &str) -> &Value {
        self.values.get(key).unwrap_or(&Value::Null)
    }

    /// The value of `key`, unless it is missing or null.
    pub(crate) fn optional<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        serde::Deserialize::deserialize(self.value(key)).map_err(|cause| self.error(format!("`{key}`: {cause}")))
    }

    pub(crate) fn required<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        self.optional(key)?.ok_or_else(|| self.error(format!("`{key}` is missing")))
    }

    /// A size, which must be at least 1.
    pub(crate) fn size(&self, key: &str) -> Result<usize> {
        Ok(self.required::<std::num::NonZeroUsize>(key)?.get())
    }

    /// Checks the number of blocks that a row keeps.
    pub(crate) fn check_k(&self, k: usize, blocks: usize) -> Result<usize> {
        let most = blocks.min(MAX_K);
        if (1..=most).contains(&k) {
            Ok(k)
        } else {
            Err(self.error(format!("`k` is {k}, but must be from 1 to {most}")))
        }
    }

    /// The error for a setting that cannot be honoured.
    pub(crate) fn unsupported(&self, key: &str, advice: &str) -> Error {
        self.error(format!("`{key}` is {}, which is not supported: {advice}", self.value(key)))
    }

    /// Refuses `key` unless it is missing or one of `accepted`.
    pub(crate) fn only(&self, key: &str, accepted: &[Value], advice: &str) -> Result<()> {
        let value = self.value(key);
        if value.is_null() || accepted.contains(value) { Ok(()) } else { Err(self.unsupported(key, advice)) }
    }
}

/// The tensors of a file, each of which must be taken.
pub(crate) struct Tensors {
    path: PathBuf,
    archive: Archive,
    left: Vec<String>,
    checksum: crc32fast::Hasher,
}

impl Tensors {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self::of(path, Archive::open(path)?))
    }

    pub(crate) fn open_torch(path: &Path) -> Result<Self> {
        Ok(Self::of(path, Archive::open_torch(path)?))
    }

    fn of(path: &Path, archive: Archive) -> Self {
        Self { path: path.to_owned(), left: archive.names().to_vec(), archive, checksum: crc32fast::Hasher::new() }
    }

    pub(crate) fn error(&self, cause: impl Display) -> Error {
        Error::input(self.path.display(), cause)
    }

    /// Accepts a tensor, if there is one, that has no bearing on the codes.
    pub(crate) fn ignore(&mut self, name: &str) {
        self.left.retain(|left| left != name);
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.archive.contains(name)
    }

    /// The rows and columns of a matrix that is not empty.
    pub(crate) fn matrix_shape(&self, name: &str) -> Result<[usize; 2]> {
        let array = self.archive.array(name)?;
        if array.is_empty() { Err(array.error("it is empty").into()) } else { Ok(array.axes(["atoms", "width"])?) }
    }

    /// A tensor of this shape, all of whose values are finite.
    pub(crate) fn take(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let array = self.archive.array(name)?;
        if array.shape() != shape {
            return Err(array.error(format!("its shape is {:?}, but must be {shape:?}", array.shape())).into());
        }
        let values = array.read::<f32>()?;
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let row = at / (values.len() / shape.first().unwrap_or(&1));
            return Err(array.error(format!("row {row} holds {}", values[at])).into());
        }
        self.ignore(name);
        super::native::add_to_checksum(&mut self.checksum, &values);
        Ok(values)
    }

    /// Refuses any tensor that was not taken, and returns the checksum of those that were, in order.
    pub(crate) fn finish(self) -> Result<u32> {
        match self.left.first() {
            Some(name) => Err(self.error(format!("the tensor `{name}` is not supported"))),
            None => Ok(self.checksum.finalize()),
        }
    }
}
