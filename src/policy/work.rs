//! The size of a job, and the break-even between the backends.
//!
//! The figures are fitted to the `policy` group of la-bench, on the machine that `docs/performance.md` names.

use std::ops::Add;

use la_core::ScalarKind;

/// Seconds to open a GPU and load cached kernels.
const GPU_START: f64 = 0.28;
/// Bytes a second to or from the GPU: for the first few, which one thread feeds, and for the rest.
const TRANSFER_RATES: [f64; 2] = [11e9, 30e9];
const FIRST_BYTES: f64 = 12e6;
/// The share of a core that each of several threads gains.
const THREAD_EFFICIENCY: f64 = 0.7;
/// A fit of more parameters than this is not unrolled, and a GPU thread then does this many operations a second.
const MOST_UNROLLED_PARAMETERS: usize = 10;
const LOOPING_THREAD_RATE: f64 = 2e8;
/// The rows that one thread takes of a long fit, for each parameter.
const ROWS_IN_A_THREAD: usize = 16;

/// What a kind of job costs.
#[derive(Clone, Copy)]
struct Costs {
    /// Operations a second, as the kind counts them, on one CPU thread and on the GPU.
    cpu_rate: f64,
    gpu_rate: f64,
    /// Bytes a second at which the CPU takes in the inputs and gives out the results.
    cpu_intake: f64,
    /// Seconds of the smallest job: part-filled tiles on the CPU, and launches and waits on the GPU.
    cpu_latency: f64,
    gpu_latency: f64,
    /// Seconds to spread it over the CPU's threads.
    waking: f64,
}

const GENERAL: Costs =
    Costs { cpu_rate: 8e9, gpu_rate: 3e12, cpu_intake: 10e9, cpu_latency: 8e-6, gpu_latency: 40e-6, waking: 400e-6 };
const ARROW: Costs = Costs { cpu_intake: 3e9, gpu_latency: 250e-6, ..GENERAL };
const FITS: Costs =
    Costs { cpu_rate: 42e9, gpu_rate: 22e12, cpu_intake: 8e9, cpu_latency: 25e-6, gpu_latency: 135e-6, waking: 40e-6 };
const ODES: Costs = Costs { cpu_rate: 45e9, gpu_rate: 30e12, gpu_latency: 93e-6, ..FITS };
const ROUTING: Costs =
    Costs { cpu_rate: 120e9, gpu_rate: 400e12, cpu_intake: 2.7e9, cpu_latency: 100e-6, gpu_latency: 150e-6, ..GENERAL };

/// A typical fit's passes over its observations, and a typical integration's steps.
const PASSES: f64 = 10.0;
const STEPS: f64 = 150.0;

/// Roughly how large a job is. The works of a job's parts add up with `+`.
///
/// ```
/// use manylane::Work;
///
/// let work = Work::dense(8, 8, 100_000) + Work::new(1e7, 0.0);
/// assert_ne!(work, Work::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Computing, on one thread.
    cpu_seconds: f64,
    /// Starting, taking in and giving out, which more threads do not shorten.
    intake_seconds: f64,
    waking_seconds: f64,
    /// Launching and waiting, and computing in each precision on an H100.
    gpu_latency_seconds: f64,
    gpu_f64_seconds: f64,
    gpu_f32_seconds: f64,
    bytes: f64,
}

impl Work {
    /// This many floating-point operations, on inputs and outputs of this many bytes.
    pub fn new(operations: f64, bytes: f64) -> Self {
        Self::at(GENERAL, operations, bytes)
    }

    /// A dense solve with one right-hand side in each lane.
    pub fn dense(rows: usize, cols: usize, lanes: usize) -> Self {
        let [lanes, rows, cols] = [lanes, rows, cols].map(|size| size as f64);
        Self::new(lanes * rows * cols * (cols + 2.0), 8.0 * lanes * rows * (cols + 2.0))
    }

    /// Arrow systems with this many rows in all, `d` unknowns in a row and `k` in a border.
    pub fn arrow(rows: usize, d: usize, k: usize) -> Self {
        let values = rows as f64 * d as f64 * (d as f64 + k as f64 + 2.0);
        Self::at(ARROW, values * (d as f64 + k as f64 + 4.0), 8.0 * values)
    }

