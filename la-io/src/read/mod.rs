//! Reading arrays.

mod archive;
mod array;
mod dtype;
mod fortran;
mod npy;
mod npz;
mod pickle;
mod rows;
mod safetensors;
mod sniff;
mod store;
mod torch;

pub use archive::Archive;
pub use array::{Array, split_name};
pub use dtype::{Dtype, Float};
pub use rows::Rows;
