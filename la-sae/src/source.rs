//! Rows that are read piece by piece.

use la_core::backend::{check, host_zeros};
use la_core::dictionary::{DictionaryShape, host};

use crate::{Error, Result};

/// Rows that can be read in any order, and may be too many for memory.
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

/// The rows of `X.npy`, or of `FILE:NAME` in a `.npz` or safetensors file. Only the header is read now.
pub fn open_rows(array: impl AsRef<std::path::Path>) -> Result<impl RowSource> {
    Ok(la_io::Array::open(array)?.into_rows()?)
}

/// Rows in memory, one after another.
#[derive(Clone, Copy, Debug)]
pub struct RowSlice<'a> {
    values: &'a [f32],
    width: usize,
}

impl<'a> RowSlice<'a> {
    /// `values` as rows of `width` columns.
    pub fn new(values: &'a [f32], width: usize) -> la_core::Result<Self> {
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

/// The column means of some rows, and their squared deviation from those, by Welford's method.
pub(crate) struct Spread {
    pub(crate) count: usize,
    pub(crate) means: Vec<f64>,
    deviations: Vec<f64>,
}

impl Spread {
    pub(crate) fn new(width: usize) -> Self {
        Self { count: 0, means: vec![0.0; width], deviations: vec![0.0; width] }
    }

    pub(crate) fn of(rows: &[f32], width: usize) -> Self {
        let mut spread = Self::new(width);
        rows.chunks_exact(width).for_each(|row| spread.add(row));
        spread
    }

    pub(crate) fn add(&mut self, row: &[f32]) {
        self.count += 1;
        let share = 1.0 / self.count as f64;
        for ((mean, deviation), &value) in self.means.iter_mut().zip(&mut self.deviations).zip(row) {
            let before = f64::from(value) - *mean;
            *mean += share * before;
            *deviation += before * (f64::from(value) - *mean);
        }
    }

    /// The mean squared distance of a row from the mean row.
    pub(crate) fn variance(&self) -> f64 {
        self.deviations.iter().sum::<f64>() / self.count as f64
    }

    pub(crate) fn mean_row(&self) -> Vec<f32> {
        self.means.iter().map(|&mean| mean as f32).collect()
    }
}
