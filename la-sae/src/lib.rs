//! Sparse dictionaries of manylane, generic over the backend.
//!
//! - A [`Dictionary`] selects each row's best atoms, with the same bits on every backend.
//! - A [`Model`] adds what encodes and decodes around that. It reads and writes our checkpoints and
//!   those of sparsify, SAELens, dictionary_learning and Gemma Scope.
//! - [`Training`] makes a model from rows: an autoencoder, a transcoder, orthonormal frames or curved atoms.
//!   A [`Trainer`] takes the rows a batch at a time.

mod checkpoint;
mod curves;
mod dictionary;
mod frames;
mod model;
mod routing;
mod source;
mod spread;
mod train;

pub use checkpoint::Format;
pub use curves::{Curve, NotPromoted};
pub use dictionary::{Dictionary, DictionaryBuilder};
pub use frames::Coder;
pub use la_core::dictionary::{Codes, DictionaryShape, Gate, MAX_ATOMS, MAX_BLOCK, MAX_K, NO_BLOCK};
use la_core::{Error, Result};
pub use model::{EncodedRow, Encoding, Evaluation, Features, Model, ResidentModel, TopRow};
#[doc(hidden)]
pub use model::{Padded, ResidentCodes};
pub use routing::{RoutedRow, Routing};
pub use source::{CentredRows, RowFile, RowSlice, RowSource};
pub use train::{AutoencoderKind, ProcessGroup, Trained, Trainer, Training, TrainingData};
