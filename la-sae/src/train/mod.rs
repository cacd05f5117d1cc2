//! Training: its options, and what it returns.

mod autoencoder;
mod checkpointer;
mod choices;
mod counting;
mod data;
mod frames;
mod loader;
mod log;
mod network;
mod ranks;
mod revival;
mod schedule;
mod sparsity;
mod start;
mod step;
mod trainer;
mod transfer;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use data::TrainingData;
use la_core::{Context, Progress};
use la_io::{FolderLock, OutputDir};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
pub use ranks::ProcessGroup;
pub use trainer::Trainer;

use crate::frames::Coder;
use crate::{Error, Model, NotPromoted, Result, RowSource};

/// Which codes an autoencoder or a transcoder keeps, and what its loss is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AutoencoderKind {
    /// The `k` largest codes of each row.
    TopK,
    /// The largest codes of a batch, `k` a row on average. The trained model keeps those above a threshold.
    BatchTopK,
    /// BatchTopK, with a loss for each of several [nested sets](Training::widths) of leading atoms.
    Matryoshka,
}

/// The options of a training run. The same options, rows and backend give the same bits.
///
/// ```
/// use manylane::prelude::*;
///
/// let values: Vec<f32> = (0..8000).map(|at| if at / 8 % 8 == at % 8 { 2.0 } else { 0.0 }).collect();
/// let (cpu, rows) = (Cpu::new()?, RowSlice::new(&values, 8)?);
/// let model = Training::new(32, 2).epochs(8).run(&cpu, &rows)?.model;
/// assert!(model.on(&cpu)?.evaluate(&rows)?.fvu < 0.01);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Training {
    atoms: usize,
    k: usize,
    block: Option<usize>,
    coder: Option<Coder>,
    curved: bool,
    epochs: usize,
    batch: Option<usize>,
    learning_rate: Option<f32>,
    revive: Option<bool>,
    kind: Option<AutoencoderKind>,
    widths: Option<Vec<usize>>,
    skip: bool,
    init: Option<Arc<Model>>,
    metadata: Option<String>,
    log: Option<PathBuf>,
    seed: u64,
    folder: Option<PathBuf>,
    interval: Option<Duration>,
    resume: bool,
}

/// A trained model, and how its training went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// Pairs of steps taken and the unexplained variance of the rows in hand. A step of frames is a pass.
    pub losses: Vec<(u64, f64)>,
    /// The same for the rows that were [held out](TrainingData::heldout).
    pub heldout_losses: Vec<(u64, f64)>,
    /// For each block, the rows that used it: over the whole run, or for frames in the last epoch.
    pub uses: Vec<u64>,
    /// The steps of Adam, or for frames the passes over the rows or their sample.
    pub steps: u64,
    /// How many times a dead atom of an autoencoder was restarted.
    pub revived: u64,
    /// The sweeps that refitted curves.
    pub sweeps: u64,
    /// In a run for curved atoms, each frame that stayed flat, and why.
    pub not_promoted: Vec<(usize, NotPromoted)>,
}

impl Training {
    /// A TopK autoencoder of `atoms` atoms that keeps `k` for each row, trained for four epochs.
    pub fn new(atoms: usize, k: usize) -> Self {
        Self {
            atoms,
            k,
            block: None,
            coder: None,
            curved: false,
            epochs: 4,
            batch: None,
            learning_rate: None,
            revive: None,
            kind: None,
            widths: None,
            skip: false,
            init: None,
            metadata: None,
            log: None,
            seed: 0,
            folder: None,
            interval: None,
            resume: false,
        }
    }

