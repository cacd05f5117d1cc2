//! Files of several named arrays.

use std::path::{Path, PathBuf};

use super::sniff::{self, Format, Opened};
use super::{Array, npz, safetensors, torch};
use crate::{Error, Result};

/// A `.npz`, safetensors or PyTorch file: arrays by name.
#[derive(Debug)]
pub struct Archive {
    path: PathBuf,
    names: Vec<String>,
    index: Index,
}

#[derive(Debug)]
enum Index {
    Npz { len: u64 },
    Safetensors(safetensors::Header),
    Torch { contents: torch::Contents, len: u64 },
}

impl Archive {
    /// Reads the list of arrays, and none of their values.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::from_opened(path, sniff::open(path)?)
    }

    /// The same for a dictionary of tensors from `torch.save`, which [`open`](Self::open) refuses as a pickle.
    ///
    /// Nothing in the file is run, and anything but tensors is refused.
    pub fn open_torch(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let len = sniff::open(path)?.len;
        let contents = torch::Contents::read(path).map_err(|cause| Error::input(path.display(), cause))?;
        let names = contents.tensors.iter().map(|(name, _)| name.clone()).collect();
        Ok(Self { path: path.to_owned(), names, index: Index::Torch { contents, len } })
    }

    pub(super) fn from_opened(path: &Path, opened: Opened) -> Result<Self> {
        let (names, index) = match opened.format {
            Format::Npy => {
                let cause = "holds one unnamed array; named arrays need a .npz or .safetensors file";
                return Err(Error::input(path.display(), cause));
            }
            Format::Npz => (npz::names(path)?, Index::Npz { len: opened.len }),
            Format::Safetensors => {
                let header = safetensors::Header::read(opened.file, opened.len)
                    .map_err(|cause| Error::input(path.display(), cause))?;
                (header.metadata.offset_keys(), Index::Safetensors(header))
            }
        };
        Ok(Self { path: path.to_owned(), names, index })
    }

    /// The names of the arrays, in file order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether an array has this name.
    pub fn contains(&self, name: &str) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// A value from the text metadata of a safetensors file.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        let Index::Safetensors(header) = &self.index else { return None };
        header.metadata.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Opens one array. If there is none of that name, the error lists those that there are.
    pub fn array(&self, name: &str) -> Result<Array> {
        if !self.contains(name) {
            let cause = format!("has no array named `{name}`; it holds {}", self.listing());
            return Err(Error::input(self.path.display(), cause));
        }
        let place = format!("{}:{name}", self.path.display());
        match &self.index {
            Index::Npz { len } => npz::array(&self.path, *len, name, place),
            Index::Safetensors(header) => header.array(&self.path, name, place),
            Index::Torch { contents, len } => contents.array(&self.path, *len, name, place),
        }
    }

    pub(super) fn only_array(&self) -> Result<Array> {
        let path = self.path.display();
        match &self.names[..] {
            [name] => self.array(name),
            [] => Err(Error::input(path, "holds no arrays")),
            _ => Err(Error::input(&path, format!("holds {}; choose one with {path}:NAME", self.listing()))),
        }
    }

    fn listing(&self) -> String {
        const SHOWN: usize = 12;
        match self.names.len() {
            0 => "no arrays".to_owned(),
            1..=SHOWN => self.names.join(", "),
            count => format!("{} and {} more", self.names[..SHOWN].join(", "), count - SHOWN),
        }
    }
}
