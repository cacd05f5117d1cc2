//! Seeded inputs and comparisons that the cases share.

use la_core::Scalar;
use proptest::strategy::Strategy;
use proptest::test_runner::{Config, RngAlgorithm, TestCaseError, TestRng, TestRunner};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::harness::Outcome;

pub(crate) fn rng(seed: u64) -> ChaCha8Rng {
    ChaCha8Rng::seed_from_u64(seed)
}

/// `count` values spread evenly over (−1, 1).
pub(crate) fn uniform<T: Scalar>(rng: &mut impl Rng, count: usize) -> Vec<T> {
    (0..count).map(|_| T::of(rng.random_range(-1.0..1.0))).collect()
}

/// Checks a property on `cases` inputs, the same ones on every run, and shrinks a failure.
pub(crate) fn for_all<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value) -> Outcome) -> Outcome {
    let config = Config { cases, failure_persistence: None, max_shrink_iters: 64, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(&inputs, |input| property(input).map_err(|error| TestCaseError::fail(error.to_string())));
    outcome.map_err(|failure| failure.to_string().into())
}

/// Whether two values are both NaN, equal, or no further apart than `tolerance`.
pub(crate) fn close(found: f64, expected: f64, tolerance: f64) -> bool {
    found == expected || (found.is_nan() && expected.is_nan()) || (found - expected).abs() <= tolerance
}
