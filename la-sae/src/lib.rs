//! Sparse dictionaries of manylane, generic over the backend.
//!
//! A [`Dictionary`] selects each row's best atoms, with the same bits on every backend.

mod dictionary;
mod routing;

pub use dictionary::{Dictionary, DictionaryBuilder};
pub use la_core::dictionary::{Codes, DictionaryShape, Gate, MAX_ATOMS, MAX_BLOCK, MAX_K, NO_BLOCK};
pub use routing::{RoutedRow, Routing};
