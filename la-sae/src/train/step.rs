//! All that happens in one step of a trainer: the passes, the threshold, revival, and the figures.

use la_core::dictionary::DictionaryShape;
use la_core::{Buffer, Context};
use serde_json::json;

use super::AutoencoderKind;
use super::data::{Batch, Examples};
use super::log::Log;
use super::network::{Pass, total};
use super::schedule::{BatchSize, Schedule};
use super::sparsity::Rule;
use super::start::{Sample, start};
use super::trainer::{Trainer, not_started};
use crate::dictionary::chunk_rows;
use crate::spread::Spread;
use crate::{Error, Result, RowSource, source};

impl<C: Context> Trainer<C> {
    pub(super) fn start(&mut self, examples: &Examples<'_>) -> Result<()> {
        self.training.check_examples(examples)?;
        let (network, state) = start(&self.training, &self.ranks, examples)?;
        (self.network, self.state) = (Some(network), state);
        Ok(())
    }

    pub(super) fn open_log(&mut self) -> Result<()> {
        if let (Some(path), None, 0) = (&self.training.log, &self.log, self.ranks.rank()) {
            self.log = Some(Log::open(path, self.state.steps.into())?);
        }
        Ok(())
    }

    /// Takes a step on finite rows. TopK on its own seldom waits for a device.
    pub(super) fn advance(
        &mut self,
        (rows, targets): (&Buffer<f32, C>, Option<&Buffer<f32, C>>),
        batch: BatchSize,
        heldout: Option<Examples<'_>>,
    ) -> Result<Pass<C>> {
        self.open_log()?;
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
            self.state.threshold = Some(schedule.threshold(step, self.state.threshold, least, pass.kept.codes.rows));
        }
        if schedule.records_loss(step) {
            self.state.losses.push((step.into(), self.unexplained_variance(&pass)?));
        }
        if self.training.revives() && schedule.revives_after(step) {
            self.revive(&pass, schedule.patience)?;
        }
        let heldout = heldout.filter(|_| schedule.scores_heldout(step)).map(|rows| self.score(&rows)).transpose()?;
        self.state.heldout_losses.extend(heldout.map(|loss| (u64::from(step), loss)));
        if self.is_logged && (schedule.logs(step) || heldout.is_some()) {
            self.write_log(&schedule, &pass, heldout)?;
        }
        Ok(pass)
    }

    pub(super) fn unexplained_variance(&self, pass: &Pass<C>) -> Result<f64> {
        let loss = total(&pass.errors.losses)? / pass.errors.losses.len() as f64 / self.state.variance;
        let cause = || format!("the loss is not finite at step {}; try a lower learning rate", self.state.steps);
        if loss.is_finite() { Ok(loss) } else { Err(Error::invalid("train", cause())) }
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
