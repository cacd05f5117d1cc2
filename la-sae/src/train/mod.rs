//! Training: its options, and what it returns.

mod checkpointer;
mod frames;
mod loader;
mod topk;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use la_core::backend::check;
use la_core::dictionary::{DictionaryShape, MAX_K, MAX_TRAINING_WIDTH};
use la_core::{Context, Progress};
use la_io::{FolderLock, OutputDir};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::frames::{Coder, MAX_CODES};
use crate::{Error, Model, Result, RowSource};

/// The most atoms in a trained frame.
const MAX_FRAME: usize = 4;
/// The most frames. Past this, the cold start's sample has too few rows for each.
const MAX_FRAMES: usize = 1 << 17;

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
    revive: bool,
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
    /// For each block, the rows that used it: over the whole run, or for frames in the last epoch.
    pub uses: Vec<u64>,
    /// The steps of Adam, or for frames the passes over the rows or their sample.
    pub steps: u64,
    /// How many times a dead atom of an autoencoder was restarted.
    pub revived: u64,
    /// The sweeps that refitted curves.
    pub sweeps: u64,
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
            revive: true,
            seed: 0,
            folder: None,
            interval: None,
            resume: false,
        }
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

    /// Whether an autoencoder's dead atoms are restarted. By default they are.
    pub fn revive(self, revive: bool) -> Self {
        Self { revive, ..self }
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
        self.run_and_then(context, rows, progress, |_| Ok(()))
    }

    /// Like [`run_with_progress`](Self::run_with_progress), and calls `finish` before another run can have the folder.
    #[doc(hidden)]
    pub fn run_and_then<C: Context>(
        &self,
        context: &C,
        rows: &dyn RowSource,
        mut progress: impl FnMut(Progress) -> ControlFlow<()>,
        finish: impl FnOnce(&Trained) -> Result<()>,
    ) -> Result<Trained> {
        let shape = self.check(rows)?;
        let _claim = self.folder.as_deref().map(claim).transpose()?;
        let trained = match self.block {
            None => topk::train(self, shape, context, rows, &mut progress),
            Some(_) => frames::train(self, shape, context, rows, &mut progress),
        }?;
        finish(&trained)?;
        Ok(trained)
    }

    fn check(&self, rows: &dyn RowSource) -> Result<DictionaryShape> {
        let (block, width) = (self.block.unwrap_or(1), rows.width());
        check::limit("train", "the block size", MAX_FRAME.min(width), block)?;
        check::limit("train", "the width", MAX_TRAINING_WIDTH, width)?;
        let shape = DictionaryShape::of(check::count("train", &[self.atoms, width])?, width, block)?;
        let frames = self.block.is_some();
        let refusals = [
            (self.k == 0 || self.atoms == 0, "k and the number of atoms must be at least 1"),
            (self.k > shape.blocks, "k must not exceed the number of blocks"),
            (self.epochs == 0 || self.batch == Some(0), "the epochs and the batch must be at least 1"),
            (self.curved && block < 2, "curved atoms need blocks of 2 to 4"),
            (self.coder == Some(Coder::Greedy) && !frames, "the greedy coder needs blocks"),
            (self.learning_rate.is_some() && frames, "frames have no learning rate"),
            (
                self.learning_rate.is_some_and(|rate| !(rate > 0.0 && rate.is_finite())),
                "the learning rate must be positive",
            ),
            (self.resume && self.folder.is_none(), "resuming needs a checkpoint folder"),
        ];
        if let Some((_, reason)) = refusals.into_iter().find(|refusal| refusal.0) {
            return Err(Error::invalid("train", reason));
        }
        check::limit("train", "k", if frames { MAX_CODES / block } else { MAX_K }, self.k)?;
        if frames {
            check::limit("train", "the number of frames", MAX_FRAMES, shape.blocks)?;
        }
        if rows.count() == 0 {
            return Err(Error::input(rows.name(), "there are no rows to train on"));
        }
        Ok(shape)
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
    };
    ChaCha8Rng::from_seed(bytemuck::cast(words.map(u64::to_le_bytes)))
}
