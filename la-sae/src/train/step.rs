//! All that happens in one step of a trainer: the passes, the threshold, revival, and the figures.

use la_core::dictionary::{DictionaryShape, Restart};
use la_core::{Buffer, Context};
use serde_json::json;

use super::AutoencoderKind;
use super::data::{Batch, Examples};
use super::log::Log;
use super::network::{Pass, total};
use super::schedule::Schedule;
use super::sparsity::Rule;
use super::start::{Sample, start};
use super::trainer::{Trainer, not_started};
use crate::dictionary::chunk_rows;
use crate::spread::Spread;
use crate::{Error, Result, RowSource, source};

/// The length of a restarted encoder atom: enough to win on rows like its own, without swamping others.
const RESTART_GAIN: f64 = 0.5;

impl<C: Context> Trainer<C> {
    pub(super) fn start(&mut self, examples: &Examples<'_>) -> Result<()> {
        self.training.check_examples(examples)?;
        let (network, state) = start(&self.training, &self.ranks, examples)?;
        (self.network, self.state) = (Some(network), state);
        Ok(())
    }

    /// Takes a step on finite rows, where a whole batch has `batch`. TopK on its own seldom waits for a device.
    pub(super) fn advance(
        &mut self,
        (rows, targets): (&Buffer<f32, C>, Option<&Buffer<f32, C>>),
        batch: usize,
        heldout: Option<Examples<'_>>,
    ) -> Result<Pass<C>> {
        if let (Some(path), None, 0) = (&self.training.log, &self.log, self.ranks.rank()) {
            self.log = Some(Log::open(path, self.state.steps.into())?);
        }
        let network = self.network.as_mut().ok_or_else(not_started)?;
        let (schedule, step) = (Schedule::new(&self.training, network.widths, batch, self.steps), self.state.steps + 1);
        let rule = match self.training.chosen_kind() {
            AutoencoderKind::TopK => Rule::TopK(self.training.k),
            _ => Rule::BatchTopK(self.training.k),
        };
        let pass = network.forward(&self.ranks, rows, targets, rule)?;
        network.backward(&self.ranks, rows, &pass, schedule.adam(step, &self.state))?;
        self.state.steps = step;
        if let Some(least) = pass.kept.least {
            // Without margins a gate is a code, and only positive ones count.
            let least = if network.margins.is_some() { least } else { least.max(0.0) };
            let is_new = self.training.init.is_none();
            self.state.threshold = Some(schedule.threshold(step, self.state.threshold, least, is_new));
        }
        if schedule.records_loss(step) {
            self.state.losses.push((step.into(), self.unexplained_variance(&pass)?));
        }
        if self.training.revives() && schedule.revives_after(step) {
            self.revive(&pass, schedule.patience)?;
        }
        let heldout = heldout.filter(|_| schedule.scores_heldout(step)).map(|rows| self.score(&rows)).transpose()?;
        self.state.heldout_losses.extend(heldout.map(|loss| (u64::from(step), loss)));
        if self.training.log.is_some() && (schedule.logs(step) || heldout.is_some()) {
            self.write_log(&schedule, &pass, heldout)?;
        }
        Ok(pass)
    }

    pub(super) fn unexplained_variance(&self, pass: &Pass<C>) -> Result<f64> {
        let loss = total(&pass.errors.losses)? / pass.errors.losses.len() as f64 / self.state.variance;
        let cause = || format!("the loss is not finite at step {}; try a lower learning rate", self.state.steps);
        if loss.is_finite() { Ok(loss) } else { Err(Error::invalid("train", cause())) }
    }

    /// This rank's atoms that have gone unused for `patience` steps.
    fn dead_atoms(&self, patience: u32) -> Result<Vec<u32>> {
        let last_used = (0..).zip(self.started()?.weights.state().last_used.to_vec()?);
        Ok(last_used
            .filter(|&(_, last)| self.state.steps.saturating_sub(last) >= patience)
            .map(|(atom, _)| atom)
            .collect())
    }

