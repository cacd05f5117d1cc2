//! Starting the driver. cudarc panics on a missing library, so that is probed first.

use std::fmt;
use std::sync::OnceLock;

use cudarc::driver;
use la_core::{Error, Result};
use libloading::Library;

pub(super) const OLDEST: CudaVersion = CudaVersion { major: 12, minor: 1 };

/// The version of a CUDA library, or a compute capability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CudaVersion {
    /// The part before the dot.
    pub major: u32,
    /// The part after the dot.
    pub minor: u32,
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

pub(super) fn unavailable(reason: impl Into<String>) -> Error {
    Error::unavailable("cuda", reason)
}

/// The driver's library, which stays loaded.
pub(super) fn driver_library() -> Result<&'static Library> {
    static LIBRARY: OnceLock<Option<Library>> = OnceLock::new();
    let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] };
    let library = LIBRARY.get_or_init(|| names.iter().find_map(|name| super::search::open(name.as_ref())));
    library.as_ref().ok_or_else(|| {
        unavailable(format!("the NVIDIA driver ({}) was not found. Install the driver for your GPU", names[0]))
    })
}

/// Starts the driver, and returns the newest CUDA version that it supports.
pub(super) fn driver() -> Result<CudaVersion> {
    driver_library()?;
    let mut number = 0;
    // SAFETY: the library is present, and the pointer is to a live integer.
    let queried = unsafe { driver::sys::cuDriverGetVersion(&mut number) }.result();
    queried.and_then(|()| driver::result::init()).map_err(|error| match error.0 {
        driver::sys::CUresult::CUDA_ERROR_NO_DEVICE => {
            unavailable("the driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
        }
        _ => unavailable(format!("the driver did not start: {}", super::describe(error))),
    })?;
    let version = CudaVersion { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 };
    if version < OLDEST {
        return Err(unavailable(format!("the driver supports CUDA {version}, but must support {OLDEST} or later")));
    }
    Ok(version)
}
