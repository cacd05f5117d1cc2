//! Training an autoencoder or a transcoder a batch at a time.

use std::path::Path;
use std::sync::Arc;

use la_core::backend::check;
use la_core::dictionary::{DictionaryShape, Restart};
use la_core::{Buffer, Context};
use serde_json::json;

use super::checkpointer::{Identity, Resumed};
use super::data::{Batch, Examples, Widths};
use super::log::Log;
use super::network::{Network, Pass, total};
use super::ranks::{Group, Ranks};
use super::schedule::{Schedule, State};
use super::sparsity::Rule;
use super::start::{Sample, start};
use super::{AutoencoderKind, Training};
use crate::checkpoint::native;
use crate::dictionary::chunk_rows;
use crate::model::{Activation, Kind, Metadata};
use crate::source::{self, NamedRows};
use crate::spread::Spread;
use crate::{Error, Format, Model, Result, RowSource};

/// The length of a restarted encoder atom: enough to win on rows like its own, without swamping others.
const RESTART_GAIN: f64 = 0.5;

/// An autoencoder or a transcoder that learns from one batch at a time.
///
/// The first batch decides which of the two it is, and gives the starting weights and the scale of the loss.
///
/// ```
/// use manylane::prelude::*;
///
/// let batch: Vec<f32> = (0..512).map(|at| if at / 8 % 8 == at % 8 { 2.0 } else { 0.0 }).collect();
/// let mut trainer = Training::new(32, 2).kind(sae::AutoencoderKind::BatchTopK).trainer(&Cpu::new()?, 8, 200)?;
/// let mut unexplained = 1.0;
/// while trainer.steps_done() < 200 {
///     unexplained = trainer.step(&batch, None)?;
/// }
/// assert!(unexplained < 0.05 && trainer.model()?.shape().atoms() == 32);
/// # Ok::<(), manylane::Error>(())
/// ```
pub struct Trainer<C: Context> {
    training: Training,
    width: usize,
    steps: u32,
    identity: Identity,
    metadata: Metadata,
    ranks: Ranks<C>,
    heldout: Option<HostBatch>,
    /// It is opened by the first step, which knows where the run goes on from.
    log: Option<Log>,
    pub(super) state: State,
    /// `None` until the first step, unless the run was resumed.
    pub(super) network: Option<Network<C>>,
}

/// Rows and their targets on the host.
struct HostBatch {
    rows: NamedRows,
    targets: Option<NamedRows>,
}

impl HostBatch {
    fn read<C: Context>(batch: (&Buffer<f32, C>, Option<&Buffer<f32, C>>), widths: Widths) -> Result<Self> {
        let targets = batch.1.map(|targets| NamedRows::new("the targets", targets.to_vec()?, widths.output()));
        Ok(Self { rows: NamedRows::new("the rows", batch.0.to_vec()?, widths.row)?, targets: targets.transpose()? })
    }

    fn examples(&self) -> Examples<'_> {
        Examples { rows: &self.rows, targets: self.targets.as_ref().map(|targets| targets as _) }
    }

    /// Names the first row that is not finite.
    fn check_finite(&self) -> Result<()> {
        source::chunks(&self.examples(), 1024, source::read_finite).try_for_each(|chunk| chunk.map(drop))
    }
}

impl<C: Context> Trainer<C> {
    pub(super) fn new(
        training: &Training,
        ranks: Ranks<C>,
        width: usize,
        steps: usize,
        identity: Identity,
    ) -> Result<Self> {
        check::limit("train", "the number of steps", u32::MAX as usize, steps)?;
        if steps == 0 {
            return Err(Error::invalid("train", "the number of steps must be at least 1"));
        }
        if training.atoms / ranks.size().max(1) < training.k || ranks.rank() >= ranks.size() {
            return Err(Error::invalid("train", "each rank of a group needs at least k atoms"));
        }
        Ok(Self {
            training: training.clone(),
            width,
            steps: steps as u32,
            identity,
            metadata: training.full_metadata()?,
            ranks,
            heldout: None,
            log: None,
            state: State::default(),
            network: None,
        })
    }

    /// Shares the atoms among the ranks of `group`, before any step and before [`resume`](Self::resume).
    ///
    /// Every rank then makes the same calls, each with its own rows. A batch is all of those together.
    pub fn in_group(self, group: Arc<dyn Group<C>>) -> Result<Self> {
        if self.network.is_some() || self.heldout.is_some() {
            return Err(Error::invalid("train", "a trainer must join its group before anything else"));
        }
        let ranks = Ranks { context: self.ranks.context, group: Some(group) };
        Self::new(&self.training, ranks, self.width, self.steps as usize, self.identity)
    }

