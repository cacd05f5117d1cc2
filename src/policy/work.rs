//! The size of a job, and the break-even between the backends.
//!
//! The figures here are fitted to the `policy` group of la-bench: see `docs/performance.md`.

use std::ops::Add;

/// Seconds to open a GPU and load cached kernels.
const GPU_START: f64 = 0.6;
/// Seconds of launches and waits in the smallest job.
const GPU_LATENCY: f64 = 100e-6;
/// Bytes a second between the caller's memory and a context's.
const TRANSFER: Rates = Rates { cpu: 8e9, gpu: 8e9 };

/// Operations a second, as each kind of job counts them.
const GENERAL: Rates = Rates { cpu: 8e9, gpu: 3e12 };
const FITS: Rates = Rates { cpu: 15e9, gpu: 11e12 };
const ODES: Rates = Rates { cpu: 30e9, gpu: 30e12 };
const ROUTING: Rates = Rates { cpu: 110e9, gpu: 400e12 };

/// A typical fit's passes over its observations, and a typical integration's steps.
const PASSES: f64 = 10.0;
const STEPS: f64 = 150.0;

/// On one CPU thread, and on the GPU.
#[derive(Clone, Copy)]
struct Rates {
    cpu: f64,
    gpu: f64,
}

/// Roughly how large a job is. The works of a job's parts add up with `+`.
///
/// ```
/// use manylane::Work;
///
/// let work = Work::dense(100_000, 8, 8) + Work::new(1e7, 0.0);
/// assert_ne!(work, Work::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    cpu_seconds: f64,
    gpu_seconds: f64,
    bytes: f64,
}

impl Work {
    /// This many floating-point operations, on inputs and outputs of this many bytes.
    pub fn new(operations: f64, bytes: f64) -> Self {
        Self::at(GENERAL, operations, bytes)
    }

    /// A dense solve with one right-hand side in each lane.
    pub fn dense(lanes: usize, rows: usize, columns: usize) -> Self {
        let [lanes, rows, columns] = [lanes, rows, columns].map(|size| size as f64);
        Self::new(lanes * rows * columns * (columns + 2.0), 8.0 * lanes * rows * (columns + 2.0))
    }

    /// Arrow systems with this many rows in all, `d` unknowns in a row and `k` in a border.
    pub fn arrow(rows: usize, d: usize, k: usize) -> Self {
        let values = rows as f64 * d as f64 * (d as f64 + k as f64 + 2.0);
        Self::new(values * (d as f64 + k as f64 + 4.0), 8.0 * values)
    }

    /// Curve fits to this many observations in all, of a model that takes this many operations.
    pub fn fits(observations: usize, parameters: usize, operations: usize) -> Self {
        let each = 10.0 * operations as f64 + 4.0 * (parameters as f64).powi(2);
        Self::at(FITS, PASSES * observations as f64 * each, 12.0 * observations as f64)
    }

    /// Integrations whose rates take this many operations, each reported at this many times.
    pub fn odes(lanes: usize, states: usize, operations: usize, times: usize) -> Self {
        let [lanes, states, operations, times] = [lanes, states, operations, times].map(|size| size as f64);
        Self::at(ODES, lanes * STEPS * (7.0 * operations + 70.0 * states), lanes * (8.0 * states * times + 16.0))
    }

    /// Routing rows of this width through a dictionary of this many atoms.
    pub fn routing(rows: usize, width: usize, atoms: usize) -> Self {
        let [rows, width, atoms] = [rows, width, atoms].map(|size| size as f64);
        Self::at(ROUTING, 2.0 * rows * width * atoms, 4.0 * (rows + atoms) * width)
    }

    /// This much computing `times` over, on data that moves once.
    #[must_use]
    pub fn repeated(self, times: f64) -> Self {
        Self { cpu_seconds: times * self.cpu_seconds, gpu_seconds: times * self.gpu_seconds, ..self }
    }

    fn at(rates: Rates, operations: f64, bytes: f64) -> Self {
        Self { cpu_seconds: operations / rates.cpu, gpu_seconds: operations / rates.gpu, bytes }
    }

    pub(super) fn repays_gpu(self, threads: usize, gpu_is_open: bool) -> bool {
        let start = if gpu_is_open { 0.0 } else { GPU_START };
        let gpu = start + GPU_LATENCY + self.bytes / TRANSFER.gpu + self.gpu_seconds;
        gpu < self.bytes / TRANSFER.cpu + self.cpu_seconds / threads as f64
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            gpu_seconds: self.gpu_seconds + other.gpu_seconds,
            bytes: self.bytes + other.bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_break_even_counts_start_up_and_threads() {
        let medium = Work::new(1e9, 1e6);
        assert!(!medium.repays_gpu(1, false), "start-up outweighs it");
        assert!(medium.repays_gpu(1, true));
        assert!(medium.repeated(100.0).repays_gpu(1, false));
        assert!(!Work::dense(10, 4, 4).repays_gpu(1, true), "launches outweigh it");
        let large = Work::routing(8192, 768, 32_768);
        assert!(large.repays_gpu(2, false));
        assert!(!large.repays_gpu(64, false));
        assert_eq!(large + Work::default(), large);
    }
}
