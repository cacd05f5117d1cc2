//! Rows that are read piece by piece.

mod centred;
mod files;

pub use centred::CentredRows;
pub use files::RowFile;
use la_core::backend::{check, host_zeros};
use la_core::dictionary::{DictionaryShape, host};

use crate::{Error, Result};

/// Rows that can be read in any order, and may be too many for memory.
///
/// ```
/// use manylane::prelude::*;
///
/// struct Waves;
///
/// impl RowSource for Waves {
///     fn count(&self) -> usize {
///         200
///     }
///
///     fn width(&self) -> usize {
///         8
///     }
///
///     fn read(&self, first: usize, out: &mut [f32]) -> manylane::Result<()> {
///         out.iter_mut().zip(8 * first..).for_each(|(value, at)| *value = (at as f32).sin());
///         Ok(())
///     }
/// }
///
/// assert_eq!(Training::new(16, 2).run(&Cpu::new()?, &Waves)?.model.shape().width, 8);
/// # Ok::<(), manylane::Error>(())
/// ```
pub trait RowSource: Sync {
    /// The number of rows.
    fn count(&self) -> usize;

    /// The values in a row: at least 1.
    fn width(&self) -> usize;

    /// Fills `out`, which holds a whole number of rows, starting with row `first`.
    fn read(&self, first: usize, out: &mut [f32]) -> Result<()>;

    /// What to call these rows in an error.
    fn name(&self) -> &str {
        "the rows"
    }
}

#[doc(hidden)]
impl RowSource for la_io::Rows {
    fn count(&self) -> usize {
        self.count()
    }

    fn width(&self) -> usize {
        self.width()
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        Ok(self.read_into(first, out)?)
    }

    fn name(&self) -> &str {
        self.array().place()
    }
}

/// Rows in memory, one after another.
#[derive(Clone, Copy, Debug)]
pub struct RowSlice<'a> {
    values: &'a [f32],
    width: usize,
}

impl<'a> RowSlice<'a> {
    /// `values` as rows of `width` columns.
    pub fn new(values: &'a [f32], width: usize) -> Result<Self> {
        DictionaryShape::of(0, width, 1)?.rows_in("rows", values.len())?;
        Ok(Self { values, width })
    }
}

impl RowSource for RowSlice<'_> {
    fn count(&self) -> usize {
        self.values.len() / self.width
    }

    fn width(&self) -> usize {
        self.width
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        let start = first.saturating_mul(self.width);
        check::span("read", "value", start, out.len(), self.values.len())?;
        out.copy_from_slice(&self.values[start..][..out.len()]);
        Ok(())
    }
}

/// Rows that are owned, and have a name for errors.
pub(crate) struct NamedRows {
    name: &'static str,
    values: Vec<f32>,
    width: usize,
}

impl NamedRows {
    /// `values` hold a whole number of rows.
    pub(crate) fn new(name: &'static str, values: Vec<f32>, width: usize) -> Result<Self> {
        RowSlice::new(&values, width)?;
        Ok(Self { name, values, width })
    }
}

impl RowSource for NamedRows {
    fn count(&self) -> usize {
        self.values.len() / self.width
    }

    fn width(&self) -> usize {
        self.width
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        RowSlice { values: &self.values, width: self.width }.read(first, out)
    }

    fn name(&self) -> &str {
        self.name
    }
}

/// Reads rows as they are, finite or not.
pub(crate) fn read_any(source: &dyn RowSource, first: usize, out: &mut [f32]) -> Result<()> {
    source.read(first, out)
}

/// Reads rows for training, where one that is not finite, or whose square is not, is an error.
pub(crate) fn read_finite(source: &dyn RowSource, first: usize, out: &mut [f32]) -> Result<()> {
    source.read(first, out)?;
    let Some((at, row)) =
        out.chunks_exact(source.width()).enumerate().find(|(_, row)| !host::dot(row, row).is_finite())
    else {
        return Ok(());
    };
    Err(match row.iter().position(|value| !value.is_finite()) {
        Some(column) => {
            Error::input(source.name(), format!("row {} has {} in column {column}", first + at, row[column]))
        }
        None => {
            Error::input(source.name(), format!("row {} is too large: its squared length overflows f32", first + at))
        }
    })
}

/// All rows in order, `rows` at a time, each chunk filled by `read`.
pub(crate) fn chunks(
    source: &dyn RowSource,
    rows: usize,
    read: fn(&dyn RowSource, usize, &mut [f32]) -> Result<()>,
) -> impl Iterator<Item = Result<Vec<f32>>> {
    (0..source.count()).step_by(rows).map(move |first| {
        let mut chunk = host_zeros(rows.min(source.count() - first) * source.width())?;
        read(source, first, &mut chunk).map(|()| chunk)
    })
}

/// The number of rows that fill `out`, if it holds whole rows and `source` has that many from row `first` on.
fn rows_to_read(source: &dyn RowSource, first: usize, out: &[f32]) -> Result<usize> {
    let count = DictionaryShape::of(0, source.width(), 1)?.rows_in("read", out.len())?;
    check::span("read", "row", first, count, source.count())?;
    Ok(count)
}
