//! A model whose weights are on a context.

use la_core::backend::{check, host_zeros};
use la_core::dictionary::{Atoms, DictionaryShape, Gate, NO_BLOCK, Selection};
use la_core::{Buffer, Context, Error, Result};

use super::threshold::Thresholds;
use super::{Activation, Encoding, Kind, Model, Normalisation};
use crate::curves::{self, Locator};
use crate::dictionary::chunk_rows;
use crate::frames::{self, Coder, Search};
use crate::{Routing, routing};

/// A [`Model`] on a context. An autoencoder gives the same bits on every backend.
pub struct ResidentModel<C: Context> {
    encoder: Atoms<C>,
    /// `None` where the encoder decodes too. The rows of a skip connection follow the atoms, and a row's own values are
    /// their codes.
    decoder: Option<Buffer<f32, C>>,
    offset: Buffer<f32, C>,
    subtracts_offset: bool,
    normalisation: Normalisation,
    pub(super) transcodes: bool,
    has_skip: bool,
    method: Method,
}

enum Method {
    TopK(usize),
    Thresholds(Thresholds),
    Frames { k: usize, coder: Coder, curves: Vec<Option<Locator>> },
}

impl Model {
    /// Copies the weights to `context`.
    pub fn on<C: Context>(&self, context: &C) -> Result<ResidentModel<C>> {
        let DictionaryShape { width, block, .. } = self.shape;
        let offset = Buffer::from_slice(context, &self.offset)?;
        let encoder = match &self.kind {
            Kind::Autoencoder(encoder) => encoder,
            &Kind::Frames { k, coder, ref curves } => {
                let method = Method::Frames {
                    k,
                    coder,
                    curves: curves.iter().map(|curve| curve.as_ref().map(Locator::new)).collect(),
                };
                let (encoder, normalisation) = (
                    Atoms::new(Buffer::from_slice(context, &self.decoder)?, None, width, block, Gate::Norm)?,
                    Normalisation::None,
                );
                return Ok(ResidentModel {
                    encoder,
                    decoder: None,
                    offset,
                    subtracts_offset: true,
                    normalisation,
                    transcodes: false,
                    has_skip: false,
                    method,
                });
            }
        };
        let method = match &encoder.activation {
            &Activation::TopK(k) => Method::TopK(k),
            Activation::Relu => Method::Thresholds(Thresholds::new(&encoder.bias, &vec![0.0; encoder.bias.len()])),
            Activation::JumpRelu(thresholds) => Method::Thresholds(Thresholds::new(&encoder.bias, thresholds)),
        };
        let bias = match &method {
            Method::Thresholds(thresholds) => Buffer::from_vec(context, thresholds.routing_bias())?,
            _ => Buffer::from_slice(context, &encoder.bias)?,
        };
        let skip = encoder.skip.as_deref().unwrap_or_default();
        let mut decoder = Buffer::scratch(context, self.decoder.len() + skip.len())?;
        decoder.write(0, &self.decoder)?;
        decoder.write(self.decoder.len(), skip)?;
        Ok(ResidentModel {
            encoder: Atoms::new(Buffer::from_slice(context, &encoder.atoms)?, Some(bias), width, block, Gate::Signed)?,
            decoder: Some(decoder),
            offset,
            subtracts_offset: encoder.subtracts_offset,
            normalisation: encoder.normalisation,
            transcodes: encoder.transcodes,
            has_skip: encoder.skip.is_some(),
            method,
        })
    }
}

impl<C: Context> ResidentModel<C> {
    /// The width, the number of blocks and their size.
    pub fn shape(&self) -> DictionaryShape {
        self.encoder.shape()
    }

    /// The width of a decoded row.
    pub fn output_width(&self) -> usize {
        self.offset.len()
    }

