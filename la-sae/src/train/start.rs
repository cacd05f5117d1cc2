//! An autoencoder's weights before its first step: new ones near some rows, or those of a model.

use la_core::backend::host_zeros;
use la_core::dictionary::{Atoms, Codes, DictionaryShape, Gate, Selection, host};
use la_core::{Buffer, Context};
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::counting::{self, Tally};
use super::data::{Examples, Widths};
use super::loader::Loader;
use super::network::Network;
use super::ranks::Ranks;
use super::schedule::{State, Units};
use super::transfer::{Biases, Matrices};
use super::{AutoencoderKind, Purpose, Training, random};
use crate::model::{Activation, Encoder, Normalisation};
use crate::spread::Spread;
use crate::{Model, Result, RowSource};

/// The rows from which the means and the scales are taken.
const SAMPLE_ROWS: usize = 4096;
/// A decoder whose atoms all have a squared length this near 1 is held at 1.
const UNIT_TOLERANCE: f32 = 1e-3;

/// Rows as the encoder sees them, and what should come out for them.
pub(super) struct Sample {
    pub(super) rows: Vec<f32>,
    targets: Option<Vec<f32>>,
}

impl Sample {
    /// Takes apart what was read from [`Examples`].
    pub(super) fn of(joined: &[f32], widths: Widths, normalisation: Normalisation) -> Self {
        let examples = || joined.chunks_exact(widths.joined()).map(|example| example.split_at(widths.row));
        let mut rows: Vec<f32> = examples().flat_map(|(row, _)| row).copied().collect();
        if normalisation != Normalisation::None {
            normalisation.apply(&mut rows, widths.row);
        }
        Self { rows, targets: widths.target.map(|_| examples().flat_map(|(_, target)| target).copied().collect()) }
    }

    pub(super) fn outputs(&self) -> &[f32] {
        self.targets.as_ref().unwrap_or(&self.rows)
    }
}

/// The mean and the variance of some rows. Rows that are all alike count as having a variance of 1.
struct Moments {
    mean: Vec<f32>,
    variance: f64,
}

impl Moments {
    fn of(rows: &[f32], width: usize) -> Self {
        let spread = Spread::of(rows, width);
        Self {
            mean: spread.mean_row(),
            variance: Some(spread.variance()).filter(|&value| value > 1e-30).unwrap_or(1.0),
        }
    }
}

struct Start<'a, C: Context> {
    training: &'a Training,
    ranks: &'a Ranks<C>,
    examples: &'a Examples<'a>,
    widths: Widths,
    sample: Sample,
    inputs: Moments,
    outputs: Moments,
    /// Those of the rows as they came.
    raw: Moments,
}

/// Every rank must be given the same `examples`.
pub(super) fn start<C: Context>(
    training: &Training,
    ranks: &Ranks<C>,
    examples: &Examples<'_>,
) -> Result<(Network<C>, State)> {
    let (widths, init) = (examples.widths(), training.initial_autoencoder());
    let mut joined = host_zeros(examples.count().min(SAMPLE_ROWS) * widths.joined())?;
    Loader::new(examples, 1, training.seed).read(u64::MAX, 0, &mut joined)?;
    let sample = Sample::of(&joined, widths, init.map_or(Normalisation::None, |(_, encoder)| encoder.normalisation));
    let (inputs, outputs) = (Moments::of(&sample.rows, widths.row), Moments::of(sample.outputs(), widths.output()));
    let raw = Moments::of(&Sample::of(&joined, widths, Normalisation::None).rows, widths.row);
    let start = Start { training, ranks, examples, widths, sample, inputs, outputs, raw };
    match init {
        Some((model, encoder)) => start.fine_tuning(model, encoder),
        None => start.fresh(),
    }
}

