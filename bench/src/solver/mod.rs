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

/// Fails unless a peer's answer is manylane's.
fn check_agreement(case: &str, ours: &[f64], theirs: &[f64]) -> Outcome {
    let (error, size) =
        ours.iter().zip(theirs).fold((0.0, 0.0), |(error, size), (x, y)| (error + (x - y).abs(), size + y.abs()));
    if error <= 1e-6 * size { Ok(()) } else { Err(format!("{case}: the answers differ by {:e}", error / size).into()) }
}
