//! Training frames, in stages that each end in a state that can be saved.
//!
//! Rounds of the cold start work on a resident sample, whose size follows from the dictionary's.
//! Epochs then stream every row, and curves are fitted last.

use std::path::Path;

use la_core::backend::host_zeros;
use la_core::dictionary::{DictionaryShape, Selection};
use la_core::{Buffer, Context, OnProgress, Progress};

use serde_json::json;

use super::checkpointer::{Checkpointer, Identity};
use super::loader::Loader;
use super::log::Log;
use super::{Purpose, Trained, Training, TrainingData, random};
use crate::checkpoint::native;
use crate::curves::{self, Curve};
use crate::frames::{self, Coder, Frames, Pass, Search};
use crate::model::{Kind, Metadata};
use crate::source;
use crate::spread::Spread;
use crate::{Error, Model, NotPromoted, Result, RowSource};

/// The sample has room for this many uses of each block, within this many values.
const SAMPLE_USES: usize = 1000;
const SAMPLE_VALUES: usize = 1 << 26;
const MAX_ROUNDS: u64 = 8;
const SCOUT_PASSES: usize = 12;
const POOL_PASSES: usize = 3;
const MAX_POLISH_PASSES: usize = 20;
/// About how many passes a round takes, for progress reports.
const ROUND_PASSES: u64 = 24;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct State {
    rounds: u64,
    /// The sample's squared error under the best round's frames.
    best_loss: f64,
    started: bool,
    epochs: usize,
    curves_fitted: bool,
    passes: u64,
    sweeps: u64,
    losses: Vec<(u64, f64)>,
    uses: Vec<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    heldout_losses: Vec<(u64, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    not_promoted: Vec<(usize, NotPromoted)>,
}

/// All that a stage changes.
#[derive(Clone)]
struct Snapshot {
    frames: Frames,
    offset: Vec<f32>,
    curves: Vec<Option<Curve>>,
    state: State,
}

struct Run<'a, 'b, C: Context> {
    training: &'a Training,
    shape: DictionaryShape,
    rows: &'a dyn RowSource,
    progress: &'a mut OnProgress<'b>,
    coder: Coder,
    metadata: Metadata,
    sample: Buffer<f32, C>,
    variance: f64,
    now: Snapshot,
}

pub(super) fn train<C: Context>(
    training: &Training,
    shape: DictionaryShape,
    context: &C,
    data: TrainingData<'_>,
    progress: &mut OnProgress<'_>,
) -> Result<Trained> {
    let (rows, identity) = (data.examples.rows, Identity::of_run(training, &data.examples)?);
    let mut checkpointer = Checkpointer::new(training)?;
    let resumed = checkpointer.folder_to_resume().map(|folder| identity.read::<State>(training, folder));
    let initial = training.init.as_deref().map(|init| (init.clone(), State { started: true, ..State::default() }));
    let earlier = resumed.transpose()?.flatten().map(|resumed| (resumed.model, resumed.state)).or(initial);
    let mut metadata = earlier.as_ref().map(|(model, _)| model.metadata.clone()).unwrap_or_default();
    metadata.extend(training.full_metadata()?);
    let wanted = (SAMPLE_USES * shape.blocks / training.k).max(4096).min(SAMPLE_VALUES / shape.width);
    let mut sample = host_zeros(wanted.min(rows.count()) * shape.width)?;
    Loader::new(rows, 1, training.seed).read(0, 0, &mut sample)?;
    let spread = Spread::of(&sample, shape.width);
    let now = match earlier {
        Some((Model { decoder, offset, kind, .. }, state)) => {
            let curves = if let Kind::Frames { curves, .. } = kind { curves } else { Vec::new() };
            Snapshot { frames: Frames::new(shape.width, shape.block, decoder), offset, curves, state }
        }
        None => Snapshot {
            frames: Frames::new(shape.width, shape.block, Vec::new()),
            offset: spread.mean_row(),
            curves: Vec::new(),
            state: State::default(),
        },
    };
    let (coder, variance) = (training.coder.unwrap_or_default(), spread.variance().max(f64::MIN_POSITIVE));
    let sample = Buffer::from_vec(context, sample)?;
    let mut run = Run { training, shape, rows, progress, coder, metadata, sample, variance, now };
    let mut log = training.log.as_ref().map(|path| Log::open(path, run.now.state.passes)).transpose()?;
    let write = |folder: &Path, model: Model, state: &State| {
        native::write(
            folder,
            &model,
            Some(native::Progress { record: identity.record(state), optimiser: &[], version: 1 }),
        )
    };

    loop {
        let before = run.now.clone();
        match run.stage() {
            Ok(false) => break,
            Ok(true) => run.record(data.heldout.map(|heldout| heldout.rows), log.as_mut())?,
            Err(error) => {
                if matches!(error, la_core::Error::Cancelled) && before.state.passes > 0 {
                    checkpointer.save(|folder| write(folder, run.model(&before), &before.state))?;
                }
                return Err(error);
            }
        }
        if checkpointer.is_due() {
            checkpointer.save(|folder| write(folder, run.model(&run.now), &run.now.state))?;
        }
    }
    checkpointer.save(|folder| write(folder, run.model(&run.now), &run.now.state))?;
    let model = run.model(&run.now);
    let State { losses, heldout_losses, uses, passes, sweeps, not_promoted, .. } = run.now.state;
    Ok(Trained { model, losses, heldout_losses, uses, steps: passes, revived: 0, sweeps, not_promoted })
}

impl<C: Context> Run<'_, '_, C> {
    fn model(&self, snapshot: &Snapshot) -> Model {
        let kind = Kind::Frames { k: self.training.k, coder: self.coder, curves: snapshot.curves.clone() };
        Model {
            shape: self.shape,
            decoder: snapshot.frames.values().into(),
            offset: snapshot.offset.clone(),
            kind,
            metadata: self.metadata.clone(),
        }
    }

    /// Scores the held-out rows after a stage, and writes its line of the log.
    fn record(&mut self, heldout: Option<&dyn RowSource>, log: Option<&mut Log>) -> Result<()> {
        let step = self.now.state.passes;
        let mut entry = json!({"step": step, "fvu": self.now.state.losses.last().map(|loss| loss.1)});
        if let Some(rows) = heldout {
            let figures = self.model(&self.now).on(self.sample.context())?.evaluate(rows)?;
            if figures.failed_rows > 0 || !figures.fvu.is_finite() {
                return Err(Error::input(rows.name(), "the held-out rows are all alike, or one is not finite"));
            }
            self.now.state.heldout_losses.push((step, figures.fvu));
            entry["heldout_fvu"] = json!(figures.fvu);
        }
        log.map_or(Ok(()), |log| log.write(&entry))
    }

    /// Runs the next stage, if there is one.
    fn stage(&mut self) -> Result<bool> {
        let state = &self.now.state;
        if !state.started {
            self.round()?;
        } else if state.epochs < self.training.epochs {
            self.epoch()?;
        } else if self.training.curved && !state.curves_fitted {
            let (centred, search) = (self.centred()?, Search::finishing(self.coder));
            let fitted = curves::fit(&mut self.now.frames, &centred, self.training.k, search)?;
            (self.now.curves, self.now.state.sweeps, self.now.state.curves_fitted) =
                (fitted.curves, fitted.sweeps, true);
            self.now.state.not_promoted = fitted.not_promoted;
            self.count_pass()?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn centred(&self) -> Result<Buffer<f32, C>> {
        Selection::centre(&self.sample, &Buffer::from_slice(self.sample.context(), &self.now.offset)?)
    }

    fn count_pass(&mut self) -> Result<()> {
        let state = &mut self.now.state;
        state.passes += 1;
        let planned = if state.started { state.passes } else { (state.rounds + 1).max(2) * ROUND_PASSES };
        let total = planned.max(state.passes) + (self.training.epochs - state.epochs) as u64;
        Progress::report(self.progress, state.passes, total)
    }

    /// Codes `rows` and moves `frames` once. Returns the squared error before the move.
    fn pass(&mut self, frames: &mut Frames, rows: &Buffer<f32, C>, k: usize) -> Result<f64> {
        let mut pass = Pass::new(rows.context(), frames, k, Search::training(self.coder))?;
        for chunk in frames::split(rows, frames.shape(), k) {
            pass.add(&chunk?)?;
        }
        let loss = pass.finish(frames)?.loss;
        self.count_pass()?;
        Ok(loss)
    }

    /// Proposes frames for what is still unexplained, pools them with the old ones, prunes and polishes.
    fn round(&mut self) -> Result<()> {
        let (rows, k, blocks) = (self.centred()?, self.training.k, self.shape.blocks);
        let (count, search, first) =
            (rows.len() / self.shape.width, Search::training(self.coder), self.now.state.rounds == 0);
        let mut rng = random(self.training.seed, Purpose::Round { round: self.now.state.rounds });

        let left = if first { None } else { Some(frames::residuals(&self.now.frames, &rows, k, search)?) };
        let left = left.as_ref().unwrap_or(&rows);
        let (scout_count, scout_k) = if first { (2 * blocks, k) } else { (blocks.div_ceil(2), 1) };
        let mut scouts = frames::draw_scouts(left, self.shape.width, scout_count, &mut rng)?;
        for _ in 0..SCOUT_PASSES {
            self.pass(&mut scouts, left, scout_k)?;
        }
        let mut pool = self.now.frames.clone();
        pool.append(&frames::widen(scouts, self.shape.block, (&rows, left), count * k / blocks, &mut rng)?);
        for _ in 0..POOL_PASSES {
            self.pass(&mut pool, &rows, k)?;
        }
        frames::prune(&mut pool, blocks, &rows, k, search)?;
        self.count_pass()?;

        let mut loss = f64::INFINITY;
        for _ in 0..MAX_POLISH_PASSES {
            let before = std::mem::replace(&mut loss, self.pass(&mut pool, &rows, k)?);
            self.now.state.losses.push((self.now.state.passes, loss / count as f64 / self.variance));
            if loss >= 0.995 * before {
                break;
            }
        }
        let state = &mut self.now.state;
        state.rounds += 1;
        state.started = state.rounds == MAX_ROUNDS || (!first && loss >= 0.98 * state.best_loss);
        if first || loss < state.best_loss {
            (self.now.frames, state.best_loss) = (pool, loss);
        }
        Ok(())
    }

    /// One pass over every row, which also moves the offset by the mean residual.
    fn epoch(&mut self) -> Result<()> {
        let (context, k, width) = (self.sample.context(), self.training.k, self.shape.width);
        let (offset, mut spread) = (Buffer::from_slice(context, &self.now.offset)?, Spread::new(width));
        let mut pass = Pass::new(context, &self.now.frames, k, Search::training(self.coder))?;
        let chunk = frames::chunk_rows(self.shape, k).min(self.training.batch.unwrap_or(usize::MAX));
        for rows in source::chunks(self.rows, chunk, source::read_finite) {
            let rows = rows?;
            rows.chunks_exact(width).for_each(|row| spread.add(row));
            pass.add(&Selection::centre(&Buffer::from_vec(context, rows)?, &offset)?)?;
        }
        let totals = pass.finish(&mut self.now.frames)?;
        let means = spread.means.iter().zip(&totals.decoded);
        self.now.offset = means.map(|(mean, decoded)| (mean - decoded / spread.count as f64) as f32).collect();

        let state = &mut self.now.state;
        state.losses.push((state.passes + 1, totals.loss / spread.count as f64 / self.variance));
        (state.uses, state.epochs, state.curves_fitted) = (totals.uses, state.epochs + 1, false);
        state.not_promoted.clear();
        self.now.curves.clear();
        self.count_pass()
    }
}
