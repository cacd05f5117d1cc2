//! The hooks that a backend overrides, and their arguments.

use std::any::Any;

use super::{AdamStep, Atoms, DictionaryShape, Gate, Selection, TopKState, oracle};
use crate::backend::Checked;
use crate::{Buffer, Context, Result};

/// Whatever a backend derives from a dictionary to route faster.
pub type Screen = Option<Box<dyn Any + Send + Sync>>;

/// The arguments of [`DictionaryKernels::prepare_dictionary`]. There is at least one block.
#[derive(Debug)]
#[non_exhaustive]
pub struct PrepareDictionary<'a, C: Context> {
    /// The sizes.
    pub shape: DictionaryShape,
    /// The gate by which it will route.
    pub gate: Gate,
    /// The atoms, one after another.
    pub atoms: &'a Buffer<f32, C>,
    /// One bias per atom.
    pub bias: Option<&'a Buffer<f32, C>>,
    /// The backend's state. After a change to the atoms it holds the old one, to be reused.
    pub screen: &'a mut Screen,
    /// One element, to be raised to the bitwise complement of any block that is not finite.
    pub fault: &'a mut Buffer<u32, C>,
}

/// The arguments of [`DictionaryKernels::route`]. The outputs are those of [`Codes`](super::Codes).
#[derive(Debug)]
#[non_exhaustive]
pub struct Route<'a, C: Context> {
    /// The dictionary.
    pub dictionary: &'a Atoms<C>,
    /// What [`DictionaryKernels::prepare_dictionary`] left.
    pub screen: Option<&'a (dyn Any + Send + Sync)>,
    /// The rows, one after another.
    pub rows: &'a Buffer<f32, C>,
    /// The number of rows: at least 1.
    pub row_count: usize,
    /// At most the number of blocks, and 0 only if there are none.
    pub k: usize,
    /// `row_count × k` outputs.
    pub indices: &'a mut Buffer<u32, C>,
    /// `row_count × k` outputs.
    pub gates: &'a mut Buffer<f32, C>,
    /// `row_count × k × block` outputs.
    pub codes: &'a mut Buffer<f32, C>,
    /// One output per row.
    pub status_codes: &'a mut Buffer<u32, C>,
    /// One output per row: 0 if it failed.
    pub candidates: &'a mut Buffer<u32, C>,
}

/// The arguments of [`DictionaryKernels::decode`]. There is at least one row.
#[derive(Debug)]
#[non_exhaustive]
pub struct Decode<'a, C: Context> {
    /// The dictionary and the chosen blocks.
    pub selection: &'a Selection<'a, C>,
    /// One code per chosen atom.
    pub codes: &'a Buffer<f32, C>,
    /// One value per column, added last.
    pub offset: Option<&'a Buffer<f32, C>>,
    /// Rows from which the decoded ones are to be subtracted.
    pub minuend: Option<&'a Buffer<f32, C>>,
    /// The output, row after row.
    pub rows: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::project`]. There is at least one code.
#[derive(Debug)]
#[non_exhaustive]
pub struct Project<'a, C: Context> {
    /// The dictionary and the chosen blocks.
    pub selection: &'a Selection<'a, C>,
    /// The rows, one after another.
    pub rows: &'a Buffer<f32, C>,
    /// One output per chosen atom.
    pub codes: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::accumulate`]. There are 1 to 2³¹ indices.
