//! The traits and containers of manylane.
//!
//! A *lane* is one of many independent problems. A [`Vector`] or [`Matrix`] holds one value per
//! lane on a [`Context`], and checks shapes, broadcasting and devices before any backend code runs.
//! The [`backend`] module has what the author of a backend needs.
//!
//! Items that are hidden from these pages serve manylane's own crates, and may change in any release.

pub mod backend;
mod buffer;
mod context;
pub mod dictionary;
mod error;
pub mod matrix;
mod operators;
pub mod program;
mod progress;
mod scalar;
mod shape;
pub mod solver;
mod status;
pub mod vector;

pub use buffer::{Access, Borrowed, BorrowedMut, Buffer};
pub use context::{Context, Traffic};
pub use error::{Error, Result};
pub use matrix::{Entries, Matrix, MatrixView, MatrixViewMut};
pub use progress::{OnProgress, Progress};
pub use scalar::{Element, Scalar, ScalarKind};
pub use shape::Shape;
pub use status::Status;
pub use vector::{Indices, Vector, VectorView, VectorViewMut};
