//! Rows in one array file, or in several that are read as one.

use std::path::{Path, PathBuf};

use la_io::{Array, Rows};

use super::RowSource;
use crate::{Error, Result};

/// Shards past this many are opened again for each read, since a process may hold only so many files.
const MAX_OPEN: usize = 96;
const EXTENSIONS: [&str; 3] = ["npy", "npz", "safetensors"];

/// Rows in files, which are read as they are needed.
#[derive(Debug)]
pub struct RowFile {
    name: String,
    width: usize,
    shards: Vec<Shard>,
}

#[derive(Debug)]
struct Shard {
    path: PathBuf,
    shape: Vec<usize>,
    /// Its rows, counted among those of all shards.
    rows: std::ops::Range<usize>,
    open: Option<Rows>,
}

impl RowFile {
    /// The rows of `X.npy`, of `FILE:NAME` in a `.npz` or safetensors file, or of a folder of such files.
    ///
    /// A folder's files are read in the order of their names, as one array. Only the headers are read now.
    pub fn open(array: impl AsRef<Path>) -> Result<Self> {
        Self::open_all([array])
    }

    /// The rows of several arrays or folders, one after another.
    pub fn open_all(arrays: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        let (mut file, mut names) = (Self { name: String::new(), width: 0, shards: Vec::new() }, Vec::new());
        for array in arrays {
            let array = array.as_ref();
            if array.is_dir() {
                array_files(array)?.iter().try_for_each(|shard| file.append(shard).map(drop))?;
                names.push(array.display().to_string());
            } else {
                names.push(file.append(array)?);
            }
        }
        if file.shards.is_empty() {
            return Err(Error::invalid("rows", "no array was named"));
        }
        Ok(Self { name: names.join(" + "), ..file })
    }

    /// Each array's path and shape.
    #[doc(hidden)]
    pub fn arrays(&self) -> impl Iterator<Item = (&Path, &[usize])> {
        self.shards.iter().map(|shard| (shard.path.as_path(), shard.shape.as_slice()))
    }

    /// Adds a shard, and returns what to call it.
    fn append(&mut self, path: &Path) -> Result<String> {
        let rows = Array::open(path)?.into_rows()?;
        if let Some(first) = self.shards.first().filter(|_| rows.width() != self.width) {
            let cause =
                format!("its rows have {} columns, but {} has {}", rows.width(), first.path.display(), self.width);
            return Err(rows.array().error(cause).into());
        }
        let end = self.count().checked_add(rows.count()).ok_or_else(|| rows.array().error("too many rows in all"))?;
        let (place, shape) = (rows.array().place().to_owned(), rows.array().shape().to_vec());
        self.width = rows.width();
        let open = (self.shards.len() < MAX_OPEN).then_some(rows);
        self.shards.push(Shard { path: path.to_owned(), shape, rows: self.count()..end, open });
        Ok(place)
    }
}

/// The array files in `folder`, by name. Hidden ones are left out, such as the `._x.npy` that macOS adds.
fn array_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|cause| Error::input(folder.display(), cause))?;
    files.retain(|file| {
        file.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)))
            && file.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    if files.is_empty() {
        return Err(Error::input(folder.display(), "it is a folder with no .npy, .npz or .safetensors file"));
    }
    files.sort();
    Ok(files)
}

impl Shard {
    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        if let Some(rows) = &self.open {
            return Ok(rows.read_into(first, out)?);
        }
        let array = Array::open(&self.path)?;
        if array.shape() != self.shape {
            return Err(array.error("its shape changed while it was being read").into());
        }
        Ok(array.into_rows()?.read_into(first, out)?)
    }
}

impl RowSource for RowFile {
    fn count(&self) -> usize {
        self.shards.last().map_or(0, |shard| shard.rows.end)
    }

    fn width(&self) -> usize {
        self.width
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        if let [only] = self.shards.as_slice() {
            return only.read(first, out);
        }
        let count = super::rows_to_read(self, first, out)?;
        let shards = &self.shards[self.shards.partition_point(|shard| shard.rows.end <= first)..];
        for shard in shards.iter().take_while(|shard| shard.rows.start < first + count) {
            let (start, end) = (shard.rows.start.max(first), shard.rows.end.min(first + count));
            shard.read(start - shard.rows.start, &mut out[(start - first) * self.width..(end - first) * self.width])?;
        }
        Ok(())
    }

    fn name(&self) -> &str {
        &self.name
    }
}
