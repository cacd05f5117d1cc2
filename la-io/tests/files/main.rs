//! Array files, read and written through the public API.

mod bytes;
mod malformed;
mod reading;
mod writing;
