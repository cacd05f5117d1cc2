//! How often each feature fires, and on which rows most.

use std::ops::ControlFlow;

use la_core::backend::check;
use la_core::{Context, Progress};

use super::ResidentModel;
use crate::Result;
use crate::dictionary::chunk_rows;
use crate::source::{self, RowSource};

const MAX_TOP_ROWS: usize = 1024;

/// What a model's blocks do on some rows.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Features {
    /// For each block, the share of the encoded rows that gave it a code other than zero.
    pub frequency: Vec<f64>,
    /// For each block, its strongest rows, strongest first. Of equal ones, the earlier comes first.
    pub top_rows: Vec<Vec<TopRow>>,
    /// The rows that were encoded.
    pub rows: usize,
    /// The rows that were not finite.
    pub failed_rows: usize,
}

/// A row on which a feature fires.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TopRow {
    /// The row's number.
    pub row: usize,
    /// Its code, or the length of a frame's codes.
    pub strength: f32,
}

impl Features {
    /// `top` pairs of a row's number and its strength for each block, with −1 and 0 in the places that are left.
    #[doc(hidden)]
    pub fn top_rows_in_places(&self, top: usize) -> impl Iterator<Item = (i64, f32)> {
        let places = self.top_rows.iter().flat_map(move |best| (0..top).map(|place| best.get(place)));
        places.map(|place| place.map_or((-1, 0.0), |top| (top.row as i64, top.strength)))
    }
}

impl<C: Context> ResidentModel<C> {
    /// Finds each block's frequency and its `top` strongest rows, up to 1,024, in one pass that keeps no other codes.
    ///
    /// `progress` is told the rows done, and can cancel.
    pub fn features(
        &self,
        source: &dyn RowSource,
        top: usize,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Features> {
        let shape = self.shape();
        self.check_width(source)?;
        check::limit("features", "the number of top rows", MAX_TOP_ROWS, top)?;
        let (mut uses, mut top_rows) = (vec![0_u64; shape.blocks], vec![Vec::<TopRow>::new(); shape.blocks]);
        let (mut row, mut rows) = (0, 0);
        for chunk in source::chunks(source, chunk_rows(shape), source::read_any) {
            for encoded in self.encode(&chunk?)?.iter() {
                let entries = encoded.indices.iter().zip(encoded.codes.chunks_exact(shape.block));
                for (&block, codes) in entries.filter(|_| encoded.status.is_success()) {
                    let strength = codes.iter().fold(0.0_f32, |length, &code| length.hypot(code));
                    if strength == 0.0 {
                        continue;
                    }
                    uses[block as usize] += 1;
                    let best = &mut top_rows[block as usize];
                    if best.len() < top || best.last().is_some_and(|weakest| strength > weakest.strength) {
                        best.truncate(top - 1);
                        best.insert(best.partition_point(|other| other.strength >= strength), TopRow { row, strength });
                    }
                }
                (row, rows) = (row + 1, rows + usize::from(encoded.status.is_success()));
            }
            Progress::report(&mut progress, row as u64, source.count() as u64)?;
        }
        let frequency = uses.into_iter().map(|uses| uses as f64 / rows as f64).collect();
        Ok(Features { frequency, top_rows, rows, failed_rows: row - rows })
    }
}