#[derive(Debug)]
#[non_exhaustive]
pub struct Accumulate<'a, C: Context> {
    /// The chosen blocks. The atoms are not read.
    pub selection: &'a Selection<'a, C>,
    /// One code per chosen atom.
    pub codes: &'a Buffer<f32, C>,
    /// The rows, one after another.
    pub rows: &'a Buffer<f32, C>,
    /// The sums to add to, laid out as the atoms are.
    pub sums: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::change_support`]. There is at least one row, and
/// one block in each new support. The buffers are those of [`Support`](super::Support).
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct ChangeSupport<'a, C: Context> {
    /// The dictionary and the blocks chosen so far.
    pub old: &'a Selection<'a, C>,
    /// Their Gram matrices.
    pub old_gram: &'a Buffer<f32, C>,
    /// Their products with the rows.
    pub old_projections: &'a Buffer<f32, C>,
    /// The rows, one after another.
    pub rows: &'a Buffer<f32, C>,
    /// How many blocks leave from the front of each support.
    pub dropped: usize,
    /// For each row, the same number of blocks, at least one. The first that is not kept joins.
    pub offered: Option<&'a Buffer<u32, C>>,
    /// What is added to a new diagonal entry.
    pub ridge: f32,
    /// The new blocks.
    pub indices: &'a mut Buffer<u32, C>,
    /// The new Gram matrices.
    pub gram: &'a mut Buffer<f32, C>,
    /// The new products with the rows.
    pub projections: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::train_topk`]. There are 1 to 2³¹ codes.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct TrainTopK<'a, C: Context> {
    /// The sizes of the encoder and the decoder, which have single atoms.
    pub shape: DictionaryShape,
    /// The encoder's atoms.
    pub encoder: &'a mut Buffer<f32, C>,
    /// The encoder's biases.
    pub bias: &'a mut Buffer<f32, C>,
    /// Everything else that is learned.
    pub state: &'a mut TopKState<C>,
    /// The step to take.
    pub adam: AdamStep,
    /// The batch, less the offset.
    pub centred: &'a Buffer<f32, C>,
    /// The batch's routing.
    pub routed: &'a super::Codes<C>,
    /// The output: each row less its reconstruction, or zeros if it failed to route.
    pub residuals: &'a mut Buffer<f32, C>,
    /// The output: each row's squared error, or NaN if it failed to route.
    pub losses: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::restart_atoms`].
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct RestartAtoms<'a, C: Context> {
    /// The sizes of the encoder and the decoder, which have single atoms.
    pub shape: DictionaryShape,
    /// The encoder's atoms.
    pub encoder: &'a mut Buffer<f32, C>,
    /// The encoder's biases.
    pub bias: &'a mut Buffer<f32, C>,
    /// Everything else that is learned.
    pub state: &'a mut TopKState<C>,
    /// At least one `[atom, row of directions]`, in range and in strictly ascending order of atoms.
    pub pairs: &'a [[u32; 2]],
    /// Rows of the dictionary's width.
    pub directions: &'a Buffer<f32, C>,
    /// The length of a restarted encoder atom.
    pub gain: f32,
    /// The step at which the atoms count as last used.
    pub step: u32,
}

/// The kernels of sparse dictionaries. Every method has a portable body.
///
/// The kernels of training are private to manylane's own backends: others keep their bodies.
pub trait DictionaryKernels: Sized {
    /// Looks for values that are not finite, and builds the backend's screening copy.
    fn prepare_dictionary(&self, call: Checked<PrepareDictionary<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Selects each row's best blocks, with exactly the bits of the [`defined`](super::defined) arithmetic.
    fn route(&self, call: Checked<Route<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Computes [`defined::decode`](super::defined::decode) for each row.
    fn decode(&self, call: Checked<Decode<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Computes the [`defined::product`](super::defined::product) of each row with each atom it chose.
    fn project(&self, call: Checked<Project<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Adds each row, times its codes, to the sums of the atoms it chose, in the order of the rows.
    fn accumulate(&self, call: Checked<Accumulate<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Computes [`SupportChange::apply`](super::host::SupportChange::apply) for each row.
    #[doc(hidden)]
    fn change_support(&self, call: Checked<ChangeSupport<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Takes the step that [`TopKWeights::step`](super::TopKWeights::step) describes.
    #[doc(hidden)]
    fn train_topk(&self, call: Checked<TrainTopK<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Computes [`AtomState::restart`](super::host::AtomState::restart) for each pair.
    #[doc(hidden)]
    fn restart_atoms(&self, call: Checked<RestartAtoms<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }
}

macro_rules! portable {
    ($($arguments:ident => $body:ident),*) => {$(
        impl<C: Context> Checked<$arguments<'_, C>> {
            /// Runs the portable body.
            pub fn portable(self) -> Result<()> {
                oracle::$body(self.into_inner())
            }
        }
    )*};
}

portable!(
    PrepareDictionary => prepare, Route => route, Decode => decode, Project => project, Accumulate => accumulate,
    ChangeSupport => change_support, TrainTopK => train_topk, RestartAtoms => restart_atoms
);
