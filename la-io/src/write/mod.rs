//! Writing files that appear whole or not at all.

mod inputs;
mod lock;
mod npy;
mod output_dir;
mod safetensors;
mod staging;

pub use inputs::Inputs;
pub use lock::FolderLock;
pub use npy::{NpyWriter, Storable, written_shape};
pub use output_dir::{OutputDir, write_file};
pub use safetensors::Tensor;
pub use staging::{discard_unfinished, remove_abandoned};
