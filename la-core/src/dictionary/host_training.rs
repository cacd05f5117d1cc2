//! The training of one row or one atom on host slices, shared by the portable bodies and by any backend in host
//! memory. The loops are written to vectorise wherever they are inlined.
//!
//! Slices must have the sizes that the kernels' arguments guarantee.

use std::borrow::Cow;
use std::ops::Range;

use super::adam::LEAST_MOMENT;
use super::host::{add_scaled, dot, normalise};
use super::{AdamStep, KeptCodes, Objective, Restart};
use crate::{Buffer, Context, Element, Result};

/// [`KeptCodes`] on the host.
#[derive(Debug)]
pub struct HostCodes<'a> {
    /// The atom in each place.
    pub indices: Cow<'a, [u32]>,
    codes: Cow<'a, [f32]>,
    k: usize,
    starts: Option<Cow<'a, [u32]>>,
    owners: Option<Cow<'a, [u32]>>,
}

/// Only a copy counts as the work of a portable body.
fn whole<E: Element, C: Context>(buffer: &Buffer<E, C>) -> Result<Cow<'_, [E]>> {
    buffer.as_slice().map_or_else(|| buffer.host(0..buffer.len()), |values| Ok(values.into()))
}

impl<'a> HostCodes<'a> {
    /// Copies them only if they are not in host memory.
    pub fn of<C: Context>(kept: &'a KeptCodes<C>) -> Result<Self> {
        Ok(Self {
            indices: whole(&kept.indices)?,
            codes: whole(&kept.codes)?,
            k: kept.k(),
            starts: kept.ragged.as_ref().map(|ragged| whole(&ragged.starts)).transpose()?,
            owners: kept.ragged.as_ref().map(|ragged| whole(&ragged.owners)).transpose()?,
        })
    }

    #[inline(always)]
    fn places(&self, row: usize) -> Range<usize> {
        match &self.starts {
            Some(starts) => starts[row] as usize..starts[row + 1] as usize,
            None => row * self.k..(row + 1) * self.k,
        }
    }

    #[inline(always)]
    fn owner(&self, place: usize) -> usize {
        self.owners.as_ref().map_or_else(|| place / self.k, |owners| owners[place] as usize)
    }

    /// Writes one row of [`Errors::residuals`](super::Errors::residuals), and returns its loss.
    #[inline(always)]
    pub fn find_residuals(
        &self,
        objective: &Objective,
        decoder: &[f32],
        row: usize,
        target: &[f32],
        residuals: &mut [f32],
    ) -> f32 {
        let (width, places) = (objective.output_width, self.places(row));
        let (indices, codes) = (&self.indices[places.clone()], &self.codes[places]);
        residuals.fill(0.0);
        if indices.iter().any(|&atom| atom as usize >= objective.atoms) {
            return f32::NAN;
        }
        // Each atom is decoded once, into the smallest level that has it.
        for (&atom, &code) in indices.iter().zip(codes).filter(|(_, code)| **code > 0.0) {
            let sums = &mut residuals[smallest_level(objective, atom) * width..][..width];
            add_scaled(sums, code, &decoder[atom as usize * width..][..width]);
        }
        for level in (1..objective.levels.len()).rev() {
            let (larger, smaller) = residuals.split_at_mut(level * width);
            add_scaled(&mut larger[(level - 1) * width..], 1.0, smaller);
        }
        residuals.chunks_exact_mut(width).for_each(|decoded| super::host::subtract_from(target, decoded));
        let loss = dot(&residuals[..width], &residuals[..width]);
        for level in 1..objective.levels.len() {
            let (larger, smaller) = residuals.split_at_mut(level * width);
            add_scaled(smaller, 1.0, &larger[(level - 1) * width..]);
        }
        if loss.is_finite() {
            return loss;
        }
        residuals.fill(0.0);
        f32::NAN
    }
}

#[inline(always)]
fn smallest_level(objective: &Objective, atom: u32) -> usize {
    objective.levels[1..].iter().filter(|&&end| atom < end).count()
}

/// What the backward pass reads of a batch, under the names of [`DescendAtoms`](super::DescendAtoms).
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Batch<'a> {
    pub objective: &'a Objective,
    pub adam: AdamStep,
    pub kept: &'a HostCodes<'a>,
    pub inputs: &'a [f32],
    pub residuals: &'a [f32],
}

impl Batch<'_> {
    /// Adds to `offset_gradient` the part of some `rows` that comes through the output.
    #[inline(always)]
    pub fn add_offset_gradient(&self, rows: Range<usize>, offset_gradient: &mut [f32]) {
        let weight = -2.0 * self.adam.gradient_scale * self.objective.offset_share;
        for row in rows {
            add_scaled(offset_gradient, weight, self.residual(row, self.objective.levels.len() - 1));
        }
    }

    #[inline(always)]
    fn residual(&self, row: usize, level: usize) -> &[f32] {
        let width = self.objective.output_width;
        &self.residuals[row * self.objective.residual_len() + level * width..][..width]
    }
}

#[inline(always)]
fn descend(adam: &AdamStep, rate: f32, weight: &mut f32, gradient: f32, (first, second): (&mut f32, &mut f32)) {
    let flushed = |value: f32| if value.abs() < LEAST_MOMENT { 0.0 } else { value };
    *first = flushed(adam.first_decay * (*first - gradient) + gradient);
    *second = flushed(adam.second_decay * *second + (1.0 - adam.second_decay) * gradient * gradient);
    *weight -= rate * *first / ((*second * adam.second_correction).sqrt() + adam.epsilon);
}