    /// Goes on from what [`save`](Self::save) left in `folder`, if it holds a checkpoint, with any number of ranks.
    ///
    /// The options must be the same, but for more steps. Feed it the batches from [`steps_done`](Self::steps_done) on.
    pub fn resume(mut self, folder: impl AsRef<Path>) -> Result<Self> {
        let Some(Resumed { model, state, settings }) = self.identity.read::<State>(&self.training, folder.as_ref())?
        else {
            return Ok(self);
        };
        let Kind::Autoencoder(encoder) = &model.kind else { return Err(settings.error("it is not an autoencoder")) };
        let network = native::read_parts(folder.as_ref(), &settings, "optimiser", |tensors| {
            Network::restored(&self.training, &self.ranks, &state, (&model, encoder), tensors)
        })?;
        let mut metadata = model.metadata;
        metadata.extend(self.metadata);
        (self.metadata, self.network, self.state, self.log) = (metadata, Some(network), state, None);
        Ok(self)
    }

    /// Keeps a copy of some rows, and scores the model on them 16 times over the run. In a group, each rank gives its own.
    pub fn hold_out(&mut self, rows: &[f32], targets: Option<&[f32]>) -> Result<()> {
        let Batch { rows, targets } = self.upload(rows, targets)?;
        let (widths, joined) = self.join(&rows, targets.as_ref())?;
        let batch = joined.as_ref().map_or((&rows, targets.as_ref()), |all| (&all.rows, all.targets.as_ref()));
        let heldout = HostBatch::read(batch, widths)?;
        heldout.check_finite().map_err(|error| Error::input("held out", error))?;
        self.heldout = Some(heldout);
        Ok(())
    }

    /// The steps taken so far, with those before a checkpoint.
    pub fn steps_done(&self) -> usize {
        self.state.steps as usize
    }

    /// Pairs of steps taken and the unexplained variance of the rows that are [held out](Self::hold_out).
    pub fn heldout_losses(&self) -> &[(u64, f64)] {
        &self.state.heldout_losses
    }

    /// Takes one step on `rows`, which lie one after another, and for a transcoder on their `targets`.
    ///
    /// Returns the batch's squared error before the step, over the variance of the first batch. A row that is not
    /// finite is an error that changes nothing.
    pub fn step(&mut self, rows: &[f32], targets: Option<&[f32]>) -> Result<f64> {
        let Batch { rows, targets } = self.upload(rows, targets)?;
        self.step_resident(&rows, targets.as_ref())
    }

    /// Like [`step`](Self::step), for rows on the trainer's context. Only the first batch is read by the host.
    pub fn step_resident(&mut self, rows: &Buffer<f32, C>, targets: Option<&Buffer<f32, C>>) -> Result<f64> {
        if self.state.steps == self.steps {
            return Err(Error::invalid("train", format!("all {} steps of the schedule have been taken", self.steps)));
        }
        let (widths, joined) = self.join(rows, targets)?;
        let (rows, targets) = joined.as_ref().map_or((rows, targets), |all| (&all.rows, all.targets.as_ref()));
        let count = rows.len() / widths.row;
        for values in [Some(rows), targets].into_iter().flatten() {
            let values = values.as_vector(values.len() / count, count)?;
            if !values.dot(values).max()?.is_finite() {
                HostBatch::read((rows, targets), widths)?.check_finite()?;
            }
        }
        if self.network.is_none() {
            self.heldout.iter().try_for_each(|heldout| heldout.examples().check_held_out(widths))?;
            self.start(&HostBatch::read((rows, targets), widths)?.examples())?;
            self.state.batch = count.try_into().ok();
        }
        let (batch, heldout) = (self.state.batch.map_or(count, usize::from), self.heldout.take());
        let pass = self.advance((rows, targets), batch, heldout.as_ref().map(HostBatch::examples));
        self.heldout = heldout;
        self.unexplained_variance(&pass?)
    }

    /// The model so far. In a group, every rank calls this and gets all of it.
    pub fn model(&self) -> Result<Model> {
        match (&self.network, &self.training.init) {
            (None, Some(init)) => Ok(Model { metadata: self.metadata.clone(), ..Model::clone(init) }),
            _ => Ok(self.collect(true)?.ok_or_else(not_started)?.0),
        }
    }

