//! Rows less the mean of their group.

use std::collections::HashMap;

use la_core::backend::{check, host_zeros};

use super::{RowSource, chunks, read_any};
use crate::{Error, Result};

/// The values read at a time while the means are taken.
const CHUNK_VALUES: usize = 1 << 22;

/// Rows less the mean of the rows that share their label, such as those of one prompt.
///
/// What the groups differ by is then gone, and cannot be mistaken for a feature. A model that is trained on such rows
/// does not centre by itself: give it rows that are centred in the same way.
///
/// ```
/// use manylane::sae::{CentredRows, RowSlice, RowSource};
///
/// let rows = CentredRows::new(RowSlice::new(&[1.0, 3.0, 10.0, 20.0], 1)?, &[7, 7, 8, 8])?;
/// let mut values = [0.0; 4];
/// rows.read(0, &mut values)?;
/// assert_eq!(values, [-1.0, 1.0, -5.0, 5.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct CentredRows<R> {
    rows: R,
    /// Each row's group.
    groups: Vec<usize>,
    /// Each group's mean row.
    means: Vec<f64>,
}

impl<R: RowSource> CentredRows<R> {
    /// Takes the means in one pass, with a label for each row. A row that is not finite counts towards no mean.
    pub fn new(rows: R, labels: &[i64]) -> Result<Self> {
        if labels.len() != rows.count() {
            let cause = format!("there are {} rows, but {} labels to centre them by", rows.count(), labels.len());
            return Err(Error::input(rows.name(), cause));
        }
        let (mut numbers, width) = (HashMap::new(), rows.width());
        check::count("centre", &[rows.count(), width])?;
        let number = |label| {
            let next = numbers.len();
            *numbers.entry(label).or_insert(next)
        };
        let groups: Vec<usize> = labels.iter().map(number).collect();
        let (mut means, mut counts) = (host_zeros::<f64>(numbers.len() * width)?, vec![0.0; numbers.len()]);
        let chunk_rows = CHUNK_VALUES.div_ceil(width.max(1));
        for (chunk, groups) in chunks(&rows, chunk_rows, read_any).zip(groups.chunks(chunk_rows)) {
            for (row, &group) in chunk?.chunks_exact(width).zip(groups) {
                if row.iter().all(|value| value.is_finite()) {
                    counts[group] += 1.0;
                    for (mean, &value) in means[group * width..].iter_mut().zip(row) {
                        *mean += (f64::from(value) - *mean) / counts[group];
                    }
                }
            }
        }
        Ok(Self { rows, groups, means })
    }
}

impl<R: RowSource> RowSource for CentredRows<R> {
    fn count(&self) -> usize {
        self.groups.len()
    }

    fn width(&self) -> usize {
        self.rows.width()
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        super::rows_to_read(self, first, out)?;
        self.rows.read(first, out)?;
        for (row, &group) in out.chunks_exact_mut(self.width()).zip(&self.groups[first..]) {
            for (value, mean) in row.iter_mut().zip(&self.means[group * self.width()..]) {
                *value = (f64::from(*value) - mean) as f32;
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.rows.name()
    }
}
