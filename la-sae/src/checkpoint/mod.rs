//! Models in files: our own checkpoints, and those of sparsify, SAELens, dictionary_learning and Gemma Scope.

mod dictionary_learning;
mod gated;
mod gemma_scope;
pub(crate) mod native;
pub(crate) mod reading;
mod saelens;
mod sparsify;

use std::path::{Path, PathBuf};

use la_io::{OutputDir, Tensor};
use serde_json::Value;

use crate::model::{Encoder, Kind, Metadata};
use crate::{Error, Model, Result};

/// The config of both sparsify and SAELens. The name of the weights file tells them apart.
const PEER_CONFIG: &str = "cfg.json";
const DECODER: &str = "decoder.npy";

/// A format for other programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// `decoder.npy`, with one atom to a row.
    Npy,
    /// A sparsify folder: TopK autoencoders and transcoders of one width, that do not normalise their rows.
    Sparsify,
    /// A SAELens folder: autoencoders without a skip connection, and ReLU and JumpReLU transcoders.
    SaeLens,
}

impl Format {
    /// The names of the files that [`Model::export`] writes.
    #[doc(hidden)]
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Self::Npy => &[DECODER],
            Self::Sparsify => &[sparsify::WEIGHTS, PEER_CONFIG],
            Self::SaeLens => &[saelens::WEIGHTS, PEER_CONFIG],
        }
    }
}

impl Model {
    /// Reads a folder of manylane, sparsify, SAELens or dictionary_learning, or Gemma Scope's `params.npz` or its folder.
    ///
    /// A setting or a tensor that would not be honoured is refused by name.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.is_file() {
            return gemma_scope::read(path);
        }
        let holds = |name: &&str| path.join(name).is_file();
        if holds(&sparsify::WEIGHTS) {
            sparsify::read(path)
        } else if holds(&saelens::WEIGHTS) {
            saelens::read(path)
        } else if holds(&dictionary_learning::WEIGHTS) {
            dictionary_learning::read(path)
        } else if let Some(name) = gemma_scope::FILES.into_iter().find(holds) {
            gemma_scope::read(&path.join(name))
        } else if holds(&native::CONFIG) {
            Ok(native::read(path)?.0)
        } else if path.is_dir() {
            let names = marks().collect::<Vec<_>>().join(", ");
            Err(Error::input(path.display(), format!("it is not a checkpoint: it holds none of {names}")))
        } else {
            Err(Error::input(path.display(), "there is no such checkpoint"))
        }
    }

    /// Whether `path` is for [`load`](Self::load) to read, and not an array of atoms.
    #[doc(hidden)]
    pub fn is_checkpoint(path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        path.is_dir() || path.file_name().is_some_and(|name| gemma_scope::FILES.iter().any(|known| name == *known))
    }

    /// The files that make up the checkpoint at `path`, whatever its format.
    #[doc(hidden)]
    pub fn files(path: &Path) -> Vec<PathBuf> {
        if !path.is_dir() {
            return vec![path.to_owned()];
        }
        let names = marks().chain([PEER_CONFIG]).map(str::to_owned).chain(native::tensor_files(path));
        names.map(|name| path.join(name)).filter(|file| file.is_file()).collect()
    }

    /// Writes a checkpoint into `folder`. Whatever happens, the folder holds this one or the one before.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        native::write(folder.as_ref(), self, None)
    }

    /// Writes the model into `folder` for another program. What `format` cannot express is refused.
    ///
    /// ```
    /// use manylane::prelude::*;
    ///
    /// # let (temporary, values) = (tempfile::tempdir().unwrap(), (0..800).map(|at| (at as f32).sin()).collect::<Vec<_>>());
    /// # let folder = temporary.path();
    /// let model = Training::new(16, 2).run(&Cpu::new()?, &RowSlice::new(&values, 8)?)?.model;
    /// model.save(folder.join("ours"))?;
    /// model.export(sae::Format::SaeLens, folder.join("theirs"))?;
    /// assert_eq!(Model::load(folder.join("theirs"))?.decoder(), model.decoder());
    /// # Ok::<(), manylane::Error>(())
    /// ```
    pub fn export(&self, format: Format, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        match (format, &self.kind) {
            (Format::Npy, _) => {
                let mut out = OutputDir::create(folder)?;
                out.write_npy(DECODER, &[self.shape.atoms(), self.output_width()], &self.decoder)?;
                Ok(out.commit()?)
            }
            (Format::Sparsify, Kind::Autoencoder(encoder)) => sparsify::write(folder, self, encoder),
            (Format::SaeLens, Kind::Autoencoder(encoder)) => saelens::write(folder, self, encoder),
            (_, Kind::Frames { .. }) => {
                Err(Error::invalid("export", "sparsify and SAELens cannot express frames, whose codes are refitted"))
            }
        }
    }

    fn of_encoder(
        width: usize,
        encoder: Encoder,
        decoder: Vec<f32>,
        offset: Vec<f32>,
        metadata: Metadata,
    ) -> Result<Self> {
        let shape = crate::DictionaryShape::of(encoder.atoms.len(), width, 1)?;
        Ok(Self { shape, decoder, offset, kind: Kind::Autoencoder(encoder), metadata })
    }
}

/// The files by which the formats are told apart.
fn marks() -> impl Iterator<Item = &'static str> {
    [native::CONFIG, sparsify::WEIGHTS, saelens::WEIGHTS, dictionary_learning::WEIGHTS]
        .into_iter()
        .chain(gemma_scope::FILES)
}

/// Refuses to write into a folder that holds a checkpoint of any format but that of the file `own`.
fn refuse_other_formats(folder: &Path, own: &str) -> Result<()> {
    match marks().find(|&name| name != own && folder.join(name).exists()) {
        Some(name) => Err(Error::input(
            folder.display(),
            format!("it already holds {name}, of another format: choose another folder"),
        )),
        None => Ok(()),
    }
}

fn write_peer(folder: &Path, weights: &str, tensors: &[Tensor<'_>], config: &Value) -> Result<()> {
    let mut out = OutputDir::create(folder)?;
    out.write_safetensors(weights, tensors, &[])?;
    out.write(PEER_CONFIG, format!("{config:#}\n"))?;
    let lock = out.lock()?;
    refuse_other_formats(folder, weights)?;
    Ok(out.commit_under(&lock, &[])?)
}

/// The transpose of a matrix with `columns` values to a row.
fn transposed(values: &[f32], columns: usize) -> Vec<f32> {
    const TILE: usize = 32;
    let (rows, mut result) = (values.len() / columns, vec![0.0; values.len()]);
    for first in (0..rows).step_by(TILE) {
        for column in 0..columns {
            for row in first..rows.min(first + TILE) {
                result[column * rows + row] = values[row * columns + column];
            }
        }
    }
    result
}