    /// Points dead atoms along the residuals of the rows that are explained worst.
    fn revive(&mut self, pass: &Pass<C>, patience: u32) -> Result<()> {
        let mut worst: Vec<(u32, f32)> =
            (0..).zip(pass.errors.losses.to_vec()?).filter(|&(_, loss)| loss > 0.0).collect();
        worst.sort_by(|a, b| b.1.total_cmp(&a.1));
        worst.truncate(worst.len().div_ceil(2));
        let dead = self.dead_atoms(patience)?;
        let dead_of_ranks = self.ranks.exchange([dead.len() as u64])?.concat();
        let before: u64 = dead_of_ranks[..self.ranks.rank()].iter().sum();
        let pairs: Vec<_> =
            dead.into_iter().zip(worst.iter().skip(before as usize)).map(|(atom, row)| [atom, row.0]).collect();
        self.state.revived += dead_of_ranks.iter().sum::<u64>().min(worst.len() as u64);

        let (units, network) = (self.state.units(), self.network.as_mut().ok_or_else(not_started)?);
        if let Some(margins) = &mut network.margins {
            pairs.iter().try_for_each(|&[atom, _]| margins.write(atom as usize, &[0.0]))?;
        }
        network.weights.restart(&Restart {
            pairs: &pairs,
            residuals: &pass.errors.residuals,
            inputs: network.widths.target.map(|_| &pass.inputs),
            encoder_length: (RESTART_GAIN * units.encoder()) as f32,
            decoder_length: units.decoder() as f32,
            step: self.state.steps,
        })
    }

    /// The unexplained variance of some rows, with the codes that the model would give them.
    fn score(&self, examples: &Examples<'_>) -> Result<f64> {
        let (network, k) = (self.started()?, self.training.k);
        let rule = match self.training.chosen_kind() {
            AutoencoderKind::TopK => Rule::TopK(k),
            _ => Rule::Above { threshold: self.state.threshold.unwrap_or(0.0) as f32, k },
        };
        examples.check_held_out(network.widths)?;
        let (widths, mut error, mut spread) = (network.widths, 0.0, Spread::new(network.widths.output()));
        let chunk = chunk_rows(DictionaryShape::of(self.training.atoms * self.width, self.width, 1)?);
        for joined in source::chunks(examples, chunk, source::read_finite) {
            let joined = joined?;
            let sample = Sample::of(&joined, widths, network.normalisation);
            sample.outputs().chunks_exact(widths.output()).for_each(|output| spread.add(output));
            let Batch { rows, targets } = Batch::of_joined(&self.ranks.context, joined, widths)?;
            error += total(&network.forward(&self.ranks, &rows, targets.as_ref(), rule)?.errors.losses)?;
        }
        let fvu = error / (spread.variance() * spread.count as f64);
        if fvu.is_finite() {
            return Ok(fvu);
        }
        Err(Error::input(examples.name(), "the held-out rows are all alike, or their loss is not finite"))
    }

    fn write_log(&mut self, schedule: &Schedule, pass: &Pass<C>, heldout: Option<f64>) -> Result<()> {
        let active = pass.kept.codes.codes.to_vec()?.into_iter().filter(|&code| code > 0.0).count();
        let all = self.ranks.exchange([active as u64, self.dead_atoms(schedule.patience)?.len() as u64])?;
        let [active, dead] = [0, 1].map(|part| all.iter().map(|of_rank| of_rank[part]).sum::<u64>() as f64);
        let mut entry = json!({
            "step": self.state.steps,
            "steps": self.steps,
            "fvu": self.unexplained_variance(pass)?,
            "loss": self.started()?.loss(pass)?,
            "mean_active": active / pass.kept.codes.rows as f64,
            "dead_fraction": dead / self.training.atoms as f64,
            "revived": self.state.revived,
            "learning_rate": schedule.rate(self.state.steps),
        });
        for (key, value) in [("threshold", self.state.threshold), ("heldout_fvu", heldout)] {
            value.into_iter().for_each(|value| entry[key] = json!(value));
        }
        self.log.as_mut().map_or(Ok(()), |log| log.write(&entry))
    }
}
