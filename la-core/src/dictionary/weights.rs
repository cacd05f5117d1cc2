//! A sparse autoencoder or transcoder in training, resident on its context.

use super::selection::{MAX_PLACES, check_buffer};
use super::{AdamStep, Atoms, Codes, DescendAtoms, DictionaryShape, FindResiduals, Gate, RestartAtoms};
use crate::backend::{Checked, check};
use crate::{Buffer, Context, Error, Result};

/// The widest rows and targets that can be trained on.
pub const MAX_TRAINING_WIDTH: usize = 1 << 15;
/// The most levels of a Matryoshka loss.
pub const MAX_LEVELS: usize = 16;

/// The sizes of a model in training, and the form of its loss.
#[derive(Clone, Debug, PartialEq)]
pub struct Objective {
    /// The number of atoms.
    pub atoms: usize,
    /// The columns of a row, and of an encoder atom.
    pub width: usize,
    /// The columns of a target, and of a decoder atom.
    pub output_width: usize,
    /// The loss is summed over levels, each of which decodes only this many leading atoms. They descend from `atoms`.
    pub levels: Vec<u32>,
    /// Whether a decoder atom moves at right angles to itself, and is then scaled to unit length.
    pub has_unit_decoder: bool,
    /// Whether the offset was subtracted from the rows, so that its gradient has a part through the encoder.
    pub subtracts_offset: bool,
    /// The share of the offset's gradient through the output that is counted. Parts of one model divide it.
    pub offset_share: f32,
}

impl Objective {
    /// That of a plain autoencoder.
    pub fn plain(atoms: usize, width: usize) -> Self {
        Self {
            atoms,
            width,
            output_width: width,
            levels: vec![atoms as u32],
            has_unit_decoder: true,
            subtracts_offset: true,
            offset_share: 1.0,
        }
    }

    /// The values of one row's residuals.
    pub fn residual_len(&self) -> usize {
        self.levels.len() * self.output_width
    }

    /// The values of one atom's moments.
    pub fn moments_len(&self) -> usize {
        2 * (self.width + self.output_width)
    }

    fn check(&self) -> Result<()> {
        check::limit("train", "the width", MAX_TRAINING_WIDTH, self.width.max(self.output_width))?;
        check::limit("train", "the number of levels", MAX_LEVELS, self.levels.len())?;
        let levels_descend = self.levels.first() == Some(&(self.atoms as u32)) && self.levels.iter().rev().is_sorted();
        let is_consistent = levels_descend && (self.width == self.output_width || !self.subtracts_offset);
        if self.atoms.min(self.output_width) == 0 || !is_consistent {
            return Err(Error::invalid("train", format!("no model has the form {self:?}")));
        }
        Ok(())
    }
}

