//! How well a model explains some rows.

use std::ops::ControlFlow;

use la_core::{Context, Progress, Status};

use super::ResidentModel;
use crate::dictionary::chunk_rows;
use crate::source::{self, RowSource};
use crate::spread::Spread;
use crate::{Error, Result};

/// A model's figures on some rows. Rows that failed count in none of them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The squared error over the squared deviation from the column means, of the rows or of their targets.
    pub fvu: f64,
    /// The fraction of blocks that no row gave a code other than zero.
    pub dead_fraction: f64,
    /// The mean number of blocks with a code other than zero in a row.
    pub mean_active: f64,
    /// For each block, the rows that gave it a code other than zero.
    pub uses: Vec<u64>,
    /// The rows that were encoded.
    pub rows: usize,
    /// The rows that were not finite, or whose targets were not.
    pub failed_rows: usize,
}

impl<C: Context> ResidentModel<C> {
    /// Encodes and decodes every row of `source`, in bounded memory. A transcoder [needs targets](Self::evaluate_against).
    pub fn evaluate(&self, source: &dyn RowSource) -> Result<Evaluation> {
        self.evaluate_with_progress(source, |_| ControlFlow::Continue(()))
    }

    /// Like [`evaluate`](Self::evaluate), reporting the rows done. `progress` can cancel.
    pub fn evaluate_with_progress(
        &self,
        source: &dyn RowSource,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        if self.transcodes {
            return Err(Error::invalid("evaluate", "a transcoder does not reconstruct its input, so it needs targets"));
        }
        self.score(source, None, progress)
    }

    /// Like [`evaluate_with_progress`](Self::evaluate_with_progress), scoring each output against its row of `targets`.
    pub fn evaluate_against(
        &self,
        source: &dyn RowSource,
        targets: &dyn RowSource,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        let (found, needed) = ([targets.count(), targets.width()], [source.count(), self.output_width()]);
        if found != needed {
            return Err(Error::input(
                targets.name(),
                format!("the targets have the shape {found:?}, but must have {needed:?}"),
            ));
        }
        self.score(source, Some(targets), progress)
    }

    pub(super) fn check_width(&self, source: &dyn RowSource) -> Result<()> {
        let (found, width) = (source.width(), self.shape().width);
        let cause = || format!("its rows have {found} columns, but the model's have {width}");
        if found == width { Ok(()) } else { Err(Error::input(source.name(), cause())) }
    }

    fn score(
        &self,
        source: &dyn RowSource,
        targets: Option<&dyn RowSource>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Evaluation> {
        let (shape, output_width) = (self.shape(), self.output_width());
        self.check_width(source)?;
        let (mut spread, mut uses, mut error, mut done) = (Spread::new(output_width), vec![0; shape.blocks], 0.0, 0);
        for rows in source::chunks(source, chunk_rows(shape), source::read_any) {
            let mut rows = rows?;
            let encoding = self.encode(&rows)?;
            let decoded = self.decode(&encoding)?;
            if let Some(targets) = targets {
                rows.resize(decoded.len(), 0.0);
                targets.read(done, &mut rows)?;
            }
            let pairs = rows.chunks_exact(output_width).zip(decoded.chunks_exact(output_width));
            for (encoded, (row, decoded)) in encoding.iter().zip(pairs) {
                if encoded.status != Status::Success
                    || (targets.is_some() && !row.iter().all(|value| value.is_finite()))
                {
                    continue;
                }
                spread.add(row);
                error += row.iter().zip(decoded).map(|(&x, &y)| (f64::from(x) - f64::from(y)).powi(2)).sum::<f64>();
                for (&block, codes) in encoded.indices.iter().zip(encoded.codes.chunks_exact(shape.block)) {
                    uses[block as usize] += u64::from(codes.iter().any(|&code| code != 0.0));
                }
            }
            done += encoding.statuses.len();
            Progress::report(&mut progress, done as u64, source.count() as u64)?;
        }
        Ok(Evaluation {
            fvu: error / (spread.variance() * spread.count as f64),
            dead_fraction: uses.iter().filter(|&&count| count == 0).count() as f64 / shape.blocks as f64,
            mean_active: uses.iter().sum::<u64>() as f64 / spread.count as f64,
            uses,
            rows: spread.count,
            failed_rows: done - spread.count,
        })
    }
}