    /// Curve fits to this many observations in all, of a model that takes this many operations.
    pub fn fits(observations: usize, parameters: usize, operations: usize) -> Self {
        let each = 10.0 * operations as f64 + 4.0 * (parameters as f64).powi(2);
        let mut work = Self::at(FITS, PASSES * observations as f64 * each, 12.0 * observations as f64);
        if parameters > MOST_UNROLLED_PARAMETERS {
            let rows = observations.min(ROWS_IN_A_THREAD.saturating_mul(parameters));
            work.gpu_f64_seconds += PASSES * rows as f64 * each / LOOPING_THREAD_RATE;
        }
        work
    }

    /// Integrations whose rates take this many operations, each reported at this many times.
    pub fn odes(states: usize, operations: usize, times: usize, lanes: usize) -> Self {
        let [lanes, states, operations, times] = [lanes, states, operations, times].map(|size| size as f64);
        Self::at(ODES, lanes * STEPS * (7.0 * operations + 70.0 * states), lanes * (8.0 * states * times + 16.0))
    }

    /// Routing rows of this width through a dictionary of this many atoms.
    pub fn routing(rows: usize, width: usize, atoms: usize) -> Self {
        let [rows, width, atoms] = [rows, width, atoms].map(|size| size as f64);
        Self::at(ROUTING, 2.0 * rows * width * atoms, 4.0 * (rows + atoms) * width).in_precision(ScalarKind::F32)
    }

    /// This much computing `times` over, on data that moves once.
    #[must_use]
    pub fn repeated(self, times: f64) -> Self {
        Self {
            cpu_seconds: times * self.cpu_seconds,
            gpu_latency_seconds: times * self.gpu_latency_seconds,
            gpu_f64_seconds: times * self.gpu_f64_seconds,
            gpu_f32_seconds: times * self.gpu_f32_seconds,
            ..self
        }
    }

    /// The same work in this precision. But for routing, work is otherwise taken for `f64`, at which most GPUs are slow.
    #[must_use]
    pub fn in_precision(self, precision: ScalarKind) -> Self {
        let all = self.gpu_f64_seconds + self.gpu_f32_seconds;
        let gpu_f32_seconds = if precision == ScalarKind::F32 { all } else { 0.0 };
        Self { gpu_f32_seconds, gpu_f64_seconds: all - gpu_f32_seconds, ..self }
    }

    /// The same work on a GPU that takes this many times as long as an H100 in each precision.
    #[cfg_attr(not(any(feature = "cuda-beside", test)), expect(dead_code))]
    pub(super) fn on_gpu(self, slowdown: impl Fn(ScalarKind) -> f64) -> Self {
        Self {
            gpu_f64_seconds: self.gpu_f64_seconds * slowdown(ScalarKind::F64),
            gpu_f32_seconds: self.gpu_f32_seconds * slowdown(ScalarKind::F32),
            ..self
        }
    }

    fn at(costs: Costs, operations: f64, bytes: f64) -> Self {
        Self {
            cpu_seconds: operations / costs.cpu_rate,
            intake_seconds: costs.cpu_latency + bytes / costs.cpu_intake,
            waking_seconds: costs.waking,
            gpu_latency_seconds: costs.gpu_latency,
            gpu_f64_seconds: operations / costs.gpu_rate,
            gpu_f32_seconds: 0.0,
            bytes,
        }
    }

