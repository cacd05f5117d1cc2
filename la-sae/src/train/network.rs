//! One rank's part of an autoencoder or transcoder in training: its forward and its backward pass.

use la_core::dictionary::{AdamStep, Errors, Selection, TrainingWeights};
use la_core::program::map_elements;
use la_core::{Buffer, Context, MatrixView, MatrixViewMut, Result};

use super::data::Widths;
use super::ranks::Ranks;
use super::sparsity::{Kept, Rule, Selector};
use crate::model::Normalisation;

pub(super) struct Network<C: Context> {
    pub(super) widths: Widths,
    pub(super) normalisation: Normalisation,
    pub(super) weights: TrainingWeights<C>,
    /// What is taken off each row where the offset is not. It is fixed, and only makes the steps better conditioned.
    pub(super) centre: Option<Buffer<f32, C>>,
    /// For a model that came with a threshold for each atom, those. An atom's gate is its code less its margin.
    pub(super) margins: Option<Buffer<f32, C>>,
    /// Every rank has all of it.
    pub(super) skip: Option<Skip<C>>,
}

pub(super) struct Skip<C: Context> {
    /// A row of the output's width for each column of the input.
    pub(super) weights: Buffer<f32, C>,
    pub(super) moments: Buffer<f32, C>,
}

/// What the forward pass leaves.
pub(super) struct Pass<C: Context> {
    /// The rows as the encoder saw them.
    pub(super) inputs: Buffer<f32, C>,
    pub(super) kept: Kept<C>,
    pub(super) errors: Errors<C>,
}

impl<C: Context> Network<C> {
    pub(super) fn forward(
        &self,
        ranks: &Ranks<C>,
        rows: &Buffer<f32, C>,
        targets: Option<&Buffer<f32, C>>,
        rule: Rule,
    ) -> Result<Pass<C>> {
        let (context, offset) = (rows.context(), &self.weights.state().offset);
        let normalised = (self.normalisation != Normalisation::None).then(|| {
            let mut rows = rows.to_vec()?;
            self.normalisation.apply(&mut rows, self.widths.row);
            Buffer::from_vec(context, rows)
        });
        let normalised = normalised.transpose()?;
        let scaled = normalised.as_ref().unwrap_or(rows);
        let inputs = Selection::centre(scaled, self.centre.as_ref().unwrap_or(offset))?;
        let selector = Selector { ranks, encoder: self.weights.encoder(), margins: self.margins.as_ref() };
        let kept = selector.select(&inputs, rule)?;

        // What the atoms are to add up to. The ranks' residuals are summed, so only the first starts from it.
        let wanted = if ranks.rank() > 0 {
            Some(Buffer::zeros(context, kept.codes.rows * self.widths.output())?)
        } else if self.centre.is_some() {
            let mut wanted = Selection::centre(targets.unwrap_or(scaled), offset)?;
            if let Some(skip) = &self.skip {
                let weights = columns(&skip.weights, self.widths.output())?;
                let skipped = columns(self.skipped(rows, &inputs), self.widths.row)?;
                columns_mut(&mut wanted, self.widths.output())?.gemm(-1.0, weights, skipped, 1.0)?;
            }
            Some(wanted)
        } else {
            None
        };
        let mut errors = self.weights.errors(&kept.codes, wanted.as_ref().unwrap_or(&inputs))?;
        if ranks.group.is_some() {
            errors.residuals = ranks.sum(errors.residuals)?;
            let residuals = errors.residuals.as_vector(self.weights.objective().residual_len(), kept.codes.rows)?;
            let whole = residuals.elements(..self.widths.output())?;
            let mut losses = whole.dot(whole).per_lane()?;
            // A row that failed on one rank has no residual there, so its NaN must reach the others by itself.
            let partial = ranks.sum(errors.losses)?;
            map_elements([&mut losses], [partial.as_vector(1, kept.codes.rows)?], |_, [partial], [loss]| {
                *loss = partial.is_nan().select(partial, *loss);
            })?;
            errors.losses = losses.into_buffer();
        }
        Ok(Pass { inputs, kept, errors })
    }

    /// What a skip connection is fed. It never sees normalised rows.
    fn skipped<'a>(&self, rows: &'a Buffer<f32, C>, inputs: &'a Buffer<f32, C>) -> &'a Buffer<f32, C> {
        if self.normalisation == Normalisation::None { inputs } else { rows }
    }

    /// Takes Adam's step on every weight, after the forward `pass` of these `rows`.
    pub(super) fn backward(
        &mut self,
        ranks: &Ranks<C>,
        rows: &Buffer<f32, C>,
        pass: &Pass<C>,
        adam: AdamStep,
    ) -> Result<()> {
        let gradient = self.weights.descend_atoms(adam, &pass.kept.codes, &pass.inputs, &pass.errors.residuals)?;
        self.weights.descend_offset(adam, &ranks.sum(gradient)?)?;

        let (skipped, objective) = (self.skipped(rows, &pass.inputs), self.weights.objective());
        let Some(skip) = &mut self.skip else { return Ok(()) };
        let (width, len) = (objective.output_width, objective.residual_len());
        let residuals = pass.errors.residuals.as_vector(len, pass.kept.codes.rows)?;
        let last_level = (len > width).then(|| residuals.elements(len - width..)?.to_vector()).transpose()?;
        let of_all_levels = last_level.as_ref().map_or(&pass.errors.residuals, |level| level.as_buffer());
        let mut gradient = Buffer::scratch(rows.context(), skip.weights.len())?;
        columns_mut(&mut gradient, width)?.gemm(
            -2.0 * adam.gradient_scale,
            columns(of_all_levels, width)?,
            &columns(skipped, objective.width)?.transpose()?,
            0.0,
        )?;
        adam.descend(adam.rates.skip, &mut skip.weights, &gradient, &mut skip.moments)
    }

    /// The mean over the rows of the squared errors of all levels.
    pub(super) fn loss(&self, pass: &Pass<C>) -> Result<f64> {
        let (objective, rows) = (self.weights.objective(), pass.kept.codes.rows);
        let (residuals, width) =
            (pass.errors.residuals.as_vector(objective.residual_len(), rows)?, objective.output_width);
        let sums = |level: usize| residuals.elements(level * width..(level + 1) * width);
        let mut loss = total(&pass.errors.losses)?;
        for level in 1..objective.levels.len() {
            let own = sums(level)?.try_sub(sums(level - 1)?)?;
            loss += total(own.dot(&own).per_lane()?.as_buffer())?;
        }
        Ok(loss / rows as f64)
    }
}

pub(super) fn total<C: Context>(values: &Buffer<f32, C>) -> Result<f64> {
    Ok(values.to_vec()?.into_iter().map(f64::from).sum())
}

/// The matrix whose columns are these rows.
fn columns<C: Context>(rows: &Buffer<f32, C>, width: usize) -> Result<MatrixView<'_, f32, C>> {
    rows.as_vector(rows.len(), 1)?.into_matrix(width, rows.len() / width)
}

fn columns_mut<C: Context>(rows: &mut Buffer<f32, C>, width: usize) -> Result<MatrixViewMut<'_, f32, C>> {
    let len = rows.len();
    rows.as_vector_mut(len, 1)?.into_matrix(width, len / width)
}
