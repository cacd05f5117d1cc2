//! Timing and reporting.

use std::time::Instant;

use manylane::{Cpu, Cuda, Scalar};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use serde_json::{Value, json};

pub(crate) type Outcome<R = ()> = Result<R, Box<dyn std::error::Error>>;

const WARM_UP_RUNS: usize = 3;

/// Cases that can be asked for by one name.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub(crate) name: &'static str,
    pub(crate) run: fn(&Bench) -> Outcome,
}

pub(crate) enum Backend {
    Cpu(Cpu),
    Cuda(Cuda),
}

pub(crate) struct Bench {
    pub(crate) backend: Backend,
    filter: String,
}

impl Bench {
    /// Prints the line that names the hardware.
    pub(crate) fn new(backend: Backend, filter: String) -> Self {
        let hardware = match &backend {
            Backend::Cpu(cpu) => {
                json!({"device": processor(), "threads": cpu.threads(), "simd": cpu.simd().to_string()})
            }
            Backend::Cuda(cuda) => json!({"device": cuda.info().name, "nvrtc": cuda.info().nvrtc.to_string()}),
        };
        println!("{hardware}");
        Self { backend, filter }
    }

    pub(crate) fn wants(&self, case: &str) -> bool {
        case.contains(&self.filter)
    }

    /// The median time of `run` in milliseconds, after warming up. A GPU is timed by events, as the
    /// peer script does.
    pub(crate) fn median_ms<R, E: Into<Box<dyn std::error::Error>>>(
        &self,
        repeats: usize,
        mut run: impl FnMut() -> Result<R, E>,
    ) -> Outcome<f64> {
        let mut times = Vec::new();
        for _ in 0..WARM_UP_RUNS.min(repeats) + repeats {
            let (output, time) = match &self.backend {
                Backend::Cuda(cuda) => cuda.time(&mut run)?,
                Backend::Cpu(_) => {
                    let start = Instant::now();
                    (std::hint::black_box(run()), start.elapsed())
                }
            };
            output.map_err(Into::into)?;
            times.push(time.as_secs_f64() * 1e3);
        }
        let mut times = times.split_off(times.len() - repeats);
        times.sort_by(f64::total_cmp);
        Ok(times[repeats / 2])
    }

    /// Prints one result, with the fields of the object `more`.
    pub(crate) fn report(&self, case: &str, implementation: &str, ms: f64, more: Value) {
        let mut line = json!({"case": case, "impl": implementation, "ms": (ms * 1e4).round() / 1e4});
        if let (Some(line), Value::Object(more)) = (line.as_object_mut(), more) {
            line.extend(more);
        }
        println!("{line}");
    }
}

/// `count` seeded draws from the standard normal distribution.
pub(crate) fn normal<T: Scalar>(seed: u64, count: usize) -> Vec<T> {
    StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed)).take(count).map(T::of).collect()
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}
