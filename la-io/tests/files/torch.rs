//! PyTorch's files, with pickles put together opcode by opcode.

use la_io::Archive;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use tempfile::tempdir;
use zip::CompressionMethod::{self, Deflated, Stored};

use crate::bytes::{f32_bytes, npz};

fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn sizes(values: &[u8]) -> Vec<u8> {
    [vec![b'('], values.iter().flat_map(|&value| [b'K', value]).collect(), vec![b't']].concat()
}

/// A state_dict of the one tensor `w`, whose storage has the values 0 to 7.
fn pickle(offset: u8, shape: &[u8], strides: &[u8]) -> Vec<u8> {
    let parts: [&[u8]; 12] = [
        b"\x80\x02ccollections\nOrderedDict\nq\x00)R(",
        &text("w"),
        b"ctorch._utils\n_rebuild_tensor_v2\n((",
        &text("storage"),
        b"ctorch\nFloatStorage\n",
        &text("0"),
        &text("cuda:0"),
        b"K\x08tQK",
        &[offset],
        &sizes(shape),
        &sizes(strides),
        b"\x89h\x00)RtRu}b.",
    ];
    parts.concat()
}

fn file(pickle: &[u8], method: CompressionMethod) -> Vec<u8> {
    npz(&[("ae/data.pkl", pickle), ("ae/byteorder", b"little"), ("ae/data/0", &f32_bytes(0..8))], method)
}

fn read(file: &[u8]) -> la_io::Result<Vec<f32>> {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("ae.pt"), file).unwrap();
    Archive::open_torch(folder.path().join("ae.pt"))?.array("w")?.read()
}

#[test]
fn offsets_and_strides_are_followed() {
    let values = |offset, shape, strides| read(&file(&pickle(offset, shape, strides), Stored)).unwrap();
    assert_eq!(values(2, &[2, 3], &[3, 1]), [2.0, 3.0, 4.0, 5.0, 6.0, 7.0]);
    assert_eq!(values(0, &[2, 3], &[1, 2]), [0.0, 2.0, 4.0, 1.0, 3.0, 5.0]);
    assert_eq!(values(1, &[1, 2], &[99, 1]), [1.0, 2.0]);
    assert_eq!(values(7, &[], &[]), [7.0]);
}

#[test]
fn protocol_4_reads_like_protocol_2() {
    let start = b"\x80\x04\x95\0\0\0\0\0\0\0\0\x8c\x0bcollections\x8c\x0bOrderedDict\x93\x94";
    let old = pickle(2, &[3], &[1]);
    let rest = old.strip_prefix(b"\x80\x02ccollections\nOrderedDict\nq\x00").unwrap();
    assert_eq!(read(&file(&[start, rest].concat(), Stored)).unwrap(), [2.0, 3.0, 4.0]);
}

#[test]
fn all_but_whole_dense_tensors_is_refused_by_name() {
    let good = pickle(0, &[8], &[1]);
    let mut flipped = file(&good, Stored);
    let seven = flipped.windows(4).position(|bytes| bytes == 7.0_f32.to_le_bytes()).unwrap();
    flipped[seven] ^= 1;
    for (file, cause) in [
        (flipped, "is damaged"),
        (file(b"\x8c\x0amy_package\x8c\x05Model\x93.", Stored), "it names `my_package.Model`"),
        (file(&pickle(3, &[2, 3], &[3, 1]), Stored), "does not fit in its storage"),
        (file(&pickle(0, &[200, 200], &[0, 0]), Stored), "leave gaps or repeat"),
        (file(&good, Deflated), "compressed"),
        (file(b"\x80\x02cmy_package\nModel\n)R.", Stored), "it names `my_package.Model`"),
        (file(&[b"}", &text("w")[..], b"K\x01s."].concat(), Stored), "`w` is not a tensor"),
        (file(b"].", Stored), "more than tensors"),
        (file(&good[..good.len() - 1], Stored), "truncated"),
        (file(&vec![b'N'; 1 << 20], Deflated), "at most 262144 bytes"),
        (npz(&[("w.npy", b"")], Stored), "not a PyTorch file"),
    ] {
        let message = read(&file).unwrap_err().to_string();
        assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn an_edited_pickle_gives_stored_values_or_an_error(
        edits in prop::collection::vec(
            (any::<Index>(), 0..3_usize, prop_oneof![any::<u8>(), 0..9_u8, select(&b"()tRQqhusb}KMJX.\x85\x86\x8a\x8c\x93\x94\x95\xff"[..])]),
            1..4,
        )
    ) {
        let mut bytes = pickle(1, &[2, 3], &[1, 2]);
        for (at, removed, byte) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + removed), [byte]);
        }
        match read(&file(&bytes, Stored)) {
            Ok(values) => prop_assert!(values.len() <= 8 && values.iter().all(|value| (0.0..8.0).contains(value))),
            Err(error) => prop_assert!(error.to_string().contains("ae.pt"), "{error}"),
        }
    }
}
