//! A trained model on the host, and its use on a backend.

mod encoding;
mod evaluate;
mod features;
mod normalisation;
mod padded;
mod resident;
mod threshold;

pub use encoding::{EncodedRow, Encoding};
pub use evaluate::Evaluation;
pub use features::{Features, TopRow};
use la_core::dictionary::{DictionaryShape, Gate};
pub(crate) use normalisation::Normalisation;
pub use padded::{Padded, ResidentCodes};
pub use resident::ResidentModel;

use crate::curves::Curve;
use crate::frames::Coder;

/// A sparse dictionary with all that is needed to encode rows and decode them again.
///
/// It comes from [`Model::load`] or from [`Training`](crate::Training), belongs to no backend, and is
/// put to work by [`on`](Self::on).
///
/// ```
/// use manylane::prelude::*;
///
/// # let temporary = tempfile::tempdir().unwrap();
/// # let (folder, values) = (temporary.path(), (0..800).map(|at| (at as f32).sin()).collect::<Vec<_>>());
/// # Training::new(16, 2).checkpoint(folder).run(&Cpu::new()?, &RowSlice::new(&values, 8)?)?;
/// let model = Model::load(folder)?;
/// let encoding = model.on(&Cpu::new()?)?.encode(&vec![0.5; model.shape().width])?;
/// for row in encoding.iter() {
///     println!("features {:?} fire at {:?}", row.indices, row.codes);
/// }
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Model {
    pub(crate) shape: DictionaryShape,
    pub(crate) decoder: Vec<f32>,
    pub(crate) offset: Vec<f32>,
    pub(crate) kind: Kind,
    pub(crate) metadata: Metadata,
}

/// What a model was trained on, under SAELens' names.
pub(crate) type Metadata = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Autoencoder(Encoder),
    /// The decoder's blocks are orthonormal, and encode too.
    Frames {
        k: usize,
        coder: Coder,
        curves: Vec<Option<Curve>>,
    },
}

#[derive(Clone, PartialEq)]
pub(crate) struct Encoder {
    pub(crate) atoms: Vec<f32>,
    pub(crate) bias: Vec<f32>,
    pub(crate) activation: Activation,
    pub(crate) subtracts_offset: bool,
    pub(crate) normalisation: Normalisation,
    /// Whether the output predicts another row than the input. The offset is then never subtracted.
    pub(crate) transcodes: bool,
    /// What each column of the input adds to the output: a row of the output's width for each.
    pub(crate) skip: Option<Vec<f32>>,
}

impl Encoder {
    /// That of a plain autoencoder.
    pub(crate) fn new(atoms: Vec<f32>, bias: Vec<f32>, activation: Activation) -> Self {
        let normalisation = Normalisation::None;
        Self { atoms, bias, activation, subtracts_offset: true, normalisation, transcodes: false, skip: None }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Activation {
    /// The `k` largest codes, of which negative ones become zero.
    TopK(usize),
    /// Every positive code.
    Relu,
    /// Every positive code that exceeds its atom's threshold.
    JumpRelu(Vec<f32>),
}

impl Model {
    /// The width, the number of blocks and their size.
    pub fn shape(&self) -> DictionaryShape {
        self.shape
    }

    /// Whether it predicts another row from its input, rather than reconstructing that.
    pub fn is_transcoder(&self) -> bool {
        matches!(self.kind, Kind::Autoencoder(Encoder { transcodes: true, .. }))
    }

    /// The width of a decoded row, and of the decoder's atoms. Only a transcoder's can differ from its input's.
    pub fn output_width(&self) -> usize {
        self.offset.len()
    }

    /// What its checkpoint says of where it belongs, such as `model_name` and `hook_name`, as a JSON object.
    pub fn metadata(&self) -> String {
        serde_json::Value::from(self.metadata.clone()).to_string()
    }

    /// The blocks that each row keeps, or `None` for a threshold model, whose rows differ.
    pub fn k(&self) -> Option<usize> {
        match self.kind {
            Kind::Autoencoder(Encoder { activation: Activation::TopK(k), .. }) | Kind::Frames { k, .. } => Some(k),
            Kind::Autoencoder(_) => None,
        }
    }

    /// The gate by which blocks are ranked.
    pub fn gate(&self) -> Gate {
        match self.kind {
            Kind::Autoencoder(_) => Gate::Signed,
            Kind::Frames { .. } => Gate::Norm,
        }
    }

    /// The decoder's atoms, one after another.
    pub fn decoder(&self) -> &[f32] {
        &self.decoder
    }

    /// The row that decoding adds last.
    pub fn offset(&self) -> &[f32] {
        &self.offset
    }

    /// The same frames, whose codes are not moved onto curves.
    #[doc(hidden)]
    pub fn without_curves(&self) -> Self {
        let mut flat = self.clone();
        if let Kind::Frames { curves, .. } = &mut flat.kind {
            curves.clear();
        }
        flat
    }

    /// Whether decoding needs the rows too: for a skip connection, or to undo a normalisation.
    #[doc(hidden)]
    pub fn decodes_with_rows(&self) -> bool {
        let is_undone = |encoder: &Encoder| encoder.normalisation != Normalisation::None && !encoder.transcodes;
        matches!(&self.kind, Kind::Autoencoder(encoder) if encoder.skip.is_some() || is_undone(encoder))
    }

    /// The blocks that were promoted to curves, with their numbers.
    pub fn curves(&self) -> impl Iterator<Item = (usize, &Curve)> {
        let curves = if let Kind::Frames { curves, .. } = &self.kind { &curves[..] } else { &[] };
        curves.iter().enumerate().filter_map(|(block, curve)| Some((block, curve.as_ref()?)))
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Model").field("shape", &self.shape).field("k", &self.k()).finish_non_exhaustive()
    }
}
