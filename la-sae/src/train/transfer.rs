//! Between a [`Network`] on a context and the model and optimiser tensors on the host.
//!
//! A network may take a centre off its rows and margins off its codes, which a model does not. Folding them into the
//! biases rounds, so a checkpoint also keeps the biases as training has them.

use std::ops::Range;

use la_core::dictionary::{DictionaryShape, Objective, TrainingState, TrainingWeights};
use la_core::{Buffer, Context};

use super::Training;
use super::data::Widths;
use super::network::{Network, Skip};
use super::ranks::Ranks;
use super::schedule::State;
use crate::checkpoint::reading::Tensors;
use crate::model::{Activation, Encoder, Kind, Metadata, Normalisation};
use crate::{Model, Result};

/// The small parts of a network, in which it can differ from its model.
#[derive(Clone)]
pub(super) struct Biases {
    pub(super) bias: Vec<f32>,
    pub(super) offset: Vec<f32>,
    pub(super) centre: Option<Vec<f32>>,
    pub(super) margins: Option<Vec<f32>>,
}

/// The large parts, which are the model's.
pub(super) struct Matrices<'a> {
    pub(super) encoder: &'a [f32],
    pub(super) decoder: &'a [f32],
    pub(super) skip: Option<&'a [f32]>,
}

impl<'a> Matrices<'a> {
    /// Those of some of a model's atoms.
    pub(super) fn of(model: &'a Model, encoder: &'a Encoder, atoms: &Range<usize>) -> Self {
        Self {
            encoder: of_atoms(&encoder.atoms, model.shape.blocks, atoms),
            decoder: of_atoms(&model.decoder, model.shape.blocks, atoms),
            skip: encoder.skip.as_deref(),
        }
    }
}

/// The part of `values`, which `all` atoms divide evenly, that belongs to some of them.
fn of_atoms<'a, T>(values: &'a [T], all: usize, atoms: &Range<usize>) -> &'a [T] {
    &values[values.len() / all * atoms.start..values.len() / all * atoms.end]
}

impl Biases {
    pub(super) fn of_atoms(mut self, atoms: &Range<usize>) -> Self {
        self.bias = self.bias[atoms.clone()].into();
        self.margins = self.margins.map(|margins| margins[atoms.clone()].into());
        self
    }

    /// Adds `sign` times what `encoder` and `skip` make of `row` to the biases and the offset.
    pub(super) fn shift(&mut self, sign: f64, row: &[f32], encoder: &[f32], skip: Option<&[f32]>) {
        let moved = |value: &mut f32, weights: &mut dyn Iterator<Item = &f32>| {
            let product: f64 = weights.zip(row).map(|(&weight, &x)| f64::from(weight) * f64::from(x)).sum();
            *value = (f64::from(*value) + sign * product) as f32;
        };
        self.bias
            .iter_mut()
            .zip(encoder.chunks_exact(row.len()))
            .for_each(|(bias, atom)| moved(bias, &mut atom.iter()));
        let width = self.offset.len();
        for (column, offset) in self.offset.iter_mut().enumerate() {
            skip.iter().for_each(|skip| moved(offset, &mut skip[column..].iter().step_by(width)));
        }
    }
}

