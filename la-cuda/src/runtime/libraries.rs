//! Finding the driver, NVRTC and cuBLAS. cudarc panics on a missing library, so each is probed first.

use std::fmt;

use cudarc::{cublas, driver, nvrtc};
use la_core::{Error, Result};
use once_cell::sync::Lazy;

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

fn missing(library: &str, file: &str, wheel: &str) -> Error {
    unavailable(format!(
        "{library} ({file}) was not found. Install the CUDA toolkit 12 or 13, or `pip install {wheel}`, \
         and, unless you call manylane from Python, put its lib folder on LD_LIBRARY_PATH"
    ))
}

/// Starts the driver, and returns the newest CUDA version that it supports.
pub(super) fn driver() -> Result<CudaVersion> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    if !unsafe { driver::sys::is_culib_present() } {
        return Err(unavailable("the NVIDIA driver (libcuda.so.1) was not found. Install the driver for your GPU"));
    }
    let mut number = 0;
    // SAFETY: the library is present, and the pointer is to a live integer.
    let queried = unsafe { driver::sys::cuDriverGetVersion(&mut number) }.result();
    queried.and_then(|()| driver::result::init()).map_err(|error| match error.0 {
        driver::sys::CUresult::CUDA_ERROR_NO_DEVICE => {
            unavailable("the driver sees no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES")
        }
        _ => unavailable(format!("the driver did not start: {}", super::describe(error))),
    })?;
    Ok(CudaVersion { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 })
}

/// The version of NVRTC.
pub(super) fn nvrtc() -> Result<CudaVersion> {
    static VERSION: Lazy<Result<CudaVersion>> = Lazy::new(|| {
        // SAFETY: loading NVIDIA's library runs only its own initialisers.
        if !unsafe { nvrtc::sys::is_culib_present() } {
            return Err(missing("NVRTC", "libnvrtc.so", "nvidia-cuda-nvrtc-cu12"));
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library is present, and both pointers are to live integers.
        let queried = unsafe { nvrtc::sys::nvrtcVersion(&mut major, &mut minor) }.result();
        queried.map_err(|error| unavailable(format!("NVRTC did not give its version: {error}")))?;
        Ok(CudaVersion { major: major as u32, minor: minor as u32 })
    });
    VERSION.clone()
}

/// Checks that cuBLAS can be loaded.
pub(super) fn cublas() -> Result<()> {
    // SAFETY: loading NVIDIA's library runs only its own initialisers.
    static PRESENT: Lazy<bool> = Lazy::new(|| unsafe { cublas::sys::is_culib_present() });
    if *PRESENT { Ok(()) } else { Err(missing("cuBLAS", "libcublas.so", "nvidia-cublas-cu12")) }
}

/// Checks that the driver can load what NVRTC compiles. A cubin runs on any driver of its major
/// version or a later one.
pub(super) fn check_versions(driver: CudaVersion, nvrtc: CudaVersion) -> Result<()> {
    let versions = format!("the driver supports CUDA {driver} and NVRTC is {nvrtc}");
    if driver.min(nvrtc) < OLDEST {
        Err(unavailable(format!("{versions}, but both must be {OLDEST} or later")))
    } else if driver.major < nvrtc.major {
        Err(unavailable(format!("{versions}. Update the driver, or use NVRTC {}", driver.major)))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(driver: (u32, u32), nvrtc: (u32, u32)) -> Result<()> {
        let [driver, nvrtc] = [driver, nvrtc].map(|(major, minor)| CudaVersion { major, minor });
        check_versions(driver, nvrtc)
    }

    #[test]
    fn a_driver_older_than_nvrtc_works_or_names_both_versions() {
        assert_eq!(check((12, 2), (12, 9)), Ok(()));
        assert_eq!(check((13, 0), (12, 9)), Ok(()));
        for (driver, nvrtc, names) in [((12, 4), (13, 0), ["12.4", "13.0"]), ((11, 8), (12, 1), ["11.8", "12.1"])] {
            let message = check(driver, nvrtc).unwrap_err().to_string();
            assert!(names.iter().all(|name| message.contains(name)), "{message}");
        }
    }
}
