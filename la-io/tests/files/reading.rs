use la_io::Dtype;
use tempfile::tempdir;
use zip::CompressionMethod::{Deflated, Stored};

use crate::bytes::{f32_bytes, npy, npz, open, safetensors};

#[test]
fn every_number_type_reads_in_every_spelling_of_its_byte_order() {
    let folder = tempdir().unwrap();
    let cases: [(&str, &[u8], f64); 8] = [
        ("f2", &[0x00, 0xc1], -2.5),
        ("V2", &[0x20, 0xc0], -2.5),
        ("f4", &(-2.5f32).to_le_bytes(), -2.5),
        ("f8", &0.1f64.to_le_bytes(), 0.1),
        ("i2", &(-300i16).to_le_bytes(), -300.0),
        ("i8", &(-5i64 << 40).to_le_bytes(), -5.0 * 2f64.powi(40)),
        ("u1", &[200], 200.0),
        ("u4", &u32::MAX.to_le_bytes(), 4_294_967_295.0),
    ];
    for (code, little, expected) in cases {
        let big: Vec<u8> = little.iter().rev().copied().collect();
        let native = if cfg!(target_endian = "big") { &big } else { little };
        for (order, bytes) in [("<", little), (">", &big), ("=", native), ("|", native), ("", native)] {
            let file = npy(&format!("'{order}{code}'"), false, "(1000,)", &bytes.repeat(1000));
            let array = open(&folder, &file, "").unwrap();
            assert_eq!(array.read::<f64>().unwrap(), [expected; 1000], "{order}{code}");
            assert_eq!(array.read::<f32>().unwrap(), [expected as f32; 1000], "{order}{code}");
        }
    }
}

#[test]
fn the_letters_and_names_of_numpy_read_as_their_types() {
    let folder = tempdir().unwrap();
    let cases: [(&str, &[u8], f64); 10] = [
        ("<f", &0.5f32.to_le_bytes(), 0.5),
        (">d", &0.1f64.to_be_bytes(), 0.1),
        ("<e", &[0x00, 0xc1], -2.5),
        ("float32 single f =f", &0.5f32.to_ne_bytes(), 0.5),
        ("float64 double float d", &0.1f64.to_ne_bytes(), 0.1),
        ("int8 byte |b", &[0xff], -1.0),
        ("uint8 B", &[0xff], 255.0),
        ("int32 intc i", &(-7i32).to_ne_bytes(), -7.0),
        ("int64 q", &(-7i64).to_ne_bytes(), -7.0),
        ("uint16 H", &60_000u16.to_ne_bytes(), 60_000.0),
    ];
    for (spellings, bytes, expected) in cases {
        for spelling in spellings.split(' ') {
            let file = npy(&format!("'{spelling}'"), false, "(2,)", &bytes.repeat(2));
            assert_eq!(open(&folder, &file, "").unwrap().read::<f64>().unwrap(), [expected; 2], "{spelling}");
        }
    }
}

#[test]
fn fortran_order_reads_as_c_order_from_every_container() {
    let folder = tempdir().unwrap();
    let stored = (0..24).map(|at| (at % 2) * 12 + (at / 2 % 3) * 4 + at / 6);
    let file = npy("'<f4'", true, "(2, 3, 4)", &f32_bytes(stored));
    for file in [npz(&[("x.npy", &file)], Stored), npz(&[("x.npy", &file)], Deflated), file] {
        let rows = open(&folder, &file, "").unwrap().into_rows().unwrap();
        assert_eq!((rows.count(), rows.width()), (6, 4));
        assert!(rows.read::<f32>(2..5).unwrap().into_iter().eq((8..20u8).map(f32::from)));
    }
    let matrix = npy("'<f4'", true, "(2, 3)", &f32_bytes([0, 3, 1, 4, 2, 5]));
    assert_eq!(open(&folder, &matrix, "").unwrap().read::<f32>().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
}

#[test]
fn rows_stream_in_chunks_and_refuse_ranges_past_the_end() {
    let folder = tempdir().unwrap();
    let values = || (0..150_000u32).map(|at| (at % 60_001) as u16);
    let file = npy("'<f4'", false, "(50000, 3)", &f32_bytes(values()));
    let rows = open(&folder, &file, "").unwrap().into_rows().unwrap();
    let chunks: Vec<Vec<f32>> = rows.chunks(30_000).collect::<Result<_, _>>().unwrap();
    assert_eq!(chunks.iter().map(Vec::len).collect::<Vec<_>>(), [90_000, 60_000]);
    assert!(chunks.concat().into_iter().eq(values().map(f32::from)));
    assert!(rows.read::<f32>(49_999..50_001).is_err());
    assert!(rows.read::<f32>(0..usize::MAX).is_err());
    assert!(rows.read_into(0, &mut [0.0f32; 4]).is_err());
}

#[test]
fn tensors_are_chosen_by_name() {
    let folder = tempdir().unwrap();
    let header = r#"{"a":{"dtype":"BF16","shape":[1],"data_offsets":[0,2]},
        "layer:0":{"dtype":"F32","shape":[2],"data_offsets":[2,10]}}"#;
    let file = safetensors(header, &[&[0x20, 0xc0], &f32_bytes([7, 8])[..]].concat());
    let first = open(&folder, &file, ":a").unwrap();
    assert_eq!((first.dtype(), first.read::<f32>().unwrap()), (Dtype::Bf16, vec![-2.5]));
    assert_eq!(open(&folder, &file, ":layer:0").unwrap().read::<f32>().unwrap(), [7.0, 8.0]);
    for suffix in ["", ":b"] {
        let message = open(&folder, &file, suffix).unwrap_err().to_string();
        assert!(message.contains("a, layer:0"), "{message}");
    }
}

#[test]
fn integers_are_exact_and_fractions_are_refused() {
    let folder = tempdir().unwrap();
    let read = |descr, bytes: &[u8]| open(&folder, &npy(descr, false, "(1,)", bytes), "").unwrap().read_integers();
    assert_eq!(read("'<i8'", &(i64::MAX - 1).to_le_bytes()).unwrap(), [i64::MAX - 1]);
    assert_eq!(read("'<f8'", &12f64.to_le_bytes()).unwrap(), [12]);
    assert!(read("'<f8'", &1.5f64.to_le_bytes()).unwrap_err().to_string().contains("value 0 is 1.5"));
    assert!(read("'<u8'", &u64::MAX.to_le_bytes()).is_err());
}

#[test]
fn lengths_written_by_python_2_read() {
    let folder = tempdir().unwrap();
    let array = open(&folder, &npy("'<f4'", false, "(1L, 2L)", &f32_bytes([3, 4])), "").unwrap();
    assert_eq!((array.shape(), array.read::<f32>().unwrap()), (&[1, 2][..], vec![3.0, 4.0]));
}

#[test]
fn scalars_and_empty_arrays_read() {
    let folder = tempdir().unwrap();
    let scalar = open(&folder, &npy("'<f4'", false, "()", &f32_bytes([3])), "").unwrap();
    assert_eq!(scalar.read::<f32>().unwrap(), [3.0]);
    assert!(scalar.axes(["rows", "width"]).unwrap_err().to_string().contains("[rows, width]"));
    let empty = open(&folder, &npy("'<f4'", true, "(0, 3, 5)", &[]), "").unwrap();
    assert!(empty.read::<f32>().unwrap().is_empty());
    assert_eq!(empty.into_rows().unwrap().chunks::<f32>(8).count(), 0);
}
