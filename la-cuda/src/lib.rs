//! The CUDA backend of manylane.
//!
//! Nothing of CUDA is needed to build it. [`Cuda::new`] loads the driver, NVRTC and cuBLAS, and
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

    #[test]
    #[ignore = "needs NVRTC, but no GPU"]
    fn every_kernel_compiles_for_sm_80_and_sm_90() {
        let sources =
            [vector::variants(), matrix::variants(), solver::variants(), program::variants(), dictionary::variants()]
                .concat();
        assert!(!sources.is_empty());
        let jobs: Vec<_> = sources.iter().flat_map(|source| [(source, 80), (source, 90)]).collect();
        let faults: Vec<_> = jobs
            .par_iter()
            .filter_map(|&(source, capability)| source.compile(capability).err())
            .map(|error| error.to_string())
            .collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}
