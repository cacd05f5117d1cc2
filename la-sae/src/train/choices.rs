//! What follows from a [`Training`]'s options and its initial model, and which of them are refused.

use la_core::backend::check;
use la_core::dictionary::{DictionaryShape, MAX_K, MAX_LEVELS, MAX_TRAINING_WIDTH};
use serde::Deserialize;
use serde_json::json;

use super::data::{Examples, Widths};
use super::{AutoencoderKind, Training};
use crate::frames::{Coder, MAX_CODES};
use crate::model::{Encoder, Kind, Metadata};
use crate::{Error, Model, Result, RowSource};

/// The most atoms in a trained frame.
const MAX_FRAME: usize = 4;
/// The most frames. Past this, the cold start's sample has too few rows for each.
const MAX_FRAMES: usize = 1 << 17;
/// The default Matryoshka levels have the atoms divided by these.
const LEVEL_DIVISORS: [usize; 3] = [16, 4, 1];

/// Where SAELens records how a threshold model was trained.
const ARCHITECTURE: &str = "training_architecture";
const DETAILS: &str = "training_architecture_details";
const WIDTHS: &str = "matryoshka_widths";

impl Training {
    pub(super) fn initial_autoencoder(&self) -> Option<(&Model, &Encoder)> {
        let model = self.init.as_deref()?;
        if let Kind::Autoencoder(encoder) = &model.kind { Some((model, encoder)) } else { None }
    }

    /// The atoms in a frame, or `None` for an autoencoder.
    pub(super) fn frame_size(&self) -> Option<usize> {
        let initial = self.init.as_ref().filter(|_| self.initial_autoencoder().is_none());
        self.block.or(initial.map(|frames| frames.shape.block))
    }

    fn initial_widths(&self) -> Option<Vec<usize>> {
        Deserialize::deserialize(&self.init.as_ref()?.metadata.get(DETAILS)?[WIDTHS]).ok()
    }

    pub(super) fn chosen_kind(&self) -> AutoencoderKind {
        match (self.kind, &self.init) {
            (Some(kind), _) => kind,
            _ if self.widths.is_some() => AutoencoderKind::Matryoshka,
            (None, Some(init)) if init.k().is_none() && self.initial_widths().is_some() => AutoencoderKind::Matryoshka,
            (None, Some(init)) if init.k().is_none() => AutoencoderKind::BatchTopK,
            (None, _) => AutoencoderKind::TopK,
        }
    }

    /// The atoms in each level of the loss, in ascending order. The last level has all.
    pub(super) fn levels(&self) -> Vec<usize> {
        if self.chosen_kind() != AutoencoderKind::Matryoshka {
            return vec![self.atoms];
        }
        let default = || LEVEL_DIVISORS.iter().map(|divisor| self.atoms / divisor).filter(|&width| width > 0).collect();
        let mut levels = self.widths.clone().or_else(|| self.initial_widths()).unwrap_or_else(default);
        if levels.last() != Some(&self.atoms) {
            levels.push(self.atoms);
        }
        levels
    }

    /// Rows that leave a trained model's atoms unused are no reason to lose those atoms.
    pub(super) fn revives(&self) -> bool {
        self.revive.unwrap_or(self.init.is_none() || self.frame_size().is_some())
    }

    /// The initial model's, then how this one is trained, then the user's.
    pub(super) fn full_metadata(&self) -> Result<Metadata> {
        let mut metadata = self.init.as_ref().map(|init| init.metadata.clone()).unwrap_or_default();
        metadata.retain(|key, _| key != ARCHITECTURE && key != DETAILS);
        let (architecture, details) = match self.chosen_kind() {
            AutoencoderKind::TopK => (None, json!({})),
            AutoencoderKind::BatchTopK => (Some("batchtopk"), json!({"k": self.k})),
            AutoencoderKind::Matryoshka => (Some("matryoshka_batchtopk"), json!({"k": self.k, WIDTHS: self.levels()})),
        };
        if let Some(architecture) = architecture {
            metadata.extend([(ARCHITECTURE.into(), json!(architecture)), (DETAILS.into(), details)]);
        }
        let given = self.metadata.as_deref().map(serde_json::from_str::<Metadata>).transpose();
        let not_an_object = |cause| Error::invalid("train", format!("the metadata must be a JSON object: {cause}"));
        metadata.extend(given.map_err(not_an_object)?.unwrap_or_default());
        Ok(metadata)
    }

    /// Checks all that does not depend on the rows, but for their `width`.
    pub(super) fn check(&self, width: usize) -> Result<DictionaryShape> {
        let (frames, block) = (self.frame_size().is_some(), self.frame_size().unwrap_or(1));
        DictionaryShape::of(0, width, 1)?;
        check::limit("train", "the block size", MAX_FRAME.min(width), block)?;
        check::limit("train", "the width", MAX_TRAINING_WIDTH, width)?;
        let shape = DictionaryShape::of(check::count("train", &[self.atoms, width])?, width, block)?;
        if let Some(init) = self.init.as_ref().filter(|init| init.shape != shape) {
            let sizes =
                |of: DictionaryShape| format!("{} atoms of width {}, in blocks of {}", of.atoms(), of.width, of.block);
            let cause = format!("the initial model has {}, but this run has {}", sizes(init.shape), sizes(shape));
            return Err(Error::invalid("train", cause));
        }
        let (kind, levels) = (self.chosen_kind(), self.levels());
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
            (
                frames && (kind != AutoencoderKind::TopK || self.skip),
                "frames have no other kind and no skip connection",
            ),
            (frames && self.initial_autoencoder().is_some(), "frames cannot start from an autoencoder"),
            (self.widths.is_some() && kind != AutoencoderKind::Matryoshka, "only the Matryoshka kind has widths"),
            (
                levels[0] == 0 || !levels.is_sorted_by(|a, b| a < b),
                "the Matryoshka widths must ascend, from at least 1 to at most the number of atoms",
            ),
        ];
        if let Some((_, reason)) = refusals.into_iter().find(|refusal| refusal.0) {
            return Err(Error::invalid("train", reason));
        }
        check::limit("train", "k", if frames { MAX_CODES / block } else { MAX_K }, self.k)?;
        check::limit("train", "the number of Matryoshka levels", MAX_LEVELS, levels.len())?;
        if frames {
            check::limit("train", "the number of frames", MAX_FRAMES, shape.blocks)?;
        }
        self.full_metadata()?;
        Ok(shape)
    }

    /// Checks that there are targets where they are needed, and none where they are not.
    pub(super) fn check_examples(&self, examples: &Examples<'_>) -> Result<()> {
        let widths = examples.widths();
        check::limit("train", "the width of the targets", MAX_TRAINING_WIDTH, widths.output())?;
        if self.frame_size().is_some() && widths.target.is_some() {
            return Err(Error::invalid("train", "frames reconstruct their rows, so they take no targets"));
        }
        self.init.iter().try_for_each(|init| widths.check(examples.name(), Widths::of(init)))?;
        let has_skip = self.initial_autoencoder().is_some_and(|(_, encoder)| encoder.skip.is_some());
        if self.skip && widths.target.is_none() && !has_skip {
            return Err(Error::invalid("train", "a skip connection needs targets: it would just copy each row"));
        }
        Ok(())
    }
}