    /// Encodes `rows`, which lie one after another. A row that is not finite gets a status.
    pub fn encode(&self, rows: &[f32]) -> Result<Encoding> {
        let shape = self.shape();
        shape.rows_in("encode", rows.len())?;
        let mut encoding = Encoding::empty(shape.block);
        if self.has_skip {
            encoding.inputs = rows.to_vec();
        }
        let chunk = match self.method {
            Method::Frames { k, .. } => frames::chunk_rows(shape, k),
            _ => chunk_rows(shape),
        };
        for rows in rows.chunks(chunk * shape.width) {
            let rows = self.upload(rows, &mut encoding)?;
            match &self.method {
                &Method::TopK(k) => {
                    for row in Routing::read(&self.encoder.route(&rows, k)?)?.iter() {
                        for (&index, &gate) in row.indices.iter().zip(row.gates) {
                            encoding.push(index, gate, &[if gate < 0.0 { 0.0 } else { gate }]);
                        }
                        encoding.end_row(row.status);
                    }
                }
                Method::Thresholds(thresholds) => thresholds.encode(&self.encoder, &rows, &mut encoding)?,
                Method::Frames { k, coder, curves } => {
                    let mut coded = frames::code(&self.encoder, &rows, *k, Search::finishing(*coder))?.read()?;
                    let angles = curves::place(curves, &mut coded);
                    coded.rank_into(&angles, &mut encoding);
                }
            }
        }
        Ok(encoding)
    }

    fn upload(&self, rows: &[f32], encoding: &mut Encoding) -> Result<Buffer<f32, C>> {
        let rows = if self.normalisation == Normalisation::None {
            Buffer::from_slice(self.encoder.context(), rows)?
        } else {
            let mut rows = rows.to_vec();
            let undo = self.normalisation.apply(&mut rows, self.shape().width);
            // A transcoder's output is not in its input's units.
            encoding.undo.extend(undo.into_iter().filter(|_| !self.transcodes));
            Buffer::from_vec(self.encoder.context(), rows)?
        };
        if self.subtracts_offset { Selection::centre(&rows, &self.offset) } else { Ok(rows) }
    }

    /// The rows that `encoding` stands for, or a transcoder's outputs. The codes may have been edited. A row that failed is NaN.
    pub fn decode(&self, encoding: &Encoding) -> Result<Vec<f32>> {
        let (shape, context) = (self.shape(), self.encoder.context());
        check::size("decode", "the block size", shape.block, encoding.block)?;
        let skipped = if self.has_skip { shape.width } else { 0 };
        if !encoding.is_consistent() || encoding.inputs.len() < skipped * encoding.statuses.len() {
            return Err(Error::invalid("decode", "the encoding's offsets and lengths do not fit each other"));
        }
        let atoms = self.decoder.as_ref().unwrap_or(self.encoder.values());
        let decoder_shape = DictionaryShape::of(atoms.len(), self.output_width(), shape.block)?;
        let (encoded, mut decoded): (Vec<_>, _) = (encoding.iter().collect(), Vec::new());
        let longest =
            |rows: &[super::EncodedRow<'_>]| skipped + rows.iter().map(|row| row.indices.len()).max().unwrap_or(0);
        let chunk = chunk_rows(shape).min((1 << 24) / longest(&encoded).max(1)).max(1);
        for (first, rows) in (0..).step_by(chunk).zip(encoded.chunks(chunk)) {
            // Short rows are padded with codes of zero, which change no sum.
            let k = longest(rows);
            let (mut indices, mut codes) = (host_zeros(rows.len() * k)?, host_zeros(rows.len() * k * shape.block)?);
            for (at, row) in rows.iter().enumerate() {
                // An index past the atoms must give NaN, and not a row of the skip connection.
                let own =
                    row.indices.iter().map(|&index| if (index as usize) < shape.blocks { index } else { NO_BLOCK });
                let all = own.chain((shape.blocks..).take(skipped).map(|index| index as u32));
                indices[at * k..].iter_mut().zip(all).for_each(|(place, index)| *place = index);
                let (own, inputs) = codes[at * k * shape.block..].split_at_mut(row.codes.len());
                own.copy_from_slice(row.codes);
                inputs[..skipped].copy_from_slice(&encoding.inputs[(first + at) * skipped..][..skipped]);
            }
            let (indices, codes) = (Buffer::from_vec(context, indices)?, Buffer::from_vec(context, codes)?);
            let selection = Selection::new(decoder_shape, atoms, &indices, rows.len())?;
            routing::append(&mut decoded, &selection.decode(&codes, Some(&self.offset))?)?;
        }
        for (at, row) in decoded.chunks_exact_mut(self.output_width()).enumerate() {
            match encoding.undo.get(at) {
                _ if !encoding.statuses[at].is_success() => row.fill(f32::NAN),
                Some(undo) => undo.apply(row),
                None => {}
            }
        }
        Ok(decoded)
    }
}

impl<C: Context> std::fmt::Debug for ResidentModel<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ResidentModel").field("encoder", &self.encoder).finish_non_exhaustive()
    }
}
