//! A TopK autoencoder in training, resident on its context.

use super::selection::{MAX_PLACES, check_buffer};
use super::{Atoms, DictionaryShape, Gate, RestartAtoms, Selection, TrainTopK};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Error, Result};

/// The widest rows that a TopK autoencoder can be trained on.
pub const MAX_TRAINING_WIDTH: usize = 1 << 15;

/// The coefficients of one step of Adam.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct AdamStep {
    /// The learning rate of the atoms, divided by the first moment's correction.
    pub weight_rate: f32,
    /// The same for the biases and the offset.
    pub bias_rate: f32,
    /// How much of the first moment a step keeps.
    pub first_decay: f32,
    /// How much of the second moment a step keeps.
    pub second_decay: f32,
    /// The factor that corrects the second moment for having started at zero.
    pub second_correction: f32,
    /// What is added to the root of the second moment.
    pub epsilon: f32,
    /// The loss is this times the batch's sum of squared errors.
    pub gradient_scale: f32,
    /// The step's number, from 1.
    pub step: u32,
}

impl AdamStep {
    /// Step number `step`, counted from 1, with Adam's usual decays of 0.9 and 0.999.
    pub fn new(step: u32, weight_rate: f32, bias_rate: f32, gradient_scale: f32) -> Self {
        let correction = |decay: f64| (1.0 / (1.0 - decay.powf(f64::from(step.max(1))))) as f32;
        Self {
            weight_rate: weight_rate * correction(0.9),
            bias_rate: bias_rate * correction(0.9),
            first_decay: 0.9,
            second_decay: 0.999,
            second_correction: correction(0.999),
            epsilon: 1e-8,
            gradient_scale,
            step,
        }
    }
}

/// What training keeps besides the encoder.
#[derive(Debug)]
#[non_exhaustive]
pub struct TopKState<C: Context> {
    /// The decoder's atoms, of unit length or zero.
    pub decoder: Buffer<f32, C>,
    /// What is subtracted before encoding and added after decoding.
    pub offset: Buffer<f32, C>,
    /// For each atom, four rows: the encoder's first and second moments, then the decoder's.
    pub atom_moments: Buffer<f32, C>,
    /// For each atom, its bias's first and second moment.
    pub bias_moments: Buffer<f32, C>,
    /// For each column, the offset's first and second moment.
    pub offset_moments: Buffer<f32, C>,
    /// For each atom, the last step in which it had a positive code.
    pub last_used: Buffer<u32, C>,
    /// For each atom, its positive codes so far. The count stops at `u32::MAX`.
    pub uses: Buffer<u32, C>,
}

impl<C: Context> TopKState<C> {
    /// The state before the first step.
    pub fn new(decoder: Buffer<f32, C>, offset: Buffer<f32, C>) -> Result<Self> {
        let (context, atoms) = (decoder.context(), DictionaryShape::of(decoder.len(), offset.len(), 1)?.blocks);
        Ok(Self {
            atom_moments: Buffer::zeros(context, 4 * decoder.len())?,
            bias_moments: Buffer::zeros(context, 2 * atoms)?,
            offset_moments: Buffer::zeros(context, 2 * offset.len())?,
            last_used: Buffer::zeros(context, atoms)?,
            uses: Buffer::zeros(context, atoms)?,
            decoder,
            offset,
        })
    }

    fn make_writable(&mut self) -> Result<()> {
        let Self { decoder, offset, atom_moments, bias_moments, offset_moments, last_used, uses } = self;
        [decoder, offset, atom_moments, bias_moments, offset_moments]
            .into_iter()
            .try_for_each(Buffer::make_writable)?;
        [last_used, uses].into_iter().try_for_each(Buffer::make_writable)
    }
}

/// How well the weights fitted a batch, before the step that it caused.
#[derive(Debug)]
#[non_exhaustive]
pub struct StepErrors<C: Context> {
    /// Each row less its reconstruction, or zeros for a row that is not finite.
    pub residuals: Buffer<f32, C>,
    /// Each row's squared error, or NaN for a row that is not finite.
    pub losses: Buffer<f32, C>,
}