    pub(super) fn repays_gpu(self, threads: usize, gpu_is_open: bool) -> bool {
        let start = if gpu_is_open { 0.0 } else { GPU_START };
        let first = self.bytes.min(FIRST_BYTES);
        let transfers = first / TRANSFER_RATES[0] + (self.bytes - first) / TRANSFER_RATES[1];
        let spread = self.waking_seconds + self.cpu_seconds / (THREAD_EFFICIENCY * threads as f64);
        let on_gpu = self.gpu_latency_seconds + self.gpu_f64_seconds + self.gpu_f32_seconds;
        start + transfers + on_gpu < self.intake_seconds + self.cpu_seconds.min(spread)
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            intake_seconds: self.intake_seconds + other.intake_seconds,
            waking_seconds: self.waking_seconds.max(other.waking_seconds),
            gpu_latency_seconds: self.gpu_latency_seconds + other.gpu_latency_seconds,
            gpu_f64_seconds: self.gpu_f64_seconds + other.gpu_f64_seconds,
            gpu_f32_seconds: self.gpu_f32_seconds + other.gpu_f32_seconds,
            bytes: self.bytes + other.bytes,
        }
    }
}

#[cfg(feature = "model")]
impl From<la_model::OdeWorkload> for Work {
    fn from(size: la_model::OdeWorkload) -> Self {
        Self::odes(size.states, size.operations, size.times, size.lanes)
    }
}

#[cfg(feature = "model")]
impl From<la_model::FitWorkload> for Work {
    fn from(size: la_model::FitWorkload) -> Self {
        let integrations = size.integrations.map_or(Self::default(), |each| Self::from(each).repeated(PASSES));
        Self::fits(size.observations, size.parameters, size.operations) + integrations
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
        assert!(!Work::dense(4, 4, 10).repays_gpu(1, true), "launches outweigh it");
        let large = Work::routing(8192, 768, 32_768);
        assert!(large.repays_gpu(2, false));
        assert!(!large.repays_gpu(64, false));
        assert!(!Work::fits(20_000, 100, 230).repays_gpu(1, true), "its few threads are slow");
        assert_eq!(large + Work::default(), large);
        assert!((large + large + large + large + large + large).repays_gpu(64, false));
    }

    #[test]
    fn a_consumer_card_gets_f32_but_not_f64() {
        let (sweep, slowdown) =
            (Work::odes(3, 8, 1, 1_000_000), |kind| if kind == ScalarKind::F32 { 4.4 } else { 140.0 });
        assert!(sweep.repays_gpu(16, true) && !sweep.on_gpu(slowdown).repays_gpu(16, true));
        assert!(sweep.in_precision(ScalarKind::F32).on_gpu(slowdown).repays_gpu(16, true));
        assert!(Work::routing(8192, 768, 32_768).on_gpu(slowdown).repays_gpu(16, true));
    }

    /// The work of each case is as `bench/src/whole/jobs.rs` declares it.
    #[test]
    fn every_choice_in_the_recorded_sweep_is_near_the_better_one() {
        let recorded = std::fs::read_to_string("bench/results/whole.jsonl").unwrap();
        let records: Vec<serde_json::Value> =
            recorded.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let times = |backend: &'static str| records.iter().filter(move |record| record["impl"] == backend);
        assert!(times("cpu").count() > 50 && times("cpu").count() == times("cuda").count());
        for (cpu, cuda) in times("cpu").zip(times("cuda")) {
            let case = cpu["case"].as_str().unwrap();
            let (kind, size) = case.split_at(case.trim_end_matches(char::is_numeric).len());
            let size: usize = size.parse().unwrap();
            let work = match kind {
                "policy/lu/n8/lanes" => Work::dense(8, 8, size),
                "policy/lu/n64/lanes" => Work::dense(64, 64, size),
                "policy/arrow/systems" => Work::arrow(256 * size, 2, 8),
                "policy/fit/lanes" => Work::fits(64 * size, 4, 7),
                "policy/ode/lanes" => Work::odes(3, 8, 1, size),
                "policy/route/atoms8192/rows" => Work::routing(size, 256, 8192),
                "policy/route/rows256/atoms" => Work::routing(256, 256, size),
                _ => panic!("{case} is of no known kind"),
            };
            let [cpu, cuda] = [cpu, cuda].map(|record| record["ms"].as_f64().unwrap());
            let chosen = if work.repays_gpu(16, true) { cuda } else { cpu };
            assert!(chosen <= 1.3 * cpu.min(cuda), "{case}: {cpu} ms on the CPU and {cuda} ms on the GPU");
        }
    }
}
