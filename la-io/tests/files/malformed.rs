use tempfile::tempdir;
use zip::CompressionMethod::{Deflated, Stored};

use crate::bytes::{f32_bytes, npy, npz, open, safetensors};

#[test]
fn bad_files_are_refused_on_opening_with_the_cause() {
    let folder = tempdir().unwrap();
    let terabyte = npy("'<f4'", false, "(250000000000,)", &[0; 16]);
    let tensor = r#"{"a":{"dtype":"F32","shape":[250000000000],"data_offsets":[0,1000000000000]}}"#;
    let nested = "(".repeat(4000);
    let cases = [
        (npy("'<M8[ns]'", false, "(1,)", &[0; 8]), "dates"),
        (npz(&[("x.npy", &terabyte)], Deflated), "1000000000000 bytes, but 16"),
        (terabyte, "1000000000000 bytes, but 16"),
        (safetensors(tensor, &[0; 16]), "1000000000000 bytes, but 16"),
        (npy("'<f4'", false, "(1,)", &[0; 8]), "4 bytes, but 8"),
        (npy("'<f4'", false, "(4294967296, 0, 4294967296)", &[]), "more values than"),
        (npy("'<f4'", false, "(-1,)", &[]), "not a length"),
        (npy("'<f4'", false, &nested, &[]), "records"),
        (npy("[('a', '<f4')]", false, "(1,)", &[0; 4]), "records"),
        (npy("'<c8'", false, "(1,)", &[0; 8]), "<c8"),
        (npy("'|O'", false, "(1,)", b"\x80\x03."), "pickle"),
        (npy("'|b1'", false, "(1,)", &[1]), "b1"),
        (npy("'object'", false, "(1,)", b"\x80\x03."), "pickle"),
        (npy("'O'", false, "(1,)", b"\x80\x03."), "pickle"),
        (npz(&[("archive/data.pkl", b"\x80\x02.")], Stored), "pickle"),
        (b"\x80\x04\x95 a pickle".to_vec(), "pickle"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(), "claims 4294967295 bytes"),
        (b"\0\0\0\0\0\x01\0\0{}".to_vec(), "claims 1099511627776 bytes"),
        (b"x,y\n1,2\n".to_vec(), "is not a .npy"),
        (Vec::new(), "is empty"),
    ];
    for (file, cause) in cases {
        let message = open(&folder, &file, "").unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("data"), "{message} lacks {cause}");
    }
}

#[test]
fn a_damaged_archive_member_fails_its_checksum() {
    let folder = tempdir().unwrap();
    let values = f32_bytes([1234, 4321]);
    let mut file = npz(&[("x.npy", &npy("'<f4'", false, "(2,)", &values))], Stored);
    let at = file.windows(8).position(|bytes| bytes == values).unwrap();
    file[at] ^= 1;
    let message = open(&folder, &file, "").and_then(|array| array.read::<f32>()).unwrap_err().to_string();
    assert!(message.contains("checksum"), "{message}");
}

#[test]
fn a_file_cut_at_any_byte_is_called_truncated() {
    let folder = tempdir().unwrap();
    let array = npy("'<f4'", false, "(2,)", &f32_bytes([1, 2]));
    let tensor = safetensors(r#"{"a":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#, &f32_bytes([1, 2]));
    for file in [npz(&[("x.npy", &array)], Stored), npz(&[("x.npy", &array)], Deflated), array, tensor] {
        assert!(open(&folder, &file, "").is_ok());
        // One byte is too little to tell a safetensors file by.
        for len in (0..file.len()).filter(|&len| len != 1) {
            let message = open(&folder, &file[..len], "").unwrap_err().to_string();
            assert!(message.contains("truncated"), "{len} bytes: {message}");
        }
    }
    let too_long = open(&folder, &npy("'<f4'", false, "(1,)", &[0; 8]), "").unwrap_err().to_string();
    assert!(!too_long.contains("truncated"), "{too_long}");
}
