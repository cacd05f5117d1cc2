//! A model whose weights are on a context.

use la_core::backend::{check, host_zeros};
use la_core::dictionary::{Atoms, DictionaryShape, Gate, Selection};
use la_core::{Buffer, Context, Error, Result};

use super::threshold::Thresholds;
use super::{Activation, Encoding, Kind, Model, Normalisation};
use crate::curves::{self, Locator};
use crate::dictionary::chunk_rows;
use crate::frames::{self, Coder, Search};
use crate::{Routing, routing};

/// A [`Model`] on a context. An autoencoder gives the same bits on every backend.
pub struct ResidentModel<C: Context> {
    pub(super) encoder: Atoms<C>,
    /// `None` where the encoder decodes too.
    decoder: Option<Buffer<f32, C>>,
    offset: Buffer<f32, C>,
    subtracts_offset: bool,
    pub(super) normalisation: Normalisation,
    pub(super) transcodes: bool,
    skip: Option<Buffer<f32, C>>,
    pub(super) method: Method,
}

pub(super) enum Method {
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
                    skip: None,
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
        Ok(ResidentModel {
            encoder: Atoms::new(Buffer::from_slice(context, &encoder.atoms)?, Some(bias), width, block, Gate::Signed)?,
            decoder: Some(Buffer::from_slice(context, &self.decoder)?),
            offset,
            subtracts_offset: encoder.subtracts_offset,
            normalisation: encoder.normalisation,
            transcodes: encoder.transcodes,
            skip: encoder.skip.as_ref().map(|skip| Buffer::from_slice(context, skip)).transpose()?,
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
        if self.skip.is_some() {
            encoding.inputs = rows.to_vec();
        }
        for rows in rows.chunks(self.chunk_rows() * shape.width) {
            self.encode_chunk(&self.upload(rows, &mut encoding)?, &mut encoding)?;
        }
        Ok(encoding)
    }

    pub(super) fn chunk_rows(&self) -> usize {
        match self.method {
            Method::Frames { k, .. } => frames::chunk_rows(self.shape(), k),
            _ => chunk_rows(self.shape()),
        }
    }

    /// Adds rows that are already normalised to `encoding`.
    pub(super) fn encode_chunk(&self, rows: &Buffer<f32, C>, encoding: &mut Encoding) -> Result<()> {
        let centred = self.centred(rows)?;
        let rows = centred.as_ref().unwrap_or(rows);
        match &self.method {
            &Method::TopK(k) => {
                for row in Routing::read(&self.encoder.route(rows, k)?)?.iter() {
                    for (&index, &gate) in row.indices.iter().zip(row.gates) {
                        encoding.push(index, gate, &[if gate < 0.0 { 0.0 } else { gate }]);
                    }
                    encoding.end_row(row.status);
                }
            }
            Method::Thresholds(thresholds) => thresholds.encode(&self.encoder, rows, encoding)?,
            Method::Frames { k, coder, curves } => {
                let mut coded = frames::code(&self.encoder, rows, *k, Search::finishing(*coder))?.read()?;
                let angles = curves::place(curves, &mut coded);
                coded.rank_into(&angles, encoding);
            }
        }
        Ok(())
    }

    /// The rows less the offset, if this model subtracts it.
    pub(super) fn centred(&self, rows: &Buffer<f32, C>) -> Result<Option<Buffer<f32, C>>> {
        self.subtracts_offset.then(|| Selection::centre(rows, &self.offset)).transpose()
    }

    fn upload(&self, rows: &[f32], encoding: &mut Encoding) -> Result<Buffer<f32, C>> {
        if self.normalisation == Normalisation::None {
            return Buffer::from_slice(self.encoder.context(), rows);
        }
        let mut rows = rows.to_vec();
        let undo = self.normalisation.apply(&mut rows, self.shape().width);
        // A transcoder's output is not in its input's units.
        encoding.undo.extend(undo.into_iter().filter(|_| !self.transcodes));
        Buffer::from_vec(self.encoder.context(), rows)
    }

    /// The decoding of `count` rows, with the offset and what a skip connection makes of their `rows`.
    pub(super) fn combine(
        &self,
        count: usize,
        indices: &Buffer<u32, C>,
        codes: &Buffer<f32, C>,
        rows: Option<&Buffer<f32, C>>,
    ) -> Result<Buffer<f32, C>> {
        let (atoms, width) = (self.decoder.as_ref().unwrap_or(self.encoder.values()), self.output_width());
        let shape = DictionaryShape::of(atoms.len(), width, self.shape().block)?;
        let mut decoded = Selection::new(shape, atoms, indices, count)?.decode(codes, Some(&self.offset))?;
        if let Some(skip) = &self.skip {
            // A row's own values are the codes of the skip connection's rows. Unlike a product of matrices, that gives
            // the same bits on every backend.
            let rows = rows.ok_or_else(|| Error::invalid("decode", "a skip connection needs the rows"))?;
            let all =
                Buffer::from_vec(skip.context(), (0..count).flat_map(|_| 0..self.shape().width as u32).collect())?;
            let skipped =
                Selection::new(DictionaryShape::of(skip.len(), width, 1)?, skip, &all, count)?.decode(rows, None)?;
            decoded.as_vector_mut(width, count)?.try_add_assign(skipped.as_vector(width, count)?)?;
        }
        Ok(decoded)
    }

    /// The rows that `encoding` stands for, or a transcoder's outputs. The codes may have been edited. A row that failed is NaN.
    pub fn decode(&self, encoding: &Encoding) -> Result<Vec<f32>> {
        let (shape, context) = (self.shape(), self.encoder.context());
        check::size("decode", "the block size", shape.block, encoding.block)?;
        let skipped = if self.skip.is_some() { shape.width } else { 0 };
        if !encoding.is_consistent() || encoding.inputs.len() < skipped * encoding.statuses.len() {
            return Err(Error::invalid("decode", "the encoding's offsets and lengths do not fit each other"));
        }
        let (encoded, mut decoded): (Vec<_>, _) = (encoding.iter().collect(), Vec::new());
        let longest = |rows: &[super::EncodedRow<'_>]| rows.iter().map(|row| row.indices.len()).max().unwrap_or(0);
        let chunk = chunk_rows(shape).min((1 << 24) / longest(&encoded).max(1)).max(1);
        for (first, rows) in (0..).step_by(chunk).zip(encoded.chunks(chunk)) {
            // Short rows are padded with codes of zero, which change no sum.
            let k = longest(rows);
            let (mut indices, mut codes) = (host_zeros(rows.len() * k)?, host_zeros(rows.len() * k * shape.block)?);
            for (at, row) in rows.iter().enumerate() {
                indices[at * k..][..row.indices.len()].copy_from_slice(row.indices);
                codes[at * k * shape.block..][..row.codes.len()].copy_from_slice(row.codes);
            }
            let (indices, codes) = (Buffer::from_vec(context, indices)?, Buffer::from_vec(context, codes)?);
            let inputs = Buffer::from_slice(context, &encoding.inputs[first * skipped..][..rows.len() * skipped])?;
            routing::append(&mut decoded, &self.combine(rows.len(), &indices, &codes, Some(&inputs))?)?;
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
