//! Sparse dictionaries as a backend sees them: resident atoms, codes, and the kernels between.
//!
//! Most users want the `la-sae` crate, which builds on these. The author of a backend overrides
//! [`DictionaryKernels`].

mod adam;
mod atoms;
mod bound;
mod codes;
pub mod defined;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod host_training;
mod kernels;
mod oracle;
mod selection;
mod support;
mod weights;

pub use atoms::{Atoms, DictionaryShape, Gate, MAX_ATOMS, MAX_BLOCK, MAX_K};
pub use codes::{Codes, NO_BLOCK};
pub use kernels::*;
pub use selection::Selection;
#[doc(hidden)]
pub use {
    adam::{AdamStep, Rates},
    bound::{BlockTerms, Norms, RowTerms, ScreenBound, shuffle_stride},
    selection::nth_largest,
    support::Support,
    weights::{
        Errors, KeptCodes, MAX_LEVELS, MAX_TRAINING_WIDTH, Objective, Ragged, Restart, TrainingState, TrainingWeights,
    },
};
