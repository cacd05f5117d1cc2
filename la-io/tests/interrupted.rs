//! `discard_unfinished` ends all writing in its process, so its test has a process of its own.

use std::fs;

use la_io::{OutputDir, Tensor, discard_unfinished, write_file};

#[test]
fn every_kind_of_unfinished_file_goes_and_the_old_ones_stay() {
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("a.csv");
    write_file(&old, "old").unwrap();
    let mut out = OutputDir::create(folder.path()).unwrap();
    out.write("a.csv", "new").unwrap();
    out.write_safetensors("b.safetensors", &[Tensor::new("w", &[1], &[1.0])], &[]).unwrap();
    let mut open = out.growing_npy("c.npy", &[]).unwrap();
    open.write(&[1.0_f32]).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);

    discard_unfinished();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert!(open.finish().and_then(|()| out.commit()).is_err() && write_file(&old, "new").is_err());
    assert_eq!((fs::read_dir(&folder).unwrap().count(), fs::read(old).unwrap()), (1, b"old".to_vec()));
}
