//! Training an autoencoder or a transcoder a batch at a time.

use std::path::Path;
use std::sync::Arc;

use la_core::backend::check;
use la_core::dictionary::DictionaryShape;
use la_core::{Buffer, Context};

use super::checkpointer::{Identity, Resumed};
use super::data::{Batch, Examples, Widths};
use super::log::Log;
use super::network::Network;
use super::ranks::{ProcessGroup, Ranks};
use super::schedule::{BatchSize, State};
use super::{AutoencoderKind, Training};
use crate::checkpoint::native;
use crate::model::{Activation, Kind, Metadata};
use crate::source::{self, NamedRows};
use crate::{Error, Format, Model, Result};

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
    pub(super) training: Training,
    pub(super) width: usize,
    pub(super) steps: u32,
    identity: Identity,
    metadata: Metadata,
    pub(super) ranks: Ranks<C>,
    heldout: Option<HostBatch>,
    /// It is opened by the first step, which knows where the run goes on from.
    pub(super) log: Option<Log>,
    /// Whether the first rank has a log, for whose figures all must be asked.
    pub(super) is_logged: bool,
    pub(super) state: State,
    /// `None` until the first step, unless the run was resumed.
    pub(super) network: Option<Network<C>>,
}

/// What a rank is about to do with its rows.
#[derive(Clone, Copy)]
enum Call {
    HoldOut,
    Step,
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
            is_logged: training.log.is_some(),
            state: State::default(),
            network: None,
        })
    }

    /// Shares the atoms among the ranks of `group`, before any step and before [`resume`](Self::resume).
    ///
    /// Every rank then makes the same calls, each with its own rows. A batch is all of those together.
    pub fn in_group(self, group: Arc<dyn ProcessGroup<C>>) -> Result<Self> {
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

    /// Keeps a copy of some rows, and scores the model on them about 16 times over the run.
    /// In a group, each rank gives its own.
    pub fn hold_out(&mut self, rows: &[f32], targets: Option<&[f32]>) -> Result<()> {
        let Batch { rows, targets } = self.upload(rows, targets)?;
        self.agree(Call::HoldOut, Ok(()))?;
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
        let opened = self.open_log();
        self.agree(Call::Step, opened)?;
        let (widths, joined) = self.join(rows, targets)?;
        let (rows, targets) = joined.as_ref().map_or((rows, targets), |all| (&all.rows, all.targets.as_ref()));
        let count = rows.len() / widths.row;
        let squares = |values: &Buffer<f32, C>| {
            let values = values.as_vector(values.len() / count, count)?;
            values.dot(values).per_lane()
        };
        let mut of_examples = squares(rows)?;
        targets.into_iter().try_for_each(|targets| of_examples.try_add_assign(&squares(targets)?))?;
        if !of_examples.norm_max().max()?.is_finite() {
            HostBatch::read((rows, targets), widths)?.check_finite()?;
        }
        if self.network.is_none() {
            if count == 1 {
                return Err(Error::invalid(
                    "train",
                    "the first batch sets the scale of the loss, so it needs more than one row",
                ));
            }
            self.heldout.iter().try_for_each(|heldout| heldout.examples().check_held_out(widths))?;
            self.start(&HostBatch::read((rows, targets), widths)?.examples())?;
        }
        let before = self.state.batch.unwrap_or(count as f64).max(1.0);
        let usual = *self.state.batch.insert(before + (count as f64 - before) / f64::from(self.state.steps + 1));
        let (batch, heldout) = (BatchSize { usual: usual.round() as usize, averaged: count }, self.heldout.take());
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

    pub(super) fn started(&self) -> Result<&Network<C>> {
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

    /// Fails on every rank unless all are `ready` for the same call of the same run. Their collectives would not match.
    fn agree(&mut self, call: Call, ready: Result<()>) -> Result<()> {
        if self.ranks.group.is_none() {
            return ready;
        }
        let options = crc32fast::hash(self.identity.record(&()).to_string().as_bytes());
        let (is_logged, has_failed) = (self.training.log.is_some(), ready.is_err());
        let all = self.ranks.exchange([
            options.into(),
            self.state.steps.into(),
            call as u64,
            has_failed.into(),
            is_logged.into(),
        ])?;
        ready?;
        let causes = [
            "the ranks must have the same options, seed and initial model",
            "the ranks have taken different steps: all must resume from one folder, which all can read",
            "all ranks must hold out rows, or none: one that has no rows to give gives an empty array",
            "the first rank could not open the log, and says why",
        ];
        if let Some(part) = (0..causes.len()).find(|&part| all.iter().any(|of_rank| of_rank[part] != all[0][part])) {
            return Err(Error::invalid("train", causes[part]));
        }
        let [.., first_has_log] = all[0];
        self.is_logged = first_has_log > 0;
        Ok(())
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
}

pub(super) fn not_started() -> Error {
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
