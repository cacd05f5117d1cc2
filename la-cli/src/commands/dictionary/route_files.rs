//! The files of `route`, which grow chunk by chunk.

use la_io::{NpyWriter, OutputDir};
use manylane::Status;
use manylane::sae::{DictionaryShape, NO_BLOCK};

use super::route_stale::{self, ANGLES, OFFSETS, RECONSTRUCTION};
use crate::failure::Result;
use crate::report::Tally;

/// What is known before the first row.
pub struct Layout {
    pub rows: usize,
    pub shape: DictionaryShape,
    /// `None` if rows differ in length, which makes the arrays flat.
    pub k: Option<usize>,
    pub angles: bool,
    /// The width of the decoded rows, if they are wanted.
    pub reconstruction: Option<usize>,
}

/// The results for some rows. What the layout has no file for may be empty.
pub struct Chunk<'a> {
    pub indices: &'a [u32],
    pub gates: &'a [f32],
    pub codes: &'a [f32],
    pub status: &'a [Status],
    /// Where each row ends among this chunk's entries.
    pub ends: &'a [usize],
    pub angles: &'a [f32],
    pub reconstruction: &'a [f32],
}

pub struct Files {
    indices: NpyWriter<i64>,
    gates: NpyWriter<f32>,
    codes: NpyWriter<f32>,
    status: NpyWriter<i64>,
    offsets: Option<NpyWriter<i64>>,
    angles: Option<NpyWriter<f32>>,
    reconstruction: Option<NpyWriter<f32>>,
    entries: usize,
    tally: Tally,
    out: OutputDir,
}

impl Files {
    pub fn create(mut out: OutputDir, Layout { rows, shape, k, angles, reconstruction }: Layout) -> Result<Self> {
        let (each, codes): (Vec<_>, Vec<_>) = (k.into_iter().collect(), k.into_iter().chain([shape.block]).collect());
        let mut offsets = k.is_none().then(|| out.npy(OFFSETS, &[rows + 1])).transpose()?;
        offsets.iter_mut().try_for_each(|offsets| offsets.write(&[0]))?;
        Ok(Self {
            indices: out.growing_npy("indices.npy", &each)?,
            gates: out.growing_npy("gates.npy", &each)?,
            codes: out.growing_npy("codes.npy", &codes)?,
            status: out.npy("status.npy", &[rows])?,
            angles: angles.then(|| out.growing_npy(ANGLES, &each)).transpose()?,
            reconstruction: reconstruction.map(|width| out.npy(RECONSTRUCTION, &[rows, width])).transpose()?,
            offsets,
            entries: 0,
            tally: Tally::default(),
            out,
        })
    }

    pub fn write(&mut self, chunk: &Chunk<'_>) -> Result<()> {
        let widened = |&index: &u32| if index == NO_BLOCK { -1 } else { i64::from(index) };
        self.indices.write(&chunk.indices.iter().map(widened).collect::<Vec<_>>())?;
        self.gates.write(chunk.gates)?;
        self.codes.write(chunk.codes)?;
        self.status.write(&self.tally.add(chunk.status))?;
        let ends: Vec<_> = chunk.ends.iter().map(|end| (self.entries + end) as i64).collect();
        self.entries += chunk.indices.len();
        self.offsets.iter_mut().try_for_each(|offsets| offsets.write(&ends))?;
        self.angles.iter_mut().try_for_each(|angles| angles.write(chunk.angles))?;
        Ok(self.reconstruction.iter_mut().try_for_each(|rows| rows.write(chunk.reconstruction))?)
    }

    pub fn commit(self) -> Result<Tally> {
        [self.indices, self.status].into_iter().chain(self.offsets).try_for_each(NpyWriter::finish)?;
        [self.gates, self.codes]
            .into_iter()
            .chain(self.angles)
            .chain(self.reconstruction)
            .try_for_each(NpyWriter::finish)?;
        let lock = self.out.lock()?;
        let stale = route_stale::find(&self.out);
        self.out.commit_under(&lock, &stale)?;
        Ok(self.tally)
    }
}
