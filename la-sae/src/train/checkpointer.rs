//! When and what a run saves, and whether a checkpoint is its own.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Training;
use crate::checkpoint::native::{self, CONFIG, Part};
use crate::checkpoint::reading::Settings;
use crate::{Model, Result, RowSource};

pub(super) struct Checkpointer<'a> {
    training: &'a Training,
    /// Everything that decides the result, but for the epochs.
    identity: Value,
    last: Instant,
    interval: Duration,
}

/// What a checkpoint holds of a run.
pub(super) struct Resumed<'a, State> {
    pub(super) model: Model,
    pub(super) state: State,
    pub(super) folder: &'a Path,
    pub(super) settings: Settings,
}

impl<'a> Checkpointer<'a> {
    /// Checks at once that the folder can take checkpoints.
    pub(super) fn new(training: &'a Training, rows: &dyn RowSource) -> Result<Self> {
        let (mut checksum, mut row) = (crc32fast::Hasher::new(), vec![0.0; rows.width()]);
        for at in (0..rows.count()).step_by(rows.count().div_ceil(16)) {
            rows.read(at, &mut row)?;
            row.iter().for_each(|value| checksum.update(&value.to_le_bytes()));
        }
        let Training { atoms, k, block, coder, curved, batch, learning_rate, revive, seed, .. } = training;
        let identity = json!({
            "atoms": atoms, "k": k, "block": block, "coder": block.map(|_| coder.unwrap_or_default()), "curved": curved,
            "batch": batch, "learning_rate": learning_rate, "revive": revive, "seed": seed,
            "width": rows.width(), "rows": rows.count(), "checksum_of_some_rows": checksum.finalize(),
        });
        if let Some(folder) = &training.folder {
            native::check_folder(folder)?;
            // A file that is never committed shows whether the folder can be written to.
            la_io::OutputDir::create(folder)?.write(CONFIG, "")?;
            if training.resume {
                la_io::remove_abandoned(folder);
            }
        }
        Ok(Self {
            training,
            identity,
            last: Instant::now(),
            interval: training.interval.unwrap_or(Duration::from_secs(1)),
        })
    }

    /// The checkpoint to go on from, if that was asked for and there is one.
    pub(super) fn resumed<State: DeserializeOwned>(&self) -> Result<Option<Resumed<'a, State>>> {
        let folder =
            self.training.folder.as_deref().filter(|folder| self.training.resume && folder.join(CONFIG).exists());
        let Some(folder) = folder else { return Ok(None) };
        let (model, settings) = native::read(folder)?;
        let record = settings.value("training");
        if record.is_null() {
            return Err(settings.error("it holds no training state to resume from"));
        }
        let differs = |(key, value): &(&String, &Value)| record["options"][key] != **value;
        if let Some((key, value)) = self.identity.as_object().and_then(|options| options.iter().find(differs)) {
            if key == "checksum_of_some_rows" {
                return Err(settings.error("its run had other rows: their values, order or centring differ"));
            }
            return Err(
                settings.error(format!("its run had `{key}` {}, but this one has {value}", record["options"][key]))
            );
        }
        if record["epochs"].as_u64().is_none_or(|epochs| epochs > self.training.epochs as u64) {
            return Err(
                settings.error(format!("its run had `epochs` {}, and this one cannot have fewer", record["epochs"]))
            );
        }
        let Training { atoms, k, block, .. } = *self.training;
        let has_our_sizes = self.identity["width"] == model.shape.width
            && model.shape.atoms() == atoms
            && model.shape.block == block.unwrap_or(1)
            && model.k() == Some(k);
        if !has_our_sizes {
            return Err(settings.error("its model does not have the sizes of its training options"));
        }
        let state = State::deserialize(&record["state"])
            .map_err(|cause| settings.error(format!("`training.state`: {cause}")))?;
        Ok(Some(Resumed { model, state, folder, settings }))
    }

    pub(super) fn is_active(&self) -> bool {
        self.training.folder.is_some()
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_active() && self.last.elapsed() >= self.interval
    }

    /// Writes a checkpoint, whose gathering `began` a moment ago.
    pub(super) fn save(
        &mut self,
        began: Instant,
        model: &Model,
        state: &impl Serialize,
        optimiser: &[Part<'_>],
    ) -> Result<()> {
        let Some(folder) = &self.training.folder else { return Ok(()) };
        let record = json!({"options": self.identity, "epochs": self.training.epochs, "state": state});
        native::write(folder, model, Some((record, optimiser)))?;
        self.interval = self.training.interval.unwrap_or((20 * began.elapsed()).max(Duration::from_secs(1)));
        self.last = Instant::now();
        Ok(())
    }
}
