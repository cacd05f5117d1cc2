//! Codes as arrays with the same number of entries for each row, as array libraries want them.

use la_core::backend::{check, host_zeros};
use la_core::dictionary::{KeptCodes, NO_BLOCK};
use la_core::program::map_elements;
use la_core::{Buffer, Context, Error, Result, Status};

use super::resident::Method;
use super::{Encoding, Normalisation, ResidentModel};

/// An [`Encoding`] whose shorter rows end in [`NO_BLOCK`] and codes of zero. A row that failed has codes of NaN.
#[derive(Debug)]
pub struct Padded {
    /// The entries of each row: at least 1.
    pub entries: usize,
    /// A block for each entry.
    pub indices: Vec<u32>,
    /// A code for each atom of each entry.
    pub codes: Vec<f32>,
    /// An angle for each entry, or none at all.
    pub angles: Vec<f32>,
    /// Each row's status.
    pub status_codes: Vec<u32>,
}

/// A [`Padded`] encoding on a context.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct ResidentCodes<C: Context> {
    pub entries: usize,
    pub indices: Buffer<u32, C>,
    pub codes: Buffer<f32, C>,
    pub angles: Buffer<f32, C>,
    pub status_codes: Buffer<u32, C>,
}

impl Encoding {
    /// With `entries` for each row, or else as many as the longest has. A row with more fails as [`Status::TooManyCodes`].
    #[doc(hidden)]
    pub fn padded(self, entries: Option<usize>) -> Result<Padded> {
        let entries = entries.unwrap_or_else(|| self.iter().map(|row| row.indices.len()).max().unwrap_or(0)).max(1);
        let places = check::count("encode", &[self.statuses.len(), entries, self.block])? / self.block;
        let (mut indices, mut codes) = (host_zeros(places)?, host_zeros(places * self.block)?);
        let mut status_codes = Vec::new();
        indices.fill(NO_BLOCK);
        let outputs = indices.chunks_exact_mut(entries).zip(codes.chunks_exact_mut(entries * self.block));
        for (row, (indices, codes)) in self.iter().zip(outputs) {
            let status = if row.indices.len() > entries { Status::TooManyCodes } else { row.status };
            if status.is_success() {
                indices[..row.indices.len()].copy_from_slice(row.indices);
                codes[..row.codes.len()].copy_from_slice(row.codes);
            } else {
                codes.fill(f32::NAN);
            }
            status_codes.push(status.code());
        }
        Ok(Padded { entries, indices, codes, angles: self.angles, status_codes })
    }
}

impl<C: Context> ResidentModel<C> {
    /// Encodes rows that are on the context. Only a model that normalises them reads them back.
    ///
    /// `entries` is for a threshold model, as in [`Encoding::padded`].
    #[doc(hidden)]
    pub fn encode_resident(&self, rows: &Buffer<f32, C>, entries: Option<usize>) -> Result<ResidentCodes<C>> {
        let (context, shape) = (rows.context(), self.shape());
        shape.rows_in("encode", rows.len())?;
        let mut encoding = Encoding::empty(shape.block);
        match self.method {
            _ if self.normalisation != Normalisation::None => encoding = self.encode(&rows.to_vec()?)?,
            Method::TopK(k) => {
                let routed = self.encoder.route(self.centred(rows)?.as_ref().unwrap_or(rows), k)?;
                let (entries, status_codes) = (routed.k(), routed.status_codes().try_clone()?);
                let KeptCodes { indices, mut codes, rows, .. } = routed.into();
                let none: [la_core::VectorView<'_, f32, C>; 0] = [];
                map_elements([codes.as_vector_mut(entries, rows)?], none, |_, [], [code]| *code = code.max(0.0))?;
                return Ok(ResidentCodes { entries, indices, codes, angles: Buffer::zeros(context, 0)?, status_codes });
            }
            _ => {
                let chunk_len = self.chunk_rows() * shape.width;
                for first in (0..rows.len()).step_by(chunk_len) {
                    let mut chunk = Buffer::scratch(context, chunk_len.min(rows.len() - first))?;
                    chunk.copy_from(0, rows, first, chunk.len())?;
                    self.encode_chunk(&chunk, &mut encoding)?;
                }
            }
        }
        let Padded { entries, indices, codes, angles, status_codes } = encoding.padded(entries)?;
        Ok(ResidentCodes {
            entries,
            indices: Buffer::from_vec(context, indices)?,
            codes: Buffer::from_vec(context, codes)?,
            angles: Buffer::from_vec(context, angles)?,
            status_codes: Buffer::from_vec(context, status_codes)?,
        })
    }

    /// Decodes `count` rows with the same number of entries each. An index past the last block gives NaN.
    ///
    /// `rows` are those that were encoded, if the model [needs them](super::Model::decodes_with_rows).
    #[doc(hidden)]
    pub fn decode_resident(
        &self,
        count: usize,
        indices: &Buffer<u32, C>,
        codes: &Buffer<f32, C>,
        rows: Option<&Buffer<f32, C>>,
    ) -> Result<Buffer<f32, C>> {
        let decoded = self.combine(count, indices, codes, rows)?;
        if self.normalisation == Normalisation::None || self.transcodes {
            return Ok(decoded);
        }
        let rows = rows.ok_or_else(|| Error::invalid("decode", "this model needs the rows, to undo their scaling"))?;
        let (mut decoded, width) = (decoded.to_vec()?, self.shape().width);
        check::size("decode", "the size of the rows", decoded.len(), rows.len())?;
        let undo = self.normalisation.apply(&mut rows.to_vec()?, width);
        decoded.chunks_exact_mut(width).zip(undo).for_each(|(row, undo)| undo.apply(row));
        Buffer::from_vec(codes.context(), decoded)
    }
}
