//! `MANYLANE_CUDA_LIMITS`, which makes a GPU behave like a lesser one, so that the code for those can be tested.

use la_core::Result;

use super::libraries::unavailable;

const VARIABLE: &str = "MANYLANE_CUDA_LIMITS";

#[derive(Default)]
pub(super) struct Limits {
    /// Kernels are compiled to PTX for no later architecture than this.
    pub(super) architecture: Option<u32>,
    pub(super) shared_bytes: Option<usize>,
    pub(super) has_no_pools: bool,
    pub(super) has_no_cublas: bool,
    /// The GPU counts as driving a display, and as this many times slower.
    pub(super) slowdown: Option<u32>,
}

impl Limits {
    pub(super) fn read() -> Result<Self> {
        let (mut limits, text) = (Self::default(), std::env::var(VARIABLE).unwrap_or_default());
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=').unwrap_or((item, ""));
            match (name, value.parse::<u32>()) {
                ("compute", Ok(architecture)) => limits.architecture = Some(architecture),
                ("shared-kb", Ok(kilobytes @ 48..)) => limits.shared_bytes = Some(kilobytes as usize * 1024),
                ("slower", Ok(factor @ 1..)) => limits.slowdown = Some(factor),
                ("no-pools", _) => limits.has_no_pools = true,
                ("no-cublas", _) => limits.has_no_cublas = true,
                _ => {
                    let known = "compute=N, shared-kb=N from 48, slower=N, no-pools or no-cublas";
                    return Err(unavailable(format!("{VARIABLE} has `{item}`, which is not {known}")));
                }
            }
        }
        Ok(limits)
    }
}
