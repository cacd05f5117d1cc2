//! Damaged text for the tests of the parsers. `PROPTEST_CASES` makes their runs longer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// One of `samples`, with a few spans removed or replaced by one of `pieces`.
pub fn mutated(samples: &'static [&'static str], pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..4_usize, prop::option::weighted(0.8, select(pieces)));
    (select(samples), prop::collection::vec(edit, 1..4)).prop_map(|(sample, edits)| {
        let mut text: Vec<char> = sample.chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed), piece.unwrap_or_default().chars());
        }
        text.into_iter().collect()
    })
}
