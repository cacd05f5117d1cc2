//! Array files for manylane: `.npy`, `.npz` and safetensors in, `.npy` and safetensors out.
//!
//! Opening an [`Array`] reads only its header and checks it against the size of the file. Values
//! are read on demand, converted to the type asked for and put in C order, whatever the file holds.
//! The files of an [`OutputDir`] appear whole or not at all.
//!
//! ```
//! use la_io::{Array, OutputDir};
//!
//! # let scratch = tempfile::tempdir()?;
//! # let folder = scratch.path();
//! let mut out = OutputDir::create(folder)?;
//! out.write_npy("x.npy", &[3, 2], &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
//! out.commit()?;
//!
//! let rows = Array::open(folder.join("x.npy"))?.into_rows()?;
//! assert_eq!(rows.read::<f64>(1..3)?, [3.0, 4.0, 5.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod read;
mod write;

pub use error::{Error, Result};
#[doc(hidden)]
pub use read::split_name;
pub use read::{Archive, Array, Dtype, Float, Rows};
#[doc(hidden)]
pub use write::{FolderLock, Inputs, remove_abandoned, written_shape};
pub use write::{NpyWriter, OutputDir, Storable, Tensor, discard_unfinished, write_file};
