//! Damaged files. `PROPTEST_CASES` makes the run longer.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use zip::CompressionMethod::{Deflated, Stored};

use crate::bytes::{f32_bytes, npy, npz, open, safetensors};

const NPY: [&str; 2] = ["'<f4'", "(2, 3)"];
const TENSORS: &str = r#"{"__metadata__":{"k":"v"},"a":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},
    "b":{"dtype":"I64","shape":[],"data_offsets":[16,24]}}"#;

/// Pieces of either kind of header, and lengths at the edges of their types.
fn piece() -> impl Strategy<Value = String> {
    let words = "0 1 6 1, 0, -1 4294967296 9223372036854775807 18446744073709551615 +1.0 1e999 1j 0x6 L True null \
        >i2 |u1 <V2 |O <U9 F16 BOOL F4 \\ \\N{ é ' \" : , ( ) [ ] { }";
    prop_oneof![
        20 => select(words.split(' ').collect::<Vec<_>>()).prop_map(str::to_owned),
        4 => Just(String::new()),
        1 => "9{320}(\\+1\\.0)?",
    ]
}

/// ASCII `text` with one or two spans replaced.
fn mutated(text: &'static str) -> impl Strategy<Value = String> {
    prop::collection::vec((any::<Index>(), 0..6_usize, piece()), 1..3).prop_map(move |edits| {
        let mut text: Vec<char> = text.chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed), piece.chars());
        }
        text.into_iter().collect()
    })
}

/// Every way of reading gives all values, which `file` has room for, or an error that names it.
fn check(file: &[u8], suffix: &str) -> Result<(), TestCaseError> {
    let folder = tempdir().unwrap();
    let lengths = open(&folder, file, suffix).and_then(|array| {
        let (claimed, floats) = (array.len(), array.read::<f64>()?.len());
        let integers = array.read_integers().map_or(claimed, |values| values.len());
        let rows: la_io::Result<usize> = array.into_rows()?.chunks::<f32>(2).map(|chunk| Ok(chunk?.len())).sum();
        Ok([claimed, floats, integers, rows?])
    });
    match lengths {
        Ok(lengths) => prop_assert!(lengths == [lengths[0]; 4] && lengths[0] <= file.len(), "{lengths:?}"),
        Err(error) => prop_assert!(error.to_string().starts_with(folder.path().to_str().unwrap()), "{error}"),
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn overwritten_bytes_and_cut_files(
        edits in prop::collection::vec(
            (any::<Index>(), 1..9_usize, prop_oneof![any::<u8>(), 0x20..0x40u8, Just(0), Just(255)]),
            1..4,
        ),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let data = f32_bytes(0..6);
        let plain = npy(NPY[0], true, NPY[1], &data);
        let [stored, deflated] = [Stored, Deflated].map(|method| npz(&[("a.npy", &plain), ("b.npy", &plain)], method));
        for (mut file, suffix) in [(stored, ":a"), (deflated, ":a"), (safetensors(TENSORS, &data), ":a"), (plain, "")] {
            for &(at, len, byte) in &edits {
                let at = at.index(file.len());
                let len = if matches!(byte, 0 | 255) { len } else { 1 };
                file.iter_mut().skip(at).take(len).for_each(|old| *old = byte);
            }
            file.truncate(cut.map_or(file.len(), |at| at.index(file.len())));
            check(&file, suffix)?;
        }
    }

    #[test]
    fn rewritten_npy_headers(
        descr in prop_oneof![Just(NPY[0].to_owned()), mutated(NPY[0]), piece()],
        shape in prop_oneof![Just(NPY[1].to_owned()), mutated(NPY[1])],
        fortran: bool,
        values in select(&[0, 6, 6, 6][..]),
    ) {
        let plain = npy(&descr, fortran, &shape, &f32_bytes(0..values));
        check(&plain, "")?;
        check(&npz(&[("a.npy", &plain)], Stored), "")?;
    }

    #[test]
    fn rewritten_safetensors_headers(header in mutated(TENSORS), suffix in select(&["", ":a", ":b"][..])) {
        check(&safetensors(&header, &f32_bytes(0..6)), suffix)?;
    }
}
