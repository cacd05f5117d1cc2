//! Array files, read and written through the public API.

mod bytes;
mod fuzz;
mod malformed;
mod reading;
mod torch;
mod writing;
