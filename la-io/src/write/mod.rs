//! Writing files that appear whole or not at all.

mod npy;
mod output_dir;
mod safetensors;
mod staging;

pub use npy::{NpyWriter, Storable};
pub use output_dir::{OutputDir, write_file};
pub use safetensors::Tensor;
pub use staging::discard_unfinished;
