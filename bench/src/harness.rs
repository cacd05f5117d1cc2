//! Timing and reporting.

use std::time::{Duration, Instant};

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
        match &self.backend {
            Backend::Cpu(_) => wall_median_ms(repeats, run),
            Backend::Cuda(cuda) => median_of(repeats, &mut || {
                let (output, time) = cuda.time(&mut run)?;
                output.map(|_| time).map_err(Into::into)
            }),
        }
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

/// The median time of `run` on the wall clock, in milliseconds, after warming up.
pub(crate) fn wall_median_ms<R, E: Into<Box<dyn std::error::Error>>>(
    repeats: usize,
    mut run: impl FnMut() -> Result<R, E>,
) -> Outcome<f64> {
    median_of(repeats, &mut || {
        let start = Instant::now();
        let (output, time) = (std::hint::black_box(run()), start.elapsed());
        output.map(|_| time).map_err(Into::into)
    })
}

fn median_of(repeats: usize, time: &mut dyn FnMut() -> Outcome<Duration>) -> Outcome<f64> {
    let mut times = (0..WARM_UP_RUNS.min(repeats) + repeats).map(|_| time()).collect::<Outcome<Vec<_>>>()?;
    let mut times = times.split_off(times.len() - repeats);
    times.sort();
    Ok(times[repeats / 2].as_secs_f64() * 1e3)
}

/// `count` seeded draws from the standard normal distribution.
pub(crate) fn normal<T: Scalar>(seed: u64, count: usize) -> Vec<T> {
    StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed)).take(count).map(T::of).collect()
}

/// `len` values that repeat a block of normal draws, since drawing them all would outlast the case.
/// The block's length is prime, so no two lanes of a case are alike.
pub(crate) fn draws<T: Scalar>(seed: u64, len: usize) -> Vec<T> {
    const BLOCK: usize = 2_000_003;
    let mut values = normal(seed, len.min(BLOCK));
    values.reserve_exact(len - values.len());
    while values.len() < len {
        values.extend_from_within(..BLOCK.min(len - values.len()));
    }
    values
}

fn processor() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = info.lines().find(|line| line.starts_with("model name")).and_then(|line| line.split_once(':'));
    name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()).to_owned()
}