#[inline(always)]
fn descend_row(adam: &AdamStep, rate: f32, weights: &mut [f32], gradient: &[f32], moments: &mut [f32]) {
    let (first, second) = moments.split_at_mut(weights.len());
    for ((weight, &gradient), moments) in weights.iter_mut().zip(gradient).zip(first.iter_mut().zip(second)) {
        descend(adam, rate, weight, gradient, moments);
    }
}

/// One atom's part of an encoder and a [`TrainingState`](super::TrainingState).
#[derive(Debug)]
pub struct AtomState<'a> {
    /// The atom's number.
    pub atom: usize,
    encoder: &'a mut [f32],
    bias: &'a mut f32,
    decoder: &'a mut [f32],
    moments: &'a mut [f32],
    bias_moments: &'a mut [f32; 2],
    last_used: &'a mut u32,
    uses: &'a mut u32,
}

impl<'a> AtomState<'a> {
    /// Cuts whole buffers into atoms.
    pub fn split(
        objective: &Objective,
        [encoder, bias, decoder, atom_moments, bias_moments]: [&'a mut [f32]; 5],
        [last_used, uses]: [&'a mut [u32]; 2],
    ) -> impl Iterator<Item = Self> + use<'a> {
        let rows = encoder
            .chunks_exact_mut(objective.width)
            .zip(decoder.chunks_exact_mut(objective.output_width))
            .zip(atom_moments.chunks_exact_mut(objective.moments_len()));
        let singles = bias.iter_mut().zip(bias_moments.as_chunks_mut().0).zip(last_used.iter_mut().zip(uses));
        rows.zip(singles).enumerate().map(
            |(atom, (((encoder, decoder), moments), ((bias, bias_moments), (last_used, uses))))| Self {
                atom,
                encoder,
                bias,
                decoder,
                moments,
                bias_moments,
                last_used,
                uses,
            },
        )
    }

    /// Sums the atom's gradients over the `places` that chose it, takes Adam's step, and adds its
    /// part to `offset_gradient`. `scratch` has room for an encoder atom and a decoder atom.
    #[inline(always)]
    pub fn descend(self, batch: &Batch<'_>, places: &[u32], scratch: &mut [f32], offset_gradient: &mut [f32]) {
        let Batch { objective, ref adam, kept, .. } = *batch;
        let (width, scale) = (objective.width, -2.0 * adam.gradient_scale);
        let level = smallest_level(objective, self.atom as u32);
        scratch.fill(0.0);
        let (encoder_gradient, decoder_gradient) = scratch.split_at_mut(width);
        let (mut bias_gradient, mut along) = (0.0, 0.0);
        for &place in places {
            let (code, row) = (kept.codes[place as usize], kept.owner(place as usize));
            if code > 0.0 {
                let residual = batch.residual(row, level);
                let slope = scale * dot(residual, self.decoder);
                add_scaled(decoder_gradient, scale * code, residual);
                add_scaled(encoder_gradient, slope, &batch.inputs[row * width..][..width]);
                bias_gradient += slope;
                along += code * slope;
                (*self.last_used, *self.uses) = (adam.step, self.uses.saturating_add(1));
            }
        }
        if objective.subtracts_offset {
            add_scaled(offset_gradient, -bias_gradient, self.encoder);
        }
        if objective.has_unit_decoder {
            add_scaled(decoder_gradient, -along, self.decoder);
        }
        let (encoder_moments, decoder_moments) = self.moments.split_at_mut(2 * width);
        descend_row(adam, adam.rates.encoder, self.encoder, encoder_gradient, encoder_moments);
        descend_row(adam, adam.rates.decoder, self.decoder, decoder_gradient, decoder_moments);
        if objective.has_unit_decoder {
            normalise(self.decoder);
        }
        let [first, second] = self.bias_moments;
        descend(adam, adam.rates.bias, self.bias, bias_gradient, (first, second));
    }

    fn restart<C: Context>(self, restart: &Restart<'_, C>, input: &[f32], residual: &[f32]) {
        let (encoder_moments, decoder_moments) = self.moments.split_at_mut(2 * input.len());
        for (atom, direction, length, moments) in [
            (self.encoder, input, restart.encoder_length, encoder_moments),
            (self.decoder, residual, restart.decoder_length, decoder_moments),
        ] {
            atom.copy_from_slice(direction);
            normalise(atom);
            atom.iter_mut().for_each(|value| *value *= length);
            // The second moments stay: from zero, Adam's first steps would be several times too long.
            moments[..direction.len()].fill(0.0);
        }
        (*self.bias, self.bias_moments[0], *self.last_used) = (0.0, 0.0, restart.step);
    }
}

/// Restarts those of `atoms` that `restart` names.
pub fn restart_atoms<'a, C: Context>(
    objective: &Objective,
    restart: &Restart<'_, C>,
    atoms: impl Iterator<Item = AtomState<'a>>,
) -> Result<()> {
    let (residuals, inputs) = (whole(restart.residuals)?, restart.inputs.map(whole).transpose()?);
    let mut pairs = restart.pairs.iter().peekable();
    for state in atoms {
        if let Some(&[_, row]) = pairs.next_if(|pair| pair[0] as usize == state.atom) {
            let residual = &residuals[row as usize * objective.residual_len()..][..objective.output_width];
            let input = inputs.as_ref().map(|inputs| &inputs[row as usize * objective.width..][..objective.width]);
            state.restart(restart, input.unwrap_or(residual), residual);
        }
    }
    Ok(())
}

/// Computes [`nth_largest`](super::nth_largest), for a `place` below the number of `values`.
pub fn nth_largest(values: &[f32], place: usize) -> f32 {
    let mut values: Vec<f32> = values.iter().map(|value| value.max(f32::NEG_INFINITY)).collect();
    *values.select_nth_unstable_by(place, |a, b| b.total_cmp(a)).1
}