    /// Sets an autoencoder's kind. The default is TopK, or what suits the [initial model](Self::init).
    pub fn kind(self, kind: AutoencoderKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    /// Sets the atoms in each Matryoshka level, in ascending order. A last level has all.
    ///
    /// The default is the initial model's, or else a sixteenth and a quarter of the atoms.
    pub fn widths(self, widths: impl Into<Vec<usize>>) -> Self {
        Self { widths: Some(widths.into()), ..self }
    }

    /// Whether a transcoder also has a linear map from its row to its output.
    pub fn skip(self, skip: bool) -> Self {
        Self { skip, ..self }
    }

    /// Fine-tunes `model`, which has this run's sizes, and keeps its metadata.
    ///
    /// A threshold model goes on as BatchTopK, or as Matryoshka if its metadata names the widths.
    pub fn init(self, model: impl Into<Arc<Model>>) -> Self {
        Self { init: Some(model.into()), ..self }
    }

    /// Adds the keys of a JSON object, such as `model_name` and `hook_name`, to the model's [metadata](Model::metadata).
    pub fn metadata(self, json: impl Into<String>) -> Self {
        Self { metadata: Some(json.into()), ..self }
    }

    /// Writes the run's figures into `file` as it goes, a JSON object to a line.
    pub fn log(self, file: impl Into<PathBuf>) -> Self {
        Self { log: Some(file.into()), ..self }
    }

    /// Trains orthonormal frames of `block` atoms instead, from 1 to 4. Each row keeps `k` frames.
    pub fn frames(self, block: usize) -> Self {
        Self { block: Some(block), ..self }
    }

    /// Sets how frames choose their blocks. The default is greedy.
    pub fn coder(self, coder: Coder) -> Self {
        Self { coder: Some(coder), ..self }
    }

    /// Whether a frame of two or more atoms whose codes lie on a closed curve becomes that curve.
    pub fn curved(self, curved: bool) -> Self {
        Self { curved, ..self }
    }

    /// Sets the passes over all rows. For frames they follow the cold start.
    pub fn epochs(self, epochs: usize) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the rows in a step. The default is a 256th of them, from 64 to 8,192.
    ///
    /// Frames take one step a pass, so for them this only bounds the rows that are read at once.
    pub fn batch(self, batch: usize) -> Self {
        Self { batch: Some(batch), ..self }
    }

    /// Sets an autoencoder's peak learning rate. The default follows from the width and the steps.
    pub fn learning_rate(self, rate: f32) -> Self {
        Self { learning_rate: Some(rate), ..self }
    }

    /// Whether an autoencoder's dead atoms are restarted. By default they are, but not in fine-tuning.
    pub fn revive(self, revive: bool) -> Self {
        Self { revive: Some(revive), ..self }
    }

    /// Sets the seed of every random choice.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Keeps a checkpoint in `folder`: from time to time, when cancelled, and at the end.
    ///
    /// A folder that another run is training into is refused.
    pub fn checkpoint(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Sets the time between checkpoints. By default it is a second, or 20 times what the last took to write.
    pub fn checkpoint_interval(self, interval: Duration) -> Self {
        Self { interval: Some(interval), ..self }
    }

    /// Whether to go on from the folder's checkpoint, if it has one.
    ///
    /// The run then ends with the bits of an unbroken one. Only the epochs may differ, by growing.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// Trains on `rows`. A row that is not finite is an error, and the last checkpoint stays.
    pub fn run<C: Context>(&self, context: &C, rows: &dyn RowSource) -> Result<Trained> {
        self.run_with_progress(context, rows, |_| ControlFlow::Continue(()))
    }

    /// Like [`run`](Self::run), reporting steps. For frames the total is an estimate. `progress` can cancel.
    pub fn run_with_progress<C: Context>(
        &self,
        context: &C,
        rows: &dyn RowSource,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Trained> {
        self.run_on(context, TrainingData::new(rows), progress)
    }

    /// Like [`run_with_progress`](Self::run_with_progress), with targets or held-out rows too.
    pub fn run_on<C: Context>(
        &self,
        context: &C,
        data: TrainingData<'_>,
        progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Trained> {
        self.run_and_then(context, data, progress, |_| Ok(()))
    }

    /// Like [`run_on`](Self::run_on), and calls `finish` before another run can have the folder.
    #[doc(hidden)]
    pub fn run_and_then<C: Context>(
        &self,
        context: &C,
        data: TrainingData<'_>,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
        finish: impl FnOnce(&Trained) -> Result<()>,
    ) -> Result<Trained> {
        let shape = self.check(data.examples.rows.width())?;
        data.check()?;
        self.check_examples(&data.examples)?;
        let _claim = self.folder.as_deref().map(claim).transpose()?;
        let trained = match self.frame_size() {
            None => autoencoder::train(self, context, data, &mut progress),
            Some(_) => frames::train(self, shape, context, data, &mut progress),
        }?;
        finish(&trained)?;
        Ok(trained)
    }

    /// A trainer for rows of `width` columns, which you feed `steps` batches. The epochs play no part.
    pub fn trainer<C: Context>(&self, context: &C, width: usize, steps: usize) -> Result<Trainer<C>> {
        self.check(width)?;
        if self.frame_size().is_some() {
            return Err(Error::invalid("train", "frames learn from passes over all rows, and not a batch at a time"));
        }
        if self.batch.is_some() || self.folder.is_some() {
            return Err(Error::invalid("train", "a trainer is handed its batches, and saves and resumes when told to"));
        }
        let identity = checkpointer::Identity::of_trainer(self, width, steps);
        Trainer::new(self, ranks::Ranks { context: context.clone(), group: None }, width, steps, identity)
    }
}

/// Two runs in one folder would keep replacing each other's checkpoints, so the second is refused.
fn claim(folder: &Path) -> Result<FolderLock> {
    let taken = || Error::input(folder.display(), "another run is training into it: wait, or choose another folder");
    OutputDir::create(folder)?.claim()?.ok_or_else(taken)
}

/// What a stream of random numbers is for. Each is made afresh from the seed, so none needs saving.
#[derive(Clone, Copy)]
enum Purpose {
    Start,
    DecoderStart,
    Runs { epoch: u64 },
    Window { epoch: u64, index: u64 },
    Round { round: u64 },
}

fn random(seed: u64, purpose: Purpose) -> ChaCha8Rng {
    // The second word keeps the purposes apart. To change one would change every run, resumed ones too.
    let words = match purpose {
        Purpose::Start => [seed, 0, 0, 0],
        Purpose::Runs { epoch } => [seed, 1, epoch, 0],
        Purpose::Window { epoch, index } => [seed, 2, epoch, index],
        Purpose::Round { round } => [seed, 3, round, 0],
        Purpose::DecoderStart => [seed, 4, 0, 0],
    };
    ChaCha8Rng::from_seed(bytemuck::cast(words.map(u64::to_le_bytes)))
}
