//! Restarting dead atoms.

use la_core::dictionary::{Atoms, Gate, Restart};
use la_core::{Buffer, Context, Result};

use super::AutoencoderKind;
use super::network::Pass;
use super::sparsity::chosen_rows;
use super::trainer::{Trainer, not_started};

/// The length of a restarted encoder atom: enough to win on rows like its own, without swamping others.
const RESTART_GAIN: f64 = 0.5;
/// The same under a batch's cut, where it takes its codes from all rows.
const RESTART_GAIN_UNDER_A_CUT: f64 = 0.25;
/// Two directions are alike if their cosine is above this. Each is compared with so many of its nearest.
const ALIKE: f32 = 0.5;
const NEIGHBOURS: usize = 32;
/// No row may reach further along a new encoder atom than this many times the median row's length.
const LARGEST_PART: f32 = 2.0;
/// The rows that are considered for each dead atom, where some are passed over.
const ROWS_FOR_AN_ATOM: usize = 4;

impl<C: Context> Trainer<C> {
    /// This rank's atoms that have gone unused for `patience` steps.
    pub(super) fn dead_atoms(&self, patience: u32) -> Result<Vec<u32>> {
        let last_used = (0..).zip(self.started()?.weights.state().last_used.to_vec()?);
        Ok(last_used
            .filter(|&(_, last)| self.state.steps.saturating_sub(last) >= patience)
            .map(|(atom, _)| atom)
            .collect())
    }

    /// Points dead atoms along the residuals of the rows that are explained worst.
    pub(super) fn revive(&mut self, pass: &Pass<C>, patience: u32) -> Result<()> {
        let mut worst: Vec<(u32, f32)> =
            (0..).zip(pass.errors.losses.to_vec()?).filter(|&(_, loss)| loss > 0.0).collect();
        worst.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut rows: Vec<u32> = worst.iter().take(worst.len().div_ceil(2)).map(|&(row, _)| row).collect();
        let dead = self.dead_atoms(patience)?;
        let dead_of_ranks: Vec<_> =
            self.ranks.exchange([dead.len() as u64])?.iter().map(|&[count]| count as usize).collect();
        let (before, all_dead): (usize, usize) =
            (dead_of_ranks[..self.ranks.rank()].iter().sum(), dead_of_ranks.iter().sum());
        rows.truncate(ROWS_FOR_AN_ATOM * all_dead);
        let has_cut = self.training.chosen_kind() != AutoencoderKind::TopK;
        if has_cut && !rows.is_empty() {
            rows = self.harmless(pass, &rows)?;
        }
        let pairs: Vec<_> = dead.into_iter().zip(rows.iter().skip(before)).map(|(atom, &row)| [atom, row]).collect();
        self.state.revived += all_dead.min(rows.len()) as u64;

        let (units, network) = (self.state.units(), self.network.as_mut().ok_or_else(not_started)?);
        if let Some(margins) = &mut network.margins {
            pairs.iter().try_for_each(|&[atom, _]| margins.write(atom as usize, &[0.0]))?;
        }
        let gain = if has_cut { RESTART_GAIN_UNDER_A_CUT } else { RESTART_GAIN };
        network.weights.restart(&Restart {
            pairs: &pairs,
            residuals: &pass.errors.residuals,
            inputs: network.widths.target.map(|_| &pass.inputs),
            encoder_length: (gain * units.encoder()) as f32,
            decoder_length: units.decoder() as f32,
            step: self.state.steps,
        })
    }

    /// Those of `rows` whose new encoder atoms would swamp no row of the batch.
    ///
    /// Nothing limits the codes of one row under a batch's cut. Atoms that are alike, or that lean towards a huge row
    /// such as a first token's, would all fire on one row, overshoot it many times over, and leave no codes for the rest.
    fn harmless(&self, pass: &Pass<C>, rows: &[u32]) -> Result<Vec<u32>> {
        let (width, count) = (self.width, pass.kept.codes.rows);
        let source = if self.started()?.widths.target.is_some() { &pass.inputs } else { &pass.errors.residuals };
        let directions = source.as_vector(source.len() / count, count)?.elements(..width)?.to_vector()?.into_buffer();
        let of_directions = lengths(&directions, width)?;
        let scales = rows.iter().map(|&row| of_directions[row as usize].max(f32::MIN_POSITIVE).recip()).collect();
        let units = chosen_rows(&directions, width, rows, scales)?;
        let nearest =
            |among: &Buffer<f32, C>, k| Atoms::new(among.try_clone()?, None, width, 1, Gate::Signed)?.route(&units, k);

        let neighbours = nearest(&units, NEIGHBOURS)?;
        let (indices, cosines, k) = (neighbours.indices().to_vec()?, neighbours.gates().to_vec()?, neighbours.k());
        let is_repeat =
            |at: usize| (at * k..(at + 1) * k).any(|slot| (indices[slot] as usize) < at && cosines[slot] > ALIKE);
        let typical = *lengths(&pass.inputs, width)?.select_nth_unstable_by(count / 2, f32::total_cmp).1;
        let largest_parts = nearest(&pass.inputs, 1)?.gates().to_vec()?;
        let is_harmless = |&at: &usize| !is_repeat(at) && largest_parts[at] <= LARGEST_PART * typical;
        Ok((0..rows.len()).filter(is_harmless).map(|at| rows[at]).collect())
    }
}

fn lengths<C: Context>(rows: &Buffer<f32, C>, width: usize) -> Result<Vec<f32>> {
    let rows = rows.as_vector(width, rows.len() / width)?;
    Ok(rows.dot(rows).per_lane()?.as_buffer().to_vec()?.into_iter().map(f32::sqrt).collect())
}