/// A tensor's name, shape and values.
pub(super) type Stored = (&'static str, Vec<usize>, Vec<f32>);

impl<C: Context> Network<C> {
    /// One that has taken no step, from this rank's `matrices` and `biases`.
    pub(super) fn new(
        training: &Training,
        ranks: &Ranks<C>,
        state: &State,
        (widths, normalisation): (Widths, Normalisation),
        matrices: Matrices<'_>,
        biases: Biases,
    ) -> Result<Self> {
        let (context, own) = (&ranks.context, ranks.share(training.atoms));
        let objective = Objective {
            atoms: own.len(),
            width: widths.row,
            output_width: widths.output(),
            levels: training
                .levels()
                .iter()
                .rev()
                .map(|&end| (end.clamp(own.start, own.end) - own.start) as u32)
                .collect(),
            has_unit_decoder: state.units().decoder_length.is_none(),
            subtracts_offset: biases.centre.is_none(),
            offset_share: if ranks.rank() == 0 { 1.0 } else { 0.0 },
        };
        let upload = |values: Vec<f32>| Buffer::from_vec(context, values);
        let rest =
            TrainingState::new(&objective, Buffer::from_slice(context, matrices.decoder)?, upload(biases.offset)?)?;
        let encoder = Buffer::from_slice(context, matrices.encoder)?;
        let skip = matrices.skip.map(|skip| -> Result<_> {
            Ok(Skip { weights: Buffer::from_slice(context, skip)?, moments: Buffer::zeros(context, 2 * skip.len())? })
        });
        Ok(Self {
            widths,
            normalisation,
            weights: TrainingWeights::new(objective, encoder, upload(biases.bias)?, rest)?,
            centre: biases.centre.map(upload).transpose()?,
            margins: biases.margins.map(upload).transpose()?,
            skip: skip.transpose()?,
        })
    }

    /// The one that a checkpoint was made of. `tensors` are read in the order in which they were written.
    pub(super) fn restored(
        training: &Training,
        ranks: &Ranks<C>,
        state: &State,
        (model, encoder): (&Model, &Encoder),
        tensors: &mut Tensors,
    ) -> Result<Self> {
        let (atoms, own, widths) = (training.atoms, ranks.share(training.atoms), Widths::of(model));
        let mut take =
            |name: &str| tensors.has(name).then(|| tensors.take(name, &shape(name, atoms, widths))).transpose();
        let biases = Biases {
            bias: take("bias")?.unwrap_or_else(|| encoder.bias.clone()),
            offset: take("offset")?.unwrap_or_else(|| model.offset.clone()),
            centre: take("centre")?,
            margins: take("margins")?,
        };
        if biases.centre.is_none() && (!encoder.subtracts_offset || encoder.skip.is_some()) {
            return Err(tensors.error("the tensor `centre` is missing"));
        }
        let (form, matrices) = ((widths, encoder.normalisation), Matrices::of(model, encoder, &own));
        let mut network = Self::new(training, ranks, state, form, matrices, biases.of_atoms(&own))?;

        let mut take = |name: &str| tensors.take(name, &shape(name, atoms, widths));
        let (of_atom_rows, of_biases) = (take("atom_moments")?, take("bias_moments")?);
        let [of_atom_rows, of_biases] = [&of_atom_rows, &of_biases].map(|moments| of_atoms(moments, atoms, &own));
        network.weights.load_moments(of_atom_rows, of_biases, &take("offset_moments")?)?;
        let (last_used, uses) = (joined_halves(&take("last_used")?), joined_halves(&take("uses")?));
        network.weights.load_counts(&last_used[own.clone()], &uses[own])?;
        if let Some(skip) = &mut network.skip {
            skip.moments.write(0, &take("skip_moments")?)?;
        }
        Ok(network)
    }

    /// The whole model, and its biases as training has them. A rank that does not want them gets `None`.
    ///
    /// `activation` is given the margins.
    pub(super) fn model(
        &self,
        ranks: &Ranks<C>,
        is_wanted: bool,
        activation: impl FnOnce(Option<&[f32]>) -> Activation,
        metadata: &Metadata,
    ) -> Result<Option<(Model, Biases)>> {
        let (encoder, rest) = (self.weights.encoder(), self.weights.state());
        let collect = |values: &Buffer<f32, C>| ranks.collect(values, is_wanted);
        let (atoms, decoder) = (collect(encoder.values())?, collect(&rest.decoder)?);
        let biases = Biases {
            bias: encoder.bias().map(collect).transpose()?.unwrap_or_default(),
            offset: rest.offset.to_vec()?,
            centre: self.centre.as_ref().map(Buffer::to_vec).transpose()?,
            margins: self.margins.as_ref().map(collect).transpose()?,
        };
        if !is_wanted {
            return Ok(None);
        }
        let (mut folded, skip) = (biases.clone(), self.skip.as_ref().map(|skip| skip.weights.to_vec()).transpose()?);
        biases.centre.iter().for_each(|centre| folded.shift(-1.0, centre, &atoms, skip.as_deref()));
        folded.bias.iter_mut().zip(biases.margins.iter().flatten()).for_each(|(bias, margin)| *bias += margin);
        let shape = DictionaryShape::of(atoms.len(), self.widths.row, 1)?;
        let encoder = Encoder {
            atoms,
            bias: folded.bias,
            activation: activation(biases.margins.as_deref()),
            subtracts_offset: self.centre.is_none(),
            normalisation: self.normalisation,
            transcodes: self.widths.target.is_some(),
            skip,
        };
        let (kind, metadata) = (Kind::Autoencoder(encoder), metadata.clone());
        Ok(Some((Model { shape, decoder, offset: folded.offset, kind, metadata }, biases)))
    }

    /// All that resuming needs besides the model, on the rank that is given the `biases`.
    pub(super) fn optimiser(&self, ranks: &Ranks<C>, atoms: usize, biases: Option<Biases>) -> Result<Vec<Stored>> {
        let (rest, is_wanted) = (self.weights.state(), biases.is_some());
        let mut tensors = Vec::new();
        if let Some(biases) = biases.filter(|biases| biases.centre.is_some() || biases.margins.is_some()) {
            tensors.extend([("bias", biases.bias), ("offset", biases.offset)]);
            tensors.extend(biases.centre.map(|centre| ("centre", centre)));
            tensors.extend(biases.margins.map(|margins| ("margins", margins)));
        }
        tensors.extend([
            ("atom_moments", ranks.collect(&rest.atom_moments, is_wanted)?),
            ("bias_moments", ranks.collect(&rest.bias_moments, is_wanted)?),
            ("offset_moments", rest.offset_moments.to_vec()?),
            ("last_used", collect_halves(ranks, &rest.last_used, is_wanted)?),
            ("uses", collect_halves(ranks, &rest.uses, is_wanted)?),
        ]);
        if let Some(skip) = &self.skip {
            tensors.push(("skip_moments", skip.moments.to_vec()?));
        }
        Ok(tensors.into_iter().map(|(name, values)| (name, shape(name, atoms, self.widths), values)).collect())
    }
}

impl Widths {
    pub(super) fn of(model: &Model) -> Self {
        Self { row: model.shape.width, target: model.is_transcoder().then(|| model.output_width()) }
    }
}

/// That of one of the optimiser's tensors.
fn shape(name: &str, atoms: usize, widths: Widths) -> Vec<usize> {
    let (width, output_width) = (widths.row, widths.output());
    match name {
        "bias" | "margins" => vec![atoms],
        "offset" => vec![output_width],
        "centre" => vec![width],
        "atom_moments" if width == output_width => vec![atoms, 4, width],
        "atom_moments" => vec![atoms, 2 * (width + output_width)],
        "offset_moments" => vec![output_width, 2],
        "skip_moments" => vec![width, output_width, 2],
        _ => vec![atoms, 2],
    }
}

/// A count is stored as its upper and lower 16 bits, which `f32` holds exactly.
fn collect_halves<C: Context>(ranks: &Ranks<C>, counts: &Buffer<u32, C>, is_wanted: bool) -> Result<Vec<f32>> {
    let halves = counts.to_vec()?.into_iter().flat_map(|count| [(count >> 16) as f32, (count & 0xffff) as f32]);
    ranks.collect(&Buffer::from_vec(&ranks.context, halves.collect())?, is_wanted)
}

fn joined_halves(halves: &[f32]) -> Vec<u32> {
    halves.chunks_exact(2).map(|pair| (pair[0] as u32) << 16 | pair[1] as u32).collect()
}