impl<C: Context> Start<'_, C> {
    fn units(&self, decoder_length: Option<f64>) -> Units {
        let gain = |inputs: &Moments| (self.outputs.variance / inputs.variance).sqrt();
        Units { gain: gain(&self.inputs), skip_gain: gain(&self.raw), decoder_length }
    }

    /// A skip connection that adds nothing yet, if one is asked for.
    fn new_skip(&self) -> Result<Option<Vec<f32>>> {
        self.training.skip.then(|| host_zeros(self.widths.row * self.widths.output())).transpose()
    }

    /// Starts each atom near a row and its target, and scales the encoder so that the first codes fit best.
    fn fresh(self) -> Result<(Network<C>, State)> {
        let Self { training, ranks, widths, .. } = self;
        let (own, count) = (ranks.share(training.atoms), self.examples.count());
        let (mut joined, mut done) = (host_zeros(own.len() * widths.joined())?, 0);
        while done < own.len() {
            let (lap, first) = ((own.start + done) / count, (own.start + done) % count);
            let rows = (count - first).min(own.len() - done);
            let out = &mut joined[done * widths.joined()..][..rows * widths.joined()];
            Loader::new(self.examples, 1, training.seed).read(u64::MAX - 1 - lap as u64, first, out)?;
            done += rows;
        }
        let Sample { rows: mut encoder, targets } = Sample::of(&joined, widths, Normalisation::None);
        drop(joined);
        self.scatter(&mut encoder, &self.inputs.mean, random(training.seed, Purpose::Start));
        let decoder = targets.map_or_else(
            || encoder.clone(),
            |mut decoder| {
                self.scatter(&mut decoder, &self.outputs.mean, random(training.seed, Purpose::DecoderStart));
                decoder
            },
        );
        let gain = self.best_gain(&encoder, &decoder)?;
        encoder.iter_mut().for_each(|value| *value *= gain as f32);

        let units = widths.target.map(|_| self.units(None));
        let (state, skip) = (State { variance: self.outputs.variance, units, ..State::default() }, self.new_skip()?);
        let biases = Biases {
            bias: vec![0.0; own.len()],
            offset: self.outputs.mean,
            centre: widths.target.map(|_| self.inputs.mean),
            margins: None,
        };
        let matrices = Matrices { encoder: &encoder, decoder: &decoder, skip: skip.as_deref() };
        Ok((Network::new(training, ranks, &state, (widths, Normalisation::None), matrices, biases)?, state))
    }

    /// Turns this rank's rows into unit atoms. Noise as long as the atom keeps equal rows from making equal atoms.
    fn scatter(&self, atoms: &mut [f32], mean: &[f32], mut rng: ChaCha8Rng) {
        // A value takes one word, so an atom gets the same noise whatever the number of ranks.
        rng.set_word_pos((self.ranks.share(self.training.atoms).start * mean.len()) as u128);
        let noise = (3.0 / mean.len() as f64).sqrt() as f32;
        for atom in atoms.chunks_exact_mut(mean.len()) {
            host::add_scaled(atom, -1.0, mean);
            host::normalise(atom);
            atom.iter_mut().for_each(|value| *value += rng.random_range(-noise..noise));
            host::normalise(atom);
        }
    }

    /// The factor by which the sample's codes fit its outputs best.
    fn best_gain(&self, encoder: &[f32], decoder: &[f32]) -> Result<f64> {
        let context = &self.ranks.context;
        let upload = |values: &[f32]| Buffer::from_slice(context, values);
        let atoms = Atoms::new(upload(encoder)?, None, self.widths.row, 1, Gate::Signed)?;
        let centred = Selection::centre(&upload(&self.sample.rows)?, &upload(&self.inputs.mean)?)?;
        let routed = atoms.route(&centred, self.training.k)?;
        let codes = self.among_best(&routed)?;
        let (shape, decoder) = (DictionaryShape::of(decoder.len(), self.widths.output(), 1)?, upload(decoder)?);
        let decoded = Selection::new(shape, &decoder, routed.indices(), routed.rows())?.decode(&codes, None)?;
        let decoded = self.ranks.sum(decoded)?.to_vec()?;
        let product = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>();
        let along = match &self.sample.targets {
            Some(targets) => {
                product(&Selection::centre(&upload(targets)?, &upload(&self.outputs.mean)?)?.to_vec()?, &decoded)
            }
            // A row's product with its decoding is the sum of its squared codes.
            None => self.ranks.join(&codes)?.to_vec().map(|codes| product(&codes, &codes))?,
        };
        let gain = along / product(&decoded, &decoded);
        Ok(if gain.is_normal() && gain > 0.0 { gain } else { self.units(None).gain })
    }

    /// This rank's codes, with zeros for those that other ranks' atoms beat.
    fn among_best(&self, routed: &Codes<C>) -> Result<Buffer<f32, C>> {
        if self.ranks.group.is_none() {
            return routed.codes().try_clone();
        }
        let gates = self.ranks.gather(routed.gates().try_clone()?)?;
        let (tallies, mut codes) =
            (counting::count_among_best(routed, &gates, self.ranks.rank())?.to_vec()?, routed.codes().to_vec()?);
        for (list, tally) in codes.chunks_exact_mut(routed.k()).zip(bytemuck::cast_slice::<_, Tally>(&tallies)) {
            list[tally.count as usize..].fill(0.0);
        }
        Buffer::from_vec(&self.ranks.context, codes)
    }

    /// A network that computes what `model` does, but for the kind of its sparsity.
    fn fine_tuning(self, model: &Model, encoder: &Encoder) -> Result<(Network<C>, State)> {
        let Self { training, ranks, widths, .. } = self;
        let squares = || model.decoder.chunks_exact(widths.output()).map(|atom| host::dot(atom, atom));
        let length = (squares().map(f64::from).sum::<f64>() / training.atoms as f64).sqrt();
        let is_unit = squares().all(|square| (square - 1.0).abs() <= UNIT_TOLERANCE);
        let units = self.units((!is_unit).then_some(if length.is_normal() { length } else { 1.0 }));
        let mut state = State { variance: self.outputs.variance, units: Some(units), ..State::default() };

        let (own, new_skip) = (ranks.share(training.atoms), self.new_skip()?);
        let mut matrices = Matrices::of(model, encoder, &own);
        matrices.skip = matrices.skip.or(new_skip.as_deref());
        let mut biases =
            Biases { bias: encoder.bias.clone(), offset: model.offset.clone(), centre: None, margins: None };
        if !encoder.subtracts_offset || matrices.skip.is_some() {
            if encoder.subtracts_offset {
                biases.shift(-1.0, &model.offset, &encoder.atoms, None);
            }
            // A skip connection and an encoder that see different rows cannot share a centre.
            let has_no_centre = matrices.skip.is_some() && encoder.normalisation != Normalisation::None;
            let centre = if has_no_centre { vec![0.0; widths.row] } else { self.inputs.mean };
            biases.shift(1.0, &centre, &encoder.atoms, matrices.skip);
            biases.centre = Some(centre);
        }
        match &encoder.activation {
            _ if training.chosen_kind() == AutoencoderKind::TopK => {}
            Activation::TopK(_) => {}
            Activation::Relu => state.threshold = Some(0.0),
            Activation::JumpRelu(thresholds) if thresholds.iter().all(|&threshold| threshold == thresholds[0]) => {
                state.threshold = Some(thresholds[0].max(0.0).into());
            }
            Activation::JumpRelu(thresholds) => {
                // Some trainers switch an atom off with a threshold so huge that its gate would overflow.
                let margins: Vec<f32> = thresholds.iter().map(|threshold| threshold.clamp(0.0, 1e30)).collect();
                host::add_scaled(&mut biases.bias, -1.0, &margins);
                (biases.margins, state.threshold) = (Some(margins), Some(0.0));
            }
        }
        let form = (widths, encoder.normalisation);
        Ok((Network::new(training, ranks, &state, form, matrices, biases.of_atoms(&own))?, state))
    }
}
