//! The rows that `route`, `train`, `eval` and `features` read.

use std::path::{Path, PathBuf};

use la_io::Array;
use manylane::sae::{CentredRows, RowFile, RowSource};

use crate::failure::{Failure, Result};

#[derive(clap::Args, Debug)]
#[group(id = "source")]
pub struct Arguments {
    /// The rows: an array shaped (m, p) or (batch, sequence, p), or a folder of them; repeat it for more
    #[arg(long, value_name = "X", required = true)]
    rows: Vec<PathBuf>,
    /// Take a mean off each row: that of its `sequence`, of its `position`, or of its label in an array of integers
    #[arg(long, value_name = "BY", alias = "center")]
    centre: Option<PathBuf>,
}

pub struct Opened {
    pub source: Box<dyn RowSource>,
    /// The files that it reads, which no output may replace.
    pub files: Vec<PathBuf>,
}

impl Arguments {
    /// Refuses to write into a folder of shards, where the results would be read as rows the next time.
    pub fn check_output(&self, folder: &Path) -> Result<()> {
        check_output(&self.rows, folder)
    }

    /// Held-out rows, which are centred in the same way.
    pub fn held_out(&self, rows: &[PathBuf]) -> Result<Self> {
        if self.centre.as_ref().is_some_and(|by| !matches!(by.to_str(), Some("sequence" | "position"))) {
            return Err(Failure::input("--heldout cannot use the labels of --centre: score it afterwards with `eval`"));
        }
        Ok(Self { rows: rows.into(), centre: self.centre.clone() })
    }

    pub fn open(&self) -> Result<Opened> {
        let rows = RowFile::open_all(&self.rows)?;
        let mut files: Vec<PathBuf> = rows.arrays().map(|(path, _)| path.to_owned()).collect();
        let Some(by) = &self.centre else { return Ok(Opened { source: Box::new(rows), files }) };
        let labels = match by.to_str() {
            Some("sequence") => (0..).zip(lengths(&rows)?).flat_map(|(at, len)| std::iter::repeat_n(at, len)).collect(),
            Some("position") => lengths(&rows)?.into_iter().flat_map(|len| (0..).take(len)).collect(),
            _ => {
                files.push(by.clone());
                labels(by, &rows)?
            }
        };
        Ok(Opened { source: Box::new(CentredRows::new(rows, &labels)?), files })
    }
}

pub fn check_output(sources: &[PathBuf], folder: &Path) -> Result<()> {
    let Ok(output) = folder.canonicalize() else { return Ok(()) };
    if sources.iter().any(|rows| rows.is_dir() && rows.canonicalize().is_ok_and(|rows| rows == output)) {
        return Err(Failure::input("every array in it is read as rows: choose another --out").at(folder.display()));
    }
    Ok(())
}

/// Arrays that are read as they are, unless there are none.
pub fn open_plain(paths: &[PathBuf]) -> Result<Option<Opened>> {
    (!paths.is_empty()).then(|| Arguments { rows: paths.into(), centre: None }.open()).transpose()
}

/// A label for each row, as a list or shaped like the rows.
fn labels(path: &Path, rows: &RowFile) -> Result<Vec<i64>> {
    let labels = Array::open(path)
        .map_err(|error| Failure::from(error).at("--centre takes `sequence`, `position` or an array of labels"))?;
    // Axes of length 1 cannot change the order. Shards are stacked along the first axis.
    let long = |axes: &[usize]| axes.iter().copied().filter(|&len| len != 1).collect::<Vec<_>>();
    let fits =
        |shape: &[usize]| long(labels.shape()).ends_with(&long(shape.get(1..shape.len() - 1).unwrap_or_default()));
    if let Some((_, shape)) = rows.arrays().find(|(_, shape)| long(labels.shape()).len() > 1 && !fits(shape)) {
        return Err(labels.error(format!("has shape {:?}, but the rows have {shape:?}", labels.shape())).into());
    }
    Ok(labels.read_integers()?)
}

/// The length of each sequence.
fn lengths(rows: &RowFile) -> Result<Vec<usize>> {
    let of_array = |(path, shape): (&Path, &[usize])| match *shape {
        [_, 0, _] => Ok(Vec::new()),
        [batch, sequence, _] => Ok(vec![sequence; batch]),
        _ => Err(Failure::input(format!("has shape {shape:?}, but this --centre needs (batch, sequence, p)"))
            .at(path.display())),
    };
    Ok(rows.arrays().map(of_array).collect::<Result<Vec<_>>>()?.concat())
}