/// The weights and optimiser state of a TopK autoencoder.
#[derive(Debug)]
pub struct TopKWeights<C: Context> {
    encoder: Atoms<C>,
    state: TopKState<C>,
}

impl<C: Context> TopKWeights<C> {
    /// Joins an `encoder`, atom after atom, and its `bias` to the rest.
    pub fn new(encoder: Buffer<f32, C>, bias: Buffer<f32, C>, mut state: TopKState<C>) -> Result<Self> {
        check::limit("train", "the width", MAX_TRAINING_WIDTH, state.offset.len())?;
        let encoder = Atoms::new(encoder, Some(bias), state.offset.len(), 1, Gate::Signed)?;
        let (site, DictionaryShape { width, blocks: atoms, .. }) = (("train", encoder.context()), encoder.shape());
        if atoms == 0 {
            return Err(Error::invalid("train", "there must be at least one atom"));
        }
        check_buffer(site, "the size of the decoder", &state.decoder, &[atoms, width])?;
        check_buffer(site, "the length of the offset", &state.offset, &[width])?;
        check_buffer(site, "the size of the atoms' moments", &state.atom_moments, &[atoms, 4, width])?;
        check_buffer(site, "the size of the biases' moments", &state.bias_moments, &[atoms, 2])?;
        check_buffer(site, "the size of the offset's moments", &state.offset_moments, &[width, 2])?;
        check_buffer(site, "the number of last uses", &state.last_used, &[atoms])?;
        check_buffer(site, "the number of use counts", &state.uses, &[atoms])?;
        state.make_writable()?;
        Ok(Self { encoder, state })
    }

    /// The encoder, with its biases.
    pub fn encoder(&self) -> &Atoms<C> {
        &self.encoder
    }

    /// Everything else.
    pub fn state(&self) -> &TopKState<C> {
        &self.state
    }

    /// Takes one step of Adam on the squared error of `rows`, and reads nothing back.
    ///
    /// Each row, less the offset, keeps its `k` largest codes, of which negative ones count as zero.
    /// A decoder atom moves at right angles to itself and is then scaled to unit length. A row that
    /// is not finite takes no part.
    pub fn step(&mut self, rows: &Buffer<f32, C>, k: usize, adam: AdamStep) -> Result<StepErrors<C>> {
        let (shape, context, state) = (self.encoder.shape(), rows.context(), &mut self.state);
        let centred = &Selection::centre(rows, &state.offset)?;
        let routed = &self.encoder.route(centred, k)?;
        check::limit("train", "the number of codes in a batch", MAX_PLACES, routed.indices.len())?;
        let (mut residuals, mut losses) =
            (Buffer::scratch(context, rows.len())?, Buffer::scratch(context, routed.rows)?);
        if routed.rows > 0 {
            self.encoder.change(|encoder, bias| {
                let (residuals, losses) = (&mut residuals, &mut losses);
                let op = TrainTopK { shape, encoder, bias, state, adam, centred, routed, residuals, losses };
                context.train_topk(Checked::new(op))
            })?;
        }
        Ok(StepErrors { residuals, losses })
    }

    /// Points atoms along rows of `directions`, for each `[atom, row]` in `pairs`.
    ///
    /// The atoms must ascend strictly. Each gets an encoder of length `gain` and no bias or
    /// momentum, and counts as last used in `step`.
    pub fn restart(&mut self, pairs: &[[u32; 2]], directions: &Buffer<f32, C>, gain: f32, step: u32) -> Result<()> {
        let (shape, context, state) = (self.encoder.shape(), directions.context(), &mut self.state);
        check::context("restart", self.encoder.context(), context)?;
        let rows = shape.rows_in("restart", directions.len())?;
        for &[atom, row] in pairs {
            check::index("restart", "atom", atom as usize, shape.blocks)?;
            check::index("restart", "row", row as usize, rows)?;
        }
        if !pairs.is_sorted_by(|a, b| a[0] < b[0]) {
            return Err(Error::invalid("restart", "the atoms must ascend strictly"));
        }
        if pairs.is_empty() {
            return Ok(());
        }
        self.encoder.change(|encoder, bias| {
            let op = RestartAtoms { shape, encoder, bias, state, pairs, directions, gain, step };
            context.restart_atoms(Checked::new(op))
        })
    }
}
