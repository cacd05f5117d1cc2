//! The solver cases.

mod arrow;
mod dense;

use crate::harness::{Bench, Group, Outcome};

pub(crate) const GROUPS: &[Group] =
    &[Group { name: "arrow", run: arrow::run }, Group { name: "dense", run: dense::run }];

const REPEATS: usize = 7;

/// Times a peer that works on the host, with as many threads as manylane has.
fn time_peer(bench: &Bench, threads: usize, mut run: impl FnMut() + Send) -> Outcome<f64> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build()?;
    bench.median_ms(3, || {
        pool.install(&mut run);
        Outcome::Ok(())
    })
}

/// `len` values that repeat a block of normal draws, since drawing them all would outlast the case.
/// The block's length is prime, so no two lanes of a case are alike.
fn draws(seed: u64, len: usize) -> Vec<f64> {
    const BLOCK: usize = 2_000_003;
    let mut values = crate::harness::normal(seed, len.min(BLOCK));
    values.reserve_exact(len - values.len());
    while values.len() < len {
        values.extend_from_within(..BLOCK.min(len - values.len()));
    }
    values
}

/// Fails unless a peer's answer is manylane's.
fn check_agreement(case: &str, ours: &[f64], theirs: &[f64]) -> Outcome {
    let (error, size) =
        ours.iter().zip(theirs).fold((0.0, 0.0), |(error, size), (x, y)| (error + (x - y).abs(), size + y.abs()));
    if error <= 1e-6 * size { Ok(()) } else { Err(format!("{case}: the answers differ by {:e}", error / size).into()) }
}
