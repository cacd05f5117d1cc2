//! The hooks that a backend overrides, and their arguments.

use std::any::Any;

use super::{
    AdamStep, Atoms, DictionaryShape, Errors, Gate, KeptCodes, Objective, Restart, Selection, TrainingState, oracle,
};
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

/// The arguments of [`DictionaryKernels::nth_largest`]. There are 1 to 2³¹ values.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct NthLargest<'a, C: Context> {
    /// The values, in any order.
    pub values: &'a Buffer<f32, C>,
    /// The place in descending order, from 0. It is below the number of values.
    pub place: usize,
    /// One output.
    pub found: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::find_residuals`]. There is at least one row.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct FindResiduals<'a, C: Context> {
    /// The sizes and the loss.
    pub objective: &'a Objective,
    /// The decoder's atoms.
    pub decoder: &'a Buffer<f32, C>,
    /// The batch's codes. Only the lengths of their buffers have been checked.
    pub kept: &'a KeptCodes<C>,
    /// What each row should decode to.
    pub targets: &'a Buffer<f32, C>,
    /// The output.
    pub errors: &'a mut Errors<C>,
}

/// The arguments of [`DictionaryKernels::descend_atoms`]. There is at least one row.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct DescendAtoms<'a, C: Context> {
    /// The sizes and the loss.
    pub objective: &'a Objective,
    /// The encoder's atoms.
    pub encoder: &'a mut Buffer<f32, C>,
    /// The encoder's biases.
    pub bias: &'a mut Buffer<f32, C>,
    /// Everything else that is learned.
    pub state: &'a mut TrainingState<C>,
    /// The step to take.
    pub adam: AdamStep,
    /// The batch's codes. Only the lengths of their buffers have been checked.
    pub kept: &'a KeptCodes<C>,
    /// The rows that were routed.
    pub inputs: &'a Buffer<f32, C>,
    /// The batch's [`Errors::residuals`].
    pub residuals: &'a Buffer<f32, C>,
    /// The output.
    pub offset_gradient: &'a mut Buffer<f32, C>,
}

/// The arguments of [`DictionaryKernels::restart_atoms`].
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct RestartAtoms<'a, C: Context> {
    /// The sizes.
    pub objective: &'a Objective,
    /// The encoder's atoms.
    pub encoder: &'a mut Buffer<f32, C>,
    /// The encoder's biases.
    pub bias: &'a mut Buffer<f32, C>,
    /// Everything else that is learned.
    pub state: &'a mut TrainingState<C>,
    /// At least one atom, with every number in range.
    pub restart: &'a Restart<'a, C>,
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

    /// Computes [`nth_largest`](super::nth_largest).
    #[doc(hidden)]
    fn nth_largest(&self, call: Checked<NthLargest<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Computes [`TrainingWeights::errors`](super::TrainingWeights::errors).
    #[doc(hidden)]
    fn find_residuals(&self, call: Checked<FindResiduals<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Does [`TrainingWeights::descend_atoms`](super::TrainingWeights::descend_atoms).
    #[doc(hidden)]
    fn descend_atoms(&self, call: Checked<DescendAtoms<'_, Self>>) -> Result<()>
    where
        Self: Context,
    {
        call.portable()
    }

    /// Does [`TrainingWeights::restart`](super::TrainingWeights::restart).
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
    ChangeSupport => change_support, NthLargest => nth_largest, FindResiduals => find_residuals,
    DescendAtoms => descend_atoms, RestartAtoms => restart_atoms
);
