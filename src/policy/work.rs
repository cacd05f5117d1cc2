//! The size of a job, and the break-even between the backends.

/// Seconds to open a GPU and load cached kernels.
const GPU_START: f64 = 0.6;
/// Seconds of launches and waits in the smallest job.
const GPU_LATENCY: f64 = 100e-6;
/// Bytes a second between pageable host memory and the device.
const TRANSFER_RATE: f64 = 8e9;
/// Operations a second in solver kernels: one CPU thread, then the GPU.
const SOLVER_RATES: [f64; 2] = [8e9, 3e12];
/// Operations a second in large matrix products: one CPU thread, then the GPU.
const PRODUCT_RATES: [f64; 2] = [80e9, 200e12];

/// Roughly how large a job is. A factor of two matters little.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    operations: f64,
    product_operations: f64,
    bytes: f64,
}

impl Work {
    /// A job of this many floating-point operations, whose inputs and outputs are this many bytes.
    pub fn new(operations: f64, bytes: f64) -> Self {
        Self { operations, product_operations: 0.0, bytes }
    }

    /// Adds operations in large matrix products, such as routing's, which run far faster than others.
    #[must_use]
    pub fn with_products(self, operations: f64) -> Self {
        Self { product_operations: self.product_operations + operations, ..self }
    }

    pub(super) fn repays_gpu(self, threads: usize, gpu_is_open: bool) -> bool {
        let [cpu, gpu] =
            [0, 1].map(|side| self.operations / SOLVER_RATES[side] + self.product_operations / PRODUCT_RATES[side]);
        let start = if gpu_is_open { 0.0 } else { GPU_START };
        start + GPU_LATENCY + self.bytes / TRANSFER_RATE + gpu < cpu / threads as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_break_even_counts_start_up_transfers_and_threads() {
        let medium = Work::new(1e9, 1e6);
        assert!(!medium.repays_gpu(1, false), "start-up outweighs it");
        assert!(medium.repays_gpu(1, true));
        assert!(!Work::new(1e9, 1e10).repays_gpu(1, true), "transfers outweigh it");
        let large = Work::new(0.0, 1e8).with_products(4e11);
        assert!(large.repays_gpu(2, false));
        assert!(!large.repays_gpu(64, false));
    }
}