    /// Writes the model and all that [`resume`](Self::resume) needs. The folder always holds a whole checkpoint or none.
    ///
    /// In a group, every rank calls this, and the first writes.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (model, biases) = self.collect(self.ranks.rank() == 0)?.unzip();
        let tensors = self.started()?.optimiser(&self.ranks, self.training.atoms, biases)?;
        let optimiser: Vec<_> =
            tensors.iter().map(|(name, shape, values)| (*name, shape.clone(), &values[..])).collect();
        // The first release would go on from a fine-tuned model as if it were a new one.
        let version = if self.state.units.is_some() { 2 } else { 1 };
        let progress = native::Progress { record: self.identity.record(&self.state), optimiser: &optimiser, version };
        self.share_outcome(model.map(|model| native::write(folder.as_ref(), &model, Some(progress))))
    }

    /// Does [`Model::export`] with the model so far. In a group, every rank calls this, and the first writes.
    pub fn export(&self, format: Format, folder: impl AsRef<Path>) -> Result<()> {
        let model = self.collect(self.ranks.rank() == 0)?;
        self.share_outcome(model.map(|(model, _)| model.export(format, folder)))
    }

    /// Lets every rank return once the first has written, and fail if it has.
    fn share_outcome(&self, written: Option<Result<()>>) -> Result<()> {
        let [has_failed] = self.ranks.exchange([matches!(written, Some(Err(_))).into()])?[0];
        let elsewhere = || Err(Error::invalid("save", "the first rank could not write the folder, and says why"));
        written.unwrap_or_else(|| if has_failed > 0 { elsewhere() } else { Ok(()) })
    }

    fn started(&self) -> Result<&Network<C>> {
        self.network.as_ref().ok_or_else(not_started)
    }

    fn collect(&self, is_wanted: bool) -> Result<Option<(Model, super::transfer::Biases)>> {
        let threshold = self.state.threshold.unwrap_or(0.0) as f32;
        let activation = |margins: Option<&[f32]>| match (self.training.chosen_kind(), margins) {
            (AutoencoderKind::TopK, _) => Activation::TopK(self.training.k),
            (_, Some(margins)) => {
                Activation::JumpRelu(margins.iter().map(|margin| (margin + threshold).max(0.0)).collect())
            }
            (_, None) => Activation::JumpRelu(vec![threshold; self.training.atoms]),
        };
        self.started()?.model(&self.ranks, is_wanted, activation, &self.metadata)
    }

    fn upload(&self, rows: &[f32], targets: Option<&[f32]>) -> Result<Batch<C>> {
        let upload = |values| Buffer::from_slice(&self.ranks.context, values);
        Ok(Batch { rows: upload(rows)?, targets: targets.map(upload).transpose()? })
    }

    /// The widths of a batch, and in a group the rows of all ranks. What one rank got wrong fails on all.
    fn join(&self, rows: &Buffer<f32, C>, targets: Option<&Buffer<f32, C>>) -> Result<(Widths, Option<Batch<C>>)> {
        let lengths = self.ranks.exchange([rows.len() as u64, targets.map_or(0, |targets| targets.len() as u64)])?;
        let [row_lengths, target_lengths] =
            [0, 1].map(|part| lengths.iter().map(|all| all[part] as usize).collect::<Vec<_>>());
        let shape = DictionaryShape::of(0, self.width, 1)?;
        let counts = row_lengths.iter().map(|&len| shape.rows_in("train", len)).collect::<Result<Vec<_>>>()?;
        let count: usize = counts.iter().sum();
        if count == 0 {
            return Err(Error::invalid("train", "a batch needs at least one row"));
        }
        let target_width = target_lengths.iter().sum::<usize>() / count;
        let is_even = counts.iter().zip(&target_lengths).all(|(count, &len)| count * target_width == len);
        if !is_even || (target_width == 0 && targets.is_some() && self.ranks.group.is_none()) {
            return Err(Error::invalid("train", "there must be one target for each row, all of one width"));
        }
        let widths = Widths { row: self.width, target: Some(target_width).filter(|&width| width > 0) };
        self.network.iter().try_for_each(|network| widths.check("the batch", network.widths))?;
        if self.ranks.group.is_none() {
            return Ok((widths, None));
        }
        // A rank with no rows may have brought no targets.
        let targets = widths.target.map(|_| self.ranks.join_known(targets.unwrap_or(rows), &target_lengths));
        Ok((widths, Some(Batch { targets: targets.transpose()?, rows: self.ranks.join_known(rows, &row_lengths)? })))
    }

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

    fn unexplained_variance(&self, pass: &Pass<C>) -> Result<f64> {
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

fn not_started() -> Error {
    Error::invalid("train", "the trainer has no weights until its first step")
}

impl<C: Context> std::fmt::Debug for Trainer<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Trainer")
            .field("steps_done", &self.state.steps)
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}
