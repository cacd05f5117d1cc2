//! When a run saves, and whether a checkpoint is its own.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::data::Examples;
use super::{AutoencoderKind, Training};
use crate::checkpoint::native::{self, CONFIG};
use crate::checkpoint::reading::Settings;
use crate::{Model, Result, RowSource};

const ROWS_CHECKSUM: &str = "checksum_of_some_rows";
const INIT_CHECKSUM: &str = "checksum_of_init";

/// What tells one run from another.
pub(super) struct Identity {
    /// Everything that decides the result, but for the length. What the first release lacked is null by default.
    options: Value,
    /// The name of the length, which may grow, and its value.
    length: (&'static str, usize),
}

/// What a checkpoint holds of a run.
pub(super) struct Resumed<State> {
    pub(super) model: Model,
    pub(super) state: State,
    pub(super) settings: Settings,
}

impl Identity {
    /// That of a trainer, which knows nothing of its rows.
    pub(super) fn of_trainer(training: &Training, width: usize, steps: usize) -> Self {
        let Training { atoms, k, coder, curved, batch, learning_rate, seed, .. } = training;
        let (block, kind) = (training.frame_size(), training.chosen_kind());
        let init = training.init.as_ref().map(|init| {
            let mut checksum = crc32fast::Hasher::new();
            native::add_to_checksum(&mut checksum, &init.decoder);
            checksum.finalize()
        });
        let options = json!({
            "atoms": atoms, "k": k, "block": block, "coder": block.map(|_| coder.unwrap_or_default()),
            "curved": curved, "kind": (kind != AutoencoderKind::TopK).then_some(kind),
            "widths": (kind == AutoencoderKind::Matryoshka).then(|| training.levels()),
            "skip": training.skip.then_some(true), INIT_CHECKSUM: init,
            "batch": batch, "learning_rate": learning_rate, "revive": training.revives(), "seed": seed, "width": width,
            "rows": null,
        });
        Self { options, length: ("steps", steps) }
    }

    pub(super) fn of_run(training: &Training, examples: &Examples<'_>) -> Result<Self> {
        let (mut checksum, mut row) = (crc32fast::Hasher::new(), vec![0.0; examples.width()]);
        for at in (0..examples.count()).step_by(examples.count().div_ceil(16)) {
            examples.read(at, &mut row)?;
            native::add_to_checksum(&mut checksum, &row);
        }
        let mut options = Self::of_trainer(training, examples.widths().row, 0).options;
        (options["rows"], options[ROWS_CHECKSUM]) = (json!(examples.count()), json!(checksum.finalize()));
        Ok(Self { options, length: ("epochs", training.epochs) })
    }

    /// What a config holds under `training`.
    pub(super) fn record(&self, state: &impl Serialize) -> Value {
        json!({"options": self.options, self.length.0: self.length.1, "state": state})
    }

    /// The checkpoint in `folder`, if there is one. That of another run is an error.
    pub(super) fn read<State: DeserializeOwned>(
        &self,
        training: &Training,
        folder: &Path,
    ) -> Result<Option<Resumed<State>>> {
        native::check_folder(folder)?;
        if !folder.join(CONFIG).exists() {
            return Ok(None);
        }
        let (model, settings) = native::read(folder)?;
        let record = settings.value("training");
        if record.is_null() {
            return Err(settings.error("it holds no training state to resume from"));
        }
        let differs = |(key, value): &(&String, &Value)| record["options"][key] != **value;
        if let Some((key, value)) = self.options.as_object().and_then(|options| options.iter().find(differs)) {
            let recorded = &record["options"][key];
            let shown = |value: &Value| if value.is_null() { "the default".into() } else { value.to_string() };
            return Err(settings.error(match key.as_str() {
                ROWS_CHECKSUM => "its run had other rows: their values, order, targets or centring differ".into(),
                INIT_CHECKSUM => "its run did not start from the same model".into(),
                "rows" if value.is_null() || recorded.is_null() => {
                    "a run on stored rows and a trainer cannot resume each other: start from it as a model instead"
                        .into()
                }
                _ => format!("its run had `{key}` {}, but this one has {}", shown(recorded), shown(value)),
            }));
        }
        let (name, length) = self.length;
        if record[name].as_u64().is_none_or(|recorded| recorded > length as u64) {
            return Err(
                settings.error(format!("its run had `{name}` {}, and this one cannot have fewer", record[name]))
            );
        }
        let has_our_sizes = self.options["width"] == model.shape.width
            && model.shape.atoms() == training.atoms
            && model.shape.block == training.frame_size().unwrap_or(1)
            && model.k() == self.options["kind"].is_null().then_some(training.k);
        if !has_our_sizes {
            return Err(settings.error("its model does not have the sizes of its training options"));
        }
        let state = State::deserialize(&record["state"])
            .map_err(|cause| settings.error(format!("`training.state`: {cause}")))?;
        Ok(Some(Resumed { model, state, settings }))
    }
}

pub(super) struct Checkpointer<'a> {
    training: &'a Training,
    last: Instant,
    interval: Duration,
}

impl<'a> Checkpointer<'a> {
    /// Checks at once that the folder can take checkpoints.
    pub(super) fn new(training: &'a Training) -> Result<Self> {
        if let Some(folder) = &training.folder {
            native::check_folder(folder)?;
            // A file that is never committed shows whether the folder can be written to.
            la_io::OutputDir::create(folder)?.write(CONFIG, "")?;
            if training.resume {
                la_io::remove_abandoned(folder);
            }
        }
        Ok(Self { training, last: Instant::now(), interval: training.interval.unwrap_or(Duration::from_secs(1)) })
    }

    pub(super) fn folder_to_resume(&self) -> Option<&'a Path> {
        self.training.folder.as_deref().filter(|_| self.training.resume)
    }

    pub(super) fn is_due(&self) -> bool {
        self.last.elapsed() >= self.interval
    }

    /// Lets `write` put a checkpoint into the folder, if there is one.
    pub(super) fn save(&mut self, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let Some(folder) = &self.training.folder else { return Ok(()) };
        let began = Instant::now();
        write(folder)?;
        self.interval = self.training.interval.unwrap_or((20 * began.elapsed()).max(Duration::from_secs(1)));
        self.last = Instant::now();
        Ok(())
    }
}
