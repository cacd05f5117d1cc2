//! The CUDA backend of manylane.
//!
//! Nothing of CUDA is needed to build it. [`Cuda::new`] loads the driver and NVRTC, and
//! says which is missing. Kernels are compiled on first use, and cached in memory and on disk.

mod borrow;
mod context;
mod dictionary;
mod loan;
mod matrix;
mod program;
mod runtime;
mod solver;
mod vector;

pub use context::Cuda;
pub use loan::Loan;
pub use runtime::{CudaStream, CudaVersion, DeviceArray, DeviceInfo};

#[cfg(test)]
mod tests {
    use rayon::prelude::*;

    use super::*;
    use crate::runtime::{Nvrtc, Target};

    #[test]
    #[ignore = "needs NVRTC, but no GPU"]
    fn every_kernel_compiles_for_each_generation() {
        let sources =
            [vector::variants(), matrix::variants(), solver::variants(), program::variants(), dictionary::variants()]
                .concat();
        assert!(!sources.is_empty());
        let (nvrtc, _) = Nvrtc::choose(CudaVersion { major: 13, minor: 0 }, 120, false).unwrap();
        let targets = [75, 89, 90, 120].map(|architecture| Target { architecture, is_ptx: false });
        let jobs: Vec<_> = sources.iter().flat_map(|source| targets.map(|target| (source, target))).collect();
        let faults: Vec<_> = jobs
            .par_iter()
            .filter_map(|&(source, target)| source.compile(&nvrtc, target).err())
            .map(|error| error.to_string())
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