/// What training keeps besides the encoder.
#[derive(Debug)]
#[non_exhaustive]
pub struct TrainingState<C: Context> {
    /// The decoder's atoms.
    pub decoder: Buffer<f32, C>,
    /// What is added after decoding.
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

impl<C: Context> TrainingState<C> {
    /// The state before the first step.
    pub fn new(objective: &Objective, decoder: Buffer<f32, C>, offset: Buffer<f32, C>) -> Result<Self> {
        let (context, atoms) = (decoder.context(), objective.atoms);
        Ok(Self {
            atom_moments: Buffer::zeros(context, check::count("train", &[atoms, objective.moments_len()])?)?,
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

/// The codes that the rows of a batch keep, row after row. One that is not positive counts as zero.
#[derive(Debug)]
pub struct KeptCodes<C: Context> {
    /// The number of rows.
    pub rows: usize,
    /// The atom in each place.
    pub indices: Buffer<u32, C>,
    /// The code in each place.
    pub codes: Buffer<f32, C>,
    /// `None` if the rows divide the places evenly.
    pub ragged: Option<Ragged<C>>,
}

/// Which places belong to which rows.
#[derive(Debug)]
pub struct Ragged<C: Context> {
    /// Where each row's places start, and then where the last row's end.
    pub starts: Buffer<u32, C>,
    /// The row of each place.
    pub owners: Buffer<u32, C>,
}

impl<C: Context> KeptCodes<C> {
    /// The places of each row, unless they are ragged.
    pub fn k(&self) -> usize {
        self.indices.len() / self.rows
    }

    fn check(&self, context: &C) -> Result<()> {
        let (site, places) = (("train", context), self.indices.len());
        if self.rows == 0 {
            return Err(Error::invalid("train", "a batch needs a row"));
        }
        check::limit("train", "the number of codes in a batch", MAX_PLACES, places)?;
        check_buffer(site, "the number of codes", &self.codes, &[places])?;
        let Some(Ragged { starts, owners }) = &self.ragged else {
            return check_buffer(site, "the number of indices", &self.indices, &[self.rows, self.k()]);
        };
        check::context("train", context, self.indices.context())?;
        check_buffer(site, "the number of starts", starts, &[self.rows.saturating_add(1)])?;
        check_buffer(site, "the number of owners", owners, &[places])
    }
}

impl<C: Context> From<Codes<C>> for KeptCodes<C> {
    fn from(routed: Codes<C>) -> Self {
        Self { rows: routed.rows, indices: routed.indices, codes: routed.codes, ragged: None }
    }
}

/// How well the weights fit a batch. A row that failed to route, or whose error is not finite, has zeros and NaN.
#[derive(Debug)]
pub struct Errors<C: Context> {
    /// For each row and level, the target less its decoding, summed over that level and those with more atoms.
    pub residuals: Buffer<f32, C>,
    /// Each row's squared error with all atoms.
    pub losses: Buffer<f32, C>,
}

/// Where some atoms are to point when they start again.
#[derive(Debug)]
pub struct Restart<'a, C: Context> {
    /// Each `[atom, row]`. The atoms ascend strictly.
    pub pairs: &'a [[u32; 2]],
    /// A batch's [`Errors::residuals`]. A decoder atom points along its row's first.
    pub residuals: &'a Buffer<f32, C>,
    /// The rows along which encoder atoms point, if not those residuals.
    pub inputs: Option<&'a Buffer<f32, C>>,
    /// The length of a restarted encoder atom.
    pub encoder_length: f32,
    /// The length of a restarted decoder atom.
    pub decoder_length: f32,
    /// The step at which the atoms count as last used.
    pub step: u32,
}

/// The weights and optimiser state of a model. No method reads anything back.
#[derive(Debug)]
pub struct TrainingWeights<C: Context> {
    objective: Objective,
    encoder: Atoms<C>,
    state: TrainingState<C>,
}

impl<C: Context> TrainingWeights<C> {
    /// Joins an `encoder`, atom after atom, and its `bias` to the rest.
    pub fn new(
        objective: Objective,
        encoder: Buffer<f32, C>,
        bias: Buffer<f32, C>,
        mut state: TrainingState<C>,
    ) -> Result<Self> {
        objective.check()?;
        let Objective { atoms, width, output_width, .. } = objective;
        let encoder = Atoms::new(encoder, Some(bias), width, 1, Gate::Signed)?;
        let site = ("train", encoder.context());
        check::size("train", "the number of atoms", atoms, encoder.shape().blocks)?;
        check_buffer(site, "the size of the decoder", &state.decoder, &[atoms, output_width])?;
        check_buffer(site, "the length of the offset", &state.offset, &[output_width])?;
        check_buffer(site, "the size of the atoms' moments", &state.atom_moments, &[atoms, objective.moments_len()])?;
        check_buffer(site, "the size of the biases' moments", &state.bias_moments, &[atoms, 2])?;
        check_buffer(site, "the size of the offset's moments", &state.offset_moments, &[output_width, 2])?;
        check_buffer(site, "the number of last uses", &state.last_used, &[atoms])?;
        check_buffer(site, "the number of use counts", &state.uses, &[atoms])?;
        state.make_writable()?;
        Ok(Self { objective, encoder, state })
    }

    /// The sizes and the loss.
    pub fn objective(&self) -> &Objective {
        &self.objective
    }

    /// The encoder, with its biases.
    pub fn encoder(&self) -> &Atoms<C> {
        &self.encoder
    }

    /// Everything else.
    pub fn state(&self) -> &TrainingState<C> {
        &self.state
    }

    /// Sets the moments of the atoms, the biases and the offset, for a run that resumes.
    pub fn load_moments(&mut self, atoms: &[f32], biases: &[f32], offset: &[f32]) -> Result<()> {
        self.state.atom_moments.write(0, atoms)?;
        self.state.bias_moments.write(0, biases)?;
        self.state.offset_moments.write(0, offset)
    }

    /// Sets when and how often each atom was used, for a run that resumes.
    pub fn load_counts(&mut self, last_used: &[u32], uses: &[u32]) -> Result<()> {
        self.state.last_used.write(0, last_used)?;
        self.state.uses.write(0, uses)
    }

    /// Decodes `kept`, without the offset, and compares that with `targets`.
    pub fn errors(&self, kept: &KeptCodes<C>, targets: &Buffer<f32, C>) -> Result<Errors<C>> {
        let (objective, context) = (&self.objective, self.encoder.context());
        kept.check(context)?;
        check_buffer(("train", context), "the size of the targets", targets, &[kept.rows, objective.output_width])?;
        let mut errors = Errors {
            residuals: Buffer::scratch(context, check::count("train", &[kept.rows, objective.residual_len()])?)?,
            losses: Buffer::scratch(context, kept.rows)?,
        };
        let op = FindResiduals { objective, decoder: &self.state.decoder, kept, targets, errors: &mut errors };
        context.find_residuals(Checked::new(op))?;
        Ok(errors)
    }

    /// Takes Adam's step on every atom and bias, and returns the gradient of the offset.
    ///
    /// `inputs` are the rows that were routed.
    pub fn descend_atoms(
        &mut self,
        adam: AdamStep,
        kept: &KeptCodes<C>,
        inputs: &Buffer<f32, C>,
        residuals: &Buffer<f32, C>,
    ) -> Result<Buffer<f32, C>> {
        let (objective, state, context) = (&self.objective, &mut self.state, inputs.context());
        check::context("train", self.encoder.context(), context)?;
        kept.check(context)?;
        check_buffer(("train", context), "the size of the rows", inputs, &[kept.rows, objective.width])?;
        check_buffer(
            ("train", context),
            "the size of the residuals",
            residuals,
            &[kept.rows, objective.residual_len()],
        )?;
        let mut gradient = Buffer::scratch(context, objective.output_width)?;
        self.encoder.change(|encoder, bias| {
            let offset_gradient = &mut gradient;
            let op = DescendAtoms { objective, encoder, bias, state, adam, kept, inputs, residuals, offset_gradient };
            context.descend_atoms(Checked::new(op))
        })?;
        Ok(gradient)
    }

    /// Takes Adam's step on the offset.
    pub fn descend_offset(&mut self, adam: AdamStep, gradient: &Buffer<f32, C>) -> Result<()> {
        adam.descend(adam.rates.offset, &mut self.state.offset, gradient, &mut self.state.offset_moments)
    }

    /// Gives some atoms new directions, and no bias or momentum.
    pub fn restart(&mut self, restart: &Restart<'_, C>) -> Result<()> {
        let (objective, state, context) = (&self.objective, &mut self.state, restart.residuals.context());
        check::context("restart", self.encoder.context(), context)?;
        let rows = DictionaryShape::of(0, objective.residual_len(), 1)?.rows_in("restart", restart.residuals.len())?;
        match restart.inputs {
            Some(inputs) => {
                check_buffer(("restart", context), "the size of the rows", inputs, &[rows, objective.width])
            }
            None => check::size("restart", "the width of the residuals", objective.width, objective.output_width),
        }?;
        for &[atom, row] in restart.pairs {
            check::index("restart", "atom", atom as usize, objective.atoms)?;
            check::index("restart", "row", row as usize, rows)?;
        }
        if !restart.pairs.is_sorted_by(|a, b| a[0] < b[0]) {
            return Err(Error::invalid("restart", "the atoms must ascend strictly"));
        }
        if restart.pairs.is_empty() {
            return Ok(());
        }
        self.encoder.change(|encoder, bias| {
            context.restart_atoms(Checked::new(RestartAtoms { objective, encoder, bias, state, restart }))
        })
    }
}
