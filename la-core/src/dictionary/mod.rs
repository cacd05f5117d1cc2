//! Sparse dictionaries as a backend sees them: resident atoms, codes, and the kernels between.
//!
//! Most users want the `la-sae` crate, which builds on these. The author of a backend overrides
//! [`DictionaryKernels`].

mod atoms;
mod bound;
mod codes;
pub mod defined;
#[doc(hidden)]
pub mod host;
mod kernels;
mod oracle;
mod selection;
mod support;
mod topk;

pub use atoms::{Atoms, DictionaryShape, Gate, MAX_ATOMS, MAX_BLOCK, MAX_K};
pub use codes::{Codes, NO_BLOCK};
pub use kernels::*;
pub use selection::Selection;
#[doc(hidden)]
pub use {
    bound::{BlockTerms, Norms, RowTerms, ScreenBound, shuffle_stride},
    support::Support,
    topk::{AdamStep, MAX_TRAINING_WIDTH, StepErrors, TopKState, TopKWeights},
};
